package harness

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	// StepMs is the time between a series' points.
	StepMs = 60_000
	// HistoryMinutes is how long each series has been learning: three weeks.
	HistoryMinutes = 21 * 24 * 60
	// Rounds is how many further points each series has.
	Rounds = 3 * 24 * 60
	// DefaultShapeCount is prime, so that the series of one resource or batch never line up.
	DefaultShapeCount = 211
)

// Fleet gives any number of series three weeks of one-minute history. Training each would take hours,
// so they share a few hundred shapes, each trained once by the real detector.
type Fleet struct {
	shapes  [][]float64
	trained []*seriesstore.Record
	startMs int64 // of round 0
}

// NewFleet takes its shapes from the CSV files in dir that have enough one-minute points, or generates them if dir is "".
func NewFleet(s *Scope, dir string) *Fleet {
	return NewFleetOfShapes(s, dir, DefaultShapeCount)
}

// NewFleetOfShapes is NewFleet with shapeCount shapes, which should be prime.
func NewFleetOfShapes(s *Scope, dir string, shapeCount int) *Fleet {
	const minutes = HistoryMinutes + Rounds
	var recorded [][]float64
	if dir != "" {
		for _, file := range testenv.ReadSeriesFiles(s, dir) {
			if len(file.Values) >= minutes && file.TimesMs[1]-file.TimesMs[0] == StepMs {
				recorded = append(recorded, file.Values)
			}
		}
		if len(recorded) == 0 {
			s.Fatalf("%s has no series of %d one-minute points", dir, minutes)
		}
	}
	f := &Fleet{startMs: time.Now().Truncate(time.Minute).UnixMilli() - Rounds*StepMs}
	for i := range shapeCount {
		var shape []float64
		if dir == "" {
			shape = testenv.Shape(uint64(i), minutes)
		} else {
			values := recorded[i%len(recorded)]
			shape = values[(len(values)-minutes)*i/shapeCount:][:minutes]
		}
		f.shapes = append(f.shapes, shape)
	}
	return f
}

// ShapeCount returns the number of distinct series.
func (f *Fleet) ShapeCount() int {
	return len(f.shapes)
}

// trainShapes runs this build's detector over each shape's history, once.
func (f *Fleet) trainShapes() {
	rule := series.DefaultRule()
	for i := len(f.trained); i < len(f.shapes); i++ {
		record := new(seriesstore.Record)
		record.Reset()
		var verdict series.Verdict
		for round := -HistoryMinutes; round < 0; round++ {
			sample := series.Sample{TimeMs: f.TimeMs(round), Value: f.Value(i, round), Kind: series.KindGauge}
			record.EvaluatePoint(&sample, &rule, record.NeedsCold(&sample, &rule), &verdict)
		}
		f.trained = append(f.trained, record)
	}
}

// TimeMs is the time of a round's points. The history has the rounds below 0.
func (f *Fleet) TimeMs(round int) int64 {
	return f.startMs + int64(round)*StepMs
}

// Value is the value of the series with this number, a gauge, in a round.
func (f *Fleet) Value(number, round int) float64 {
	return f.shapes[number%len(f.shapes)][HistoryMinutes+round]
}

// Fill stores count mature series, ready for round 0, as an import of their history would.
func (f *Fleet) Fill(s *Scope, into kv.Store, count int, key func(number int) series.Key) {
	const batchSeries = 1000
	f.trainShapes()
	batch := seriesstore.New(into, seriesstore.DefaultLimits()).NewBatch()
	filler := &filler{scope: s, fleet: f, rule: series.DefaultRule()}
	for ; filler.first < count; filler.first += batchSeries {
		batch.Reset(time.Now().UnixMilli())
		for number := filler.first; number < min(filler.first+batchSeries, count); number++ {
			batch.Add(key(number))
		}
		s.Must(batch.Run(context.Background(), filler))
	}
}

// FillRedis is Fill for the Redis at a URL.
func (f *Fleet) FillRedis(s *Scope, url string, count int, key func(number int) series.Key) {
	redis, err := rediskv.Open(url, "anomalyd")
	s.Must(err)
	defer redis.Close()
	f.Fill(s, redis, count, key)
}

type filler struct {
	scope *Scope
	fleet *Fleet
	rule  series.Rule
	first int // the number of the batch's first series
}

func (f *filler) Edit(slot int, record *seriesstore.Record) seriesstore.Step {
	record.MergeModel(f.fleet.trained[(f.first+slot)%len(f.fleet.shapes)], &f.rule)
	return seriesstore.Save
}

func (f *filler) Refuse(_ int, reason series.Reason)       { f.scope.Fatalf("fill: %s", reason) }
func (f *filler) BeforeWrite(context.Context, []int) error { return nil }
