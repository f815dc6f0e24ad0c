package seriesstore

import (
	"context"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// part is one key that an attempt touches.
type part struct {
	partID
	hash    uint64
	key     string
	members []int // the slots of the request being built
	sealed  bool
	cache   partCache
	// capacity is, for a home key with new series, how many more series the resource may have.
	capacity  int
	isCounted bool
}

// getPart returns the index of one of the keys of s's resource.
func (b *Batch) getPart(s *slot, number partNumber) int {
	hash := s.resourceHash
	if number != home {
		hash = series.ID(number).CombineWithResource(hash)
	}
	id := partID{s.key.Resource, number}
	if last := len(b.parts) - 1; last >= 0 && b.parts[last].hash == hash && b.parts[last].partID == id {
		return last
	}
	index, isKnown := b.partIndexes[id]
	if !isKnown {
		index = len(b.parts)
		b.partIndexes[id] = index
		b.parts = extend(b.parts)
		b.parts[index] = part{partID: id, hash: hash, key: formatPartKey(id.resource, number), members: b.parts[index].members}
	}
	return index
}

// groupByPart makes these slots, and no others, the members of their parts.
func (b *Batch) groupByPart(slots []int) {
	for p := range b.parts {
		b.parts[p].members = b.parts[p].members[:0]
	}
	for _, i := range slots {
		p := &b.parts[b.slots[i].part]
		p.members = append(p.members, i)
	}
}

// loadHot finds each pending series in the cache if useCache is set, else in its home key, else in its spill key.
func (b *Batch) loadHot(ctx context.Context, useCache bool) error {
	b.parts = b.parts[:0]
	clear(b.partIndexes)
	for _, i := range b.pending {
		s := &b.slots[i]
		s.part, s.hotName = b.getPart(s, home), s.nameBytes.set(s.id)
		s.hasCold, s.isCached, s.cachedToken, s.cachedSetHash = false, false, kv.Absent, 0
	}
	unread := b.pending
	if useCache {
		unread = b.loadCached()
	}
	if err := b.readHot(ctx, unread); err != nil {
		return err
	}

	// The spill key is read even if home is not sealed, since home may have been evicted.
	missing := b.subset[:0]
	for _, i := range unread {
		if s := &b.slots[i]; len(s.hot) == 0 {
			s.part, missing = b.getPart(s, getSpillPart(s.id)), append(missing, i)
		}
	}
	b.subset = missing
	if err := b.readHot(ctx, missing); err != nil {
		return err
	}
	// A home that was sealed when it lacked the series can never get it, so no series is in two keys.
	for _, i := range missing {
		if s := &b.slots[i]; len(s.hot) == 0 {
			if p := b.getPart(s, home); !b.parts[p].sealed {
				s.part = p
			}
		}
	}
	return nil
}

func (b *Batch) readHot(ctx context.Context, slots []int) error {
	return b.readFields(ctx, slots,
		func(p *part) {
			for _, i := range p.members {
				b.names = append(b.names, b.slots[i].hotName)
			}
			b.names = append(b.names, kv.SealField)
		},
		func(p *part, read *kv.Read) {
			for m, i := range p.members {
				b.slots[i].hot = read.Values[m]
			}
			wasSealed := p.sealed
			if p.sealed = len(read.Values[len(p.members)]) > 0; b.cache != nil && p.sealed != wasSealed {
				b.cacheSeal(p)
			}
		})
}

// loadCold may fetch a cold field that is newer than the hot one. The write then fails on its token.
func (b *Batch) loadCold(ctx context.Context, slots []int) error {
	return b.readFields(ctx, slots,
		func(p *part) {
			for _, i := range p.members {
				b.names = append(b.names, formatColdName(b.slots[i].key))
			}
		},
		func(p *part, read *kv.Read) {
			for m, i := range p.members {
				b.slots[i].cold, b.slots[i].hasCold = read.Values[m], true
			}
		})
}

// readFields makes one round trip for the parts of these slots. appendNames appends a part's fields to b.names.
func (b *Batch) readFields(ctx context.Context, slots []int, appendNames func(*part), handleRead func(*part, *kv.Read)) error {
	if len(slots) == 0 {
		return nil
	}
	b.groupByPart(slots)
	maxCount := len(slots) + len(b.parts)
	b.reads, b.names, b.values = b.reads[:0], slices.Grow(b.names[:0], maxCount), slices.Grow(b.values[:0], maxCount)
	for p := range b.parts {
		if part := &b.parts[p]; len(part.members) > 0 {
			start := len(b.names)
			appendNames(part)
			b.reads = append(b.reads, kv.Read{Key: part.key, Fields: b.names[start:], Values: b.values[start:start:len(b.names)]})
		}
	}
	if err := b.records.store.Read(ctx, b.reads); err != nil {
		return err
	}
	reads := b.reads
	for p := range b.parts {
		if part := &b.parts[p]; len(part.members) > 0 {
			handleRead(part, &reads[0])
			reads = reads[1:]
		}
	}
	return nil
}
