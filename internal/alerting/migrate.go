package alerting

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// Release 0.1.0 has two tables. Each is the keys PREFIX0 to PREFIX127, and PREFIXchanged, which every write touches.
// They are read as events and then deleted, for as long as a pod of that release writes them. A field is:
//
//	token (8) | CRC-32 of the rest (4) | version 1 | resource | name | legacyHeader | for each alert: reason, ending, legacyAlertData
const (
	legacyAlertsPrefix  = "alerts:"
	legacyWatchesPrefix = "watched:"
	legacyShardCount    = 128
	legacyVersionOffset = kv.TokenBytes + 4
)

type legacyHeader struct {
	LastPointMs, ArrivalMs, UnreadableMs int64
	Kind                                 series.Kind
}

type legacyAlertData struct {
	SinceMs, OpenedMs, ResolvedMs, NotifiedMs, ArrivedMs int64
	Opening, Last                                        Reading
}

// legacyTable is the content of one table of release 0.1.0.
type legacyTable struct {
	records   []record
	deletions []kv.Write
}

func (t *Tracker) readLegacyTable(ctx context.Context, prefix string) (table legacyTable, err error) {
	marker, err := kv.Get(ctx, t.Store, prefix+"changed", versionField)
	if err != nil || len(marker) == 0 {
		return table, err
	}
	scans := make([]kv.Scan, legacyShardCount)
	for i := range scans {
		scans[i].Key = prefix + strconv.Itoa(i)
	}
	for chunk := range slices.Chunk(scans, shardsPerScan) {
		if err := t.Store.Scan(ctx, chunk); err != nil {
			return table, err
		}
	}
	addDeletion := func(key string, fields []kv.Field) {
		write := kv.Write{Key: key}
		for _, field := range fields {
			write.Changes = append(write.Changes, kv.Change{Fields: []kv.Field{{Name: field.Name}}, Expect: kv.ParseToken(field.Value)})
		}
		table.deletions = append(table.deletions, write)
	}
	for _, scan := range scans {
		fields := slices.DeleteFunc(scan.Fields, func(f kv.Field) bool { return f.Name == "" || f.Name[0] == '~' })
		// A series' settled alerts, in a field that begins with l, precede its pending ones, which begin with c.
		slices.SortFunc(fields, func(a, b kv.Field) int { return cmp.Compare(b.Name[0], a.Name[0]) })
		for _, field := range fields {
			if r, ok := decodeLegacyRecord(field.Value); ok {
				table.records = append(table.records, r)
			}
		}
		if len(fields) > 0 {
			addDeletion(scan.Key, fields)
		}
	}
	if len(table.deletions) == 0 {
		addDeletion(prefix+"changed", []kv.Field{{Name: versionField, Value: marker}})
	}
	return table, nil
}

// deleteFields deletes the fields that have not changed since they were read.
func (l *legacyTable) deleteFields(ctx context.Context, store kv.Store) error {
	if len(l.deletions) == 0 {
		return nil
	}
	return store.Write(ctx, l.deletions)
}

func decodeLegacyRecord(data []byte) (r record, ok bool) {
	if len(data) <= legacyVersionOffset || data[legacyVersionOffset] != 1 ||
		binary.LittleEndian.Uint32(data[kv.TokenBytes:]) != crc32.ChecksumIEEE(data[legacyVersionOffset:]) {
		return r, false
	}
	d := decoder{rest: data[legacyVersionOffset+1:]}
	var header legacyHeader
	r.key = d.readKey()
	for d.readFixed(&header); len(d.rest) > 0; {
		alert := Alert{Reason: series.Reason(d.readString()), Ending: Ending(d.readString())}
		var old legacyAlertData
		d.readFixed(&old)
		// That release kept no peak and no end in the points' time. The opening and the duration by arrival replace them.
		alert.AlertData = AlertData{
			SinceMs: old.SinceMs, PeakMs: old.SinceMs, EndMs: old.SinceMs + max(old.ArrivedMs-old.OpenedMs, 0),
			OpenedMs: old.OpenedMs, NotifiedMs: old.NotifiedMs, ArrivedMs: old.ArrivedMs,
			Opening: old.Opening, Peak: old.Opening, Last: old.Last, IsOpening: true,
		}
		if deviation := computeDeviation(&series.Verdict{Observed: old.Opening.Observed, Band: old.Opening.Band}, new(series.DefaultRule())); deviation > 0 {
			alert.PeakDeviation = deviation
		}
		r.alerts = append(r.alerts, alert)
	}
	r.Kind = header.Kind
	return r, !d.hasFailed && r.Kind <= series.KindMean
}

func (t *Tracker) migrateWatches(ctx context.Context) error {
	legacy, err := t.readLegacyTable(ctx, legacyWatchesPrefix)
	if err != nil {
		return err
	}
	watches := make(map[uint64]*record, len(legacy.records))
	for i := range legacy.records {
		watches[legacy.records[i].key.Hash()] = &legacy.records[i]
	}
	if err := t.watches.write(ctx, watches, nil); err != nil {
		return err
	}
	return legacy.deleteFields(ctx, t.Store)
}
