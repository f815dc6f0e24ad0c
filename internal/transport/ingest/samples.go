package ingest

import (
	"math"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Why a sample is skipped. Senders produce all of these in normal operation, so none is an error.
const (
	ReasonStale      series.Reason = "stale marker"
	ReasonNotFinite  series.Reason = "NaN or infinite"
	ReasonNoInterval series.Reason = "delta over no time"
	// ReasonAccumulated is that of a delta with no start time, which counts towards a later point.
	ReasonAccumulated series.Reason = "delta added to a later point"
)

// staleBits is the NaN with which Prometheus marks the end of a series.
const staleBits = 0x7ff0000000000002

// AddSample adds a plain sample, unless there is a reason to skip it.
func (b *Batch) AddSample(key series.Key, sample series.Sample, skipped series.Reason) {
	b.flushIfFull()
	b.received.Samples++
	if skipped == "" {
		skipped = checkValue(sample.Value)
	}
	if skipped == ReasonStale {
		b.addMarker(key, sample)
	}
	if skipped != "" {
		b.skipped[skipped]++
		return
	}
	b.addPoint(key, sample, fromSample)
}

// AddValueless adds a sample that has no value, which the engine reports as invalid.
func (b *Batch) AddValueless(key series.Key, sample series.Sample) {
	b.flushIfFull()
	b.received.Samples++
	sample.Value = math.NaN()
	b.addPoint(key, sample, fromSample)
}

// Histogram is a histogram or summary that arrived whole.
type Histogram struct {
	// Sample has the count of observations as its Value, and says how that is evaluated: as a counter
	// if the count and the sum are running totals, and otherwise as a gauge.
	series.Sample
	// Sum is NaN if the sender gave none.
	Sum float64
	// Seconds, unless zero, is the interval that a gauge's observations fell in.
	Seconds float64
	// OpenDeltaNs, unless zero, is the time of a delta that has no start time.
	OpenDeltaNs uint64
	// Buckets is nil if the sender gave none. The batch takes ownership of it.
	Buckets *histogram.FloatHistogram
}

// AddHistogram adds the rate of observations as METRIC_count, their mean as METRIC_mean and their
// quantiles as METRIC_p50 and METRIC_p99, unless there is a reason to skip it.
func (b *Batch) AddHistogram(key series.Key, h Histogram, skipped series.Reason) {
	b.flushIfFull()
	b.received.Histograms++
	switch {
	case skipped != "":
	case math.Float64bits(h.Sum) == staleBits:
		skipped = ReasonStale
	default:
		skipped = checkValue(h.Value)
	}
	if skipped == ReasonStale {
		for _, suffix := range [...]string{"_count", "_mean", quantiles[0].suffix, quantiles[1].suffix} {
			b.addMarker(b.appendSuffix(key, suffix), h.Sample)
		}
	}
	if skipped != "" {
		b.skipped[skipped]++
		return
	}

	rate, mean := h.Sample, h.Sample
	if h.Kind == series.KindCounter {
		mean.Kind, mean.Value, mean.Count = series.KindMean, h.Sum, h.Value
	} else {
		mean.Value = h.Sum / h.Value
	}
	if h.Seconds > 0 {
		rate.Value /= h.Seconds
	}
	countKey, countIndex, meanOrigin := b.appendSuffix(key, "_count"), len(b.points), fromSameHistogram
	if h.OpenDeltaNs != 0 && b.deferDelta(countKey, rate, h.OpenDeltaNs, derived) {
		meanOrigin = fromHistogram
	} else {
		b.addPoint(countKey, rate, fromHistogram)
	}
	if checkValue(mean.Value) == "" {
		b.addPoint(b.appendSuffix(key, "_mean"), mean, meanOrigin)
	}
	switch {
	case !normalizeBuckets(h.Buckets):
	case h.Kind != series.KindCounter:
		b.addQuantiles(key, h.Sample, h.Buckets)
	default:
		b.deferCumulative(cumulativeReport{key, h.Sample, h.Buckets, countIndex})
	}
}

// appendSuffix does not change a name that is invalid for being empty or too long.
func (b *Batch) appendSuffix(key series.Key, suffix string) series.Key {
	if key.Metric != "" && len(key.Metric) <= series.MaxNameBytes {
		start := len(b.Arena)
		b.Arena = append(append(b.Arena, key.Metric...), suffix...)
		key.Metric = b.ArenaSince(start)
	}
	return key
}

func checkValue(value float64) series.Reason {
	switch {
	case math.Abs(value) <= math.MaxFloat64:
		return ""
	case math.Float64bits(value) == staleBits:
		return ReasonStale
	}
	return ReasonNotFinite
}

// Epoch turns a counter's start time into Sample.Epoch. It is 0 only when the time is.
func Epoch(startMs int64) uint32 {
	if startMs == 0 {
		return 0
	}
	return uint32(uint64(startMs)%math.MaxUint32) + 1
}
