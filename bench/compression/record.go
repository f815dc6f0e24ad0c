package main

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// trainer puts a file's points through a new series, as the engine would.
type trainer struct {
	scope *harness.Scope
	file  testenv.SeriesFile
	// whole and hot time the detector's codec, which is all of a record's but its checksums and the chart's copying.
	whole, hot *row
}

func (t trainer) Edit(_ int, record *seriesstore.Record) seriesstore.Step {
	rule := series.DefaultRule()
	var verdict series.Verdict
	for i, value := range t.file.Values {
		sample := series.Sample{TimeMs: t.file.TimesMs[i], Value: value, Kind: series.KindGauge}
		if sample.Check(time.Now().UnixMilli()) == "" {
			record.EvaluatePoint(&sample, &rule, record.NeedsCold(&sample, &rule), &verdict)
		}
	}
	var (
		learned   = &record.Detector
		copied    seriesstore.Record
		hot, cold []byte
	)
	encodeHot := func() { hot = learned.AppendHot(hot[:0]) }
	decodeHot := func() { t.scope.Must(copied.Detector.DecodeHot(hot)) }
	t.hot.encode += measureFastest(encodeHot)
	t.hot.decode += measureFastest(decodeHot)
	t.whole.encode += measureFastest(func() { encodeHot(); cold = learned.AppendCold(cold[:0]) })
	t.whole.decode += measureFastest(func() { decodeHot(); t.scope.Must(copied.Detector.DecodeCold(cold)) })
	return seriesstore.Save
}

func (t trainer) Refuse(_ int, reason series.Reason)     { t.scope.Fatalf("%s: %s", t.file.Path, reason) }
func (trainer) BeforeWrite(context.Context, []int) error { return nil }

// storedRecord returns all the bytes of a trained series' fields, and those of its hot field.
func (t trainer) storedRecord(into kv.Store) (whole, hot []byte) {
	const resource, key, hotLetter, storesOwn = "bench", "series:bench", 'h', '~'
	ctx, batch := context.Background(), seriesstore.New(into, seriesstore.DefaultLimits()).NewBatch()
	batch.Reset(time.Now().UnixMilli())
	batch.Add(series.Key{Resource: resource, Metric: "value"})
	t.scope.Must(batch.Run(ctx, t))
	scans := []kv.Scan{{Key: key}}
	t.scope.Must(into.Scan(ctx, scans))
	for i, field := range scans[0].Fields {
		if field.Name[0] != storesOwn {
			whole = append(whole, field.Value...)
		}
		if field.Name[0] == hotLetter {
			hot = field.Value
		}
		scans[0].Fields[i].Value = nil
	}
	if len(hot) == 0 {
		t.scope.Fatalf("no hot field under %s", key)
	}
	t.scope.Must(kv.Put(ctx, into, key, 0, scans[0].Fields...))
	return whole, hot
}
