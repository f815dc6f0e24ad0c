package grpcapi

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/alerting/maintenance"
	"github.com/anomalyd/anomalyd/internal/engine"
)

// AlertService has the calls about alerts and maintenance windows.
type AlertService struct {
	Alerts   *alerting.Tracker
	Calendar *maintenance.Calendar
	// Sender is nil if no Alertmanager is configured.
	Sender *alertmanager.Sender
}

func (s *AlertService) ListAlerts(ctx context.Context, request *pb.ListAlertsRequest) (*pb.ListAlertsResponse, error) {
	filter := alerting.Filter{
		Selector: alerting.Selector{Resource: request.Resource, Metric: request.Metric, Labels: request.Label, SeriesID: request.SeriesId, IsExact: request.Exact},
		SinceMs:  request.SinceMs, UntilMs: request.UntilMs,
	}
	listing, err := s.Alerts.List(ctx, filter, engine.Page{Token: request.PageToken, Size: int(request.PageSize)})
	response := &pb.ListAlertsResponse{NextPageToken: listing.NextToken, Total: uint32(listing.Total)}
	for i := range listing.Alerts {
		response.Alerts = append(response.Alerts, buildAlertMessage(&listing.Alerts[i]))
	}
	return response, ConvertToStatus(err)
}

func (s *AlertService) WatchAlerts(request *pb.WatchAlertsRequest, stream grpc.ServerStreamingServer[pb.WatchAlertsResponse]) error {
	watcher, err := s.Alerts.Watch(stream.Context(), alerting.WatchOptions{IncludeFiring: request.IncludeFiring, ResolvedSinceMs: request.ResolvedSinceMs})
	if err == nil {
		err = stream.SendHeader(nil)
	}
	for err == nil {
		var event alerting.Event
		if event, err = watcher.Next(stream.Context()); err == nil {
			err = stream.Send(&pb.WatchAlertsResponse{
				Alert: buildAlertMessage(&event.SeriesAlert), Resolved: !event.IsFiring(), Ending: string(event.Ending), ResumeSinceMs: event.ResumeSinceMs,
			})
		}
	}
	if errors.Is(err, alerting.ErrFellBehind) {
		return status.Error(codes.OutOfRange, err.Error())
	}
	return ConvertToStatus(err)
}

func (s *AlertService) ListAlertmanagers(ctx context.Context, _ *pb.ListAlertmanagersRequest) (*pb.ListAlertmanagersResponse, error) {
	response := &pb.ListAlertmanagersResponse{}
	if s.Sender == nil {
		return response, nil
	}
	instances, err := s.Sender.ListStatuses(ctx)
	for _, instance := range instances {
		response.Alertmanagers = append(response.Alertmanagers, &pb.AlertmanagerStatus{Url: instance.Name, LastSuccessMs: instance.LastSuccessMs, LastError: instance.LastError})
	}
	return response, ConvertToStatus(err)
}

func buildAlertMessage(a *alerting.SeriesAlert) *pb.Alert {
	message := &pb.Alert{
		Resource: a.Key.Resource, Metric: a.Key.Metric, Labels: a.Key.Labels.Map(), SeriesId: engine.FormatID(a.Key), Kind: a.Kind.String(),
		Id: a.FormatID(), SinceMs: a.SinceMs, Reason: string(a.Reason), Opening: buildReadingMessage(a.Opening), Last: buildReadingMessage(a.Last),
		Peak: buildReadingMessage(a.Peak), PeakMs: a.PeakMs, Baseline: newOptionalNumber(a.Peak.Expected), Ending: string(a.Ending), Notification: string(a.Delivery),
	}
	if !a.IsFiring() {
		message.EndMs = new(a.EndMs)
	}
	if a.NotifiedMs != 0 {
		message.NotifiedMs = new(a.NotifiedMs)
	}
	return message
}

func buildReadingMessage(r alerting.Reading) *pb.Alert_Reading {
	return &pb.Alert_Reading{Observed: newOptionalNumber(r.Observed), Expected: newOptionalNumber(r.Expected), Lower: newOptionalNumber(r.Lower), Upper: newOptionalNumber(r.Upper)}
}

func (s *AlertService) CreateMaintenanceWindow(ctx context.Context, request *pb.CreateMaintenanceWindowRequest) (*pb.CreateMaintenanceWindowResponse, error) {
	w := request.GetWindow()
	created, err := s.Calendar.Create(ctx, maintenance.Window{
		Resource: w.GetResource(), Metric: w.GetMetric(), Labels: w.GetLabels(), StartMs: w.GetStartMs(), EndMs: w.GetEndMs(),
		Exact: w.GetExact(), Alert: w.GetAlert(), Learn: w.GetLearn(), Comment: w.GetComment(),
	})
	return &pb.CreateMaintenanceWindowResponse{Window: buildWindowMessage(&created)}, ConvertToStatus(err)
}

func (s *AlertService) ListMaintenanceWindows(ctx context.Context, _ *pb.ListMaintenanceWindowsRequest) (*pb.ListMaintenanceWindowsResponse, error) {
	windows, err := s.Calendar.List(ctx)
	response := &pb.ListMaintenanceWindowsResponse{}
	for i := range windows {
		response.Windows = append(response.Windows, buildWindowMessage(&windows[i]))
	}
	return response, ConvertToStatus(err)
}

func (s *AlertService) DeleteMaintenanceWindow(ctx context.Context, request *pb.DeleteMaintenanceWindowRequest) (*pb.DeleteMaintenanceWindowResponse, error) {
	return &pb.DeleteMaintenanceWindowResponse{}, ConvertToStatus(s.Calendar.Delete(ctx, request.Id))
}

func buildWindowMessage(w *maintenance.Window) *pb.MaintenanceWindow {
	return &pb.MaintenanceWindow{
		Id: w.ID, Resource: w.Resource, Metric: w.Metric, Labels: w.Labels, StartMs: w.StartMs, EndMs: w.EndMs,
		Exact: w.Exact, Alert: w.Alert, Learn: w.Learn, Comment: w.Comment,
	}
}
