//go:build linux

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs")

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("run by make soak")
	}
	// Each pass is a minute of the series' time, so that bands form and alerts open and close.
	const series, batchPoints, passTime = 100_000, 500, 5 * time.Second
	redis := testenv.StartRedis(t)
	r := newEnvironment(t, 1, "--redis-url", redis.URL, "--max-connection-age", "30s")
	f, pod := &fleet{environment: r, t: t}, r.pods[0]
	gauges := []string{"process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds"}
	samples := make([][]float64, len(gauges))

	pace, minute := time.Tick(passTime*batchPoints/series), 0
	for end := time.Now().Add(*soak); time.Now().Before(end); minute++ {
		for first := 0; first < series; first += batchPoints {
			<-pace
			points := make([]*pb.Point, batchPoints)
			for i := range points {
				s, value := first+i, 100+rand.NormFloat64()
				if s%1000 == 0 && (minute+s/1000)%50 < 5 {
					value *= 3
				}
				points[i] = f.point(s, minute, value)
				points[i].Resource = fmt.Sprint("host-", s/50)
			}
			testenv.WaitUntil(t, "a batch", func() error {
				_, err := f.deliver(first/batchPoints%senders, points)
				return err
			})
		}
		for i, name := range gauges {
			samples[i] = append(samples[i], sumMetric(t, name, pod))
		}
		fetch(t.Context(), pod.URL+"/v1/alerts", "")
		fetch(t.Context(), pod.URL+"/v1/top-resources", "")
	}

	t.Logf("%d points, %v alerts, %.0f s of the pod's CPU, Redis at %s", minute*series, sumMetric(t, "anomalyd_alerts_opened_total", pod),
		sumMetric(t, "process_cpu_seconds_total", pod), redis.Client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory_human"))
	for i, name := range gauges {
		var medians []float64
		for fifth := range slices.Chunk(samples[i][minute%5:], minute/5) {
			medians = append(medians, slices.Sorted(slices.Values(fifth))[len(fifth)/2])
		}
		// The first fifth is the warm-up.
		if t.Logf("%s, median of each fifth: %.0f", name, medians); medians[4] > 1.2*medians[1]+2 {
			t.Errorf("%s grows", name)
		}
	}
}
