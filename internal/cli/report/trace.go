package report

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
)

const (
	// maxBuckets is about one for each pixel of a chart's width.
	maxBuckets = 1200
	// Past the first fineSeries, a series is kept in coarseBuckets until it alerts, since few will be drawn.
	fineSeries, coarseBuckets = 1000, 60
)

// trace is a series at the resolution of a chart, in bounded memory however long it runs.
type trace struct {
	*replay.Series
	buckets []bucket
	widthMs int64
	alerts  []replay.Result // the points that opened them
	opened  int
}

// bucket aggregates the points of a time interval. A field that none of them has is NaN.
type bucket struct {
	firstMs, lastMs int64
	low, high       float64
	lower, upper    float64 // of the band
	expected        float64
	anomaly         float64 // the value of the one with the highest score
	score           float64
	alert           bool
}

func (t *trace) add(r *replay.Result) {
	if !r.Status.IsAccepted() || math.IsNaN(r.Observed) {
		return
	}
	if r.Opened {
		if t.opened++; len(t.alerts) < maxAlertsShown {
			t.alerts = append(t.alerts, *r)
		}
	}
	b := bucket{r.TimeMs, r.TimeMs, r.Observed, r.Observed, r.Lower, r.Upper, r.Expected, math.NaN(), 0, r.Alert}
	if r.Anomaly {
		b.anomaly, b.score = r.Observed, r.Score
	}
	t.buckets = t.appendBucket(t.buckets, &b)
	for len(t.buckets) > maxBuckets || len(t.buckets) > coarseBuckets && t.Index >= fineSeries && t.opened == 0 {
		t.widthMs += t.widthMs/2 + 1
		merged := t.buckets[:0]
		for _, b := range t.buckets {
			merged = t.appendBucket(merged, &b)
		}
		t.buckets = merged
	}
}

func (t *trace) appendBucket(buckets []bucket, b *bucket) []bucket {
	if len(buckets) == 0 || b.lastMs-buckets[len(buckets)-1].firstMs >= t.widthMs {
		return append(buckets, *b)
	}
	last := &buckets[len(buckets)-1]
	last.lastMs, last.low, last.high, last.alert = b.lastMs, min(last.low, b.low), max(last.high, b.high), last.alert || b.alert
	switch {
	case math.IsNaN(last.expected):
		last.lower, last.upper, last.expected = b.lower, b.upper, b.expected
	case !math.IsNaN(b.expected):
		last.lower, last.upper, last.expected = min(last.lower, b.lower), max(last.upper, b.upper), last.expected/2+b.expected/2
	}
	if b.score > last.score {
		last.anomaly, last.score = b.anomaly, b.score
	}
	return buckets
}
