package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// donorIndexSpy counts the round trips to the donor index.
type donorIndexSpy struct {
	kv.Store
	readCount, writeCount int
}

func (s *donorIndexSpy) Read(ctx context.Context, reads []kv.Read) error {
	if len(reads) > 0 && strings.HasPrefix(reads[0].Key, "donors:") {
		s.readCount++
	}
	return s.Store.Read(ctx, reads)
}

func (s *donorIndexSpy) Write(ctx context.Context, writes []kv.Write) error {
	if len(writes) > 0 && strings.HasPrefix(writes[0].Key, "donors:") {
		s.writeCount++
	}
	return s.Store.Write(ctx, writes)
}

// inheritanceFixture is an engine whose series inherit across resources and the label pod.
type inheritanceFixture struct {
	*engine.Engine
	t   *testing.T
	spy *donorIndexSpy
}

func newInheritanceFixture(t *testing.T) inheritanceFixture {
	file, err := config.Load(testenv.WriteFile(t, "anomalyd.yaml", "rules: [{inherit-model: {ignoring: [resource, pod]}}]"))
	if err != nil {
		t.Fatal(err)
	}
	spy := &donorIndexSpy{Store: kvtest.OpenTemporary(t)}
	return inheritanceFixture{engine.New(spy, seriesstore.DefaultLimits(), file.Rules, prometheus.NewRegistry()), t, spy}
}

// newPodPoints returns one point a minute, from startMinute up to but not including endMinute.
func newPodPoints(pod, route string, level float64, startMinute, endMinute int) (points []series.Point) {
	key := series.Key{Resource: pod, Metric: "latency", Labels: series.LabelsFromMap(map[string]string{"pod": pod, "route": route})}
	for minute := startMinute; minute < endMinute; minute++ {
		points = append(points, series.Point{Key: key, Sample: series.Sample{TimeMs: 1767571200_000 + int64(minute)*60_000, Value: level + float64(minute*minute%7)}})
	}
	return points
}

func (f inheritanceFixture) evaluatePoints(points []series.Point) []series.Verdict {
	f.t.Helper()
	verdicts := make([]series.Verdict, len(points))
	if err := f.Evaluate(f.t.Context(), points, verdicts); err != nil {
		f.t.Fatal(err)
	}
	return verdicts
}

func (f inheritanceFixture) assertInherited(verdict series.Verdict, level float64) {
	f.t.Helper()
	if verdict.Status != series.StatusScored || verdict.Expected < level-10 || verdict.Expected > level+10 {
		f.t.Errorf("status %v with expected value %g; expected scored near %g", verdict.Status, verdict.Expected, level)
	}
}

func TestNewSeriesInheritOnlyWithinTheirGroup(t *testing.T) {
	const routeCount, birthMinute = 20, 300
	f := newInheritanceFixture(t)
	var births []series.Point
	for route := range routeCount {
		f.evaluatePoints(newPodPoints("old", fmt.Sprint(route), float64(100*route), 0, birthMinute))
		births = append(births, newPodPoints("new", fmt.Sprint(route), float64(100*route), birthMinute, birthMinute+1)...)
	}
	f.spy.readCount = 0
	verdicts := f.evaluatePoints(append(births, newPodPoints("new", "unknown", 100, birthMinute, birthMinute+1)...))
	for route := range routeCount {
		f.assertInherited(verdicts[route], float64(100*route))
	}
	if verdicts[routeCount].Status != series.StatusLearning || f.spy.readCount != 1 {
		t.Errorf("a series with no donor is %v; %d index reads, expected 1", verdicts[routeCount].Status, f.spy.readCount)
	}
}

func TestExistingSeriesTouchTheDonorIndexOncePerHour(t *testing.T) {
	f := newInheritanceFixture(t)
	f.evaluatePoints(newPodPoints("old", "/", 100, 0, 300))
	f.spy.readCount, f.spy.writeCount = 0, 0
	for _, point := range newPodPoints("old", "/", 100, 300, 420) {
		f.evaluatePoints([]series.Point{point})
	}
	if f.spy.readCount != 0 || f.spy.writeCount != 2 {
		t.Errorf("%d reads and %d writes in 2 hours, expected 0 and 2", f.spy.readCount, f.spy.writeCount)
	}
}

func TestADonorMayBeImportedInTheSameBatchOrDeleted(t *testing.T) {
	f := newInheritanceFixture(t)
	history := newPodPoints("old", "imported", 100, 0, 300)
	var samples []series.Sample
	for _, point := range history {
		samples = append(samples, point.Sample)
	}
	if _, err := f.Import(t.Context(), history[0].Key, samples); err != nil {
		t.Fatal(err)
	}
	f.assertInherited(f.evaluatePoints(newPodPoints("new", "imported", 100, 300, 301))[0], 100)

	f.assertInherited(f.evaluatePoints(append(newPodPoints("old", "batched", 200, 0, 300), newPodPoints("new", "batched", 200, 300, 301)...))[300], 200)

	if err := f.Delete(t.Context(), history[0].Key); err != nil {
		t.Fatal(err)
	}
	if status := f.evaluatePoints(newPodPoints("newer", "imported", 100, 301, 302))[0].Status; status != series.StatusLearning {
		t.Errorf("status %v after the donor was deleted, expected learning", status)
	}
}
