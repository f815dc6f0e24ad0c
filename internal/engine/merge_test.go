package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

// callAtOnce makes calls of two points each, whose values are the call's number, and returns how many failed.
func callAtOnce(t *testing.T, m *merger, calls int) int {
	var failed atomic.Int64
	var callers sync.WaitGroup
	for number := range calls {
		callers.Go(func() {
			point, verdicts := series.Point{Sample: series.Sample{Value: float64(number)}}, make([]series.Verdict, 2)
			if m.evaluate(t.Context(), []series.Point{point, point}, verdicts) != nil {
				failed.Add(1)
			} else if verdicts[0].Observed != point.Value || verdicts[1].Observed != point.Value {
				t.Errorf("call %d got %v", number, verdicts)
			}
		})
	}
	callers.Wait()
	return int(failed.Load())
}

func TestOverlappingCallsShareBatchesUntilOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, roundTrips = 1000, time.Second
		var batches atomic.Int64
		unreachable := -1.0
		m := newMerger(func(_ context.Context, points []series.Point, verdicts []series.Verdict) error {
			batches.Add(1)
			time.Sleep(roundTrips)
			for i, point := range points {
				if verdicts[i].Observed = point.Value; point.Value <= unreachable {
					return errors.New("a shard is down")
				}
			}
			return nil
		})
		m.semaphore = make(chan struct{}, 1)
		start := time.Now()
		if failed := callAtOnce(t, m, calls); failed > 0 || batches.Load() != 5 || time.Since(start) > roundTrips+maxMergeWait {
			t.Errorf("%d calls failed, in %d batches and %v", failed, batches.Load(), time.Since(start))
		}
		unreachable = 9
		callAtOnce(t, m, calls)
		if failed := callAtOnce(t, m, calls); failed != 10 {
			t.Errorf("%d calls failed when tried again, and 10 need the shard that is down", failed)
		}
	})
}
