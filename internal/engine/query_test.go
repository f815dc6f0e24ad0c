package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

func newPointNow(key series.Key) series.Point {
	return series.Point{Key: key, Sample: series.Sample{TimeMs: time.Now().UnixMilli(), Value: 1}}
}

func TestNoPointsStateFollowsTheStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPod(newStore(t))
		frequent, hourly := series.Key{Resource: "web", Metric: "frequent"}, series.Key{Resource: "web", Metric: "hourly"}
		for key, step := range map[series.Key]time.Duration{frequent: time.Second, hourly: time.Hour} {
			for age := range int64(20) {
				point := newPointNow(key)
				point.TimeMs -= (19 - age) * step.Milliseconds()
				p.evaluatePoints(t, point)
			}
		}
		for _, c := range []struct {
			sleep         time.Duration
			expectedCount int
		}{{4 * time.Minute, 0}, {2 * time.Minute, 1}, {4 * time.Hour, 1}, {time.Hour, 2}} {
			time.Sleep(c.sleep)
			snapshots, _, err := p.ListSeries(t.Context(), engine.Search{State: "no_points"}, engine.Page{})
			if err != nil || len(snapshots) != c.expectedCount {
				t.Errorf("after %s more: %d series, expected %d: %v", c.sleep, len(snapshots), c.expectedCount, err)
			}
		}
	})
}

func TestListSeriesAmongPagesThroughMatches(t *testing.T) {
	p := newPod(newStore(t))
	var keys, expected, listed []series.Key
	for i := range 30 {
		key := series.Key{Resource: fmt.Sprintf("web-%02d", i), Metric: []string{"cpu", "memory"}[i%2]}
		p.evaluatePoints(t, newPointNow(key))
		if keys = append(keys, key); key.Metric == "cpu" {
			expected = append(expected, key)
		}
	}
	slices.Reverse(keys)
	for page, more := (engine.Page{Size: 4}), true; more; more = page.Token != "" {
		snapshots, next, err := p.ListSeriesAmong(t.Context(), keys, engine.Search{Query: "CPU"}, page)
		if err != nil || len(snapshots) > page.Size {
			t.Fatalf("a page of %d series: %v", len(snapshots), err)
		}
		for _, snapshot := range snapshots {
			listed = append(listed, snapshot.Key)
		}
		page.Token = next
	}
	if !slices.Equal(listed, expected) {
		t.Errorf("listed %v", listed)
	}
	if _, _, err := p.ListSeriesAmong(t.Context(), keys, engine.Search{}, engine.Page{Token: "!"}); !errors.Is(err, engine.ErrInvalid) {
		t.Errorf("a malformed token gives %v", err)
	}
}

func TestFirstSeriesIsCountedBeforeAnySweep(t *testing.T) {
	p := newPod(newStore(t))
	p.evaluatePoints(t, newPointNow(series.Key{Resource: "web", Metric: "cpu"}))
	if counts, err := p.ReadCounts(t.Context()); err != nil || counts.Series != 1 || counts.Resources != 1 || counts.Learning != 1 || counts.BeganMs == 0 {
		t.Errorf("counts %+v: %v", counts, err)
	}
}
