package seriesstore_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func requireNoError(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func generateKeys(resource string, count int) (keys []series.Key) {
	for i := range count {
		keys = append(keys, series.Key{Resource: resource, Metric: fmt.Sprint("m", i)})
	}
	return keys
}

// pointEditor gives each series one point, if it is newer than the last.
type pointEditor struct {
	minute  int
	payload string
	// previousMinutes is each series' last point as the last Edit found it, or 0.
	previousMinutes []int
	refusedCount    int
}

const firstMinute = 29_000_000 // in 2025

func (e *pointEditor) Edit(slot int, record *seriesstore.Record) seriesstore.Step {
	rule, verdict := series.DefaultRule(), series.Verdict{}
	sample := series.Sample{TimeMs: int64(firstMinute+e.minute) * 60_000, Value: 1, Kind: series.KindGauge}
	if e.previousMinutes[slot] = 0; record.Condition == seriesstore.Valid {
		timeMs, _, _ := record.Detector.GetLastPoint()
		e.previousMinutes[slot] = int(timeMs/60_000) - firstMinute
	}
	if e.minute <= e.previousMinutes[slot] {
		return seriesstore.Keep
	}
	needsCold := record.NeedsCold(&sample, &rule)
	if needsCold && !record.HasCold() {
		return seriesstore.LoadCold
	}
	record.EvaluatePoint(&sample, &rule, needsCold, &verdict)
	if e.payload != "" {
		record.EmitEvent([]byte(e.payload))
	}
	return seriesstore.Save
}

func (e *pointEditor) Refuse(int, series.Reason)              { e.refusedCount++ }
func (*pointEditor) BeforeWrite(context.Context, []int) error { return nil }
func (*pointEditor) AllowCachedRecords()                      {}

func runEditor(records *seriesstore.Records, nowMs int64, editor *pointEditor, keys []series.Key) (seriesstore.Stats, error) {
	batch := records.NewBatch()
	batch.Reset(nowMs)
	for _, key := range keys {
		batch.Add(key)
	}
	editor.previousMinutes = make([]int, len(keys))
	err := batch.Run(context.Background(), editor)
	return batch.Stats, err
}

// sendPoints gives keys a point at minute. Minute 0 only reads.
func sendPoints(t fataler, records *seriesstore.Records, minute int, keys []series.Key) (*pointEditor, seriesstore.Stats) {
	t.Helper()
	editor := &pointEditor{minute: minute}
	stats, err := runEditor(records, time.Now().UnixMilli(), editor, keys)
	requireNoError(t, err)
	return editor, stats
}

func runSweep(t *testing.T, records *seriesstore.Records) seriesstore.SweepCounts {
	t.Helper()
	counts, err := records.RunSweep(t.Context(), t.Context().Err)
	requireNoError(t, err)
	return counts
}

// flushStore deletes the keys for which isSelected is true.
func flushStore(t *testing.T, store kv.Store, isSelected func(key string) bool) {
	requireNoError(t, store.Keys(t.Context(), func(key string, _ time.Duration) error {
		scans := []kv.Scan{{Key: key, NamesOnly: true}}
		if err := store.Scan(t.Context(), scans); err != nil || !isSelected(key) {
			return err
		}
		return kv.Put(t.Context(), store, key, 0, scans[0].Fields...)
	}))
}

// faultyStore fails the writes for which failWrite is true.
type faultyStore struct {
	kv.Store
	failWrite func(kv.Write) bool
}

func (s *faultyStore) Write(ctx context.Context, writes []kv.Write) error {
	if len(writes) > 0 && s.failWrite != nil && s.failWrite(writes[0]) {
		return kv.ErrUnavailable
	}
	return s.Store.Write(ctx, writes)
}
