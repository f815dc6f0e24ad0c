package engine_test

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// BenchmarkEvaluateOnCluster is for profiling the pod's side of a batch. `make bench-throughput` gives the figures.
func BenchmarkEvaluateOnCluster(b *testing.B) {
	const batchPoints, historyMinutes, startMs = 500, 1500, 1767571200_000
	for _, perResource := range []int{50, 1} {
		b.Run(fmt.Sprint("metrics=", perResource), func(b *testing.B) {
			cluster, limits := testenv.StartCluster(b, false), seriesstore.DefaultLimits()
			limits.CacheBytes = 64 << 20
			pod := engine.New(kvtest.OpenRedis(b, cluster.URL), limits, rules.NewDefaultSet(), prometheus.NewRegistry())
			shape, minute := testenv.Shape(0, 7*24*60), 0
			keys := make([]series.Key, batchPoints)
			for i := range keys {
				keys[i] = series.Key{Resource: fmt.Sprintf("host-%07d.example.net", i/perResource), Metric: fmt.Sprintf("service_metric_%02d_seconds", i%perResource)}
			}
			var points []series.Point
			verdicts := make([]series.Verdict, 20*batchPoints)
			evaluateMinutes := func(count int) {
				for points = points[:0]; count > 0; count, minute = count-1, minute+1 {
					for _, key := range keys {
						points = append(points, series.Point{Key: key, Sample: series.Sample{TimeMs: startMs + int64(minute)*60_000, Value: shape[minute%len(shape)]}})
					}
				}
				if err := pod.Evaluate(b.Context(), points, verdicts[:len(points)]); err != nil {
					b.Fatal(err)
				}
			}
			for minute < historyMinutes {
				evaluateMinutes(20)
			}
			for _, master := range cluster.Masters {
				master.Client.ConfigResetStat(b.Context())
			}
			b.ReportAllocs()
			for b.Loop() {
				evaluateMinutes(1)
			}
			b.Log(cluster.Masters[0].Client.Info(b.Context(), "commandstats").Val())
		})
	}
}
