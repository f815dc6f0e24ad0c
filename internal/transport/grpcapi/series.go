package grpcapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

// SeriesService has the calls that the engine answers. The proto describes each.
type SeriesService struct {
	Engine *engine.Engine
	// Demo is set when the data is generated.
	Demo bool
	// ListWarnings returns the configuration problems that lose points. It may be nil.
	ListWarnings func(context.Context) []string
	// CanAdminister reports whether a call's credentials allow changes. If it is nil, all do.
	CanAdminister func(ctx context.Context) bool
	// ReadExactPoints returns a series' observed values from Prometheus, oldest first. It is nil without prometheus-url.
	ReadExactPoints func(ctx context.Context, key series.Key, kind series.Kind, start, end time.Time) ([]series.Sample, error)
}

// seriesRequest is any request about one series.
type seriesRequest interface {
	GetResource() string
	GetMetric() string
	GetLabels() map[string]string
	GetId() string
}

// handleSeriesRequest resolves the request's series, calls handle, and maps any error to its status.
func handleSeriesRequest[Response any](ctx context.Context, s *SeriesService, request seriesRequest, handle func(series.Key, *Response) error) (*Response, error) {
	key := series.Key{Resource: request.GetResource(), Metric: request.GetMetric(), Labels: series.LabelsFromMap(request.GetLabels())}
	var err error
	if id := request.GetId(); id != "" {
		key, err = s.Engine.FindKey(ctx, key.Resource, id)
	}
	response := new(Response)
	if err == nil {
		err = handle(key, response)
	}
	return response, ConvertToStatus(err)
}

func (s *SeriesService) GetOverview(ctx context.Context, _ *pb.GetOverviewRequest) (*pb.GetOverviewResponse, error) {
	counts, err := s.Engine.ReadCounts(ctx)
	response := &pb.GetOverviewResponse{
		Resources:     uint64(counts.Resources),
		Series:        uint64(counts.Series),
		Learning:      uint64(counts.Learning),
		HeldBack:      uint64(counts.Suppressed),
		CountedMs:     counts.BeganMs,
		Demo:          s.Demo,
		ReadOnly:      s.CanAdminister != nil && !s.CanAdminister(ctx),
		HasPrometheus: s.ReadExactPoints != nil,
	}
	if err != nil {
		response.StoreError = err.Error()
	} else if s.ListWarnings != nil {
		response.Warnings = s.ListWarnings(ctx)
	}
	return response, nil
}

func (s *SeriesService) ListResources(ctx context.Context, request *pb.ListResourcesRequest) (*pb.ListResourcesResponse, error) {
	names, next, err := s.Engine.ListResources(ctx, request.Query, engine.Page{Token: request.PageToken, Size: int(request.PageSize)})
	return &pb.ListResourcesResponse{Resources: names, NextPageToken: next}, ConvertToStatus(err)
}

// ListSeries and GetSeries belong to the whole service, since a series comes with its alerts and windows.
func (s *Service) ListSeries(ctx context.Context, request *pb.ListSeriesRequest) (*pb.ListSeriesResponse, error) {
	search, list := engine.Search{Resource: request.Resource, Query: request.Query, State: request.State}, s.Engine.ListSeries
	if search.State == "firing" {
		list = s.listFiringSeries
	}
	snapshots, next, err := list(ctx, search, engine.Page{Token: request.PageToken, Size: int(request.PageSize)})
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	messages, err := s.buildSeriesMessages(ctx, snapshots...)
	return &pb.ListSeriesResponse{Series: messages, NextPageToken: next}, ConvertToStatus(err)
}

// listFiringSeries searches the firing alerts, so its cost does not depend on the fleet's size.
func (s *Service) listFiringSeries(ctx context.Context, search engine.Search, page engine.Page) ([]engine.Snapshot, string, error) {
	keys, err := s.Alerts.ListFiringKeys(ctx)
	if err != nil {
		return nil, "", err
	}
	return s.Engine.ListSeriesAmong(ctx, keys, search, page)
}

// listConfiguredWindows returns the configuration file's windows that cover the series at any of the times.
func (s *SeriesService) listConfiguredWindows(key series.Key, timesMs ...int64) (windows []*pb.ConfiguredWindow) {
	for _, timeMs := range timesMs {
		for _, w := range s.Engine.GetRules().ActiveWindows(key, timeMs) {
			window := &pb.ConfiguredWindow{
				Name: w.Name, StartMs: w.StartMs, EndMs: w.EndMs, Alert: w.Effect&series.NoAlert == 0, Learn: w.Effect&series.NoLearn == 0,
			}
			if !slices.ContainsFunc(windows, func(other *pb.ConfiguredWindow) bool { return proto.Equal(other, window) }) {
				windows = append(windows, window)
			}
		}
	}
	return windows
}

func (s *Service) GetSeries(ctx context.Context, request *pb.GetSeriesRequest) (*pb.GetSeriesResponse, error) {
	return handleSeriesRequest(ctx, &s.SeriesService, request, func(key series.Key, response *pb.GetSeriesResponse) error {
		snapshot, err := s.Engine.GetSnapshot(ctx, key)
		if err != nil {
			return err
		}
		messages, err := s.buildSeriesMessages(ctx, snapshot)
		if err != nil {
			return err
		}
		response.Series, response.Rule = messages[0], buildRuleMessage(s.Engine.GetRules().GetRule(key))
		response.ConfiguredWindows = s.listConfiguredWindows(key, time.Now().UnixMilli(), snapshot.TimeMs)
		windows, err := s.Calendar.List(ctx)
		for i := range windows {
			if windows[i].Matches(key) {
				response.MaintenanceWindows = append(response.MaintenanceWindows, buildWindowMessage(&windows[i]))
			}
		}
		return err
	})
}

func (s *SeriesService) Forecast(ctx context.Context, request *pb.ForecastRequest) (*pb.ForecastResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, response *pb.ForecastResponse) error {
		horizon, step := time.Duration(request.HorizonMs)*time.Millisecond, time.Duration(request.StepMs)*time.Millisecond
		if horizon < 0 || step < 0 || horizon.Milliseconds() != request.HorizonMs || step.Milliseconds() != request.StepMs {
			return fmt.Errorf("%w: horizon_ms and step_ms must be from 0 to 7 days", engine.ErrInvalid)
		}
		timesMs, bands, err := s.Engine.Forecast(ctx, key, horizon, step)
		for i, band := range bands {
			response.Bands = append(response.Bands, &pb.ForecastBand{TimestampMs: timesMs[i], Expected: band.Expected, Lower: band.Lower, Upper: band.Upper})
		}
		return err
	})
}

func (s *SeriesService) AcceptLevel(ctx context.Context, request *pb.AcceptLevelRequest) (*pb.AcceptLevelResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, _ *pb.AcceptLevelResponse) error { return s.Engine.AcceptLevel(ctx, key) })
}

func (s *SeriesService) DeleteSeries(ctx context.Context, request *pb.DeleteSeriesRequest) (*pb.DeleteSeriesResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, _ *pb.DeleteSeriesResponse) error { return s.Engine.Delete(ctx, key) })
}

func (s *SeriesService) ImportHistory(ctx context.Context, request *pb.ImportHistoryRequest) (*pb.ImportHistoryResponse, error) {
	if times, values, counts := len(request.TimestampsMs), len(request.Values), len(request.Counts); times != values || counts != 0 && counts != values {
		return nil, ConvertToStatus(fmt.Errorf("%w: %d timestamps, %d values and %d counts", engine.ErrInvalid, times, values, counts))
	}
	key := series.Key{Resource: request.Resource, Metric: request.Metric, Labels: series.LabelsFromMap(request.Labels)}
	kind, err := s.getImportKind(ctx, key)
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	samples := make([]series.Sample, len(request.Values))
	for i := range samples {
		samples[i] = series.Sample{TimeMs: request.TimestampsMs[i], Value: request.Values[i], Kind: kind}
	}
	for i, count := range request.Counts {
		samples[i].Kind, samples[i].Count = series.KindMean, count
	}
	result, err := s.Engine.Import(ctx, key, samples)
	return &pb.ImportHistoryResponse{
		Taken: uint32(result.Taken), Reason: string(result.Reason), Changed: result.Changed, Periods: result.Periods.Seconds(),
	}, ConvertToStatus(err)
}

// getImportKind returns KindCounter if the live series is one, since an import has no metadata.
func (s *SeriesService) getImportKind(ctx context.Context, key series.Key) (series.Kind, error) {
	switch live, err := s.Engine.GetSnapshot(ctx, key); {
	case errors.Is(err, engine.ErrNotFound):
		return series.KindUnknown, nil
	case err != nil || live.Kind != series.KindCounter:
		return series.KindUnknown, err
	}
	return series.KindCounter, nil
}

// buildSeriesMessages reads the alerts from the tracker, since a series' own state has no silence alert.
func (s *Service) buildSeriesMessages(ctx context.Context, snapshots ...engine.Snapshot) ([]*pb.Series, error) {
	keys, messages := make([]series.Key, len(snapshots)), make([]*pb.Series, len(snapshots))
	for i := range snapshots {
		keys[i], messages[i] = snapshots[i].Key, buildSeriesMessage(&snapshots[i])
	}
	firing, err := s.Alerts.ListFiringByKey(ctx, keys)
	for i := range firing {
		for a := range firing[i] {
			messages[i].Alerts = append(messages[i].Alerts, buildAlertMessage(&firing[i][a]))
		}
	}
	return messages, err
}

func buildSeriesMessage(s *engine.Snapshot) *pb.Series {
	message := &pb.Series{
		Resource: s.Key.Resource, Metric: s.Key.Metric, Labels: s.Key.Labels.Map(), Id: engine.FormatID(s.Key),
		Kind: s.Kind.String(), Last: new(pb.Verdict), ArrivedMs: s.ArrivedMs, StepMs: s.StepMs,
		Points: s.Points, Progress: s.Progress, HeldBack: s.IsSuppressed,
	}
	_ = proto.Unmarshal(appendVerdict(nil, s.TimeMs, s.Value, &s.Verdict), message.Last) // appendVerdict writes valid protobuf
	for _, season := range s.Seasons {
		message.Seasons = append(message.Seasons, &pb.Season{PeriodSeconds: season.Seconds, Strength: season.Strength})
	}
	return message
}

func buildRuleMessage(r *series.Rule) *pb.Rule {
	return &pb.Rule{
		Name: r.Name, Sensitivity: r.Sensitivity, Direction: r.Direction.String(),
		Min: newOptionalNumber(r.Range.Min), Max: newOptionalNumber(r.Range.Max),
		MinRelativeDeviation: r.MinRelativeDeviation, MinAbsoluteDeviation: r.MinAbsoluteDeviation,
		Timezone: r.Zone.String(), FireAfterMs: r.FireAfter.Milliseconds(), ClearAfterMs: r.ClearAfter.Milliseconds(),
		ThresholdBelow: newOptionalNumber(r.Threshold.Min), ThresholdAbove: newOptionalNumber(r.Threshold.Max),
		HardLimitBelow: newOptionalNumber(r.HardLimit.Min), HardLimitAbove: newOptionalNumber(r.HardLimit.Max),
		Notify: r.Notify, NotifyIncident: r.NotifyIncident, SilenceAfterMs: r.SilenceAfter.Milliseconds(),
	}
}
