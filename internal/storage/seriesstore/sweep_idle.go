package seriesstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// Reading a key resets its LRU clock, so a sweep that read dead resources would make Redis evict live ones
// first. The sweep therefore stores the counts of each idle resource, and reuses them for as long as
// the resource's keys have not been accessed.
const (
	idlePrefix, idleField = "idle:", "summaries"
	// minIdleMs is how long before a read the last point must have arrived for the summary to be stored.
	// It also exceeds the time from a digest to the write that follows it.
	minIdleMs = 5000
	// idleResolution is the error of Redis's LRU clock, which counts seconds and is cached.
	idleResolution = 2 * time.Second
	// idleKeysPerCall bounds one round trip.
	idleKeysPerCall = 5000
)

// resourceSummary is what a sweep read in the keys of one resource, at readMs.
type resourceSummary struct {
	seriesCount, learningCount, suppressedCount int64
	// keyCount is how many of the parts from home to lastPart existed.
	keyCount, lastPart      int64
	oldestArrivalMs, readMs int64

	// These are not stored.
	newestArrivalMs int64
	hasEvents       bool
}

func (s *resourceSummary) isIdle() bool {
	return !s.hasEvents && s.newestArrivalMs < s.readMs-minIdleMs
}

func (s *resourceSummary) listStoredFields() [7]*int64 {
	return [...]*int64{&s.seriesCount, &s.learningCount, &s.suppressedCount, &s.keyCount, &s.lastPart, &s.oldestArrivalMs, &s.readMs}
}

// idleShard is the summaries of one index shard: each is a resource's hash in 8 bytes, and 7 uvarints.
type idleShard struct {
	stored, updated []byte
}

func formatIdleKey(shard int) string {
	return idlePrefix + strconv.Itoa(shard)
}

func (s *idleShard) addSummary(resource string, summary *resourceSummary) {
	s.updated = binary.LittleEndian.AppendUint64(s.updated, xxhash.Sum64String(resource))
	for _, field := range summary.listStoredFields() {
		s.updated = binary.AppendUvarint(s.updated, uint64(*field))
	}
}

// decodeSummaries adds the stored summaries to summaries, by resource hash.
func (s *idleShard) decodeSummaries(summaries map[uint64]resourceSummary) {
	for rest := s.stored; len(rest) > 8; {
		var summary resourceSummary
		resourceHash := binary.LittleEndian.Uint64(rest)
		rest = rest[8:]
		for _, field := range summary.listStoredFields() {
			value, size := binary.Uvarint(rest)
			if size <= 0 {
				return
			}
			*field, rest = int64(value), rest[size:]
		}
		if summary.lastPart == 0 || summary.lastPart == spillKeys {
			summaries[resourceHash] = summary
		}
	}
}

func (s *idleShard) encodeField() (field kv.Field, isChanged bool) {
	if field.Name = idleField; len(s.updated) > 0 {
		field.Value = envelope.Append(nil, FormatVersion, s.updated)
	}
	return field, !bytes.Equal(s.stored, s.updated)
}

// idleCandidate is a resource with its entries in the index, and its summary if that may still hold.
type idleCandidate struct {
	entries []indexedResource
	summary resourceSummary
}

// countIdleResources counts the resources whose stored summaries still hold, and returns the others in order.
// indexed must be sorted.
func (s *sweep) countIdleResources(ctx context.Context, firstShard int, shards []shardSweep, indexed []indexedResource) (active []string, err error) {
	summaries, err := s.readSummaries(ctx, firstShard, shards)
	if err != nil {
		return nil, err
	}
	oldestMs := s.records.getOldestMs(time.Now().UnixMilli())
	var candidates []idleCandidate
	var keys []string
	for len(indexed) > 0 {
		count := 1
		for count < len(indexed) && indexed[count].name == indexed[0].name {
			count++
		}
		entries, resource := indexed[:count], indexed[0].name
		indexed = indexed[count:]
		summary, found := summaries[xxhash.Sum64String(resource)]
		isRelisted := slices.ContainsFunc(entries, func(entry indexedResource) bool { return entry.listedMs > summary.readMs-minIdleMs })
		if !found || isRelisted || summary.oldestArrivalMs < oldestMs {
			active = append(active, resource)
			continue
		}
		candidates = append(candidates, idleCandidate{entries, summary})
		for number := range partNumber(summary.lastPart + 1) {
			keys = append(keys, formatPartKey(resource, number))
		}
	}
	accessedMs, err := s.getAccessTimes(ctx, keys)
	if err != nil {
		return nil, err
	}
	for _, candidate := range candidates {
		resource, summary := candidate.entries[0].name, &candidate.summary
		existing := slices.DeleteFunc(accessedMs[:summary.lastPart+1], func(ms int64) bool { return ms == 0 })
		accessedMs = accessedMs[summary.lastPart+1:]
		if len(existing) == 0 || int64(len(existing)) != summary.keyCount || slices.Max(existing) > summary.readMs+idleResolution.Milliseconds() {
			active = append(active, resource)
			continue
		}
		shard := &shards[getShard(resource)-firstShard]
		for _, entry := range slices.CompactFunc(candidate.entries, func(a, b indexedResource) bool { return a.words == b.words }) {
			shard.entries = appendIndexEntry(shard.entries, resource, entry.words)
		}
		shard.idle.addSummary(resource, summary)
		s.addSummary(summary)
	}
	slices.Sort(active)
	return active, nil
}

func (s *sweep) readSummaries(ctx context.Context, firstShard int, shards []shardSweep) (map[uint64]resourceSummary, error) {
	if !s.skipsIdle {
		return nil, nil
	}
	reads := make([]kv.Read, len(shards))
	for i := range reads {
		reads[i] = kv.Read{Key: formatIdleKey(firstShard + i), Fields: []string{idleField}}
	}
	if err := s.records.store.Read(ctx, reads); err != nil {
		return nil, err
	}
	summaries := map[uint64]resourceSummary{}
	for i := range shards {
		shards[i].idle.stored, _ = envelope.Open(reads[i].Values[0], FormatVersion) // an unreadable field has no summaries
		shards[i].idle.decodeSummaries(summaries)
	}
	return summaries, nil
}

// getAccessTimes returns when each key was last accessed, in Unix ms, or 0 if it does not exist.
func (s *sweep) getAccessTimes(ctx context.Context, keys []string) ([]int64, error) {
	accessedMs := make([]int64, 0, len(keys))
	for keys := range slices.Chunk(keys, idleKeysPerCall) {
		start := time.Now()
		idleTimes, err := s.records.store.GetIdleTimes(ctx, keys)
		if errors.Is(err, errors.ErrUnsupported) { // an LFU policy refuses only keys that exist
			s.skipsIdle, idleTimes, err = false, slices.Repeat([]time.Duration{kv.MissingKey}, len(keys)), nil
		}
		if err != nil {
			return nil, err
		}
		for _, idleTime := range idleTimes {
			if idleTime == kv.MissingKey {
				accessedMs = append(accessedMs, 0)
			} else {
				accessedMs = append(accessedMs, start.Add(-idleTime).UnixMilli())
			}
		}
	}
	return accessedMs, nil
}
