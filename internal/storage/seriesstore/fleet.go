package seriesstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// quotaField, in countsKey, holds a quotaCounter.
	quotaField = "quota"
	// quotaBlocks is the number of blocks in which pods reserve MaxSeries. Each pod may hold one unused.
	quotaBlocks = 1000
)

// quotaCounter is the fleet's shared count for MaxSeries. Pods add to it before they create series.
type quotaCounter struct {
	Token kv.Token
	// Reserved is an upper bound on the number of series. Recent is the part reserved since the last sweep.
	Reserved, Recent int64
}

// fleetQuota is the series that this pod has reserved and not yet created.
type fleetQuota struct {
	mutex     sync.Mutex
	available int
}

// reserveSeries returns how many of count new series fit under MaxSeries.
func (r *Records) reserveSeries(ctx context.Context, count int) (granted int, err error) {
	if r.limits.MaxSeries == unlimited {
		return count, nil
	}
	if granted = r.quota.take(count); granted == count {
		return granted, nil
	}
	var added int64
	err = r.updateQuota(ctx, func(counter *quotaCounter) {
		added = max(min(int64(count-granted+r.limits.MaxSeries/quotaBlocks), int64(r.limits.MaxSeries)-counter.Reserved), 0)
		counter.Reserved, counter.Recent = counter.Reserved+added, counter.Recent+added
	})
	if err != nil {
		r.quota.release(granted)
		return 0, err
	}
	used := min(int(added), count-granted)
	r.quota.release(int(added) - used)
	return granted + used, nil
}

func (q *fleetQuota) take(count int) int {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	count = min(count, q.available)
	q.available -= count
	return count
}

func (q *fleetQuota) release(count int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.available += count
}

// reconcileQuota corrects the counter after a sweep that counted seriesCount. The sweep may have missed
// the series reserved since the previous one, and the counter misses deletions: both are upper bounds.
func (r *Records) reconcileQuota(ctx context.Context, seriesCount int) error {
	return r.updateQuota(ctx, func(counter *quotaCounter) {
		counted := int64(seriesCount)
		counter.Reserved, counter.Recent = max(counted, min(counter.Reserved, counted+counter.Recent)), 0
	})
}

// updateQuota applies update by compare-and-set. A missing counter starts from the last sweep.
func (r *Records) updateQuota(ctx context.Context, update func(*quotaCounter)) error {
	for attempt := range maxAttempts {
		reads := []kv.Read{{Key: countsKey, Fields: []string{quotaField, countsField}}}
		if err := r.store.Read(ctx, reads); err != nil {
			return err
		}
		var stored quotaCounter
		if _, err := binary.Decode(reads[0].Values[0], binary.LittleEndian, &stored); err != nil {
			stored = quotaCounter{Token: kv.ParseToken(reads[0].Values[0]), Reserved: int64(decodeCounts(reads[0].Values[1]).Series)}
		}
		updated := stored
		if update(&updated); updated == stored {
			return nil
		}
		updated.Token = kv.NewToken()
		value, _ := binary.Append(nil, binary.LittleEndian, updated) // fails only for types of no fixed size
		if applied, err := kv.Swap(ctx, r.store, countsKey, r.limits.TTL, stored.Token, kv.Field{Name: quotaField, Value: value}); applied || err != nil {
			return err
		}
		time.Sleep(rand.N(time.Duration(attempt+1) * backoffStep))
	}
	return fmt.Errorf("%w: the series count was modified concurrently %d times", kv.ErrUnavailable, maxAttempts)
}
