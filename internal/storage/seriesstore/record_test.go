package seriesstore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const minuteMs = 60_000

var defaultRule = series.DefaultRule()

func judge(record *Record, minute int, value float64) (verdict series.Verdict) {
	sample := series.Sample{TimeMs: int64(minute) * minuteMs, Value: value, Kind: series.KindGauge}
	record.EvaluatePoint(&sample, &defaultRule, record.NeedsCold(&sample, &defaultRule), &verdict)
	return verdict
}

func trainedRecord(values []float64) *Record {
	record := new(Record)
	record.Reset()
	for minute, value := range values {
		judge(record, minute, value)
	}
	record.ArrivedMs = 0x0102030405060708
	return record
}

// The layout is that of docs/storage.md. The chart's and the model's bytes have golden tests of their own.
func TestEnvelopeLayout(t *testing.T) {
	record := trainedRecord(testenv.Shape(0, 300))
	sealed := func(head string, parts ...[]byte) []byte {
		body := bytes.Join(parts, nil)
		return append(binary.LittleEndian.AppendUint32([]byte(head), crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))), body...)
	}
	sized := func(chart []byte) []byte {
		return append(binary.LittleEndian.AppendUint16(nil, uint16(len(chart))), chart...)
	}
	hot := sealed("\x2a\x00\x00\x00\x00\x00\x00\x00\x01", []byte{8, 7, 6, 5, 4, 3, 2, 1}, sized(record.tail.Append(nil)), record.Detector.AppendHot(nil))
	if got := record.appendHot(nil, 42); !bytes.Equal(got, hot) {
		t.Errorf("hot is\n%x, want\n%x", got, hot)
	}
	if got, cold := record.appendCold(nil), sealed("\x01", sized(record.archive), record.Detector.AppendCold(nil)); !bytes.Equal(got, cold) {
		t.Errorf("cold is\n%x, want\n%x", got, cold)
	}
	id := series.ID(0x374599815150816d)
	if got := formatPartKey("a{b}%", home) + " " + formatPartKey("a", getSpillPart(id)) + " " + formatHotName(id) + " " + formatColdName(series.Key{Metric: "cpu"}); got != "series:a%7Bb}%25 spill:14:a hN0WZgVFQgW0 c\x03cpu" {
		t.Errorf("names are %s", got)
	}
}

func TestDigestLayout(t *testing.T) {
	words := vocabulary{}
	words.add(series.Key{Metric: "CPU", Labels: series.LabelsFromMap(map[string]string{"mode": "idle"})})
	field := encodeDigest(words.appendEntry(nil, "Web"), 0x0102)
	body, err := envelope.Open(field.Value, FormatVersion)
	if want := "\x02\x01\x00\x00\x00\x00\x00\x00" + "\x16\x54" + "\x03Web\x11web cpu idle mode"; err != nil || string(body) != want {
		t.Errorf("got %q, %v", body, err)
	}
	if shard := getShard("Web"); shard != 61 {
		t.Errorf("shard %d", shard)
	}
}

func TestARoundTripAllocatesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector, which runs with -short, empties pools at random")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // and so does a collection
	const trained, total = 14 * 24 * 60, 28 * 24 * 60
	values := testenv.Shape(1, total)
	record := trainedRecord(values[:trained])
	trainedHot, trainedCold := record.appendHot(nil, 1), record.appendCold(nil)
	hot, cold, spare := make([]byte, 0, 4096), make([]byte, 0, 4096), make([]byte, 0, 4096)
	// AllocsPerRun does not count its first run, in which the scratch space of the compressors grows.
	allocations := testing.AllocsPerRun(1, func() {
		hot, cold = append(hot[:0], trainedHot...), append(cold[:0], trainedCold...)
		for minute := trained; minute < total; minute++ {
			record.decodeHot(hot, 0)
			if record.NeedsCold(&series.Sample{TimeMs: int64(minute) * minuteMs, Kind: series.KindGauge}, &defaultRule) {
				record.decodeCold(cold)
			}
			judge(record, minute, values[minute])
			if hot = record.appendHot(hot[:0], 1); record.isColdChanged() {
				cold, spare = record.appendCold(spare[:0]), cold
			}
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations in 14 days of points", allocations)
	}
}

// The fuzzer's bytes get a true checksum, so that they reach the decoders behind it.
func FuzzRecord(f *testing.F) {
	record := trainedRecord(testenv.Shape(0, 5000))
	f.Add(record.appendHot(nil, 1)[kv.TokenBytes+envelope.HeaderBytes:], record.appendCold(nil)[envelope.HeaderBytes:])
	f.Fuzz(func(t *testing.T, hotBody, coldBody []byte) {
		seal := func(head, body []byte) []byte {
			field, start := envelope.Begin(head, FormatVersion)
			return envelope.End(append(field, body...), start)
		}
		if record.decodeHot(seal(kv.NewToken().Append(nil), hotBody), math.MinInt64); record.Condition != Valid {
			return
		}
		if record.decodeCold(seal(nil, coldBody)); record.Condition != Valid {
			return
		}
		for _, minute := range []int{5000, 5001, 5100} {
			if v := judge(record, minute, 10); v.Status == series.StatusScored && math.IsNaN(v.Score+v.Priority) {
				t.Errorf("verdict %+v", v)
			}
		}
	})
}

func FuzzImport(f *testing.F) {
	f.Add(`{"key":"series:a","ttlMs":1000,"fields":[["aE4wV1pnVkZRZ1cw","AQ=="],["",""]]}{"keys":1}`)
	f.Add(`{"key":"","fields":[["AA==","AQ=="]]}{}{"keys":2}`)
	s, err := boltkv.OpenTemporary()
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { s.Close() })
	f.Fuzz(func(t *testing.T, lines string) {
		_, err := Import(t.Context(), strings.NewReader(`{"format":"anomalyd-state","version":1}`+lines), s, false)
		if err == nil && !strings.Contains(strings.ToLower(lines), "ey") {
			t.Error("an export with no footer was taken as whole")
		}
	})
}
