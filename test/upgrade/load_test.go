//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"

	"github.com/anomalyd/anomalyd/client"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// A round is one point of every series. Rounds are one minute apart in the points' time.
const (
	roundsPerDay  = 1440
	historyRounds = 8 * roundsPerDay
	// The series with index failingSeries is 0 from outageStart to outageEnd.
	outageStart = historyRounds + 60
	outageEnd   = outageStart + 400
	finalRound  = historyRounds + roundsPerDay

	metricsPerResource = 10
	// Series below grpcSeriesCount are sent by gRPC, and the rest by remote write.
	grpcSeriesCount = 50
	seriesCount     = 100
	failingSeries   = 0

	roundInterval = 5 * time.Millisecond
	retryInterval = 50 * time.Millisecond
	retryTimeout  = 2 * time.Minute
)

var firstPointTime = time.Now().Add(-finalRound * time.Minute).Truncate(time.Minute)

// getSeasonalValue returns the noiseless value of a series, which has a daily season.
func getSeasonalValue(index, round int) float64 {
	return 100 + 50*math.Sin(2*math.Pi*float64(round+index*10)/roundsPerDay)
}

func newPoint(index, round int) client.Point {
	point := client.Point{
		Resource: fmt.Sprintf("host-%d", index/metricsPerResource),
		Metric:   fmt.Sprintf("load_%d", index%metricsPerResource),
		Time:     firstPointTime.Add(time.Duration(round) * time.Minute),
	}
	if index != failingSeries || round < outageStart || round >= outageEnd {
		point.Value = getSeasonalValue(index, round) + 4*(rand.New(rand.NewPCG(uint64(index), uint64(round))).Float64()-0.5)
	}
	return point
}

func newRound(firstIndex, endIndex, round int) (points []client.Point) {
	for index := firstIndex; index < endIndex; index++ {
		points = append(points, newPoint(index, round))
	}
	return points
}

func newClient(t *testing.T, pod *testenv.Pod) *client.Client {
	c, err := client.New(pod.GRPCAddress, client.Options{RetryTimeout: retryTimeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func sendHistory(t *testing.T, c *client.Client) {
	for index := range seriesCount {
		var points []client.Point
		for round := range historyRounds {
			points = append(points, newPoint(index, round))
		}
		if _, err := c.Evaluate(t.Context(), points); err != nil {
			t.Fatal(err)
		}
	}
}

// load is a gRPC sender and a remote write sender. Both retry while the service is unavailable.
type load struct {
	t      *testing.T
	client *client.Client
	podURL string
	// grpcRound is the last round that the gRPC sender has completed.
	grpcRound             atomic.Int64
	remoteWriteRetryCount atomic.Int64
	// verdicts holds the gRPC sender's verdicts by round, then by series index.
	verdicts map[int][]*client.Verdict
}

func newLoad(t *testing.T, pods []*testenv.Pod) *load {
	return &load{t: t, client: newClient(t, pods[0]), podURL: pods[len(pods)-1].URL, verdicts: map[int][]*client.Verdict{}}
}

// startRounds sends the rounds from first up to end in the background. The returned function waits for them.
func (l *load) startRounds(first, end int) (wait func()) {
	var group sync.WaitGroup
	for _, send := range []func(round int) error{l.sendByGRPC, l.sendByRemoteWrite} {
		group.Go(func() {
			for round := first; round < end; round++ {
				if err := send(round); err != nil {
					l.t.Errorf("round %d: %v", round, err)
					return
				}
				time.Sleep(roundInterval)
			}
		})
	}
	l.t.Cleanup(group.Wait)
	return group.Wait
}

func (l *load) sendRounds(first, end int) {
	l.startRounds(first, end)()
}

func (l *load) sendByGRPC(round int) (err error) {
	l.verdicts[round], err = l.client.Evaluate(l.t.Context(), newRound(0, grpcSeriesCount, round))
	l.grpcRound.Store(int64(round))
	return err
}

// sendByRemoteWrite retries as Prometheus does: after a connection error or a 5xx status, and not after a 4xx status.
func (l *load) sendByRemoteWrite(round int) error {
	ctx, cancel := context.WithTimeout(l.t.Context(), retryTimeout)
	defer cancel()
	for {
		statusCode, err := postRound(ctx, l.podURL, round)
		switch {
		case err == nil && statusCode < http.StatusMultipleChoices:
			return nil
		case err == nil && statusCode < http.StatusInternalServerError, ctx.Err() != nil:
			return fmt.Errorf("remote write failed with status %d (context error: %w)", statusCode, ctx.Err())
		}
		l.remoteWriteRetryCount.Add(1)
		time.Sleep(retryInterval)
	}
}

func postRound(ctx context.Context, podURL string, round int) (statusCode int, err error) {
	var message testenv.WriteRequest
	for _, point := range newRound(grpcSeriesCount, seriesCount, round) {
		message.AddSample(point.Time.UnixMilli(), point.Value, "__name__", point.Metric, "instance", point.Resource)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, podURL+"/api/v1/write", bytes.NewReader(snappy.Encode(nil, message.Encode(1))))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
