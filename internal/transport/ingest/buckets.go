package ingest

import (
	"math"

	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"
	"github.com/prometheus/prometheus/model/histogram"
)

const (
	// MaxBuckets is the size above which a histogram gives no quantiles. The OpenTelemetry SDKs use at most 321 by default.
	MaxBuckets = 4096
	// MaxBucketMessageBytes bounds the memory that decoding one histogram's buckets takes.
	MaxBucketMessageBytes = 128 << 10
	// maxSchema is the finest scale that OTLP senders use.
	maxSchema = 20
)

// DecodeNativeBuckets returns the buckets of a remote write Histogram message, or nil if it is malformed or too large.
func DecodeNativeBuckets(message []byte) *histogram.FloatHistogram {
	buckets, _ := decodeBaseline(message)
	return buckets
}

// decodeBaseline also returns the time. A stored baseline is a remote write Histogram message.
func decodeBaseline(message []byte) (buckets *histogram.FloatHistogram, timeMs int64) {
	var wire writev2.Histogram
	if len(message) == 0 || len(message) > MaxBucketMessageBytes || wire.UnmarshalVT(message) != nil {
		return nil, 0
	}
	return &histogram.FloatHistogram{
		Schema: wire.Schema, CustomValues: wire.CustomValues, Count: wire.GetCountFloat(),
		ZeroThreshold: wire.ZeroThreshold, ZeroCount: wire.GetZeroCountFloat() + float64(wire.GetZeroCountInt()),
		PositiveSpans: decodeSpans(wire.PositiveSpans), PositiveBuckets: decodeCounts(wire.PositiveCounts, wire.PositiveDeltas),
		NegativeSpans: decodeSpans(wire.NegativeSpans), NegativeBuckets: decodeCounts(wire.NegativeCounts, wire.NegativeDeltas),
	}, wire.Timestamp
}

func decodeSpans(wire []*writev2.BucketSpan) (spans []histogram.Span) {
	for _, span := range wire {
		spans = append(spans, histogram.Span{Offset: span.Offset, Length: span.Length})
	}
	return spans
}

// decodeCounts returns absolute counts. An integer histogram sends each as the difference from the one before.
func decodeCounts(counts []float64, deltas []int64) []float64 {
	if len(deltas) == 0 {
		return counts
	}
	counts = make([]float64, len(deltas))
	var count int64
	for i, delta := range deltas {
		count += delta
		counts[i] = float64(count)
	}
	return counts
}

func encodeBaseline(buckets *histogram.FloatHistogram, timeMs int64) []byte {
	wire := writev2.Histogram{
		Timestamp: timeMs, Schema: buckets.Schema, CustomValues: buckets.CustomValues, Count: &writev2.Histogram_CountFloat{CountFloat: buckets.Count},
		ZeroThreshold: buckets.ZeroThreshold, ZeroCount: &writev2.Histogram_ZeroCountFloat{ZeroCountFloat: buckets.ZeroCount},
		PositiveSpans: encodeSpans(buckets.PositiveSpans), PositiveCounts: buckets.PositiveBuckets,
		NegativeSpans: encodeSpans(buckets.NegativeSpans), NegativeCounts: buckets.NegativeBuckets,
	}
	message, _ := wire.MarshalVT() // it has no field that can fail
	return message
}

func encodeSpans(spans []histogram.Span) (wire []*writev2.BucketSpan) {
	for _, span := range spans {
		wire = append(wire, &writev2.BucketSpan{Offset: span.Offset, Length: span.Length})
	}
	return wire
}

// normalizeBuckets reports whether the buckets are valid, and brings them to the form that Prometheus's
// library requires. It sets Count to their total, which leaves out NaN observations.
func normalizeBuckets(h *histogram.FloatHistogram) bool {
	if h == nil || len(h.PositiveBuckets)+len(h.NegativeBuckets) > MaxBuckets || len(h.CustomValues) > MaxBuckets ||
		h.UsesCustomBuckets() && len(h.CustomValues) == 0 || h.ZeroThreshold < 0 || checkValue(h.ZeroThreshold) != "" {
		return false
	}
	if schema := h.Schema; histogram.ExponentialSchemaMax < schema && schema <= maxSchema {
		// Validate checks the spans, but accepts only Prometheus's own schemas.
		h.Schema = histogram.ExponentialSchemaMax
		err := h.Validate()
		if h.Schema = schema; err != nil || h.ReduceResolution(histogram.ExponentialSchemaMax) != nil {
			return false
		}
	}
	h.Count = h.ZeroCount
	for _, counts := range [][]float64{h.PositiveBuckets, h.NegativeBuckets} {
		for _, count := range counts {
			h.Count += count
		}
	}
	return h.Count <= math.MaxFloat64 && h.Validate() == nil
}
