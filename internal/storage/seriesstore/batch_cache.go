package seriesstore

import (
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// CachingEditor is an Editor that mostly saves its records. Its first Edit of a series may get the
// record that this pod wrote last, without a read. Unless a write then proves that record current,
// Edit is called again with the stored one.
type CachingEditor interface {
	Editor
	AllowCachedRecords()
}

// partCache is what one attempt knows of a key's cache entry.
type partCache struct {
	renewedMs int64
	setHash   uint64 // the sum of the IDs that are written
	// isConfirmed and isStale tell how the entry compared with the store.
	isConfirmed, isStale bool
}

// loadCached gives the pending series their cached hot fields, and returns the slots that must be read.
func (b *Batch) loadCached() (misses []int) {
	b.cachedBytes = b.cachedBytes[:0]
	b.lookUpParts(b.pending)
	spilled := b.subset[:0]
	for _, i := range b.pending {
		if s := &b.slots[i]; s.cachedToken == kv.Absent && b.parts[s.part].sealed {
			s.part, spilled = b.getPart(s, getSpillPart(s.id)), append(spilled, i)
		}
	}
	if b.subset = spilled; len(spilled) > 0 {
		b.lookUpParts(spilled)
	}
	misses = b.misses[:0]
	for _, i := range b.pending {
		if s := &b.slots[i]; !s.isCached {
			s.part, misses = b.getPart(s, home), append(misses, i)
		}
	}
	b.misses = misses
	return misses
}

func (b *Batch) lookUpParts(slots []int) {
	b.groupByPart(slots)
	for p := range b.parts {
		if part := &b.parts[p]; len(part.members) > 0 {
			shard := b.cache.lockShard(part.hash)
			if key := shard.keys[part.hash]; key != nil {
				b.lookUpMembers(part, key)
			}
			shard.mutex.Unlock()
		}
	}
}

func (b *Batch) lookUpMembers(part *part, key *cachedKey) {
	key.usedMs = b.nowMs
	part.sealed, part.cache.renewedMs = key.sealed, key.renewedMs
	for _, i := range part.members {
		s := &b.slots[i]
		index, found := key.findSeries(s.id)
		if !found {
			continue
		}
		cached := &key.series[index]
		s.cachedSetHash = cached.setHash
		if s.cachedToken = kv.ParseToken(cached.hot); s.cachedToken == kv.Absent || key.pendingConfirmations > 0 {
			continue
		}
		start := len(b.cachedBytes)
		b.cachedBytes = append(b.cachedBytes, cached.hot...)
		s.hot, s.isCached = b.cachedBytes[start:], true
	}
}

// isRecurring reports whether part's members were last written as the same set, as far as this pod knows.
func (b *Batch) isRecurring(part *part) bool {
	part.cache.setHash = 0
	for _, i := range part.members {
		part.cache.setHash += uint64(b.slots[i].id)
	}
	return !slices.ContainsFunc(part.members, func(i int) bool {
		previous := b.slots[i].cachedSetHash
		return previous != 0 && previous != part.cache.setHash
	})
}

// cacheSeal records whether a home key that was just read is sealed, which directs lookups to its spill keys.
func (b *Batch) cacheSeal(part *part) {
	shard := b.cache.lockShard(part.hash)
	defer shard.mutex.Unlock()
	if key := b.cache.getOrCreateKey(shard, part.hash, b.nowMs); key != nil {
		key.sealed = part.sealed
	}
}

// getRenewalInterval is how long a cached key is written without renewing its TTL, which is longer by as much.
func (r *Records) getRenewalInterval() time.Duration {
	if r.cache == nil {
		return 0
	}
	return min(r.limits.TTL/8, maxRenewalInterval)
}

// updateCache records the result of write, whose changes are those of part.members.
func (b *Batch) updateCache(part *part, write *kv.Write) {
	shard := b.cache.lockShard(part.hash)
	defer shard.mutex.Unlock()
	key := b.cache.getOrCreateKey(shard, part.hash, b.nowMs)
	if key == nil {
		return
	}
	for m, i := range part.members {
		s, change := &b.slots[i], &write.Changes[m]
		var hot []byte
		if change.Applied {
			hot = change.Fields[0].Value
			if write.TTL > 0 {
				key.renewedMs = b.nowMs
			}
		}
		b.cache.putSeries(key, s.id, hot, part.cache.setHash, b.nowMs)
		if s.cachedToken != kv.Absent {
			isCurrent := change.Applied && s.cachedToken == change.Expect
			part.cache.isConfirmed, part.cache.isStale = part.cache.isConfirmed || isCurrent, part.cache.isStale || !isCurrent
		}
	}
	if part.cache.isStale {
		key.pendingConfirmations = confirmationsAfterMismatch
	} else if part.cache.isConfirmed && key.pendingConfirmations > 0 {
		key.pendingConfirmations--
	}
}
