package ingest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
)

var streamKey = series.Key{Resource: "r", Metric: "m"}

// runRequest runs one request with a new Batch, as another pod would, and returns its points. Evaluation returns failure.
func runRequest(t *testing.T, store kv.Store, failure error, decode func(*Batch)) (points []series.Point) {
	var b Batch
	b.Reset(Backend{Streams: NewStreamStore(t.Context(), store, rules.NewDefaultSet()), Evaluate: func(part []series.Point, _ []series.Verdict) error {
		points = append(points, part...)
		return failure
	}})
	decode(&b)
	if _, err := b.Finish(); !errors.Is(err, failure) {
		t.Errorf("error %v, expected %v", err, failure)
	}
	return points
}

func TestQuantilesCoverTheIntervalSinceThePreviousReport(t *testing.T) {
	store := kvtest.OpenTemporary(t)
	for _, step := range []struct {
		name     string
		minute   int64
		epoch    uint32
		counts   []float64 // up to 1, up to 2, up to 4, and above
		failure  error
		expected string
	}{
		{"the first report is a baseline", 1, 1, []float64{1000, 0, 0, 0}, nil, ""},
		{"a failed evaluation", 2, 1, []float64{1000, 100, 0, 0}, errors.New("store"), "m_p50 1.5 m_p99 1.99"},
		{"its resend", 2, 1, []float64{1000, 100, 0, 0}, nil, "m_p50 1.5 m_p99 1.99"},
		{"a resend after success", 2, 1, []float64{1000, 100, 0, 0}, nil, ""},
		{"an older resend", 1, 1, []float64{1000, 0, 0, 0}, nil, ""},
		{"another replica", 3, 2, []float64{5, 5, 5, 5}, nil, ""},
		{"the next interval", 3, 1, []float64{1000, 100, 100, 0}, nil, "m_p50 3 m_p99 3.98"},
		{"no observations", 4, 1, []float64{1000, 100, 100, 0}, nil, ""},
		{"a reset", 5, 1, []float64{100, 0, 0, 0}, nil, "m_p50 0.5 m_p99 0.99"},
		{"a clock that stepped back", 2, 1, []float64{100, 0, 0, 10}, nil, "m_p50 4 m_p99 4"},
	} {
		var actual []string
		for _, point := range runRequest(t, store, step.failure, func(b *Batch) {
			b.AddHistogram(streamKey, Histogram{
				Sample: series.Sample{TimeMs: 1e12 + step.minute*60_000, Value: 1, Kind: series.KindCounter, Epoch: step.epoch},
				Buckets: &histogram.FloatHistogram{
					Schema: histogram.CustomBucketsSchema, CustomValues: []float64{1, 2, 4}, PositiveSpans: []histogram.Span{{Length: 4}}, PositiveBuckets: step.counts,
				},
			}, "")
		}) {
			if point.Kind == series.KindGauge {
				actual = append(actual, fmt.Sprintf("%s %.4g", point.Key.Metric, point.Value))
			}
		}
		if strings.Join(actual, " ") != step.expected {
			t.Errorf("%s: points %q, expected %q", step.name, actual, step.expected)
		}
	}
}

func TestDeltaWindowsCountEachDeltaOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var window deltaWindow
		var sent []uint64
		var expected, counted float64
		window.addDelta(1e18, 99)
		for i, timeNs := 0, uint64(1e18); i < 100; i++ {
			timeNs += rapid.Uint64Range(2, 4e9).Draw(t, "step")
			for _, timeNs := range []uint64{timeNs, timeNs - 1} { // out of order
				startNs := window.StartNs
				if rate, hasRate := window.addDelta(timeNs, 3); hasRate {
					counted += rate * time.Duration(timeNs-startNs).Seconds()
				}
				sent, expected = append(sent, timeNs), expected+3
			}
			before := window
			if window.addDelta(rapid.SampledFrom(sent).Draw(t, "resend"), 3); window != before {
				t.Fatalf("a resend changed %+v to %+v", before, window)
			}
		}
		if math.Abs(counted+window.Sum-expected) > 1e-6 {
			t.Fatalf("counted %g, expected %g", counted+window.Sum, expected)
		}
	})
}

func TestConcurrentDeltasAreAllCounted(t *testing.T) {
	store := kvtest.OpenTemporary(t)
	sendDelta := func(offset time.Duration) []series.Point {
		timeNs := 1e18 + uint64(offset)
		return runRequest(t, store, nil, func(b *Batch) {
			b.AddOpenDelta(streamKey, series.Sample{TimeMs: int64(timeNs / 1e6), Value: 10, Kind: series.KindGauge}, timeNs)
		})
	}
	sendDelta(0)
	var senders sync.WaitGroup
	for i := range time.Duration(9) {
		senders.Go(func() { sendDelta(time.Second + i) })
	}
	senders.Wait()
	points := sendDelta(20 * time.Second)
	if len(points) != 1 || points[0].Value != 5 || !slices.Equal(points, sendDelta(20*time.Second)) {
		t.Errorf("points %v, expected one of 100 events in 20 s, and the same for its resend", points)
	}
}

// FuzzSubtractBuckets checks that no pair of histograms makes the library panic or loop.
func FuzzSubtractBuckets(f *testing.F) {
	var seeds [][]byte
	for _, schema := range []int32{-4, 3, 12, histogram.CustomBucketsSchema} {
		h := &histogram.FloatHistogram{Schema: schema, PositiveSpans: []histogram.Span{{Length: 2}}, PositiveBuckets: []float64{1, 2}}
		if h.UsesCustomBuckets() {
			h.CustomValues = []float64{1}
		} else {
			h.ZeroThreshold, h.ZeroCount = 1e-9, 1
		}
		seeds = append(seeds, encodeBaseline(h, 1))
	}
	for _, first := range seeds {
		for _, second := range seeds {
			f.Add(first, second)
		}
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		previous, current := DecodeNativeBuckets(first), DecodeNativeBuckets(second)
		if !normalizeBuckets(previous) || !normalizeBuckets(current) {
			return
		}
		var b Batch
		b.addQuantiles(streamKey, series.Sample{}, subtractBuckets(current, previous))
		if len(b.points) == 2 && b.points[0].Value > b.points[1].Value {
			t.Errorf("p50 %g is above p99 %g", b.points[0].Value, b.points[1].Value)
		}
	})
}
