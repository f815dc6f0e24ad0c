package grpcapi

import (
	"context"
	"fmt"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

// feedbackVerdicts is indexed by detect.Feedback.IsMissed.
var feedbackVerdicts = map[bool]string{false: "false_alarm", true: "missed"}

// CreateFeedback implements the RPC.
func (s *SeriesService) CreateFeedback(ctx context.Context, request *pb.CreateFeedbackRequest) (*pb.CreateFeedbackResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, response *pb.CreateFeedbackResponse) error {
		label := detect.Feedback{TimeMs: request.TimestampMs, IsMissed: request.Verdict == feedbackVerdicts[true]}
		if request.Verdict != feedbackVerdicts[label.IsMissed] {
			return fmt.Errorf(`%w: verdict is %q, and must be "false_alarm" or "missed"`, engine.ErrInvalid, request.Verdict)
		}
		state, err := s.Engine.AddFeedback(ctx, key, label)
		response.SensitivityFactor = state.SensitivityFactor
		return err
	})
}

// ListFeedback implements the RPC.
func (s *SeriesService) ListFeedback(ctx context.Context, request *pb.ListFeedbackRequest) (*pb.ListFeedbackResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, response *pb.ListFeedbackResponse) error {
		state, err := s.Engine.GetFeedback(ctx, key)
		for _, label := range state.Labels {
			response.Feedback = append(response.Feedback, &pb.Feedback{TimestampMs: label.TimeMs, Verdict: feedbackVerdicts[label.IsMissed]})
		}
		response.SensitivityFactor = state.SensitivityFactor
		return err
	})
}

// DeleteFeedback implements the RPC.
func (s *SeriesService) DeleteFeedback(ctx context.Context, request *pb.DeleteFeedbackRequest) (*pb.DeleteFeedbackResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, response *pb.DeleteFeedbackResponse) error {
		state, err := s.Engine.DeleteFeedback(ctx, key, request.TimestampMs)
		response.SensitivityFactor = state.SensitivityFactor
		return err
	})
}
