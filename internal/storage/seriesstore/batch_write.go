package seriesstore

import (
	"context"
	"slices"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// stageSave encodes the record for the commit.
func (b *Batch) stageSave(index int, step Step) {
	s, record := &b.slots[index], &b.record
	s.isDeletion, s.stats = false, Stats{}
	isSealLost := false
	if b.parts[s.part].number != home {
		homeIndex := b.getPart(s, home)
		isSealLost = !b.parts[homeIndex].sealed
	}
	s.needsListing = record.Condition != Valid || isSealLost || b.records.isListingDue(s.resourceHash, record.ArrivedMs, b.nowMs)
	if step == Save || record.Condition != Valid {
		record.ArrivedMs = b.nowMs
	}

	fields := s.fields[:0]
	add := func(name string, encoded []byte) {
		fields, b.encoded = append(fields, kv.Field{Name: name, Value: encoded[len(b.encoded):]}), encoded
	}
	token := nextToken(kv.ParseToken(s.hot), b.nowMs)
	add(s.hotName, record.appendHot(b.encoded, token))
	if record.isColdChanged() {
		add(formatColdName(s.key), record.appendCold(b.encoded))
		s.stats.RawBytes, s.stats.StoredBytes = record.Detector.GetRawSize(), len(fields[0].Value)+len(fields[1].Value)
	}
	if len(s.hot) == 0 {
		s.stats.Created = 1
	}
	if record.Condition == Corrupt || record.coldLost {
		s.stats.Damaged = 1
	}
	s.change = kv.Change{Fields: fields, Expect: kv.ParseToken(s.hot)}
	b.stageEvent(s, token)
	b.staged = append(b.staged, index)
}

// stageDelete lists the series in the index, which makes the next sweep count its resource again.
func (b *Batch) stageDelete(index int) {
	if s := &b.slots[index]; len(s.hot) > 0 {
		s.isDeletion, s.needsListing, s.stats, s.change = true, true, Stats{}, newDeletion(kv.Field{Name: s.hotName, Value: s.hot}, formatColdName(s.key))
		b.stageEvent(s, nextToken(kv.ParseToken(s.hot), b.nowMs))
		b.staged = append(b.staged, index)
	}
}

// newDeletion removes a series unless it has changed since its hot field was read.
func newDeletion(hot kv.Field, coldName string) kv.Change {
	return kv.Change{Fields: []kv.Field{{Name: hot.Name}, {Name: coldName}}, Expect: kv.ParseToken(hot.Value)}
}

func (b *Batch) listSeries(ctx context.Context) error {
	var due listing
	for _, i := range b.staged {
		if s := &b.slots[i]; s.needsListing {
			due.add(s.key, b.parts[s.part].number)
		}
	}
	return due.write(ctx, b.records.store, b.records.getIndexTTL(), b.nowMs)
}

// commit writes the staged series, and adds to b.pending those that lost to another writer.
func (b *Batch) commit(ctx context.Context) error {
	b.groupByPart(b.staged)
	b.writes, b.changes = b.writes[:0], slices.Grow(b.changes[:0], len(b.staged))
	for p := range b.parts {
		if part := &b.parts[p]; len(part.members) > 0 {
			b.writes = append(b.writes, b.buildWrite(part))
		}
	}
	err := b.records.store.Write(ctx, b.writes)

	writes := b.writes
	for p := range b.parts {
		part := &b.parts[p]
		if len(part.members) == 0 {
			continue
		}
		for m, i := range part.members {
			b.recordResult(i, writes[0].Changes[m].Applied, err)
		}
		if b.cache != nil {
			b.updateCache(part, &writes[0])
		}
		writes = writes[1:]
	}
	return err
}

func (b *Batch) buildWrite(part *part) kv.Write {
	write, start := kv.Write{Key: part.key, IsRecurring: b.importChunk == nil && b.isRecurring(part)}, len(b.changes)
	renewalInterval := b.records.getRenewalInterval()
	isRenewalDue := b.nowMs-part.cache.renewedMs >= renewalInterval.Milliseconds() || b.nowMs < part.cache.renewedMs
	for _, i := range part.members {
		s := &b.slots[i]
		b.changes = append(b.changes, s.change)
		if !s.isDeletion && (isRenewalDue || !s.isCached) {
			write.TTL = b.records.limits.TTL + renewalInterval
		}
		if s.stats.Created > 0 && part.number == home {
			write.MaxFields = homeSeries * fieldsPerSeries
		}
	}
	write.Changes = b.changes[start:]
	return write
}

func (b *Batch) recordResult(index int, isApplied bool, writeErr error) {
	s := &b.slots[index]
	switch s.written = isApplied; {
	case isApplied:
		s.hasQuota = s.hasQuota && s.stats.Created == 0
		b.Stats.add(s.stats)
		if s.isCached {
			b.Stats.CacheHits++
		}
	case writeErr != nil:
		s.hasQuota = false // the series may have been created
	case s.isCached:
		b.Stats.CacheStale++
		b.pending = append(b.pending, index)
	default:
		b.Stats.Conflicts++
		b.pending = append(b.pending, index)
	}
}

func (s *Stats) add(other Stats) {
	s.Created += other.Created
	s.Damaged += other.Damaged
	s.RawBytes += other.RawBytes
	s.StoredBytes += other.StoredBytes
}
