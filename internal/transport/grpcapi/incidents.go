package grpcapi

import (
	"context"
	"math"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/correlator"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/incident"
)

// The limits of one response.
const (
	maxIncidentMembers = 1000
	maxSuspects        = 100
)

// IncidentService answers the calls about incidents and suspects.
type IncidentService struct {
	Correlator *correlator.Correlator
}

func (s *IncidentService) ListIncidents(ctx context.Context, request *pb.ListIncidentsRequest) (*pb.ListIncidentsResponse, error) {
	sinceMs := int64(math.MaxInt64)
	if request.SinceMs != nil {
		sinceMs = *request.SinceMs
	}
	statuses, nextToken, err := s.Correlator.ListIncidents(ctx, sinceMs, engine.Page{Token: request.PageToken, Size: int(request.PageSize)})
	response := &pb.ListIncidentsResponse{NextPageToken: nextToken}
	for i := range statuses {
		response.Incidents = append(response.Incidents, convertIncident(&statuses[i]))
	}
	return response, ConvertToStatus(err)
}

func (s *IncidentService) GetIncident(ctx context.Context, request *pb.GetIncidentRequest) (*pb.GetIncidentResponse, error) {
	status, members, err := s.Correlator.GetIncident(ctx, request.Id)
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	return &pb.GetIncidentResponse{Incident: convertIncident(status), Members: convertMembers(members)}, nil
}

func (s *IncidentService) ListSuspects(ctx context.Context, request *pb.ListSuspectsRequest) (*pb.ListSuspectsResponse, error) {
	episodes, err := s.Correlator.FindEpisodes(ctx, request.StartMs, request.EndMs)
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	suspects := convertSuspects(incident.RankSuspects(episodes, request.StartMs))
	return &pb.ListSuspectsResponse{Suspects: suspects, Members: convertMembers(episodes), MemberCount: uint32(len(episodes))}, nil
}

func convertIncident(status *correlator.Status) *pb.Incident {
	message := &pb.Incident{
		Id: status.ID, StartMs: status.StartMs, OpenedMs: status.OpenedMs, Suspects: convertSuspects(status.Suspects),
		AlertCount: status.AlertCount, ResourceCount: status.ResourceCount, MemberCount: status.MemberCount,
	}
	if !status.IsOpen {
		message.EndMs = new(status.EndMs)
	}
	return message
}

func convertSuspects(suspects []incident.Suspect) (messages []*pb.Suspect) {
	for i := range min(len(suspects), maxSuspects) {
		e := &suspects[i].Evidence
		messages = append(messages, &pb.Suspect{
			Resource: e.Key.Resource, Metric: e.Key.Metric, Labels: e.Key.Labels.Map(), SeriesId: engine.FormatID(e.Key), Kind: e.Kind.String(),
			Score: suspects[i].Score, OnsetMs: e.OnsetMs, Peak: convertPeak(&e.Peak),
		})
	}
	return messages
}

func convertMembers(episodes []incident.Episode) (messages []*pb.IncidentMember) {
	nowMs := time.Now().UnixMilli()
	for i := range min(len(episodes), maxIncidentMembers) {
		e := &episodes[i]
		message := &pb.IncidentMember{
			Resource: e.Key.Resource, Metric: e.Key.Metric, Labels: e.Key.Labels.Map(), SeriesId: engine.FormatID(e.Key), Kind: e.Kind.String(),
			OnsetMs: e.OnsetMs, Alert: e.HasAlert(), Peak: convertPeak(&e.Peak),
		}
		if e.HasEnded(nowMs) {
			message.EndMs = new(e.LastMs)
		}
		messages = append(messages, message)
	}
	return messages
}

func convertPeak(peak *incident.Peak) *pb.Alert_Reading {
	return &pb.Alert_Reading{Observed: newOptionalNumber(peak.Observed), Expected: newOptionalNumber(peak.Expected), Lower: newOptionalNumber(peak.Lower), Upper: newOptionalNumber(peak.Upper)}
}
