package grpcapi

import (
	"context"
	"fmt"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	maxExactRange = 6 * time.Hour
	// exactPointsTimeout bounds how long a slow Prometheus delays the stored chart.
	exactPointsTimeout = 3 * time.Second
)

func (s *SeriesService) GetHistory(ctx context.Context, request *pb.GetHistoryRequest) (*pb.GetHistoryResponse, error) {
	return handleSeriesRequest(ctx, s, request, func(key series.Key, response *pb.GetHistoryResponse) error {
		startMs, endMs := request.ExactStartMs, request.ExactEndMs
		if startMs < 0 || endMs < startMs || endMs-startMs > maxExactRange.Milliseconds() {
			return fmt.Errorf("%w: exact_start_ms %d and exact_end_ms %d are not a range of at most 6 hours", engine.ErrInvalid, startMs, endMs)
		}
		slots, err := s.Engine.ReadHistory(ctx, key)
		for _, slot := range slots {
			response.Slots = append(response.Slots, &pb.HistorySlot{
				StartMs: slot.StartMs, WidthMs: slot.WidthMs,
				Min: newOptionalNumber(slot.Min), Max: newOptionalNumber(slot.Max), Mean: newOptionalNumber(slot.Mean),
				Expected: newOptionalNumber(slot.Expected), Lower: newOptionalNumber(slot.Lower), Upper: newOptionalNumber(slot.Upper),
				Anomaly: slot.Anomaly, Alert: slot.Alert,
			})
		}
		if err != nil || endMs == 0 || s.ReadExactPoints == nil {
			return err
		}
		return s.addExactPoints(ctx, key, time.UnixMilli(startMs), time.UnixMilli(endMs), response)
	})
}

// addExactPoints reports a failure of Prometheus in the response, and returns only one of the store.
func (s *SeriesService) addExactPoints(ctx context.Context, key series.Key, start, end time.Time, response *pb.GetHistoryResponse) error {
	snapshot, err := s.Engine.GetSnapshot(ctx, key)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exactPointsTimeout)
	defer cancel()
	samples, readErr := s.ReadExactPoints(ctx, key, snapshot.Kind, start, end)
	if readErr != nil {
		response.ExactPointsError = readErr.Error()
	}
	for _, sample := range samples {
		if newOptionalNumber(sample.Value) != nil {
			response.ExactPoints = append(response.ExactPoints, &pb.ExactPoint{TimestampMs: sample.TimeMs, Value: sample.Value})
		}
	}
	return nil
}
