package remotewrite

import (
	"encoding/binary"
	"fmt"

	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// Field numbers of prometheus.WriteRequest (1.0) and io.prometheus.write.v2.Request (2.0).
// Samples and histograms are the same in both.
const (
	v1RequestSeries, v2RequestSymbol, v2RequestSeries = 1, 4, 5

	seriesLabels, seriesSample             = 1, 2
	v1SeriesHistogram                      = 4
	v2SeriesHistogram, v2SeriesExemplar    = 3, 4
	v2SeriesMetadata, v2SeriesCreated      = 5, 6
	labelName, labelValue                  = 1, 2
	metadataType                           = 1
	sampleValue, sampleTime, sampleStart   = 1, 2, 3
	histogramIntCount, histogramFloatCount = 1, 2
	histogramSum, histogramResetHint       = 3, 14
	histogramTime, histogramStart          = 15, 17
)

// maxSymbols bounds the table's memory. It allows each point two strings that no other has.
const maxSymbols = 2 * ingest.MaxPoints

// decoder turns a request into points whose keys refer to it.
type decoder struct {
	ingest.Batch
	mapping   *promlabels.Mapping
	exemplars int // of a 2.0 request, which are accepted and ignored
	symbols   []string
	labels    []series.Label
}

func (d *decoder) decodeV1(request []byte) {
	for f := d.Fields(request); f.Next(); {
		switch f.FieldNum {
		case v1RequestSeries:
			d.readSeriesV1(f.Message())
		case v2RequestSeries:
			// 1.0 has no such field, so every sample would be lost silently.
			d.Fail(fmt.Errorf("%w: the body is remote write 2.0, but Content-Type says 1.0", ingest.ErrMalformed))
		}
	}
}

func (d *decoder) readSeriesV1(message []byte) {
	d.labels = d.labels[:0]
	for f := d.Fields(message); f.Next(); {
		if f.FieldNum != seriesLabels {
			continue
		}
		var label series.Label
		for f := d.Fields(f.Message()); f.Next(); {
			switch f.FieldNum {
			case labelName:
				label.Name = f.Text()
			case labelValue:
				label.Value = f.Text()
			}
		}
		d.labels = ingest.AppendLabel(d.labels, label)
	}
	d.readSamples(message, v1SeriesHistogram, series.Sample{})
}

func (d *decoder) decodeV2(request []byte) {
	d.exemplars, d.symbols = 0, d.symbols[:0]
	for f := d.Fields(request); f.Next(); {
		switch {
		case f.FieldNum == v1RequestSeries:
			d.Fail(fmt.Errorf("%w: the body is remote write 1.0, but Content-Type says 2.0", ingest.ErrMalformed))
		case f.FieldNum != v2RequestSymbol:
		case len(d.symbols) == maxSymbols:
			d.Fail(fmt.Errorf("%w: it holds over %d symbols; send smaller batches", ingest.ErrTooLarge, maxSymbols))
		default:
			d.symbols = append(d.symbols, f.Text())
		}
	}
	for f := d.Fields(request); f.Next(); {
		if f.FieldNum == v2RequestSeries {
			d.readSeriesV2(f.Message())
		}
	}
}

func (d *decoder) readSeriesV2(message []byte) {
	d.labels = d.labels[:0]
	var common series.Sample
	var refs labelRefs
	for f := d.Fields(message); f.Next(); {
		switch f.FieldNum {
		case seriesLabels:
			d.readRefs(&f, &refs)
		case v2SeriesExemplar:
			d.exemplars++
		case v2SeriesCreated:
			common.Epoch = ingest.Epoch(int64(f.Varint()))
		case v2SeriesMetadata:
			for f := d.Fields(f.Message()); f.Next(); {
				if f.FieldNum == metadataType {
					common.Kind = convertKind(writev2.Metadata_MetricType(f.Varint()))
				}
			}
		}
	}
	if refs.isInvalid || refs.hasName {
		// With no name the series is invalid, and the others are still evaluated.
		d.labels = d.labels[:0]
	}
	d.readSamples(message, v2SeriesHistogram, common)
}

// labelRefs follows a series' references to symbols, in which names and values alternate.
type labelRefs struct {
	name               string
	hasName, isInvalid bool
}

// readRefs reads a repeated field, which protobuf allows to be packed or not.
func (d *decoder) readRefs(f *ingest.Fields, refs *labelRefs) {
	if ref, isUnpacked := f.Uint64(); isUnpacked {
		d.addRef(ref, refs)
		return
	}
	for packed := f.Message(); len(packed) > 0; {
		ref, size := binary.Uvarint(packed)
		if size <= 0 {
			d.Fail(fmt.Errorf("%w: not valid protobuf: a label reference is cut short", ingest.ErrMalformed))
			return
		}
		d.addRef(ref, refs)
		packed = packed[size:]
	}
}

func (d *decoder) addRef(ref uint64, refs *labelRefs) {
	switch {
	case ref >= uint64(len(d.symbols)):
		refs.isInvalid = true
	case refs.hasName:
		d.labels = ingest.AppendLabel(d.labels, series.Label{Name: refs.name, Value: d.symbols[ref]})
	default:
		refs.name = d.symbols[ref]
	}
	refs.hasName = !refs.hasName
}

// convertKind leaves the series of a classic histogram or summary to their names, since they are of both kinds.
func convertKind(metricType writev2.Metadata_MetricType) series.Kind {
	switch metricType {
	case writev2.Metadata_METRIC_TYPE_COUNTER:
		return series.KindCounter
	case writev2.Metadata_METRIC_TYPE_GAUGE, writev2.Metadata_METRIC_TYPE_GAUGEHISTOGRAM,
		writev2.Metadata_METRIC_TYPE_INFO, writev2.Metadata_METRIC_TYPE_STATESET:
		return series.KindGauge
	}
	return series.KindUnknown
}

// readSamples adds the samples and histograms of the series whose labels were just read.
func (d *decoder) readSamples(message []byte, histogramField uint32, common series.Sample) {
	if !d.ReserveLabels(d.labels) {
		return
	}
	key, source, skipped := d.mapping.MapKey(d.labels, &d.Arena)
	common.Source = source
	for f := d.Fields(message); f.Next(); {
		switch f.FieldNum {
		case seriesSample:
			d.AddSample(key, d.readSample(f.Message(), common), skipped)
		case histogramField:
			d.AddHistogram(key, d.readHistogram(f.Message(), common), skipped)
		}
	}
}

func (d *decoder) readSample(message []byte, sample series.Sample) series.Sample {
	for f := d.Fields(message); f.Next(); {
		switch f.FieldNum {
		case sampleValue:
			sample.Value = f.Float()
		case sampleTime:
			sample.TimeMs = int64(f.Varint())
		case sampleStart:
			sample.Epoch = ingest.Epoch(int64(f.Varint()))
		}
	}
	return sample
}

func (d *decoder) readHistogram(message []byte, common series.Sample) ingest.Histogram {
	h := ingest.Histogram{Sample: common}
	if h.Kind != series.KindGauge {
		h.Kind = series.KindCounter
	}
	for f := d.Fields(message); f.Next(); {
		switch f.FieldNum {
		case histogramIntCount:
			h.Value = float64(f.Varint())
		case histogramFloatCount:
			h.Value = f.Float()
		case histogramSum:
			h.Sum = f.Float()
		case histogramTime:
			h.TimeMs = int64(f.Varint())
		case histogramStart:
			h.Epoch = ingest.Epoch(int64(f.Varint()))
		case histogramResetHint:
			if writev2.Histogram_ResetHint(f.Varint()) == writev2.Histogram_RESET_HINT_GAUGE {
				h.Kind = series.KindGauge
			}
		}
	}
	h.Buckets = ingest.DecodeNativeBuckets(message)
	return h
}
