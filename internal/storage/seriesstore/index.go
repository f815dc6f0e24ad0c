package seriesstore

import (
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// The index lists the resources, each with the words of its series' names, so that a search opens only
// the keys that can match. Batches add digests to a shard without reading it, and the sweep replaces
// them by one. So the index has false positives, but no false negatives.
const (
	// indexShards keeps a shard of 5 million series to some hundred kilobytes.
	indexShards = 256
	// maxRelistPeriod is how long a series may stay unlisted after its index key was evicted.
	maxRelistPeriod = 6 * time.Hour
	// listingGrace is how long a digest may wait for the state that follows it.
	listingGrace = time.Minute
)

func formatIndexKey(shard int) string {
	return indexPrefix + strconv.Itoa(shard)
}

func getShard(resource string) int {
	return int(xxhash.Sum64String(resource) % indexShards)
}

func (r *Records) getRelistPeriod() time.Duration {
	return max(min(r.limits.TTL/2, maxRelistPeriod), time.Millisecond)
}

// getIndexTTL outlasts the series even if they last changed just before they were due again.
func (r *Records) getIndexTTL() time.Duration {
	return r.limits.TTL + r.getRelistPeriod()
}

// isListingDue is true of a series once in each relist period. The moment is its resource's, so that few batches have one.
func (r *Records) isListingDue(resourceHash uint64, previousMs, nowMs int64) bool {
	period := r.getRelistPeriod().Milliseconds()
	offset := int64(resourceHash>>1) % period
	return (previousMs+offset)/period != (nowMs+offset)/period
}

// vocabulary is the distinct texts in the names of one resource's series.
type vocabulary map[string]struct{}

func (v vocabulary) add(key series.Key) {
	v[key.Metric] = struct{}{}
	for name, value := range key.Labels.All() {
		v[name], v[value] = struct{}{}, struct{}{}
	}
}

// appendEntry appends a resource's entry in a digest.
func (v vocabulary) appendEntry(dst []byte, resource string) []byte {
	words := strings.ToLower(resource + " " + strings.Join(slices.Sorted(maps.Keys(v)), " "))
	return appendIndexEntry(dst, resource, words)
}

func appendIndexEntry(dst []byte, resource, words string) []byte {
	return protowire.AppendString(protowire.AppendString(dst, resource), words)
}

// digest is one field of a shard, decoded.
type digest struct {
	name      string
	condition Condition
	// listedMs is when the write of its series began, or 0 if they were seen in the store.
	listedMs int64
	entries  []byte
}

// encodeDigest is named after its content, so that a sweep can tell that nothing has changed.
func encodeDigest(entries []byte, listedMs int64) kv.Field {
	value, body := envelope.Begin(nil, FormatVersion)
	value = binary.LittleEndian.AppendUint64(value, uint64(listedMs))
	value = envelope.End(append(value, snappy.Encode(nil, entries)...), body)
	return kv.Field{Name: FormatID(series.ID(xxhash.Sum64(value))), Value: value}
}

func (d *digest) decode(field kv.Field) {
	body, err := envelope.Open(field.Value, FormatVersion)
	d.name, d.listedMs, d.entries = field.Name, 0, d.entries[:0]
	if err == nil && len(body) < 8 {
		err = detect.ErrCorrupt
	}
	if err == nil {
		d.listedMs = int64(binary.LittleEndian.Uint64(body))
		d.entries, err = snappy.Decode(d.entries, body[8:])
	}
	d.condition = classifyError(err)
}

// iterateEntries yields each entry's resource and words.
func (d *digest) iterateEntries() iter.Seq2[[]byte, []byte] {
	return func(yield func(resource, words []byte) bool) {
		for rest := d.entries; ; {
			resource, first := protowire.ConsumeBytes(rest)
			words, second := protowire.ConsumeBytes(rest[max(first, 0):])
			if second < 0 || !yield(resource, words) {
				return
			}
			rest = rest[first+second:]
		}
	}
}

// readIndex visits the digests of count shards. A digest is valid during its visit.
func (r *Records) readIndex(ctx context.Context, first, count int, visit func(shard int, d *digest)) error {
	scans := make([]kv.Scan, count)
	for i := range scans {
		scans[i].Key = formatIndexKey(first + i)
	}
	if err := r.store.Scan(ctx, scans); err != nil {
		return err
	}
	var d digest
	for i, scan := range scans {
		for _, field := range scan.Fields {
			d.decode(field)
			visit(first+i, &d)
		}
	}
	return nil
}

// listing is series on their way into the index. Its zero value has none.
type listing struct {
	words   map[string]vocabulary // by resource
	spilled map[string]bool
}

func (l *listing) add(key series.Key, in partNumber) {
	if l.words == nil {
		l.words, l.spilled = map[string]vocabulary{}, map[string]bool{}
	}
	if l.words[key.Resource] == nil {
		l.words[key.Resource] = vocabulary{}
	}
	l.words[key.Resource].add(key)
	if in != home {
		l.spilled[key.Resource] = true
	}
}

// write must come before the state that it points to, so that no series is ever unlisted.
func (l *listing) write(ctx context.Context, to kv.Store, ttl time.Duration, nowMs int64) error {
	if l.words == nil {
		return nil
	}
	entries := map[int][]byte{}
	for resource, words := range l.words {
		shard := getShard(resource)
		entries[shard] = words.appendEntry(entries[shard], resource)
	}
	var writes []kv.Write
	for shard := range entries {
		writes = append(writes, kv.Overwrite(formatIndexKey(shard), ttl, encodeDigest(entries[shard], nowMs)))
	}
	// The seal tells a walk to look in the spill keys, even after home's own series are gone.
	for resource := range l.spilled {
		writes = append(writes, kv.Overwrite(formatPartKey(resource, home), ttl, kv.Field{Name: kv.SealField, Value: []byte("1")}))
	}
	return to.Write(ctx, writes)
}
