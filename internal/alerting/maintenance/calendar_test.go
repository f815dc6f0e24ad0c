package maintenance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
)

func getFutureMs(d time.Duration) int64 {
	return time.Now().Add(d).UnixMilli()
}

func createWindow(t testing.TB, c *Calendar, w Window) Window {
	t.Helper()
	w, err := c.Create(t.Context(), w)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func expectEffect(t *testing.T, c *Calendar, resource string, timeMs int64, expected series.Maintenance) {
	t.Helper()
	points := []series.Point{{Key: series.Key{Resource: resource, Metric: "cpu"}, Sample: series.Sample{TimeMs: timeMs}}}
	if err := c.Apply(t.Context(), points); err != nil || points[0].Maintenance != expected {
		t.Fatalf("%s at %d: %d, %v; expected %d", resource, timeMs, points[0].Maintenance, err, expected)
	}
}

func expectCount(t *testing.T, c *Calendar, expected int) {
	t.Helper()
	if windows, err := c.List(t.Context()); err != nil || len(windows) != expected {
		t.Fatalf("%d windows, %v; expected %d", len(windows), err, expected)
	}
}

func TestWindowsReachEveryPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := kvtest.OpenTemporary(t)
		firstPod, secondPod := New(s), New(s)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go secondPod.Run(ctx)
		synctest.Wait()

		request := Window{Resource: "db-*", EndMs: getFutureMs(time.Hour), Learn: true}
		noAlertWindow := createWindow(t, firstPod, request)
		noLearnWindow := createWindow(t, firstPod, Window{Resource: "db-1", Metric: "{cpu,mem}", StartMs: getFutureMs(time.Minute), EndMs: getFutureMs(2 * time.Hour), Alert: true})
		expectEffect(t, firstPod, "db-1", noAlertWindow.StartMs, series.NoAlert)
		expectEffect(t, New(s), "db-1", noAlertWindow.StartMs, series.NoAlert)
		time.Sleep(time.Second)
		expectEffect(t, secondPod, "db-1", noAlertWindow.StartMs-1, 0)
		expectEffect(t, secondPod, "db-1", noLearnWindow.StartMs, series.NoAlert|series.NoLearn)
		expectEffect(t, secondPod, "db-1", noAlertWindow.EndMs, series.NoLearn)
		expectEffect(t, secondPod, "web-1", noLearnWindow.StartMs, 0)

		if again := createWindow(t, secondPod, request); again.ID != noAlertWindow.ID || again.StartMs != noAlertWindow.StartMs {
			t.Errorf("a retry gave %+v after %+v", again, noAlertWindow)
		}
		if err := secondPod.Delete(ctx, noAlertWindow.ID); err != nil {
			t.Fatal(err)
		}
		expectEffect(t, secondPod, "db-1", noAlertWindow.StartMs, 0)
		expectCount(t, firstPod, 1)
		for _, id := range []string{noAlertWindow.ID, versionField, ""} {
			if err := firstPod.Delete(ctx, id); !errors.Is(err, engine.ErrNotFound) {
				t.Errorf("delete %q: %v", id, err)
			}
		}
	})
}

func TestAnExactWindowCoversOneSeries(t *testing.T) {
	c, disk := New(kvtest.OpenTemporary(t)), map[string]string{"disk": "[a]"}
	createWindow(t, c, Window{Exact: true, Resource: "db*", Metric: "used", Labels: disk, EndMs: getFutureMs(time.Hour)})
	createWindow(t, c, Window{Exact: true, Resource: "db*", Metric: "load", EndMs: getFutureMs(time.Hour)})
	createWindow(t, c, Window{Exact: true, Resource: "web?", EndMs: getFutureMs(time.Hour)})
	one, more := series.LabelsFromMap(disk), series.LabelsFromMap(map[string]string{"disk": "[a]", "mode": "ro"})
	for key, expected := range map[series.Key]bool{
		{Resource: "db*", Metric: "used", Labels: one}: true, {Resource: "db*", Metric: "used", Labels: more}: false,
		{Resource: "db*", Metric: "used"}: false, {Resource: "db1", Metric: "used", Labels: one}: false,
		{Resource: "db*", Metric: "load"}: true, {Resource: "db*", Metric: "load", Labels: one}: false,
		{Resource: "web?", Metric: "used", Labels: more}: true, {Resource: "web1", Metric: "used"}: false,
	} {
		points := []series.Point{{Key: key, Sample: series.Sample{TimeMs: getFutureMs(time.Minute)}}}
		if err := c.Apply(t.Context(), points); err != nil || (points[0].Maintenance == series.NoAlert|series.NoLearn) != expected {
			t.Errorf("%s: %d, %v", key, points[0].Maintenance, err)
		}
	}
}

func TestWindowsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := kvtest.OpenTemporary(t)
		c := New(s)
		createWindow(t, c, Window{EndMs: getFutureMs(72 * time.Hour), Alert: true})
		short := createWindow(t, c, Window{EndMs: getFutureMs(time.Hour), Learn: true})
		time.Sleep(24 * time.Hour)
		expectEffect(t, New(s), "late", short.StartMs, series.NoAlert|series.NoLearn)
		time.Sleep(48 * time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c.Run(ctx)
		expectEffect(t, c, "late", short.StartMs, series.NoLearn)
		time.Sleep(24 * time.Hour)
		if counts, err := s.Count(t.Context(), []string{storeKey}); err != nil || counts[0] != 0 {
			t.Errorf("%v fields are left, %v", counts, err)
		}
	})
}

func TestPodsThatWriteAtOnceLoseNoWindow(t *testing.T) {
	s := kvtest.OpenTemporary(t)
	var pods sync.WaitGroup
	for pod := range 4 {
		pods.Go(func() {
			c := New(s)
			for i := range 10 {
				if _, err := c.Create(t.Context(), Window{Resource: fmt.Sprint(pod, "-", i), EndMs: getFutureMs(time.Hour), Learn: true}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	pods.Wait()
	expectCount(t, New(s), 40)
}

// newFullCalendar returns a calendar with MaxWindows windows, of which one has ended.
func newFullCalendar(t testing.TB) *Calendar {
	s := kvtest.OpenTemporary(t)
	fields := make([]kv.Field, MaxWindows-1)
	for i := range fields {
		fields[i] = kv.Field{Name: fmt.Sprint(i), Value: fmt.Appendf(nil, `{"Resource":"host-%d-*","EndMs":%d,"Learn":true}`, i, getFutureMs(time.Hour))}
	}
	if err := kv.Put(t.Context(), s, storeKey, time.Hour, fields...); err != nil {
		t.Fatal(err)
	}
	c := New(s)
	createWindow(t, c, Window{StartMs: getFutureMs(-time.Hour), EndMs: getFutureMs(-time.Minute), Learn: true})
	return c
}

func TestOnlyAWindowThatHasEndedIsEvicted(t *testing.T) {
	c := newFullCalendar(t)
	createWindow(t, c, Window{Resource: "a", EndMs: getFutureMs(time.Hour), Learn: true})
	if _, err := c.Create(t.Context(), Window{Resource: "b", EndMs: getFutureMs(time.Hour), Learn: true}); !errors.Is(err, engine.ErrRefused) {
		t.Error(err)
	}
	expectCount(t, c, MaxWindows)
}

func TestBadWindowsAreExplained(t *testing.T) {
	c, endMs := New(kvtest.OpenTemporary(t)), getFutureMs(time.Hour)
	for expected, w := range map[string]Window{
		"changes nothing":    {EndMs: endMs, Alert: true, Learn: true},
		"needs a resource":   {EndMs: endMs, Exact: true, Metric: "cpu"},
		"end_ms is missing":  {Learn: true},
		"not seconds":        {Learn: true, StartMs: endMs/1000 - 60, EndMs: endMs / 1000},
		"10 years":           {Learn: true, EndMs: endMs * 1000},
		"before 1970":        {Learn: true, StartMs: -1, EndMs: endMs},
		"not after start_ms": {Learn: true, EndMs: getFutureMs(-time.Hour)},
		"the limit is":       {Learn: true, EndMs: endMs, Comment: strings.Repeat("x", maxTextBytes+1)},
		"name is empty":      {Learn: true, EndMs: endMs, Labels: map[string]string{"": "x"}},
		"metric: pattern":    {Learn: true, EndMs: endMs, Metric: "[a"},
	} {
		if _, err := c.Create(t.Context(), w); !errors.Is(err, engine.ErrInvalid) || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: %v", expected, err)
		}
	}
}

func TestAPodThatCannotReadTheWindowsReturnsAnError(t *testing.T) {
	s := kvtest.OpenTemporary(t)
	s.Close()
	if err := New(s).Apply(t.Context(), make([]series.Point, 1)); !errors.Is(err, engine.ErrUnavailable) {
		t.Error(err)
	}
}

func BenchmarkApply(b *testing.B) {
	points := make([]series.Point, 500)
	for i := range points {
		points[i] = series.Point{Key: series.Key{Resource: fmt.Sprintf("host-%d-a", 7*i), Metric: "cpu"}, Sample: series.Sample{TimeMs: getFutureMs(0)}}
	}
	for name, c := range map[string]*Calendar{"none": New(kvtest.OpenTemporary(b)), "full": newFullCalendar(b)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := c.Apply(b.Context(), points); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(points)), "ns/point")
		})
	}
}
