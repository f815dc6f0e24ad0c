package alerting

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// trimInterval is the minimum time between two trims of the history.
	trimInterval = 30 * time.Second
	// trimmedKey holds, in trimmedField, the latest ResolvedMs that has been dropped from the history, in decimal.
	trimmedKey   = "alerting:trimmed"
	trimmedField = "resolvedMs"
)

// HistoryLimits bounds the history of resolved alerts. The alerts that were resolved first are dropped first.
type HistoryLimits struct {
	Retention time.Duration
	// MaxBytes bounds the sum of the encoded alerts.
	MaxBytes int
}

// DefaultHistoryLimits holds about 100,000 alerts.
func DefaultHistoryLimits() HistoryLimits {
	return HistoryLimits{Retention: 30 * 24 * time.Hour, MaxBytes: 32 << 20}
}

func (c *consumer) trimHistory(ctx context.Context) error {
	if !c.needsTrim || time.Since(c.trimmedAt) < trimInterval {
		return nil
	}
	history, err := c.history.load(ctx)
	if err != nil {
		return err
	}
	c.needsTrim, c.trimmedAt = false, time.Now()
	type entry struct {
		id         uint64
		resolvedMs int64
		sizeBytes  int
	}
	entries, totalBytes := make([]entry, 0, history.countRows()), 0
	for id, r := range history.iterateRows() {
		for i := range r.alerts {
			entries, totalBytes = append(entries, entry{id, r.alerts[i].ResolvedMs, r.sizeBytes}), totalBytes+r.sizeBytes
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.resolvedMs, b.resolvedMs) })
	dropped, trimmedMs, oldestMs := map[uint64]*record{}, int64(0), time.Now().Add(-c.History.Retention).UnixMilli()
	for _, e := range entries {
		if totalBytes <= c.History.MaxBytes && e.resolvedMs >= oldestMs {
			break
		}
		dropped[e.id], trimmedMs, totalBytes = nil, e.resolvedMs, totalBytes-e.sizeBytes
	}
	c.metrics.historyBytes.Set(float64(totalBytes))
	if len(dropped) == 0 {
		return nil
	}
	previousMs, err := c.readTrimmedMs(ctx)
	if err != nil {
		return err
	}
	marker := kv.Field{Name: trimmedField, Value: strconv.AppendInt(nil, max(previousMs, trimmedMs), 10)}
	if err := kv.Put(ctx, c.Store, trimmedKey, c.history.ttl, marker); err != nil {
		return err
	}
	return c.history.write(ctx, dropped, history)
}

// preventReopening keeps an old event from opening an alert that has been archived since.
// The store's sweep delivers such an event when a failover has lost its pointer.
func preventReopening(event *record, history *snapshot) {
	for i := range event.alerts {
		alert := &event.alerts[i]
		alert.IsOpening, alert.IsActive = alert.IsOpening && history.getRow(alert.computeID(event.key.Hash())) == nil, false
	}
}

// readTrimmedMs returns 0 if the history has dropped nothing.
func (t *Tracker) readTrimmedMs(ctx context.Context) (int64, error) {
	value, err := kv.Get(ctx, t.Store, trimmedKey, trimmedField)
	trimmedMs, _ := strconv.ParseInt(string(value), 10, 64) // 0 for an absent field
	return trimmedMs, err
}
