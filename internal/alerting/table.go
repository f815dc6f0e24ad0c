package alerting

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// shardCount keeps a key under 16,000 fields when a table has a million rows.
	shardCount = 64
	// shardsPerScan lets the store serve other clients during the load of a large table.
	shardsPerScan = 8
	// versionField holds a token that changes with every write to its key. Other fields are named by id, in hexadecimal.
	versionField = "v"
)

var errConflict = errors.New("another pod changed the alert records")

// table is records by id, sharded over keys, with a cache that reloads only the shards that have changed.
type table struct {
	store     kv.Store
	keyPrefix string
	ttl       time.Duration

	lock  chan struct{} // a mutex for cache that a context can interrupt
	cache snapshot
}

// snapshot is a table as it was read. Its shards and rows are immutable, except for nextCheckMs.
type snapshot [shardCount]*shard

type shard struct {
	version       kv.Token
	rows          map[uint64]*row
	corruptFields []string
	// nextCheckMs is at most the minimum of its rows. Only the consumer accesses it.
	nextCheckMs int64
}

type row struct {
	record
	digest    uint64 // of the stored value
	sizeBytes int
	// nextCheckMs is when the series' state is next read. Only the consumer accesses it.
	nextCheckMs int64
}

func newTable(store kv.Store, keyPrefix string, ttl time.Duration) *table {
	t := &table{store: store, keyPrefix: keyPrefix, ttl: ttl, lock: make(chan struct{}, 1)}
	t.clearCache()
	return t
}

func (t *table) clearCache() {
	t.lock <- struct{}{}
	for i := range t.cache {
		t.cache[i] = &shard{}
	}
	<-t.lock
}

// getCache returns the result of the last load, with this pod's later conditional writes.
func (t *table) getCache() *snapshot {
	t.lock <- struct{}{}
	defer func() { <-t.lock }()
	return new(t.cache)
}

func (t *table) formatKey(id uint64) string {
	return t.keyPrefix + strconv.FormatUint(id%shardCount, 10)
}

func formatFieldName(id uint64) string {
	return strconv.FormatUint(id, 16)
}

func (s *snapshot) getRow(id uint64) *row {
	return s[id%shardCount].rows[id]
}

func (s *snapshot) countRows() (rowCount int) {
	for _, shard := range s {
		rowCount += len(shard.rows)
	}
	return rowCount
}

func (s *snapshot) iterateRows() iter.Seq2[uint64, *row] {
	return func(yield func(uint64, *row) bool) {
		for _, shard := range s {
			for id, row := range shard.rows {
				if !yield(id, row) {
					return
				}
			}
		}
	}
}

// load returns a snapshot that has every write that completed before the call.
func (t *table) load(ctx context.Context) (*snapshot, error) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	reads, fieldNames := make([]kv.Read, shardCount), []string{versionField}
	for i := range reads {
		reads[i] = kv.Read{Key: t.formatKey(uint64(i)), Fields: fieldNames}
	}
	if err := t.store.Read(ctx, reads); err != nil {
		return nil, err
	}
	var changed []int
	for i := range reads {
		if kv.ParseToken(reads[i].Values[0]) != t.cache[i].version {
			changed = append(changed, i)
		}
	}
	for indexes := range slices.Chunk(changed, shardsPerScan) {
		scans := make([]kv.Scan, len(indexes))
		for i, index := range indexes {
			scans[i].Key = reads[index].Key
		}
		if err := t.store.Scan(ctx, scans); err != nil {
			return nil, err
		}
		for i, index := range indexes {
			t.cache[index] = decodeShard(scans[i].Fields, t.cache[index])
		}
	}
	return new(t.cache), nil
}

// decodeShard reuses the unchanged rows of previous, and skips rows that have a newer format.
func decodeShard(fields []kv.Field, previous *shard) *shard {
	s := &shard{rows: make(map[uint64]*row, len(fields))}
	for _, field := range fields {
		id, err := strconv.ParseUint(field.Name, 16, 64)
		if field.Name == versionField {
			s.version = kv.ParseToken(field.Value)
		}
		if err != nil {
			continue
		}
		digest := xxhash.Sum64(field.Value)
		if cached := previous.rows[id]; cached != nil && cached.digest == digest {
			s.rows[id] = cached
		} else if r, err := decodeRecord(field.Value); err == nil {
			s.rows[id] = &row{record: r, digest: digest, sizeBytes: len(field.Value)}
		} else if errors.Is(err, envelope.ErrCorrupt) {
			s.corruptFields = append(s.corruptFields, field.Name)
		}
	}
	return s
}

// write stores records by id, and deletes those that are nil. If base is not nil, it writes only the shards that
// are still as in base, and returns errConflict if there are others.
func (t *table) write(ctx context.Context, records map[uint64]*record, base *snapshot) error {
	if len(records) == 0 {
		return nil
	}
	var writes []kv.Write
	var changes [shardCount]*kv.Change
	var updated snapshot
	for id, r := range records {
		index := id % shardCount
		if changes[index] == nil {
			version := kv.NewToken()
			writes = append(writes, kv.Overwrite(t.formatKey(id), t.ttl, kv.Field{Name: versionField, Value: version.Append(nil)}))
			if changes[index] = &writes[len(writes)-1].Changes[0]; base != nil {
				changes[index].Always, changes[index].Expect = false, base[index].version
				updated[index] = &shard{version: version, rows: map[uint64]*row{}}
				maps.Copy(updated[index].rows, base[index].rows)
			}
		}
		field := kv.Field{Name: formatFieldName(id)}
		if r != nil {
			field.Value = r.encode()
		}
		if changes[index].Fields = append(changes[index].Fields, field); base != nil && r != nil {
			updated[index].rows[id] = &row{record: *r, digest: xxhash.Sum64(field.Value), sizeBytes: len(field.Value)}
		} else if base != nil {
			delete(updated[index].rows, id)
		}
	}
	err := t.store.Write(ctx, writes)
	if err != nil || base == nil {
		return err
	}
	t.lock <- struct{}{}
	defer func() { <-t.lock }()
	for index, change := range changes {
		if change != nil && !change.Applied {
			err = errConflict
		} else if change != nil && t.cache[index] == base[index] {
			t.cache[index] = updated[index] // saves reading back what was just written
		}
	}
	return err
}

// renewKeys renews the TTL of the keys that are in use, and deletes their corrupt fields.
func (t *table) renewKeys(ctx context.Context, s *snapshot) error {
	var writes []kv.Write
	for i, shard := range s {
		if len(shard.rows)+len(shard.corruptFields) == 0 {
			continue
		}
		change := kv.Change{Fields: []kv.Field{{Name: versionField, Value: kv.NewToken().Append(nil)}}, Expect: shard.version}
		for _, name := range shard.corruptFields {
			change.Fields = append(change.Fields, kv.Field{Name: name})
		}
		writes = append(writes, kv.Write{Key: t.formatKey(uint64(i)), TTL: t.ttl, Changes: []kv.Change{change}})
	}
	if len(writes) == 0 {
		return nil
	}
	return t.store.Write(ctx, writes)
}
