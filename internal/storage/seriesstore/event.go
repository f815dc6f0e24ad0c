package seriesstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// An event is a field in the key of its series, so one single-slot write stores both. Before that write,
// a pointer to the event goes into one of a few outbox keys, which are all that an idle consumer reads.
// A pointer may dangle, since the write may fail. The sweep restores pointers that Redis has lost.
const (
	eventPrefix  = "e"
	outboxPrefix = "outbox:"
	outboxShards = 16
	// eventNameBytes is the prefix, the series' ID and the event's ID. A pointer's name is that and the series' key.
	eventNameBytes = len(eventPrefix) + 2*idTextBytes
	eventVersion   = 1
)

// Event is a payload that was committed together with a series' state.
type Event struct {
	Key series.Key
	// ID is unique among the events of Key, and the same in each delivery.
	ID kv.Token
	// ArrivedMs is the time of the batch that wrote the event.
	ArrivedMs int64
	Payload   []byte

	storeKey, fieldName string
}

// EmitEvent stores a copy of payload atomically with the Save, Amend or Delete that the current Edit returns.
// A write has one event at most: a second call replaces the first.
func (r *Record) EmitEvent(payload []byte) {
	r.event, r.hasEvent = append(r.event[:0], payload...), true
}

// nextToken returns the token that follows previous. Its high 32 bits are a hybrid logical clock in
// milliseconds, which orders a series' events even if pods' clocks differ. The low 32 bits are random.
func nextToken(previous kv.Token, nowMs int64) kv.Token {
	const maxSkewMs = 3600_000 // a larger lead is an unrelated value, such as a fully random token
	clock := uint32(nowMs)
	if next := uint32(previous>>32) + 1; previous != kv.Absent && next-clock < maxSkewMs {
		clock = next
	}
	return kv.Token(clock)<<32 | kv.Token(rand.Uint32()|1)
}

func formatEventName(id series.ID, token kv.Token) string {
	return eventPrefix + FormatID(id) + FormatID(series.ID(token))
}

func appendEvent(dst []byte, key series.Key, token kv.Token, nowMs int64, payload []byte) []byte {
	dst, body := envelope.Begin(token.Append(dst), eventVersion)
	dst = protowire.AppendBytes(binary.LittleEndian.AppendUint64(dst, uint64(nowMs)), key.AppendName(nil))
	return envelope.End(append(dst, payload...), body)
}

func decodeEvent(storeKey, fieldName string, value []byte) (Event, error) {
	event := Event{ID: kv.ParseToken(value), storeKey: storeKey, fieldName: fieldName}
	body, err := envelope.Open(value[min(kv.TokenBytes, len(value)):], eventVersion)
	if err != nil {
		return event, err
	}
	name, size := protowire.ConsumeBytes(body[min(8, len(body)):])
	part, holdsSeries := parsePartKey(storeKey)
	if event.Key, err = series.ParseName(part.resource, string(name)); err != nil || size < 0 || !holdsSeries {
		return event, envelope.ErrCorrupt
	}
	event.ArrivedMs, event.Payload = int64(binary.LittleEndian.Uint64(body)), body[8+size:]
	return event, nil
}

func formatOutboxKey(shard int) string {
	return outboxPrefix + strconv.Itoa(shard)
}

// pointerSet is the fields to set or delete, by outbox key.
type pointerSet map[string][]kv.Field

// add sets the pointer to an event, or deletes it if value is empty.
func (p pointerSet) add(storeKey, fieldName string, value []byte) {
	outboxKey := formatOutboxKey(getShard(storeKey) % outboxShards)
	p[outboxKey] = append(p[outboxKey], kv.Field{Name: fieldName + storeKey, Value: value})
}

func encodePointer(nowMs int64) []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(nowMs))
}

// overwriteAll sets or deletes fields, by key, in one round trip.
func overwriteAll(ctx context.Context, store kv.Store, ttl time.Duration, fieldsByKey map[string][]kv.Field) error {
	if len(fieldsByKey) == 0 {
		return nil
	}
	writes := make([]kv.Write, 0, len(fieldsByKey))
	for key, fields := range fieldsByKey {
		writes = append(writes, kv.Overwrite(key, ttl, fields...))
	}
	return store.Write(ctx, writes)
}

// ReadEvents returns about limit unacknowledged events. It returns all of a series' events or none, in commit order.
// Delivery is at least once, until AckEvents. If a shard is down, it returns the other shards' events with the error.
func (r *Records) ReadEvents(ctx context.Context, limit int) (events []Event, err error) {
	scans := make([]kv.Scan, outboxShards)
	for shard := range scans {
		scans[shard].Key = formatOutboxKey(shard)
	}
	err = r.store.Scan(ctx, scans)
	pointers := map[string][]kv.Field{} // by the series' key, named as the events are
	for _, scan := range scans {
		for _, pointer := range scan.Fields {
			if len(pointer.Name) > eventNameBytes {
				storeKey := pointer.Name[eventNameBytes:]
				pointers[storeKey] = append(pointers[storeKey], kv.Field{Name: pointer.Name[:eventNameBytes], Value: pointer.Value})
			}
		}
	}
	// Map order is random, so no key starves under a backlog.
	for storeKeys := slices.Collect(maps.Keys(pointers)); len(storeKeys) > 0 && len(events) < limit; {
		var reads []kv.Read
		for count := len(events); len(storeKeys) > 0 && count < limit; storeKeys = storeKeys[1:] {
			read := kv.Read{Key: storeKeys[0]}
			for _, pointer := range pointers[read.Key] {
				read.Fields = append(read.Fields, pointer.Name)
			}
			reads, count = append(reads, read), count+len(read.Fields)
		}
		found, readErr := r.resolvePointers(ctx, reads, pointers)
		if events = append(events, found...); readErr != nil {
			err = readErr
			break
		}
	}
	return events, err
}

// resolvePointers reads events. It deletes corrupt ones, and pointers that have dangled for listingGrace.
func (r *Records) resolvePointers(ctx context.Context, reads []kv.Read, pointers map[string][]kv.Field) (events []Event, err error) {
	err = r.store.Read(ctx, reads)
	var discarded []Event
	dangling, graceMs := pointerSet{}, time.Now().Add(-listingGrace).UnixMilli()
	for _, read := range reads {
		first := len(events)
		for i, value := range read.Values {
			if len(value) == 0 {
				if writtenMs := int64(kv.ParseToken(pointers[read.Key][i].Value)); writtenMs < graceMs {
					dangling.add(read.Key, read.Fields[i], nil)
				}
				continue
			}
			switch event, err := decodeEvent(read.Key, read.Fields[i], value); classifyError(err) {
			case Valid:
				events = append(events, event)
			case Corrupt:
				discarded = append(discarded, event)
			}
		}
		slices.SortFunc(events[first:], func(a, b Event) int { return int(int32(a.ID>>32) - int32(b.ID>>32)) })
	}
	if err != nil {
		return events, err
	}
	return events, cmp.Or(r.AckEvents(ctx, discarded), overwriteAll(ctx, r.store, 0, dangling))
}

// AckEvents deletes events that ReadEvents returned.
func (r *Records) AckEvents(ctx context.Context, events []Event) error {
	fields, pointers := map[string][]kv.Field{}, pointerSet{}
	for _, event := range events {
		fields[event.storeKey] = append(fields[event.storeKey], kv.Field{Name: event.fieldName})
		pointers.add(event.storeKey, event.fieldName, nil)
	}
	// Events go first: one without a pointer would be delivered again, out of order, after the next sweep.
	if err := overwriteAll(ctx, r.store, 0, fields); err != nil {
		return err
	}
	return overwriteAll(ctx, r.store, 0, pointers)
}

// stageEvent adds the record's event, if any, to the change that is staged for s.
func (b *Batch) stageEvent(s *slot, token kv.Token) {
	if s.hasEvent = b.record.hasEvent; s.hasEvent {
		value := appendEvent(nil, s.key, token, b.nowMs, b.record.event)
		s.change.Fields = append(s.change.Fields, kv.Field{Name: formatEventName(s.id, token), Value: value})
	}
}

// writePointers must precede the commit, so that every committed event has a pointer.
func (b *Batch) writePointers(ctx context.Context) error {
	var pointers pointerSet
	for _, i := range b.staged {
		if s := &b.slots[i]; s.hasEvent {
			if pointers == nil {
				pointers = pointerSet{}
			}
			pointers.add(b.parts[s.part].key, s.change.Fields[len(s.change.Fields)-1].Name, encodePointer(time.Now().UnixMilli()))
		}
	}
	return overwriteAll(ctx, b.records.store, b.records.getIndexTTL(), pointers)
}

func isEventField(field kv.Field) bool {
	return strings.HasPrefix(field.Name, eventPrefix)
}

// restorePointers writes a pointer for each event among the fields of storeKey.
func (r *Records) restorePointers(ctx context.Context, storeKey string, fields []kv.Field) error {
	pointers := pointerSet{}
	for _, field := range fields {
		if isEventField(field) {
			pointers.add(storeKey, field.Name, encodePointer(0))
		}
	}
	return overwriteAll(ctx, r.store, r.getIndexTTL(), pointers)
}
