package seriesstore

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	countsKey, countsField = "census", "counts"
	// sweepShardCount is how many shards of the index a sweep holds at once.
	sweepShardCount = 16
)

// SweepCounts is the counts of one sweep. It is stored as JSON.
type SweepCounts struct {
	Resources  int   `json:"resources"`
	Series     int   `json:"series"`
	Learning   int   `json:"learning"`
	Suppressed int   `json:"heldBack"`
	Expired    int   `json:"expired"` // series that this sweep removed
	BeganMs    int64 `json:"beganMs"`
	EndedMs    int64 `json:"endedMs"`
}

// RunSweep sweeps all series and stores their counts. It deletes the expired series of keys that still
// exist, compacts the index and restores outbox pointers. An error from afterKey, called after each key, ends it.
func (r *Records) RunSweep(ctx context.Context, afterKey func() error) (SweepCounts, error) {
	s := &sweep{records: r, afterKey: afterKey, counts: SweepCounts{BeganMs: time.Now().UnixMilli()}}
	_, err := r.store.GetIdleTimes(ctx, []string{countsKey})
	s.skipsIdle = !errors.Is(err, errors.ErrUnsupported)
	for shard := 0; shard < indexShards; shard += sweepShardCount {
		if err := s.sweepShards(ctx, shard); err != nil {
			return SweepCounts{}, err
		}
	}
	s.counts.EndedMs = time.Now().UnixMilli()
	text, _ := json.Marshal(s.counts) // integer fields cannot fail
	err = r.reconcileQuota(ctx, s.counts.Series)
	return s.counts, cmp.Or(err, kv.Put(ctx, r.store, countsKey, r.limits.TTL, kv.Field{Name: countsField, Value: text}), s.writeErr)
}

// ReadSweepCounts returns the counts of the last sweep by any pod, or the zero SweepCounts.
func (r *Records) ReadSweepCounts(ctx context.Context) (SweepCounts, error) {
	text, err := kv.Get(ctx, r.store, countsKey, countsField)
	return decodeCounts(text), err
}

func decodeCounts(text []byte) (counts SweepCounts) {
	if json.Unmarshal(text, &counts) != nil {
		return SweepCounts{} // missing or corrupt: the next sweep replaces it
	}
	return counts
}

type sweep struct {
	records   *Records
	afterKey  func() error
	skipsIdle bool
	counts    SweepCounts
	record    Record
	// writeErr does not end the sweep: a full Redis refuses new fields, and needs the expired series deleted.
	writeErr error
}

// shardSweep is what a sweep finds in one shard of the index.
type shardSweep struct {
	// settledNames are the digests whose series are in the store by now, if they ever will be.
	settledNames []string
	// entries has the resources that have series.
	entries []byte
	idle    idleShard
}

// indexedResource is what the index has on a resource.
type indexedResource struct {
	name     string
	words    string
	listedMs int64
}

func (s *sweep) sweepShards(ctx context.Context, firstShard int) error {
	shards := make([]shardSweep, sweepShardCount)
	var indexed []indexedResource
	settledMs := time.Now().Add(-listingGrace).UnixMilli()
	err := s.records.readIndex(ctx, firstShard, sweepShardCount, func(shard int, d *digest) {
		if shard := &shards[shard-firstShard]; d.condition != Newer && d.listedMs < settledMs {
			shard.settledNames = append(shard.settledNames, d.name)
		}
		for resource, words := range d.iterateEntries() {
			indexed = append(indexed, indexedResource{string(resource), string(words), d.listedMs})
		}
	})
	if err != nil {
		return err
	}
	slices.SortFunc(indexed, func(a, b indexedResource) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.words, b.words))
	})
	active, err := s.countIdleResources(ctx, firstShard, shards, indexed)
	if err == nil {
		err = s.countActiveResources(ctx, firstShard, shards, active)
	}
	if err != nil {
		return err
	}
	var writes []kv.Write
	for i := range shards {
		if fields := shards[i].compactDigests(); len(fields) > 0 {
			writes = append(writes, kv.Overwrite(formatIndexKey(firstShard+i), s.records.getIndexTTL(), fields...))
		}
		if field, isChanged := shards[i].idle.encodeField(); isChanged {
			writes = append(writes, kv.Overwrite(formatIdleKey(firstShard+i), s.records.getIndexTTL(), field))
		}
	}
	s.writeErr = cmp.Or(s.writeErr, s.records.store.Write(ctx, writes))
	return nil
}

// countActiveResources reads the keys of resources. A resource's keys are visited consecutively, home first.
func (s *sweep) countActiveResources(ctx context.Context, firstShard int, shards []shardSweep, resources []string) error {
	var resource string
	var summary resourceSummary
	var words vocabulary
	finishResource := func() {
		if summary.seriesCount > 0 {
			shard := &shards[getShard(resource)-firstShard]
			shard.entries, summary.readMs = words.appendEntry(shard.entries, resource), time.Now().UnixMilli()
			s.addSummary(&summary)
			if s.skipsIdle && summary.isIdle() {
				shard.idle.addSummary(resource, &summary)
			}
		}
	}
	err := s.records.walk(ctx, resources, home, true, func(found *contents) error {
		if found.number == home {
			finishResource()
			resource, words, summary = found.resource, vocabulary{}, resourceSummary{oldestArrivalMs: math.MaxInt64}
		}
		for _, key := range found.keys {
			words.add(key)
		}
		storeKey := formatPartKey(found.resource, found.number)
		s.writeErr = cmp.Or(s.writeErr, s.records.restorePointers(ctx, storeKey, found.fields))
		if deletions := s.countSeries(found, &summary); len(deletions) > 0 {
			if err := s.records.store.Write(ctx, []kv.Write{{Key: storeKey, Changes: deletions}}); err != nil {
				return err
			}
		}
		return s.afterKey()
	})
	finishResource()
	return err
}

func (s *sweep) addSummary(summary *resourceSummary) {
	s.counts.Resources++
	s.counts.Series += int(summary.seriesCount)
	s.counts.Learning += int(summary.learningCount)
	s.counts.Suppressed += int(summary.suppressedCount)
}

// compactDigests returns the fields that replace the settled digests by one, or none if that would change nothing.
func (s *shardSweep) compactDigests() (fields []kv.Field) {
	var compacted kv.Field
	if len(s.entries) > 0 {
		compacted = encodeDigest(s.entries, 0)
	}
	for _, name := range s.settledNames {
		if name != compacted.Name {
			fields = append(fields, kv.Field{Name: name})
		}
	}
	if len(fields) > 0 && len(s.entries) > 0 {
		fields = append(fields, compacted)
	}
	return fields
}

// countSeries adds one key's series to summary, and returns the deletions of those that have expired.
func (s *sweep) countSeries(found *contents, summary *resourceSummary) (deletions []kv.Change) {
	oldestMs := s.records.getOldestMs(time.Now().UnixMilli())
	getKeys := sync.OnceValue(found.mapKeysByHotName)
	summary.lastPart = int64(found.number)
	if len(found.fields) > 0 {
		summary.keyCount++
	}
	summary.hasEvents = summary.hasEvents || slices.ContainsFunc(found.fields, isEventField)
	for _, hot := range found.hot {
		switch s.record.decodeHot(hot.Value, oldestMs); s.record.Condition {
		case Absent:
			s.counts.Expired++
			deletions = append(deletions, newDeletion(hot, formatColdName(getKeys()[hot.Name])))
			continue
		case Valid:
			summary.oldestArrivalMs = min(summary.oldestArrivalMs, s.record.ArrivedMs)
			summary.newestArrivalMs = max(summary.newestArrivalMs, s.record.ArrivedMs)
			if s.record.Detector.IsLearning() {
				summary.learningCount++
			}
			if s.record.Detector.IsSuppressed() {
				summary.suppressedCount++
			}
		}
		summary.seriesCount++
	}
	return deletions
}
