package alerting

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	uptimeKey   = "alerts:uptime"
	uptimeField = "uptime"
	// failureField holds a token that changes whenever a pod sees the store reject points.
	failureField = "trouble"
	// minOutage is the gap between two heartbeats from which it counts as an outage.
	minOutage  = 5 * heartbeatInterval / 2
	maxOutages = 32
	// After an outage, senders get backoffRatio times its duration to reconnect, up to maxReconnectTime.
	// Their backoff grows with the outage, and frequent short outages must not postpone an alert indefinitely.
	backoffRatio     = 20
	maxReconnectTime = 5 * time.Minute
)

// uptime is a clock that stops while the service cannot accept points.
type uptime struct {
	// HeartbeatMs is when the service was last known to be up.
	HeartbeatMs  int64    `json:"BeatMs"`
	Outages      []outage `json:"Outages"` // oldest first
	FailureToken kv.Token `json:"Trouble"`
}

type outage struct {
	FromMs int64 `json:"FromMs"`
	ToMs   int64 `json:"ToMs"`
}

func (o outage) getDurationMs() int64 { return o.ToMs - o.FromMs }

// hasElapsed reports whether the service has been up for timeout since fromMs.
func (u *uptime) hasElapsed(fromMs int64, timeout time.Duration) bool {
	return u.HeartbeatMs > 0 && u.HeartbeatMs >= u.computeDeadlineMs(fromMs, timeout)
}

// computeDeadlineMs extends fromMs + timeout by each outage that began before it, and by the time to reconnect.
func (u *uptime) computeDeadlineMs(fromMs int64, timeout time.Duration) int64 {
	deadlineMs := fromMs + timeout.Milliseconds()
	for _, o := range u.Outages {
		if o.ToMs > fromMs && o.FromMs < deadlineMs {
			reconnectMs := min(timeout.Milliseconds(), maxReconnectTime.Milliseconds(), backoffRatio*o.getDurationMs())
			deadlineMs = max(deadlineMs+o.ToMs-max(o.FromMs, fromMs), o.ToMs+reconnectMs)
		}
	}
	return deadlineMs
}

// addHeartbeat records the time since the previous heartbeat as an outage if wasDown.
func (u *uptime) addHeartbeat(nowMs int64, wasDown bool) {
	last := len(u.Outages) - 1
	switch {
	case !wasDown || nowMs <= u.HeartbeatMs:
	case last >= 0 && u.HeartbeatMs-u.Outages[last].ToMs < minOutage.Milliseconds(): // failures are not reported at every heartbeat
		u.Outages[last].ToMs = nowMs
	default:
		u.Outages = append(u.Outages, outage{u.HeartbeatMs, nowMs})
	}
	if len(u.Outages) > maxOutages {
		// The latest is kept, since senders may still be reconnecting.
		shortest := slices.MinFunc(u.Outages[:maxOutages], func(a, b outage) int { return cmp.Compare(a.getDurationMs(), b.getDurationMs()) })
		u.Outages = slices.DeleteFunc(u.Outages, func(o outage) bool { return o == shortest })
	}
	u.HeartbeatMs = nowMs
}

// ReportStoreFailure records that points were rejected, so that their series do not count as silent.
func (t *Tracker) ReportStoreFailure() {
	t.hasUnreportedFailure.Store(true)
	t.lastFailureMs.Store(getNowMs())
}

func (t *Tracker) writeFailureMarker(ctx context.Context) {
	if t.hasUnreportedFailure.Swap(false) && kv.Put(ctx, t.Store, uptimeKey, t.records.ttl, kv.Field{Name: failureField, Value: kv.NewToken().Append(nil)}) != nil {
		t.hasUnreportedFailure.Store(true)
	}
}

// readUptime returns the zero uptime if none is stored, so that all earlier time counts as an outage.
func (t *Tracker) readUptime(ctx context.Context) (u *uptime, failureToken kv.Token, err error) {
	reads := []kv.Read{{Key: uptimeKey, Fields: []string{uptimeField, failureField}}}
	if err := t.Store.Read(ctx, reads); err != nil {
		return nil, 0, err
	}
	if u = new(uptime); json.Unmarshal(reads[0].Values[0], u) != nil {
		*u = uptime{}
	}
	return u, kv.ParseToken(reads[0].Values[1]), nil
}

// writeHeartbeat starts from the stored uptime, so that a store that reverts to older data shows as an outage.
func (c *consumer) writeHeartbeat(ctx context.Context) {
	if !c.needsUptime.Load() {
		return
	}
	u, failureToken, err := c.readUptime(ctx)
	if err != nil {
		return // the next heartbeat records the gap
	}
	nowMs := getNowMs()
	u.addHeartbeat(nowMs, failureToken != u.FailureToken || nowMs-u.HeartbeatMs > minOutage.Milliseconds())
	u.FailureToken = failureToken
	if value, err := json.Marshal(u); err == nil {
		_ = kv.Put(ctx, c.Store, uptimeKey, c.records.ttl, kv.Field{Name: uptimeField, Value: value}) // as above
	}
}
