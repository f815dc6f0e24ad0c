package alerting_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// bench is one pod on a real Redis. Its figures are CPU time, the pod's and Redis's together.
type bench struct {
	*testing.B
	redis   *testenv.Redis
	engine  *engine.Engine
	tracker *alerting.Tracker
	keys    []series.Key
	timeMs  int64
}

func newBench(b *testing.B, count int, set *rules.Set) *bench {
	p, registry := &bench{B: b, redis: testenv.StartRedis(b)}, prometheus.NewRegistry()
	s := kvtest.OpenRedis(b, p.redis.URL)
	p.engine = engine.New(s, seriesstore.DefaultLimits(), set, registry)
	p.tracker = alerting.New(alerting.Config{
		Store: s, Engine: p.engine, Registry: registry, History: alerting.DefaultHistoryLimits(),
		IsSourceDown: func(context.Context, series.Key) (bool, error) { return false, nil },
		IsSuppressed: func(context.Context, series.Key, int64) (bool, error) { return false, nil },
	})
	for i := range count {
		p.keys = append(p.keys, series.Key{Resource: fmt.Sprint("host-", i/50), Metric: fmt.Sprint("metric_", i%50)})
	}
	return p
}

func (p *bench) startTracker() {
	var job sync.WaitGroup
	job.Go(func() { p.tracker.Run(p.Context()) })
	p.Cleanup(job.Wait)
}

func (p *bench) sendPoints(keys []series.Key, value float64) {
	const batch = 500
	p.timeMs += 60_000
	points, verdicts := make([]series.Point, batch), make([]series.Verdict, batch)
	for ; len(keys) > 0; keys = keys[min(batch, len(keys)):] {
		points = points[:min(batch, len(keys))]
		for i := range points {
			points[i] = series.Point{Key: keys[i], TimeMs: p.timeMs, Value: value}
		}
		requireNoError(p, p.engine.Evaluate(p.Context(), points, verdicts))
	}
}

func (p *bench) readCPUSeconds() float64 {
	var usage syscall.Rusage
	requireNoError(p, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	seconds := time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	info := p.redis.Client.InfoMap(p.Context(), "cpu").Val()["CPU"]
	for _, name := range []string{"used_cpu_sys", "used_cpu_user"} {
		used, err := strconv.ParseFloat(info[name], 64)
		requireNoError(p, err)
		seconds += used
	}
	return seconds
}

// reportCPU gives the CPU that work takes, in seconds times scale.
func (p *bench) reportCPU(unit string, scale float64, work func()) {
	before := p.readCPUSeconds()
	work()
	p.ReportMetric(scale*(p.readCPUSeconds()-before), unit)
}

// reportLoad gives the share of a core that is used while tick is called once a second.
func (p *bench) reportLoad(unit string, tick func(second int)) {
	const seconds = 20
	time.Sleep(seconds / 2 * time.Second) // for what came before to settle
	p.reportCPU(unit, 100.0/seconds, func() {
		for second, clock := 0, time.Tick(time.Second); second < seconds; second++ {
			tick(second)
			<-clock
		}
	})
}

func BenchmarkFiring(b *testing.B) {
	for _, count := range []int{0, 100, 50_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			p := newBench(b, count+20, newRuleSet(b))
			p.sendPoints(p.keys, 100)
			p.sendPoints(p.keys[:count], 1000)
			p.startTracker()
			p.reportLoad("%core", func(int) {})
			const lists = 10
			p.reportCPU("ms/list", 1000.0/lists, func() {
				for range lists {
					if listing, err := p.tracker.List(b.Context(), alerting.Filter{}, engine.Page{}); err != nil || listing.Total != count {
						b.Fatal(listing.Total, err)
					}
				}
			})
			p.reportLoad("%core-1-opening/s", func(second int) { p.sendPoints(p.keys[count+second:][:1], 1000) })
		})
	}
}

func BenchmarkWatched(b *testing.B) {
	const count, rounds = 100_000, 5
	plain, watched := newBench(b, count, newRuleSet(b)), newBench(b, count, newRuleSet(b, "silence-after", "10m"))
	var seconds [2]float64
	for round := range 1 + rounds { // in turns, so that both meet the same noise
		for i, p := range []*bench{plain, watched} {
			before := p.readCPUSeconds()
			if p.sendPoints(p.keys, 100); round > 0 {
				seconds[i] += p.readCPUSeconds() - before
			}
		}
	}
	b.ReportMetric(seconds[1]/seconds[0], "cpu/unwatched")
	watched.startTracker()
	watched.reportLoad("%core", func(int) {})
}

// BenchmarkHistory fills the history almost to its default bound. A record archives all but its last 1,000 alerts at once.
func BenchmarkHistory(b *testing.B) {
	const alertCount, listCount = 100_000, 10
	p := newBench(b, 1, newRuleSet(b, "clear-after", "1s"))
	points := make([]series.Point, 0, 3*alertCount)
	for i := range cap(points) {
		key := series.Key{Resource: "checkout-7d9f8b6c5-x2x4q", Metric: "http_request_duration_seconds", Labels: series.LabelsFromMap(map[string]string{"namespace": "production"})}
		points = append(points, series.Point{Key: key, TimeMs: int64(i) * 60_000, Value: []float64{1000, 100, 100}[i%3], Maintenance: series.NoLearn})
	}
	requireNoError(b, p.engine.Evaluate(b.Context(), points, make([]series.Verdict, len(points))))
	readHeapBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	heapBytes := readHeapBytes()
	p.startTracker()
	testenv.WaitUntil(b, "an empty outbox", func() error {
		if events, err := p.engine.GetOutbox().ReadEvents(b.Context(), 1); err != nil || len(events) > 0 {
			return fmt.Errorf("%d events, error %w", len(events), err)
		}
		return nil
	})
	listHistory := func() {
		listing, err := p.tracker.List(b.Context(), everything, engine.Page{})
		requireNoError(b, err)
		b.ReportMetric(float64(listing.Total), "alerts")
	}
	listHistory()
	b.ReportMetric((readHeapBytes()-heapBytes)/(1<<20), "MiB-pod")
	redisBytes, err := strconv.ParseFloat(p.redis.Client.InfoMap(b.Context(), "memory").Val()["Memory"]["used_memory"], 64)
	requireNoError(b, err)
	b.ReportMetric(redisBytes/(1<<20), "MiB-redis")
	p.reportCPU("ms/list", 1000.0/listCount, func() {
		for range listCount {
			listHistory()
		}
	})
}
