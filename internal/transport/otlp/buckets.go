package otlp

import (
	"math"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/anomalyd/anomalyd/internal/transport/ingest"
)

// Field numbers of HistogramDataPoint, ExponentialHistogramDataPoint and its Buckets.
const (
	explicitCounts, explicitBounds           = 6, 7
	exponentialScale, exponentialZeroCount   = 6, 7
	exponentialPositive, exponentialNegative = 8, 9
	exponentialZeroThreshold                 = 14
	bucketsOffset, bucketsCounts             = 1, 2
)

// readBuckets returns the buckets of a data point in Prometheus's form, or nil if it has no usable ones.
func (d *decoder) readBuckets(message []byte, dataField uint32) *histogram.FloatHistogram {
	switch {
	case len(message) > ingest.MaxBucketMessageBytes:
		return nil
	case dataField == metricHistogram:
		return d.readExplicitBuckets(message)
	case dataField == metricExponential:
		return d.readExponentialBuckets(message)
	}
	return nil
}

func (d *decoder) readExplicitBuckets(message []byte) *histogram.FloatHistogram {
	var bounds []float64
	counts, isValid := d.counts[:0], true
	for f := d.Fields(message); isValid && f.Next(); {
		switch f.FieldNum {
		case explicitCounts:
			counts, isValid = f.UnpackFixed64s(counts)
		case explicitBounds:
			bounds, isValid = f.UnpackDoubles(bounds)
		}
	}
	if d.counts = counts; !isValid || len(counts) != len(bounds)+1 {
		return nil
	}
	return &histogram.FloatHistogram{
		Schema: histogram.CustomBucketsSchema, CustomValues: bounds,
		PositiveSpans: []histogram.Span{{Length: uint32(len(counts))}}, PositiveBuckets: convertCounts(counts),
	}
}

func (d *decoder) readExponentialBuckets(message []byte) *histogram.FloatHistogram {
	h, isValid := &histogram.FloatHistogram{}, true
	for f := d.Fields(message); isValid && f.Next(); {
		switch f.FieldNum {
		case exponentialScale:
			h.Schema, isValid = f.Sint32()
		case exponentialZeroCount:
			h.ZeroCount = float64(f.Fixed())
		case exponentialZeroThreshold:
			h.ZeroThreshold = f.Float()
		case exponentialPositive:
			h.PositiveSpans, h.PositiveBuckets, isValid = d.readBucketRange(f.Message())
		case exponentialNegative:
			h.NegativeSpans, h.NegativeBuckets, isValid = d.readBucketRange(f.Message())
		}
	}
	if !isValid {
		return nil
	}
	return h
}

func (d *decoder) readBucketRange(message []byte) (spans []histogram.Span, buckets []float64, isValid bool) {
	var offset int32
	d.counts, isValid = d.counts[:0], true
	for f := d.Fields(message); isValid && f.Next(); {
		switch f.FieldNum {
		case bucketsOffset:
			offset, isValid = f.Sint32()
		case bucketsCounts:
			d.counts, isValid = f.UnpackUint64s(d.counts)
		}
	}
	if len(d.counts) == 0 {
		return nil, nil, isValid
	}
	// OTLP indexes a bucket by its lower bound, and Prometheus by its upper bound.
	return []histogram.Span{{Offset: offset + 1, Length: uint32(len(d.counts))}}, convertCounts(d.counts), isValid && offset < math.MaxInt32
}

func convertCounts(counts []uint64) []float64 {
	converted := make([]float64, len(counts))
	for i, count := range counts {
		converted[i] = float64(count)
	}
	return converted
}
