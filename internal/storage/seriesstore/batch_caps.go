package seriesstore

import (
	"context"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// applyCaps removes from b.staged the new series that would exceed a cap.
func (b *Batch) applyCaps(ctx context.Context, editor Editor) error {
	if hasNewSeries, err := b.countResourceCapacity(ctx); err != nil || !hasNewSeries {
		return err
	}
	unreservedCount := 0
	b.refuseNewSeries(editor, ReasonResourceFull, func(s *slot) bool {
		resource := &b.parts[b.getPart(s, home)]
		if resource.capacity--; resource.capacity >= 0 && !s.hasQuota {
			unreservedCount++
		}
		return resource.capacity >= 0
	})
	granted, err := b.records.reserveSeries(ctx, unreservedCount)
	if err != nil {
		return err
	}
	b.refuseNewSeries(editor, ReasonFleetFull, func(s *slot) bool {
		if !s.hasQuota && granted > 0 {
			s.hasQuota, granted = true, granted-1
		}
		return s.hasQuota
	})
	return nil
}

func (b *Batch) refuseNewSeries(editor Editor, reason series.Reason, isAdmitted func(*slot) bool) {
	b.staged = slices.DeleteFunc(b.staged, func(i int) bool {
		isRefused := b.slots[i].stats.Created > 0 && !isAdmitted(&b.slots[i])
		if isRefused {
			editor.Refuse(i, reason)
		}
		return isRefused
	})
}

// countResourceCapacity sets the capacity of each home part whose resource gets new series.
func (b *Batch) countResourceCapacity(ctx context.Context) (hasNewSeries bool, err error) {
	var keys []string
	var homeIndexes []int // for each key, its resource's home part
	for _, i := range b.staged {
		if b.slots[i].stats.Created == 0 {
			continue
		}
		h := b.getPart(&b.slots[i], home)
		if b.parts[h].isCounted {
			continue
		}
		b.parts[h].isCounted, b.parts[h].capacity = true, b.records.limits.MaxSeriesPerResource
		for number := home; number == home || b.parts[h].sealed && number <= spillKeys; number++ {
			keys, homeIndexes = append(keys, formatPartKey(b.parts[h].resource, number)), append(homeIndexes, h)
		}
	}
	if len(keys) == 0 {
		return false, nil
	}
	fieldCounts, err := b.records.store.Count(ctx, keys)
	if err != nil {
		return false, err
	}
	for k, fieldCount := range fieldCounts {
		resource := &b.parts[homeIndexes[k]]
		if resource.sealed && keys[k] == resource.key {
			fieldCount-- // the seal; the division drops the revision field of release 0.1.0
		}
		resource.capacity -= fieldCount / fieldsPerSeries
	}
	return true, nil
}

// releaseUnusedQuota keeps, for later batches, the quota of series that another writer created first.
func (b *Batch) releaseUnusedQuota() {
	unusedCount := 0
	for i := range b.slots {
		if b.slots[i].hasQuota {
			b.slots[i].hasQuota, unusedCount = false, unusedCount+1
		}
	}
	if unusedCount > 0 {
		b.records.quota.release(unusedCount)
	}
}
