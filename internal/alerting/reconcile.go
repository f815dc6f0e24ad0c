package alerting

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

const (
	// seriesPerRead bounds how long one read holds the store, and checksPerPass how long a table's checks delay events.
	seriesPerRead = 1000
	checksPerPass = 20_000
	// checksPerSecond extends reconcileInterval when very many alerts are firing.
	checksPerSecond = 1000
	// watchRoundMs aligns the checks of healthy series, so that most passes skip whole shards.
	watchRoundMs = 30_000
	// maxStepMs keeps a step, which a sender controls, from overflowing a Duration.
	maxStepMs = 366 * 24 * 3600_000
	// unreadableTimeout is how long alerts persist while their series has a newer format: a rolling upgrade, but not a rollback.
	unreadableTimeout = time.Hour
)

// check is a series whose state is compared with its record. It finds what emits no event:
// silence, expiry, changed rules, and writes that a failover lost.
type check struct {
	state engine.Snapshot
	// evicted is the series' firing record, if the store has lost it since the last pass.
	evicted *row
}

func computeCheckIntervalMs(seriesCount int) int64 {
	return max(reconcileInterval.Milliseconds(), int64(seriesCount)*1000/checksPerSecond)
}

// readDueStates returns a check for each series that has a due row.
func (c *consumer) readDueStates(ctx context.Context, records, watches *snapshot) (map[uint64]*check, error) {
	set, nowMs := c.Engine.GetRules(), getNowMs()
	checks := map[uint64]*check{}
	var keys []series.Key
	addCheck := func(hash uint64, r *row) {
		if checks[hash] == nil {
			checks[hash], keys = &check{}, append(keys, r.key)
		}
	}
	intervalMs := computeCheckIntervalMs(records.countRows())
	for _, s := range []*snapshot{records, watches} {
		maxKeyCount := len(keys) + checksPerPass
		for _, shard := range s {
			if set == c.rules && shard.nextCheckMs > nowMs {
				continue
			}
			shard.nextCheckMs = math.MaxInt64
			for hash, r := range shard.rows {
				if set != c.rules {
					r.nextCheckMs = 0
				}
				if r.nextCheckMs <= nowMs && len(keys) < maxKeyCount {
					addCheck(hash, r)
					r.nextCheckMs = nowMs + intervalMs
				}
				shard.nextCheckMs = min(shard.nextCheckMs, r.nextCheckMs)
			}
		}
		intervalMs = 0 // scheduleWatch sets the interval of a watch
	}
	for i := 0; i < shardCount && c.previous != nil; i++ {
		if c.previous[i] == records[i] {
			continue
		}
		for hash, r := range c.previous[i].rows {
			if records[i].rows[hash] == nil && r.isFiring() { // only resolved alerts are ever removed
				addCheck(hash, r)
				checks[hash].evicted = r
			}
		}
	}
	c.rules = set
	for chunk := range slices.Chunk(keys, seriesPerRead) {
		states, err := c.Engine.ReadSnapshots(ctx, chunk)
		if err != nil {
			return nil, err
		}
		for i, key := range chunk {
			checks[key.Hash()].state = states[i]
		}
	}
	return checks, nil
}

// reconcile applies the checks of the series that have no event in tx.
func (c *consumer) reconcile(ctx context.Context, tx *transaction, checks map[uint64]*check, watches *snapshot, statesReadMs int64) error {
	if len(checks) == 0 {
		return nil
	}
	// If the store reverted to older data before the states were read, this read shows it as an outage.
	clock, _, err := c.readUptime(ctx)
	if err != nil {
		return err
	}
	clock.HeartbeatMs = min(clock.HeartbeatMs, statesReadMs)
	removedWatches := map[uint64]*record{}
	for hash, check := range checks {
		state := &check.state
		c.hasReadNewerFormat = c.hasReadNewerFormat || state.Condition == seriesstore.Newer
		silenceAfter := c.rules.GetRule(state.Key).SilenceAfter
		if watch := watches.getRow(hash); watch != nil && c.scheduleWatch(watch, state, silenceAfter, clock, computeCheckIntervalMs(len(checks))) {
			removedWatches[hash] = nil
		}
		if tx.drafts[hash] != nil {
			continue
		}
		d := tx.getDraft(state.Key)
		if check.evicted != nil && len(d.alerts) == 0 && state.Condition == seriesstore.Valid { // else the store lost everything, which is no recovery
			d.recordHeader, d.alerts, d.isChanged = check.evicted.recordHeader, slices.Clone(check.evicted.alerts), true
		}
		if state.Condition != seriesstore.Valid {
			d.reconcileUnreadable(state.Condition, clock)
			continue
		}
		staleAfter := staleTimeout + staleSteps*time.Duration(min(state.StepMs, maxStepMs))*time.Millisecond
		isStale, isSilent := clock.hasElapsed(state.ArrivedMs, staleAfter), silenceAfter > 0 && clock.hasElapsed(state.ArrivedMs, silenceAfter)
		if isStale && d.findFiring(false) != nil || isSilent {
			isDown, err := c.IsSourceDown(ctx, state.Key)
			if err != nil {
				return err
			}
			isStale, isSilent = isStale && !isDown, isSilent && !isDown
		}
		if isSilent || d.findFiring(true) != nil {
			if isSuppressed, err := c.IsSuppressed(ctx, state.Key, tx.nowMs); err != nil {
				return err
			} else if isSuppressed {
				silenceAfter, isSilent = 0, false
			}
		}
		d.reconcileState(state, isStale, isSilent, silenceAfter)
	}
	return c.watches.write(ctx, removedWatches, watches)
}

// scheduleWatch sets the next check of watch, and reports whether the watch should be removed.
func (c *consumer) scheduleWatch(watch *row, state *engine.Snapshot, silenceAfter time.Duration, clock *uptime, intervalMs int64) bool {
	hash, nowMs := watch.key.Hash(), getNowMs()
	if silenceAfter > 0 && state.Condition == seriesstore.Valid {
		delete(c.missingSinceMs, hash)
		deadlineMs := clock.computeDeadlineMs(state.ArrivedMs, silenceAfter)
		switch roundMs := deadlineMs - deadlineMs%watchRoundMs; {
		case roundMs > nowMs:
			watch.nextCheckMs = roundMs
		case deadlineMs > clock.HeartbeatMs:
			watch.nextCheckMs = deadlineMs
		case c.previous != nil && c.previous.getRow(hash) != nil: // the record's checks cover it
			watch.nextCheckMs = nowMs + min(silenceAfter, refreshInterval).Milliseconds()
		default:
			watch.nextCheckMs = nowMs + intervalMs
		}
		return false
	}
	// Its state may be about to be written, or its rule about to be loaded. Until the timeout, the interval doubles.
	if c.missingSinceMs[hash] < watch.ArrivalMs || c.missingSinceMs[hash] == 0 {
		c.missingSinceMs[hash] = nowMs
	}
	sinceMs := c.missingSinceMs[hash]
	if watch.nextCheckMs = 2*nowMs - sinceMs; !clock.hasElapsed(sinceMs, watchRefreshInterval) {
		return false
	}
	delete(c.missingSinceMs, hash)
	return true
}

func (d *draft) reconcileUnreadable(condition seriesstore.Condition, clock *uptime) {
	if condition == seriesstore.Newer && d.UnreadableMs == 0 && len(d.alerts) > 0 {
		d.UnreadableMs, d.isChanged = d.nowMs, true
	}
	if condition == seriesstore.Newer && !clock.hasElapsed(d.UnreadableMs, unreadableTimeout) {
		return
	}
	if alert := d.findFiring(false); alert != nil {
		d.resolveAlert(alert, EndingGone, alert.EndMs)
	}
	if alert := d.findFiring(true); alert != nil {
		d.resolveAlert(alert, EndingGone, d.nowMs)
	}
}

// reconcileState opens only alerts for silence: the state of a series that stopped reporting fires indefinitely.
func (d *draft) reconcileState(state *engine.Snapshot, isStale, isSilent bool, silenceAfter time.Duration) {
	d.isChanged = d.isChanged || d.UnreadableMs != 0
	d.UnreadableMs, d.Kind = 0, state.Kind
	if alert := d.findFiring(false); alert != nil {
		// After a failover, the state can be older than the alert. It then says nothing about it.
		hasEnded := (!state.Firing || state.Alert.SinceMs != alert.SinceMs) && state.ArrivedMs >= alert.ArrivedMs
		if hasEnded || isStale {
			alert.Last, alert.ArrivedMs = newReading(&state.Verdict), max(alert.ArrivedMs, state.ArrivedMs)
		}
		if hasEnded {
			d.resolveAlert(alert, EndingCleared, state.TimeMs)
		} else if isStale {
			d.resolveAlert(alert, EndingStale, state.TimeMs)
		}
	}
	if alert := d.findFiring(true); alert != nil && (state.ArrivedMs > alert.ArrivedMs || silenceAfter == 0) {
		d.resolveAlert(alert, EndingCleared, d.nowMs)
	}
	if isSilent && d.findFiring(true) == nil {
		alert := newAlert(ReasonSilent, state.ArrivedMs+silenceAfter.Milliseconds(), state.ArrivedMs, &state.Verdict)
		alert.OpenedMs = d.nowMs
		d.openAlert(alert)
	}
}
