package seriesstore

import (
	"context"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/lease"
)

// An export is JSON Lines: a header, a line for each key, and a footer that shows the file to be complete.
const (
	exportFormat  = "anomalyd-state"
	exportVersion = 1
)

type exportLine struct {
	Format  string `json:"format,omitzero"`
	Version int    `json:"version,omitzero"`

	Key    string      `json:"key,omitzero"`
	TTLMs  int64       `json:"ttlMs,omitzero"`
	Fields [][2][]byte `json:"fields,omitempty"` // names and values

	Keys *int `json:"keys,omitzero"`
}

// Transfer counts what an export or import moved.
type Transfer struct {
	Keys, Series int
	// Kept is the series that an import skipped because the store already had them.
	Kept int
}

// isDerivedKey reports whether pods rebuild key by themselves.
func isDerivedKey(key string) bool {
	return key == countsKey || slices.ContainsFunc([]string{lease.KeyPrefix, indexPrefix, idlePrefix}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// Export writes every key of the store that is not derived. Pods may be running: each key is read atomically.
func Export(ctx context.Context, source kv.Store, output io.Writer) (transfer Transfer, err error) {
	encoder := jsontext.NewEncoder(output)
	if err := json.MarshalEncode(encoder, exportLine{Format: exportFormat, Version: exportVersion}); err != nil {
		return transfer, err
	}
	const keysPerFlush = 256
	var keys []string
	var ttls []time.Duration
	flush := func() error {
		err := scanInChunks(ctx, source, keys, []kv.Scan{{}}, func(k int, scans []kv.Scan) error {
			line, isSeriesKey := exportLine{Key: keys[k], TTLMs: ttls[k].Milliseconds()}, holdsSeries(keys[k])
			for _, field := range scans[0].Fields {
				line.Fields = append(line.Fields, [2][]byte{[]byte(field.Name), field.Value})
				if isSeriesKey && strings.HasPrefix(field.Name, hotPrefix) {
					transfer.Series++
				}
			}
			transfer.Keys++
			return json.MarshalEncode(encoder, line)
		})
		keys, ttls = keys[:0], ttls[:0]
		return err
	}
	visited := map[[16]byte]bool{} // a store may visit a key more than once
	err = source.Keys(ctx, func(key string, ttl time.Duration) error {
		hash := sha256.Sum256([]byte(key))
		if isDerivedKey(key) || visited[[16]byte(hash[:])] {
			return nil
		}
		visited[[16]byte(hash[:])] = true
		if keys, ttls = append(keys, key), append(ttls, ttl); len(keys) < keysPerFlush {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err == nil {
		err = json.MarshalEncode(encoder, exportLine{Keys: &transfer.Keys})
	}
	return transfer, err
}
