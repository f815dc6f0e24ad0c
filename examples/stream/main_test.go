package main

import (
	"fmt"
	"testing"
	"time"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestNoPointIsLostWhenThePodIsKilled(t *testing.T) {
	const pointCount = 10
	pod := testenv.StartPod(t, "--redis-url", testenv.StartRedis(t).URL)
	waitForPoints := func(expected uint64) {
		service := anomalydv1.NewAnomalyServiceClient(pod.Dial())
		testenv.WaitUntil(t, "the points", func() error {
			response, err := service.GetSeries(t.Context(), &anomalydv1.GetSeriesRequest{Resource: "example", Metric: "queue_length"})
			if actual := response.GetSeries().GetPoints(); actual != expected {
				return fmt.Errorf("the series has %d points, expected %d; error: %w", actual, expected, err)
			}
			return nil
		})
	}
	ticks, result := make(chan time.Time, pointCount), make(chan error, 1)
	go func() { result <- collectPoints(t.Context(), pod.GRPCAddress, ticks) }()
	for i := range int64(pointCount) {
		if i == pointCount/2 {
			waitForPoints(pointCount / 2)
			pod.Kill()
		}
		ticks <- time.Unix(1e9+i, 0)
	}
	close(ticks)
	pod.Restart()
	if err := <-result; err != nil {
		t.Fatal(err)
	}
	waitForPoints(pointCount)
}
