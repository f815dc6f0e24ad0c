package otlp

import (
	"math"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// Field numbers of opentelemetry.proto.metrics.v1.
const (
	// ResourceMetrics and ScopeMetrics each hold a header, and then the next level down.
	requestResource, levelHeader, levelItem = 1, 1, 2

	resourceAttribute         = 1
	scopeName, scopeAttribute = 1, 3

	metricName, metricGauge, metricSum                = 1, 5, 7
	metricHistogram, metricExponential, metricSummary = 9, 10, 11

	dataPoint, dataTemporality, dataMonotonic = 1, 2, 3

	pointStart, pointTime        = 2, 3
	numberDouble, numberInt      = 4, 6
	histogramCount, histogramSum = 4, 5
)

// layout is where the kinds of data point differ.
type layout struct {
	attribute, flags uint32
	isAggregate      bool // a histogram or a summary
}

var layouts = [...]layout{
	metricGauge:       {attribute: 7, flags: 8},
	metricSum:         {attribute: 7, flags: 8},
	metricHistogram:   {attribute: 9, flags: 10, isAggregate: true},
	metricExponential: {attribute: 1, flags: 10, isAggregate: true},
	metricSummary:     {attribute: 7, flags: 8, isAggregate: true},
}

const nanosPerMs, nanosPerSecond = 1_000_000, 1_000_000_000

// decoder turns an ExportMetricsServiceRequest into points whose keys refer to it.
// Protobuf lets fields come in any order, so each level is read twice: what its items share, then the items.
type decoder struct {
	ingest.Batch
	resourceAttributes []string
	// sender is the resource of points that have none of those attributes.
	sender string

	resource, scope, point origin
	ownLabels              []series.Label // the attributes of the current scope or point
	counts                 []uint64       // buffer for bucket counts
}

// stream is what the data points of one metric share.
type stream struct {
	layout
	name    string
	kind    series.Kind
	delta   bool
	summary bool
	// isCumulative is set for a cumulative sum or histogram, and for a summary.
	isCumulative bool
	dataField    uint32
	skipped      series.Reason
}

func (d *decoder) decode(request []byte) {
	for f := d.Fields(request); f.Next(); {
		if f.FieldNum == requestResource {
			d.readResourceMetrics(f.Message())
		}
	}
}

func (d *decoder) readResourceMetrics(message []byte) {
	d.resource = origin{labels: d.resource.labels[:0]}
	for f := d.Fields(message); f.Next(); {
		if f.FieldNum == levelHeader {
			d.readResource(f.Message())
		}
	}
	d.nameResource()
	for f := d.Fields(message); f.Next(); {
		if f.FieldNum == levelItem {
			d.readScopeMetrics(f.Message())
		}
	}
}

func (d *decoder) readScopeMetrics(message []byte) {
	var name string
	d.ownLabels = d.ownLabels[:0]
	for f := d.Fields(message); f.Next(); {
		if f.FieldNum != levelHeader {
			continue
		}
		for f := d.Fields(f.Message()); f.Next(); {
			switch f.FieldNum {
			case scopeName:
				name = f.Text()
			case scopeAttribute:
				d.ownLabels = ingest.AppendLabel(d.ownLabels, d.readAttribute(f.Message()))
			}
		}
	}
	d.mergeLabels(&d.scope, &d.resource, d.ownLabels)
	d.scope.hashIntoSource("otel.scope.name", name)
	for f := d.Fields(message); f.Next(); {
		if f.FieldNum == levelItem {
			d.readMetric(f.Message())
		}
	}
}

func (d *decoder) readMetric(message []byte) {
	var s stream
	var data []byte
	var dataField uint32
	for f := d.Fields(message); f.Next(); {
		switch f.FieldNum {
		case metricName:
			s.name = f.Text()
		case metricGauge, metricSum, metricHistogram, metricExponential, metricSummary:
			dataField, data = f.FieldNum, f.Message()
		}
	}
	s.layout, s.summary = layouts[dataField], dataField == metricSummary
	monotonic := s.isAggregate
	for f := d.Fields(data); dataField != metricGauge && !s.summary && f.Next(); {
		switch {
		case f.FieldNum == dataTemporality:
			s.delta = metricspb.AggregationTemporality(f.Varint()) == metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
		case f.FieldNum == dataMonotonic && dataField == metricSum:
			monotonic = f.Varint() != 0
		}
	}
	if s.kind = series.KindGauge; monotonic && !s.delta {
		s.kind = series.KindCounter
	}
	s.dataField, s.isCumulative = dataField, dataField != metricGauge && !s.delta
	if promlabels.IsOutput(s.name) {
		s.skipped = promlabels.ReasonOwnOutput
	}
	for f := d.Fields(data); f.Next(); {
		if f.FieldNum == dataPoint {
			d.readDataPoint(f.Message(), &s)
		}
	}
}

// pointFields is a data point's numbers. For a histogram or summary, value is the count.
type pointFields struct {
	startNs, timeNs, flags uint64
	value, sum             float64
	hasValue               bool
}

func (d *decoder) readPointFields(message []byte, s *stream) pointFields {
	r := pointFields{hasValue: s.isAggregate}
	if !s.summary {
		r.sum = math.NaN() // a histogram's sum is optional, while a summary leaves out a sum of 0
	}
	d.ownLabels = d.ownLabels[:0]
	for f := d.Fields(message); f.Next(); {
		switch number := f.FieldNum; {
		case number == s.attribute:
			d.ownLabels = ingest.AppendLabel(d.ownLabels, d.readAttribute(f.Message()))
		case number == pointStart:
			r.startNs = f.Fixed()
		case number == pointTime:
			r.timeNs = f.Fixed()
		case number == s.flags:
			r.flags = f.Varint()
		case s.isAggregate && number == histogramCount:
			r.value = float64(f.Fixed())
		case s.isAggregate && number == histogramSum:
			r.sum = f.Float()
		case !s.isAggregate && number == numberDouble:
			r.value, r.hasValue = f.Float(), true
		case !s.isAggregate && number == numberInt:
			r.value, r.hasValue = float64(int64(f.Fixed())), true
		}
	}
	return r
}

func (d *decoder) readDataPoint(message []byte, s *stream) {
	r := d.readPointFields(message, s)
	if !d.mergeLabels(&d.point, &d.scope, d.ownLabels) {
		return
	}
	start := len(d.Arena)
	d.Arena = series.AppendLabels(d.Arena, d.point.labels)
	key := series.Key{Resource: d.point.resource, Metric: s.name, Labels: series.Labels(d.ArenaSince(start))}

	sample := series.Sample{TimeMs: int64(r.timeNs / nanosPerMs), Value: r.value, Kind: s.kind, Source: d.point.source}
	if r.timeNs == 0 {
		sample.TimeMs = series.Missing
	}
	if s.isCumulative {
		sample.StartMs = int64(r.startNs / nanosPerMs)
		sample.Epoch = ingest.Epoch(sample.StartMs)
	}
	var seconds float64
	var openDeltaNs uint64
	skipped := s.skipped
	switch {
	case skipped != "":
	case r.flags&uint64(metricspb.DataPointFlags_DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK) != 0:
		skipped = ingest.ReasonStale
	case !r.hasValue:
		d.AddValueless(key, sample)
		return
	case !s.delta || r.timeNs == 0:
	case r.startNs == 0:
		openDeltaNs = r.timeNs
	case r.startNs >= r.timeNs:
		skipped = ingest.ReasonNoInterval
	default:
		seconds = float64(r.timeNs-r.startNs) / nanosPerSecond
	}

	if s.isAggregate {
		d.AddHistogram(key, ingest.Histogram{Sample: sample, Sum: r.sum, Seconds: seconds, OpenDeltaNs: openDeltaNs, Buckets: d.readBuckets(message, s.dataField)}, skipped)
		return
	}
	if openDeltaNs != 0 {
		d.AddOpenDelta(key, sample, openDeltaNs)
		return
	}
	if seconds > 0 {
		sample.Value /= seconds
	}
	d.AddSample(key, sample, skipped)
}
