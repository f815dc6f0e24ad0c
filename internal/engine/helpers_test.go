package engine_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

const (
	minuteMs = 60_000
	mondayMs = 1767571200_000
)

type testingT interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) kv.Store {
	return kvtest.OpenTemporary(t)
}

// pod is an engine with its metrics.
type pod struct {
	*engine.Engine
	registry *prometheus.Registry
}

func newPod(s kv.Store) pod {
	return newLimitedPod(s, seriesstore.DefaultLimits())
}

func newLimitedPod(s kv.Store, limits seriesstore.Limits) pod {
	registry := prometheus.NewRegistry()
	return pod{engine.New(s, limits, rules.NewDefaultSet(), registry), registry}
}

func (p pod) evaluatePoints(t testingT, points ...series.Point) []series.Verdict {
	t.Helper()
	verdicts := make([]series.Verdict, len(points))
	requireNoError(t, p.Evaluate(context.Background(), points, verdicts))
	return verdicts
}

func (p pod) sumCounter(t testingT, name string) (sum float64) {
	families, err := p.registry.Gather()
	requireNoError(t, err)
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == name {
				sum += metric.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// listAllSeries pages through a listing, and returns each series' key as text.
func (p pod) listAllSeries(t testingT, resource, query string, pageSize int) (names []string) {
	t.Helper()
	for page, more := (engine.Page{Size: pageSize}), true; more; more = page.Token != "" {
		snapshots, next, err := p.ListSeries(context.Background(), engine.Search{Resource: resource, Query: query}, page)
		requireNoError(t, err)
		if len(snapshots) > pageSize {
			t.Fatalf("a page of %d holds %d", pageSize, len(snapshots))
		}
		for _, snapshot := range snapshots {
			names = append(names, snapshot.Key.String())
		}
		page.Token = next
	}
	return names
}

func point(key series.Key, minute int, value float64) series.Point {
	return series.Point{Key: key, Sample: series.Sample{TimeMs: mondayMs + int64(minute)*minuteMs, Value: value}}
}

func newPoints(key series.Key, firstMinute int, values []float64) []series.Point {
	points := make([]series.Point, len(values))
	for i, value := range values {
		points[i] = point(key, firstMinute+i, value)
	}
	return points
}

// newPointPerSeries gives a point to each of a resource's series from first up to end.
func newPointPerSeries(resource string, first, end, minute int) (points []series.Point) {
	for i := first; i < end; i++ {
		points = append(points, point(series.Key{Resource: resource, Metric: fmt.Sprintf("m%05d", i)}, minute, 1))
	}
	return points
}

func countStatus(verdicts []series.Verdict, status series.Status) (count int) {
	for _, verdict := range verdicts {
		if verdict.Status == status {
			count++
		}
	}
	return count
}

func expectEqualVerdicts(t testingT, expected, got []series.Verdict) {
	t.Helper()
	for i := range expected {
		if expected[i] != got[i] && fmt.Sprint(expected[i]) != fmt.Sprint(got[i]) {
			t.Fatalf("verdict %d: %s", i, cmp.Diff(expected[i], got[i], cmpopts.EquateNaNs()))
		}
	}
}
