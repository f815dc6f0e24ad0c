package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var cpu = series.Key{Resource: "web-1", Metric: "cpu"}

// evaluateInMemory evaluates as `anomalyd detect` does, with no store and no encoding.
func evaluateInMemory(points []series.Point) []series.Verdict {
	detectors := map[series.Key]*detect.Series{}
	verdicts := make([]series.Verdict, len(points))
	for i, p := range points {
		rule, status, reason := rules.NewDefaultSet().Admit(&p, time.Now().UnixMilli(), new([]byte))
		if verdicts[i] = series.NewEmptyVerdict(status, reason); rule == nil {
			continue
		}
		if detectors[p.Key] == nil {
			detectors[p.Key] = new(detect.Series)
			detectors[p.Key].Reset()
		}
		detectors[p.Key].EvaluatePoint(&p.Sample, rule, &verdicts[i])
	}
	return verdicts
}

func TestVerdictsDoNotDependOnBatchesPodsOrRestarts(t *testing.T) {
	s, run := newStore(t), 0
	rapid.Check(t, func(r *rapid.T) {
		run++
		step := rapid.SampledFrom([]int{1, 5, 60}).Draw(r, "step")
		count := rapid.IntRange(1, 1500).Draw(r, "count")
		var points []series.Point
		for _, metric := range []string{"load", "requests_total"} {
			key := series.Key{Resource: fmt.Sprint("host", run), Metric: metric}
			shape, total := testenv.Shape(rapid.Uint64Range(0, 99).Draw(r, "shape"), count*step), 0.0
			for minute := 0; minute < len(shape); minute += step {
				if total += math.Abs(shape[minute]); metric == "load" {
					total = shape[minute]
				}
				points = append(points, point(key, minute, total))
			}
		}
		slices.SortStableFunc(points, func(a, b series.Point) int { return int(a.TimeMs - b.TimeMs) })
		for range rapid.IntRange(0, 8).Draw(r, "faults") {
			at := rapid.IntRange(0, len(points)-1).Draw(r, "at")
			switch rapid.SampledFrom([]string{"resend", "gap", "nan", "spike"}).Draw(r, "fault") {
			case "resend":
				points = slices.Insert(points, at, slices.Clone(points[max(0, at-5):at])...)
			case "gap":
				points = slices.Delete(points, at+1, min(at+200, len(points)))
			case "nan":
				points[at].Value = math.NaN()
			case "spike":
				points[at].Value = 1e6
			}
		}

		expected := evaluateInMemory(points)
		var got []series.Verdict
		pods := []pod{newPod(s), newPod(s)}
		for len(points) > 0 {
			size := min(rapid.IntRange(1, 300).Draw(r, "batch"), len(points))
			got, points = append(got, pods[size%2].evaluatePoints(r, points[:size]...)...), points[size:]
		}
		expectEqualVerdicts(r, expected, got)
	})
}

func TestInvalidPointsAffectNoOtherPoint(t *testing.T) {
	p := newPod(newStore(t))
	inMicroseconds := point(cpu, 1, 1)
	inMicroseconds.TimeMs *= 1000
	verdicts := p.evaluatePoints(t,
		point(cpu, 0, 1), point(cpu, 1, math.NaN()), point(cpu, 1, math.Inf(1)), inMicroseconds,
		point(series.Key{Metric: "cpu"}, 1, 1), point(series.Key{Resource: "r", Metric: "\xff"}, 1, 1), point(cpu, 1, 2))
	for i, cause := range []string{"NaN", "infinite", "unit", "resource is empty", "UTF-8"} {
		if v := verdicts[i+1]; v.Status != series.StatusInvalid || !strings.Contains(string(v.Reason), cause) {
			t.Errorf("point %d is %v: %s", i+1, v.Status, v.Reason)
		}
	}
	expectEqualVerdicts(t, evaluateInMemory([]series.Point{point(cpu, 0, 1), point(cpu, 1, 2)}), []series.Verdict{verdicts[0], verdicts[6]})
}

// faultyStore counts round trips, and fails those that a test picks.
type faultyStore struct {
	kv.Store
	trips                          atomic.Int64
	failReads, loseWrites, loseAck atomic.Bool
}

func (f *faultyStore) Read(ctx context.Context, reads []kv.Read) error {
	if f.trips.Add(1); f.failReads.Load() {
		return kv.ErrUnavailable
	}
	return f.Store.Read(ctx, reads)
}

func (f *faultyStore) Write(ctx context.Context, writes []kv.Write) error {
	if f.trips.Add(1); f.loseWrites.Load() {
		return kv.ErrUnavailable
	}
	if err := f.Store.Write(ctx, writes); err != nil || !f.loseAck.Load() {
		return err
	}
	return kv.ErrUnavailable
}

func TestStoreFailureResetsNoSeriesAndResendingIsSafe(t *testing.T) {
	s := &faultyStore{Store: newStore(t)}
	p := newPod(s)
	var counted uint32
	p.Hooks.AfterWrite = append(p.Hooks.AfterWrite, func(outcome *engine.Outcome) {
		for _, tally := range outcome.Tallies {
			counted += tally.Points
		}
	})
	points := newPoints(cpu, 0, testenv.Shape(0, 400))
	expected := evaluateInMemory(points)
	p.evaluatePoints(t, points[:300]...)
	for _, fault := range []*atomic.Bool{&s.failReads, &s.loseWrites, &s.loseAck} {
		fault.Store(true)
		if err := p.Evaluate(t.Context(), points[300:301], make([]series.Verdict, 1)); !errors.Is(err, engine.ErrUnavailable) {
			t.Fatalf("got %v, expected ErrUnavailable", err)
		}
		fault.Store(false)
	}
	expected[300].Status, expected[300].Opened = series.StatusDuplicate, false
	expectEqualVerdicts(t, expected[300:], p.evaluatePoints(t, points[300:]...))
	if counted != 400 {
		t.Errorf("hooks counted %d points, expected 400", counted)
	}
}

func TestRoundTripsDoNotGrowWithTheBatch(t *testing.T) {
	s := &faultyStore{Store: newStore(t)}
	p := newPod(s)
	for minute := range 130 {
		var points []series.Point
		for resource := range 20 {
			points = append(points, newPointPerSeries(fmt.Sprint("r", resource), 0, 10, minute)...)
		}
		s.trips.Store(0)
		p.evaluatePoints(t, points...)
		// Hot read, cold or spill read, index, write. A pod's first new series also read and write the quota.
		if trips := s.trips.Load(); trips > 6 || trips > 4 && minute > 0 {
			t.Fatalf("minute %d took %d round trips", minute, trips)
		}
	}
}

func TestConcurrentPodsTakeEachPointOnce(t *testing.T) {
	cluster := testenv.StartCluster(t, false)
	s := kvtest.OpenRedis(t, cluster.URL)
	const pods, seriesCount, minutes = 4, 1500, 5 // more series than one key takes
	var taken atomic.Int64
	var group sync.WaitGroup
	for n := range pods {
		p := newPod(s)
		group.Go(func() {
			for minute := range minutes {
				points := newPointPerSeries("big", 0, seriesCount, minute)
				if n%2 == 1 {
					slices.Reverse(points)
				}
				verdicts := make([]series.Verdict, len(points))
				if err := p.Evaluate(t.Context(), points, verdicts); err != nil {
					t.Error(err)
				}
				taken.Add(int64(countStatus(verdicts, series.StatusLearning)))
			}
		})
	}
	group.Wait()
	if taken.Load() != seriesCount*minutes {
		t.Errorf("%d points were taken, expected %d", taken.Load(), seriesCount*minutes)
	}
	if names := newPod(s).listAllSeries(t, "big", "", 1000); len(names) != seriesCount {
		t.Errorf("%d series are listed, expected %d", len(names), seriesCount)
	}
}

// failingObserver emits the number of alert points as its event, and fails BeforeWrite with err.
type failingObserver struct {
	err       error
	points    []engine.AlertPoint
	committed [][]byte
}

func (o *failingObserver) EncodeEvent(_ *engine.AlertUpdate, points []engine.AlertPoint, _ *detect.Series) []byte {
	o.points = slices.Clone(points)
	return fmt.Append(nil, len(points))
}
func (o *failingObserver) BeforeWrite(context.Context, []engine.AlertUpdate) error { return o.err }
func (o *failingObserver) AfterCommit(event []byte)                                { o.committed = append(o.committed, event) }

func TestAlertEventIsStoredOnlyWithItsState(t *testing.T) {
	p := newPod(newStore(t))
	values := slices.Concat(slices.Repeat([]float64{10}, 1500), slices.Repeat([]float64{1000}, 10), slices.Repeat([]float64{10}, 200))
	points := newPoints(cpu, 0, values)
	p.evaluatePoints(t, points[:1500]...)

	observer := &failingObserver{err: engine.ErrUnavailable}
	p.Hooks.Alerts = observer
	expectStored := func(eventCount int, lastPoint series.Point) {
		t.Helper()
		if events, err := p.GetOutbox().ReadEvents(t.Context(), 10); err != nil || len(events) != eventCount || len(observer.committed) != eventCount {
			t.Errorf("got events %v, commits %q and error %v; expected %d", events, observer.committed, err, eventCount)
		}
		if snapshot, err := p.GetSnapshot(t.Context(), cpu); snapshot.TimeMs != lastPoint.TimeMs {
			t.Errorf("got state %+v and error %v; expected time %d", snapshot, err, lastPoint.TimeMs)
		}
	}
	if err := p.Evaluate(t.Context(), points[1500:], make([]series.Verdict, 210)); !errors.Is(err, observer.err) {
		t.Fatalf("got error %v", err)
	}
	expectStored(0, points[1499])
	observer.err = nil
	p.evaluatePoints(t, points[1500:]...)
	expectStored(1, points[len(points)-1])
	if len(observer.points) < 2 || !observer.points[0].IsOpening || !observer.points[len(observer.points)-1].IsEnd {
		t.Errorf("expected an opening and an end, got %+v", observer.points)
	}
}
