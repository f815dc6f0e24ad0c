package rediskv

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// scanStride is the fields or keys that Redis walks in one step of a scan: about a millisecond.
const scanStride = 2000

// Scan implements kv.Store.
func (s *Store) Scan(ctx context.Context, scans []kv.Scan) error {
	cursors := map[*kv.Scan]uint64{}
	for i := range scans {
		scans[i].Fields, cursors[&scans[i]] = nil, 0
	}
	var firstErr error
	for len(cursors) > 0 {
		firstErr = cmp.Or(firstErr, s.advanceScans(ctx, cursors))
		if s.client.Load() == nil {
			break
		}
	}
	return cmp.Or(firstErr, s.resolvePointers(ctx, scans))
}

// resolvePointers reads the packed fields that scans with a Prefix have found.
func (s *Store) resolvePointers(ctx context.Context, scans []kv.Scan) error {
	var reads []kv.Read
	var readScans []*kv.Scan
	for i := range scans {
		read := kv.Read{Key: scans[i].Key}
		scans[i].Fields = slices.DeleteFunc(scans[i].Fields, func(field kv.Field) bool {
			_, isPointer := parsePointer(field.Value)
			if isPointer {
				read.Fields = append(read.Fields, field.Name)
			}
			return isPointer
		})
		if len(read.Fields) > 0 {
			reads, readScans = append(reads, read), append(readScans, &scans[i])
		}
	}
	if len(reads) == 0 {
		return nil
	}
	err := s.Read(ctx, reads)
	for i, scan := range readScans {
		if len(reads[i].Values) == 0 {
			scan.Fields = nil
		}
		for f, value := range reads[i].Values {
			if len(value) > 0 {
				scan.Fields = append(scan.Fields, kv.Field{Name: reads[i].Fields[f], Value: value})
			}
		}
	}
	return err
}

// advanceScans advances each scan by one command, and removes those that finish or fail.
func (s *Store) advanceScans(ctx context.Context, cursors map[*kv.Scan]uint64) error {
	return s.call(ctx, "scan", func(ctx context.Context, client redis.UniversalClient) error {
		scans := slices.Collect(maps.Keys(cursors))
		commands, err := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
			for _, scan := range scans {
				switch key := s.prefix + scan.Key; {
				case scan.NamesOnly:
					pipeline.HKeys(ctx, key)
				case scan.Prefix == "":
					pipeline.HGetAll(ctx, key)
				default:
					pipeline.HScan(ctx, key, cursors[scan], formatPrefixPattern(scan.Prefix), scanStride)
				}
			}
			return nil
		})
		for i, scan := range scans {
			if commands[i].Err() != nil {
				scan.Fields = nil
				delete(cursors, scan)
				continue
			}
			var next uint64
			switch command := commands[i].(type) {
			case *redis.StringSliceCmd:
				for _, name := range command.Val() {
					addField(scan, name, "")
				}
			case *redis.MapStringStringCmd:
				for name, value := range expandPacks(command.Val()) {
					addField(scan, name, value)
				}
			case *redis.ScanCmd:
				var pairs []string
				pairs, next = command.Val()
				for pair := range slices.Chunk(pairs, 2) {
					addField(scan, pair[0], pair[1])
				}
			}
			if next == 0 && cursors[scan] != 0 {
				removeDuplicates(scan)
			}
			if cursors[scan] = next; next == 0 {
				delete(cursors, scan)
			}
		}
		return err
	})
}

func addField(s *kv.Scan, name, value string) {
	if !isInternalField(name) && strings.HasPrefix(name, s.Prefix) {
		s.Fields = append(s.Fields, kv.Field{Name: name, Value: toReadOnlyBytes(value)})
	}
}

// removeDuplicates removes the fields that HSCAN returns twice when the hash is resized between steps.
func removeDuplicates(s *kv.Scan) {
	slices.SortFunc(s.Fields, func(a, b kv.Field) int { return strings.Compare(a.Name, b.Name) })
	s.Fields = slices.CompactFunc(s.Fields, func(a, b kv.Field) bool { return a.Name == b.Name })
}

// formatPrefixPattern is the Redis glob for the names that begin with prefix.
func formatPrefixPattern(prefix string) string {
	var pattern []byte
	for _, c := range []byte(prefix) {
		pattern = append(pattern, '\\', c)
	}
	return string(pattern) + "*"
}
