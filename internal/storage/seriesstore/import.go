package seriesstore

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// Import writes an export into the store. What the store already has is kept unless overwrite is set,
// so an interrupted import can be run again.
func Import(ctx context.Context, input io.Reader, target kv.Store, overwrite bool) (transfer Transfer, err error) {
	decoder := jsontext.NewDecoder(input)
	var header exportLine
	if json.UnmarshalDecode(decoder, &header) != nil || header.Format != exportFormat {
		return transfer, errors.New("this is not the output of anomalyd state export")
	}
	if header.Version > exportVersion {
		return transfer, fmt.Errorf("the export has version %d, and this anomalyd reads up to %d", header.Version, exportVersion)
	}
	for {
		chunk := importChunk{overwrite: overwrite}
		var line exportLine
		var readErr error
		for chunk.fieldCount < walkFields {
			line = exportLine{}
			if readErr = json.UnmarshalDecode(decoder, &line); readErr != nil || line.Keys != nil {
				break
			}
			chunk.addLine(&line)
		}
		if err := chunk.write(ctx, target, &transfer); err != nil {
			return transfer, err
		}
		switch {
		case readErr != nil:
			return transfer, fmt.Errorf("the export is cut short or damaged at line %d; the lines before were imported: %w", transfer.Keys+2, readErr)
		case line.Keys != nil && *line.Keys != transfer.Keys:
			return transfer, fmt.Errorf("the export had %d keys, and %d are left in it; those were imported", *line.Keys, transfer.Keys)
		case line.Keys != nil:
			return transfer, nil
		}
	}
}

// importChunk is the lines that an import writes at once. Its series go through a Batch, which finds the key
// that each has in the target: that depends on the order of creation, so it may differ from the export's.
type importChunk struct {
	overwrite            bool
	keyCount, fieldCount int
	series               []importedSeries // by slot, once write has begun
	seriesTTL            time.Duration
	// writes has all other fields.
	writes []kv.Write
}

type importedSeries struct {
	key       series.Key
	hot, cold []byte
}

func (c *importChunk) addLine(line *exportLine) {
	c.keyCount, c.fieldCount = c.keyCount+1, c.fieldCount+1+len(line.Fields)
	write := kv.Write{Key: line.Key, TTL: time.Duration(line.TTLMs) * time.Millisecond}
	fields := make(map[string][]byte, len(line.Fields))
	for _, pair := range line.Fields {
		fields[string(pair[0])] = pair[1]
	}
	if part, isSeriesKey := parsePartKey(line.Key); isSeriesKey {
		// However old the export, its series get half of their key's TTL for their points to arrive again.
		earliestMs := time.Now().Add(-write.TTL / 2).UnixMilli()
		// A running pod may not renew the key for maxRenewalInterval.
		write.TTL = max(cmp.Or(write.TTL, DefaultLimits().TTL), 2*maxRenewalInterval)
		c.seriesTTL = max(c.seriesTTL, write.TTL)
		delete(fields, kv.SealField)
		for _, pair := range line.Fields {
			if key, isCold := parseColdName(part.resource, string(pair[0])); isCold {
				hotName := formatHotName(key.ID())
				if hot := fields[hotName]; len(hot) > kv.TokenBytes {
					raiseArrivalTime(hot, earliestMs)
					c.series = append(c.series, importedSeries{key, hot, pair[1]})
				}
				delete(fields, hotName)
				delete(fields, string(pair[0]))
			}
		}
	}
	for name, value := range fields {
		if !strings.HasPrefix(name, "~") {
			write.Changes = append(write.Changes, kv.Change{Fields: []kv.Field{{Name: name, Value: value}}, Always: c.overwrite})
		}
	}
	if len(write.Changes) > 0 {
		c.writes = append(c.writes, write)
	}
}

func (c *importChunk) write(ctx context.Context, target kv.Store, transfer *Transfer) error {
	// The pods' --state-ttl is not known here. Their next sweep deletes what is older.
	batch := New(target, Limits{TTL: c.seriesTTL, MaxSeries: unlimited, MaxSeriesPerResource: unlimited}).NewBatch()
	batch.Reset(time.Now().UnixMilli())
	all := c.series
	c.series = nil
	for _, imported := range all {
		if batch.Add(imported.key) == len(c.series) {
			c.series = append(c.series, imported)
		}
	}
	batch.importChunk = c
	if err := batch.Run(ctx, c); err != nil {
		return err
	}
	for slot := range c.series {
		if batch.IsWritten(slot) {
			transfer.Series++
		} else {
			transfer.Kept++
		}
	}
	transfer.Keys += c.keyCount
	return target.Write(ctx, c.writes)
}

// stageImport stages the exported bytes of a series unchanged, apart from the token, so any format version can be imported.
func (b *Batch) stageImport(index int) {
	s, imported := &b.slots[index], &b.importChunk.series[index]
	if len(s.hot) > 0 && !b.importChunk.overwrite {
		return
	}
	hot := slices.Concat(nextToken(kv.ParseToken(s.hot), b.nowMs).Append(nil), imported.hot[kv.TokenBytes:])
	s.isDeletion, s.needsListing, s.hasEvent, s.stats = false, true, false, Stats{}
	if len(s.hot) == 0 {
		s.stats.Created = 1
	}
	s.change = kv.Change{Expect: kv.ParseToken(s.hot), Fields: []kv.Field{{Name: s.hotName, Value: hot}, {Name: formatColdName(s.key), Value: imported.cold}}}
	b.staged = append(b.staged, index)
}

// An import is an Editor that is never asked to edit, and has no caps.
func (*importChunk) Edit(int, *Record) Step                   { return Keep }
func (*importChunk) Refuse(int, series.Reason)                {}
func (*importChunk) BeforeWrite(context.Context, []int) error { return nil }
