package ingest

import (
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser/posrange"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const baselinePrefix = "buckets:"

var quantiles = [...]struct {
	suffix string
	rank   float64
}{{"_p50", 0.5}, {"_p99", 0.99}}

// cumulativeReport is a histogram of running totals, whose quantiles need the stream's previous one.
type cumulativeReport struct {
	key        series.Key
	sample     series.Sample
	buckets    *histogram.FloatHistogram
	countIndex int // of its _count point in the part
}

// baselineWrite replaces a stream's stored buckets with those of its newest report.
type baselineWrite struct {
	kv.Write
	countIndex int
}

// addQuantiles adds a point for each quantile of the buckets, unless they are empty.
func (b *Batch) addQuantiles(key series.Key, sample series.Sample, buckets *histogram.FloatHistogram) {
	sample.Kind = series.KindGauge
	for _, quantile := range quantiles {
		sample.Value, _ = promql.HistogramQuantile(quantile.rank, buckets, "", posrange.PositionRange{})
		if !math.IsNaN(sample.Value) && !math.IsInf(sample.Value, 0) {
			b.addPoint(b.appendSuffix(key, quantile.suffix), sample, derived)
		}
	}
}

func (b *Batch) deferCumulative(report cumulativeReport) {
	for _, quantile := range quantiles {
		if streams := b.backend.Streams; streams != nil && streams.isAdmitted(b.appendSuffix(report.key, quantile.suffix), report.sample) {
			b.cumulatives = append(b.cumulatives, report)
			b.bucketCount += len(report.buckets.PositiveBuckets) + len(report.buckets.NegativeBuckets)
			return
		}
	}
}

// addIntervalQuantiles adds the quantiles of the observations since each stream's previous report.
// The caller writes the returned baselines only after the points are evaluated, so a resend after any failure
// computes the same points again, and a resend after success computes none.
func (b *Batch) addIntervalQuantiles() ([]baselineWrite, error) {
	keys, byKey := groupByStream(b.cumulatives, func(r *cumulativeReport) string { return formatStreamKey(baselinePrefix, r.key, &r.sample) })
	states, err := b.backend.Streams.readStates(keys)
	if err != nil {
		return nil, err
	}
	var writes []baselineWrite
	for i, key := range keys {
		previous, previousMs := decodeBaseline(states[i].body)
		var newest *cumulativeReport
		for _, report := range byKey[key] {
			// An older report with more observations is no resend: the sender's clock has stepped back.
			if previous != nil && report.sample.TimeMs <= previousMs && report.buckets.Count <= previous.Count {
				continue
			}
			if previous != nil {
				b.addQuantiles(report.key, report.sample, subtractBuckets(report.buckets, previous))
			}
			newest, previous, previousMs = report, report.buckets, report.sample.TimeMs
		}
		if newest != nil {
			writes = append(writes, baselineWrite{newStreamWrite(key, states[i].token, encodeBaseline(previous, previousMs)), newest.countIndex})
		}
	}
	return writes, nil
}

// writeBaselines skips the series that the engine rejected, so that the caps on series bound the baselines too.
// A write that loses to another pod's is not retried: the next interval then starts at that pod's report.
func (b *Batch) writeBaselines(baselines []baselineWrite) error {
	writes := make([]kv.Write, 0, len(baselines))
	for _, baseline := range baselines {
		if !b.isRejected(baseline.countIndex) {
			writes = append(writes, baseline.Write)
		}
	}
	return b.backend.Streams.store.Write(b.backend.Streams.ctx, writes)
}

// subtractBuckets returns the observations since previous. After a reset, those are all of current's.
func subtractBuckets(current, previous *histogram.FloatHistogram) *histogram.FloatHistogram {
	if current.UsesCustomBuckets() != previous.UsesCustomBuckets() || !slices.Equal(current.CustomValues, previous.CustomValues) || current.DetectReset(previous) {
		return current
	}
	difference, _, _, err := current.Copy().Sub(previous)
	if err != nil {
		return current
	}
	return difference
}
