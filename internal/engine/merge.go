package engine

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// fullBatchPoints is the size from which round trips are a small part of a batch's cost.
	fullBatchPoints = 500
	// maxMergeWait keeps a slow store from delaying a call twice: once waiting, and once running.
	maxMergeWait = 20 * time.Millisecond
	// mergeBackoff is how long calls run separately after a merged batch has failed,
	// so that one shard's outage does not fail the calls that only need the others.
	mergeBackoff = time.Minute
)

var errMergedPanic = errors.New("a fault in anomalyd ended the batch that this call was part of")

type batchFunc func(context.Context, []series.Point, []series.Verdict) error

// merger lets small calls that overlap share their round trips. A call waits only while others are running.
type merger struct {
	run             batchFunc
	semaphore       chan struct{} // holds a permit for each small batch that is running
	disabledUntilMs atomic.Int64
	buffers         sync.Pool // of *call

	mutex        sync.Mutex
	pendingGroup *group
}

type call struct {
	points   []series.Point
	verdicts []series.Verdict
}

// group is calls that run as one batch, on the goroutine of the first.
type group struct {
	calls      []call
	points     int
	full, done chan struct{}
	err        error
}

func newMerger(run batchFunc) *merger {
	return &merger{run: run, semaphore: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1)), buffers: sync.Pool{New: func() any { return new(call) }}}
}

func (m *merger) evaluate(ctx context.Context, points []series.Point, verdicts []series.Verdict) error {
	if len(points) >= fullBatchPoints || time.Now().UnixMilli() < m.disabledUntilMs.Load() {
		return m.run(ctx, points, verdicts)
	}
	select {
	case m.semaphore <- struct{}{}:
		defer func() { <-m.semaphore }()
		return m.run(ctx, points, verdicts)
	default:
	}
	g, first := m.joinGroup(call{points, verdicts})
	if !first {
		<-g.done // even past ctx's end, since the batch uses the caller's memory
		return g.err
	}
	defer close(g.done)
	select {
	case m.semaphore <- struct{}{}:
		defer func() { <-m.semaphore }()
	case <-g.full:
	case <-time.After(maxMergeWait):
	}
	m.mutex.Lock()
	if m.pendingGroup == g {
		m.pendingGroup = nil
	}
	m.mutex.Unlock()
	if g.err = m.runMerged(context.WithoutCancel(ctx), g.calls); g.err != nil {
		m.disabledUntilMs.Store(time.Now().Add(mergeBackoff).UnixMilli())
	}
	return g.err
}

func (m *merger) joinGroup(c call) (g *group, first bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if first = m.pendingGroup == nil; first {
		m.pendingGroup = &group{full: make(chan struct{}), done: make(chan struct{}), err: errMergedPanic}
	}
	g = m.pendingGroup
	if g.calls, g.points = append(g.calls, c), g.points+len(c.points); g.points >= fullBatchPoints {
		m.pendingGroup = nil
		close(g.full)
	}
	return g, first
}

func (m *merger) runMerged(ctx context.Context, calls []call) error {
	all := m.buffers.Get().(*call)
	defer m.buffers.Put(all)
	all.points, all.verdicts = all.points[:0], all.verdicts[:0]
	for _, c := range calls {
		all.points, all.verdicts = append(all.points, c.points...), append(all.verdicts, c.verdicts[:len(c.points)]...)
	}
	err := m.run(ctx, all.points, all.verdicts)
	next := 0
	for _, c := range calls {
		copy(c.verdicts[:len(c.points)], all.verdicts[next:])
		next += copy(c.points, all.points[next:])
	}
	clear(all.points) // they refer to the callers' memory
	return err
}
