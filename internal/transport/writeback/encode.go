package writeback

import (
	"bytes"
	"math"

	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// Field numbers of prometheus.WriteRequest. Every receiver takes 1.0.
const (
	requestSeries             = 1
	seriesLabel, seriesSample = 1, 2
	labelName, labelValue     = 1, 2
	sampleValue, sampleTime   = 1, 2
)

// encoder makes request bodies, in memory that it reuses.
type encoder struct {
	labels []series.Label
	// A result's series share their labels: those that sort before __name__, and those after.
	before, after         []byte
	series, message, body []byte
}

// encodeRequest returns a copy of the body, since the HTTP client may read it after it has returned.
func (e *encoder) encodeRequest(results []result) []byte {
	e.message = e.message[:0]
	for i := range results {
		e.appendResult(&results[i])
	}
	e.body = s2.EncodeSnappy(e.body[:cap(e.body)], e.message)
	return bytes.Clone(e.body)
}

func (e *encoder) appendResult(r *result) {
	e.labels, e.before, e.after = r.mapping.OutputLabels(e.labels, r.key), e.before[:0], e.after[:0]
	for _, label := range e.labels {
		if label.Name < promlabels.NameLabel {
			e.before = appendLabel(e.before, label.Name, label.Value)
		} else {
			e.after = appendLabel(e.after, label.Name, label.Value)
		}
	}
	for i, value := range r.values {
		if math.IsNaN(value) && math.Float64bits(value) != math.Float64bits(staleMarker) {
			continue
		}
		e.series = appendLabel(append(e.series[:0], e.before...), promlabels.NameLabel, promlabels.OutputNames[i])
		e.series = appendSample(append(e.series, e.after...), value, r.timeMs)
		e.message = protowire.AppendBytes(protowire.AppendTag(e.message, requestSeries, protowire.BytesType), e.series)
	}
}

func appendLabel(dst []byte, name, value string) []byte {
	dst = protowire.AppendTag(dst, seriesLabel, protowire.BytesType)
	dst = protowire.AppendVarint(dst, uint64(2*protowire.SizeTag(labelValue)+protowire.SizeBytes(len(name))+protowire.SizeBytes(len(value))))
	dst = protowire.AppendString(protowire.AppendTag(dst, labelName, protowire.BytesType), name)
	return protowire.AppendString(protowire.AppendTag(dst, labelValue, protowire.BytesType), value)
}

func appendSample(dst []byte, value float64, timeMs int64) []byte {
	dst = protowire.AppendTag(dst, seriesSample, protowire.BytesType)
	dst = protowire.AppendVarint(dst, uint64(2*protowire.SizeTag(sampleTime)+protowire.SizeFixed64()+protowire.SizeVarint(uint64(timeMs))))
	dst = protowire.AppendFixed64(protowire.AppendTag(dst, sampleValue, protowire.Fixed64Type), math.Float64bits(value))
	return protowire.AppendVarint(protowire.AppendTag(dst, sampleTime, protowire.VarintType), uint64(timeMs))
}
