//go:build unix

package correlator

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	batchSize      = 500
	resourceSeries = 50
	warmupMinutes  = 60
	// outlierSize is outside the band of a young series at level 100.
	outlierSize = 50
)

// benchmarkFleet is a fleet of gauges with Gaussian noise and a step of 1 minute, on a real Redis.
type benchmarkFleet struct {
	*testing.B
	engine      *engine.Engine
	correlator  *Correlator
	leader      *leader
	points      []series.Point
	verdicts    []series.Verdict
	rng         *rand.Rand
	outlierRate float64
	timeMs      int64
}

func newBenchmarkFleet(b *testing.B, seriesCount int) *benchmarkFleet {
	file, err := config.Load(testenv.WriteFile(b, "anomalyd.yaml", `rules: [{match: {resource: "*"}, notify: incident}]`))
	requireNoError(b, err)
	store := kvtest.OpenRedis(b, testenv.StartRedis(b).URL)
	f := &benchmarkFleet{B: b, correlator: newCorrelator(store), rng: rand.New(rand.NewPCG(1, 2)), verdicts: make([]series.Verdict, batchSize)}
	f.engine = engine.New(store, seriesstore.DefaultLimits(), file.Rules, prometheus.NewRegistry())
	f.leader, f.timeMs = newLeader(f.correlator), time.Now().Add(-24*time.Hour).Truncate(time.Hour).UnixMilli()
	f.correlator.config.GetRules = f.engine.GetRules
	for i := range seriesCount {
		f.points = append(f.points, series.Point{Key: series.Key{Resource: fmt.Sprint("host-", i/resourceSeries), Metric: fmt.Sprint("metric_", i%resourceSeries)}})
	}
	return f
}

// sendBatch sends a batch of the current minute, and returns its number of anomalies.
func (f *benchmarkFleet) sendBatch(first int, level float64, hasHooks bool) (anomalyCount int) {
	f.engine.Hooks = engine.Hooks{}
	if hasHooks {
		f.engine.Hooks = engine.Hooks{LogEpisodes: f.correlator.LogEpisodes, AfterWrite: []func(*engine.Outcome){f.correlator.AdvanceWatermark}}
	}
	points := f.points[first : first+batchSize]
	for i := range points {
		points[i].Sample = series.Sample{TimeMs: f.timeMs, Value: level + f.rng.NormFloat64()}
		if f.rng.Float64() < f.outlierRate {
			points[i].Value += outlierSize
		}
	}
	requireNoError(f, f.engine.Evaluate(f.Context(), points, f.verdicts))
	for i := range f.verdicts {
		if f.verdicts[i].Anomaly {
			anomalyCount++
		}
	}
	return anomalyCount
}

// sendMinute sends a point of each series. The first faultCount are at 10 times their level.
func (f *benchmarkFleet) sendMinute(faultCount int) {
	f.timeMs += minuteMs
	for first := 0; first < len(f.points); first += batchSize {
		level := 100.0
		if first < faultCount {
			level *= 10
		}
		f.sendBatch(first, level, true)
	}
}

func (f *benchmarkFleet) runPass() {
	_, err := f.leader.runPass(f.Context())
	requireNoError(f, err)
}

// measureCPU returns this process's CPU time during work.
func measureCPU(b *testing.B, work func()) time.Duration {
	var before, after unix.Timespec
	requireNoError(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
	work()
	requireNoError(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after))
	return time.Duration(after.Nano() - before.Nano())
}

// BenchmarkHealthyFleet compares a pod's CPU time per point with and without incidents, in alternating batches.
// One point in 1,000 is an outlier.
// An iteration is a minute of points. Run it with -benchtime 120x.
func BenchmarkHealthyFleet(b *testing.B) {
	const seriesCount = 10_000
	f := newBenchmarkFleet(b, seriesCount)
	for range warmupMinutes {
		f.sendMinute(0)
	}
	f.runPass()
	f.outlierRate = 0.001
	var plainTime, hookTime time.Duration
	var anomalyCount int
	for minute := 0; b.Loop(); minute++ {
		f.timeMs += minuteMs
		for first := 0; first < seriesCount; first += batchSize {
			hasHooks, total := (first/batchSize+minute)%2 == 0, &plainTime
			if hasHooks {
				total = &hookTime
			}
			*total += measureCPU(b, func() { anomalyCount += f.sendBatch(first, 100, hasHooks) })
		}
	}
	pointCount := float64(b.N * seriesCount)
	b.ReportMetric(float64(plainTime)/(pointCount/2), "plain-ns/point")
	b.ReportMetric(100*(float64(hookTime)/float64(plainTime)-1), "overhead-%")
	b.ReportMetric(100*float64(anomalyCount)/pointCount, "anomalous-%")
	f.runPass()
	f.sendMinute(0)
	b.ReportMetric(1000*measureCPU(b, f.runPass).Seconds(), "pass-cpu-ms")
}

// BenchmarkStorm measures queries and the leader during 20,000 alerts in 100,000 series. Run it with -benchtime 5x.
func BenchmarkStorm(b *testing.B) {
	const seriesCount, faultCount, stormMinutes = 100_000, 20_000, 5
	f := newBenchmarkFleet(b, seriesCount)
	for range warmupMinutes {
		f.sendMinute(0)
	}
	f.runPass()
	startMs := f.timeMs
	var stormTime time.Duration
	for range stormMinutes {
		f.sendMinute(faultCount)
		stormTime = measureCPU(b, f.runPass)
	}
	var notificationCount int
	f.correlator.config.Notify = func(notifications []alertmanager.Alert) {
		for _, n := range notifications {
			if n.Annotations["since"] >= formatTime(startMs-10*minuteMs) {
				notificationCount++
			}
		}
	}
	f.leader.now = f.leader.now.Add(notifyDelay)
	requireNoError(b, newNotifier(&f.correlator.config).update(b.Context(), f.leader))

	var listTime, suspectTime time.Duration
	var alertCount uint32
	for b.Loop() {
		start := time.Now()
		statuses, _, err := f.correlator.ListIncidents(b.Context(), 0, engine.Page{})
		requireNoError(b, err)
		listTime, start = listTime+time.Since(start), time.Now()
		episodes, err := f.correlator.FindEpisodes(b.Context(), startMs, f.timeMs)
		requireNoError(b, err)
		incident.RankSuspects(episodes, startMs)
		suspectTime += time.Since(start)
		for _, status := range statuses {
			alertCount = max(alertCount, status.AlertCount)
		}
	}
	for unit, value := range map[string]float64{
		"list-ms": 1000 * listTime.Seconds() / float64(b.N), "suspects-ms": 1000 * suspectTime.Seconds() / float64(b.N),
		"storm-pass-cpu-ms":   1000 * stormTime.Seconds(),
		"storm-notifications": float64(notificationCount), "incident-alerts": float64(alertCount),
	} {
		b.ReportMetric(value, unit)
	}
}
