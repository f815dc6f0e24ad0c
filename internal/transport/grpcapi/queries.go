package grpcapi

import (
	"context"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/querying"
)

// QueryService answers the calls about PromQL queries.
type QueryService struct {
	// Scheduler is nil if the service has no prometheus-url.
	Scheduler *querying.Scheduler
}

// ListQueries implements the call of that name.
func (s *QueryService) ListQueries(ctx context.Context, _ *pb.ListQueriesRequest) (*pb.ListQueriesResponse, error) {
	response := &pb.ListQueriesResponse{}
	if s.Scheduler == nil {
		return response, nil
	}
	statuses, err := s.Scheduler.ListStatuses(ctx)
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	for _, status := range statuses {
		response.Queries = append(response.Queries, &pb.QueryStatus{
			Name: status.Name, Expr: status.Expr, IntervalMs: status.Interval.Milliseconds(), Preset: status.Preset, Team: status.Team,
			LastSuccessMs: status.LastSuccessMs, SeriesCount: uint32(status.SeriesCount), LastError: status.LastError, LastWarning: status.LastWarning,
			Backfill: string(status.BackfillPhase), BackfillError: status.BackfillError,
		})
	}
	return response, nil
}
