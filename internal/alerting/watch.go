package alerting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// cursorMargin covers the delay between an alert's ResolvedMs and its write, and the skew between pods' clocks.
	cursorMargin = time.Minute
	// sweepInterval is how often a watcher looks for firing alerts whose record is lost.
	sweepInterval = 30 * time.Second
)

// ErrFellBehind means that the history has dropped alerts that a watcher has not received.
var ErrFellBehind = errors.New("the watcher fell behind")

// WatchOptions selects the events that a watcher begins with.
type WatchOptions struct {
	IncludeFiring bool
	// ResolvedSinceMs, unless nil, adds a resolution for each alert with a ResolvedMs of at least this.
	ResolvedSinceMs *int64
}

// Event is an opening, or a resolution if its alert is not firing.
type Event struct {
	SeriesAlert
	// ResumeSinceMs is the ResolvedSinceMs with which a new watcher misses nothing after this event.
	ResumeSinceMs int64
}

// Watcher yields each opening and resolution once. It reads the tables at its caller's pace and buffers
// one poll, so a slow caller catches up from the history. It is not safe for concurrent use.
type Watcher struct {
	tracker *Tracker
	records snapshot // at the last poll
	// startMs is the earliest ResolvedMs that the caller asked for.
	startMs int64
	// cursorMs is a ResolvedMs before which every resolution has been queued.
	cursorMs, polledMs, sweptMs int64
	nextPollAt                  time.Time
	firing                      map[firingKey]*watchedAlert
	resolvedMs                  map[uint64]int64 // by alert id, from cursorMs on
	queue                       []Event
}

// firingKey omits OpenedMs, which changes if a lost record is rebuilt from a later point.
type firingKey struct {
	hash      uint64
	sinceMs   int64
	isSilence bool
}

type watchedAlert struct {
	record *record
	alert  *Alert
	seenMs int64
}

// Watch returns a watcher of the changes after this call.
func (t *Tracker) Watch(ctx context.Context, options WatchOptions) (*Watcher, error) {
	w := &Watcher{tracker: t, cursorMs: getNowMs() - cursorMargin.Milliseconds(), firing: map[firingKey]*watchedAlert{}, resolvedMs: map[uint64]int64{}}
	if w.startMs = getNowMs(); options.ResolvedSinceMs != nil {
		w.startMs, w.cursorMs = *options.ResolvedSinceMs, min(w.cursorMs, *options.ResolvedSinceMs)
	}
	return w, w.pollTables(ctx, func(alert *Alert) bool {
		if alert.IsFiring() {
			return options.IncludeFiring
		}
		return options.ResolvedSinceMs != nil && alert.ResolvedMs >= w.startMs
	})
}

// Next waits for an event. It tolerates store failures for resolvedRetention.
func (w *Watcher) Next(ctx context.Context) (Event, error) {
	for failingSince := time.Now(); len(w.queue) == 0; {
		if sleep(ctx, time.Until(w.nextPollAt)); ctx.Err() != nil {
			return Event{}, context.Cause(ctx)
		}
		if err := w.pollTables(ctx, nil); err == nil {
			failingSince = time.Now()
		} else if errors.Is(err, ErrFellBehind) || time.Since(failingSince) >= resolvedRetention {
			return Event{}, err
		}
	}
	event := w.queue[0]
	if w.queue = w.queue[1:]; len(w.queue) == 0 {
		w.queue = nil
	}
	return event, nil
}

// pollTables queues the events since the last poll. The first poll passes isInitialEvent, which selects them.
func (w *Watcher) pollTables(ctx context.Context, isInitialEvent func(*Alert) bool) error {
	start := time.Now()
	defer func() { w.nextPollAt = start.Add(max(pollInterval, pauseRatio*time.Since(start))) }()
	changes, records, err := w.readChanges(ctx, start.UnixMilli())
	if err != nil {
		return err
	}
	// The history has no order, and a series' last event must be its present state.
	slices.SortStableFunc(changes, func(a, b watchedAlert) int {
		return cmp.Or(cmp.Compare(a.alert.OpenedMs, b.alert.OpenedMs), cmp.Compare(a.alert.SinceMs, b.alert.SinceMs))
	})
	for _, change := range changes {
		alert, hash := change.alert, change.record.key.Hash()
		key, id := firingKey{hash, alert.SinceMs, alert.IsSilence()}, alert.computeID(hash)
		known := w.firing[key]
		isKnown := known != nil && known.alert.OpenedMs <= alert.OpenedMs
		if _, isResolved := w.resolvedMs[id]; isResolved || !alert.IsFiring() && !isKnown && alert.ResolvedMs < w.cursorMs {
			continue
		}
		if alert.IsFiring() {
			w.firing[key] = &change
		} else if w.resolvedMs[id] = alert.ResolvedMs; isKnown {
			delete(w.firing, key)
		}
		if isInitialEvent == nil && !isKnown {
			opening := *alert
			opening.Ending, opening.ResolvedMs, opening.Last = "", 0, alert.Opening
			w.queueEvent(change.record, &opening)
		}
		if isInitialEvent == nil && !alert.IsFiring() || isInitialEvent != nil && isInitialEvent(alert) {
			w.queueEvent(change.record, alert)
		}
	}
	w.records, w.polledMs = *records, start.UnixMilli()
	if w.polledMs-w.sweptMs >= sweepInterval.Milliseconds() {
		w.sweep()
	}
	w.cursorMs = w.polledMs - cursorMargin.Milliseconds()
	return nil
}

// readChanges returns the alerts of the changed records, and those of the history that the records may have dropped unseen.
func (w *Watcher) readChanges(ctx context.Context, nowMs int64) (changes []watchedAlert, records *snapshot, err error) {
	if records, err = w.tracker.records.load(ctx); err != nil {
		return nil, nil, err
	}
	needsHistory := getNowMs()-w.cursorMs > (resolvedRetention - cursorMargin).Milliseconds()
	for i, shard := range records {
		if shard == w.records[i] {
			continue
		}
		for hash, r := range shard.rows {
			if w.records[i] == nil || w.records[i].rows[hash] != r {
				needsHistory = needsHistory || r.OverflowMs >= w.cursorMs
				for a := range r.alerts {
					changes = append(changes, watchedAlert{&r.record, &r.alerts[a], nowMs})
				}
			}
		}
	}
	if !needsHistory {
		return changes, records, nil
	}
	history, err := w.tracker.history.load(ctx)
	if err != nil {
		return nil, nil, err
	}
	trimmedMs, err := w.tracker.readTrimmedMs(ctx)
	if err != nil {
		return nil, nil, err
	}
	if w.cursorMs > 0 && trimmedMs >= w.cursorMs {
		return nil, nil, fmt.Errorf("%w: it needs the alerts that were resolved since %d ms, and the history has dropped those up to %d ms", ErrFellBehind, w.cursorMs, trimmedMs)
	}
	for _, r := range history.iterateRows() {
		if len(r.alerts) == 1 && r.alerts[0].ResolvedMs >= w.cursorMs {
			changes = append(changes, watchedAlert{&r.record, &r.alerts[0], nowMs})
		}
	}
	return changes, records, nil
}

// sweep resolves the firing alerts that no record has had for resolvedRetention, and forgets old resolutions.
func (w *Watcher) sweep() {
	w.sweptMs = w.polledMs
	maps.DeleteFunc(w.resolvedMs, func(_ uint64, resolvedMs int64) bool { return resolvedMs < w.cursorMs })
	for key, known := range w.firing {
		if r := w.records.getRow(key.hash); r != nil && r.findFiring(key.isSilence) != nil && r.findFiring(key.isSilence).SinceMs == key.sinceMs {
			known.seenMs = w.polledMs
		} else if w.polledMs-known.seenMs >= resolvedRetention.Milliseconds() {
			gone := *known.alert
			gone.Ending, gone.ResolvedMs = EndingGone, w.polledMs
			w.queueEvent(known.record, &gone)
			delete(w.firing, key)
		}
	}
}

func (w *Watcher) queueEvent(r *record, alert *Alert) {
	w.queue = append(w.queue, Event{w.tracker.newSeriesAlert(r, alert), max(w.cursorMs, w.startMs)})
}
