package grpcapi

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/VictoriaMetrics/easyproto"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

// Points and verdicts go straight between protobuf's wire format and the engine's types: through
// the generated messages they would cost about as much CPU as the rest of a point's evaluation.
// The numbers and tags are those of evaluate.proto, and the tests compare with the generated code.
const (
	varint, fixed64, delimited, fixed32 = 0, 1, 2, 5

	fieldPoint = 1

	fieldResource, fieldMetric, fieldLabel, fieldTimestamp, fieldValue, fieldKind = 1, 2, 3, 4, 5, 6
	fieldLabelName, fieldLabelValue                                               = 1, 2

	tagVerdict = 1<<3 | delimited

	tagTime     = 1<<3 | varint
	tagValue    = 2<<3 | fixed64
	tagObserved = 3<<3 | fixed64
	tagStatus   = 4<<3 | delimited
	tagExpected = 5<<3 | fixed64
	tagLower    = 6<<3 | fixed64
	tagUpper    = 7<<3 | fixed64
	tagScore    = 8<<3 | fixed64
	tagAnomaly  = 9<<3 | varint
	tagPriority = 10<<3 | fixed64
	tagAlert    = 11<<3 | varint
	tagReason   = 12<<3 | delimited
	tagPeriods  = 13<<3 | delimited
	tagProgress = 14<<3 | fixed32
)

var errMalformed = fmt.Errorf("%w: the message is not valid protobuf", engine.ErrInvalid)

// wireBatch is an Evaluate or EvaluateStream request, and then its response.
type wireBatch struct {
	request   []byte // the points' names refer to it
	labels    []byte // and their labels to this
	json      []byte // the request and then the response, if they are JSON
	pairs     []series.Label
	points    []series.Point
	verdicts  []series.Verdict
	decodeErr error // why the request could not be decoded
}

// decodeRequest skips a field of an unknown number or an unexpected wire type, as the generated code does.
func (b *wireBatch) decodeRequest() error {
	b.points, b.labels = b.points[:0], b.labels[:0]
	var field easyproto.FieldContext
	var err error
	for rest := b.request; len(rest) > 0; {
		if rest, err = field.NextField(rest); err != nil {
			return errMalformed
		}
		message, isMessage := field.MessageData()
		if field.FieldNum != fieldPoint || !isMessage {
			continue
		}
		if len(b.points) == engine.MaxBatchPoints {
			return fmt.Errorf("%w: a batch holds at most %d points", engine.ErrInvalid, engine.MaxBatchPoints)
		}
		b.points = append(b.points, series.Point{TimeMs: series.Missing, Value: math.NaN()})
		if b.decodePoint(message, &b.points[len(b.points)-1]) != nil {
			return errMalformed
		}
	}
	return nil
}

func (b *wireBatch) decodePoint(message []byte, point *series.Point) (err error) {
	b.pairs = b.pairs[:0]
	var field easyproto.FieldContext
	for len(message) > 0 {
		if message, err = field.NextField(message); err != nil {
			return err
		}
		switch field.FieldNum {
		case fieldResource:
			readString(&field, &point.Key.Resource)
		case fieldMetric:
			readString(&field, &point.Key.Metric)
		case fieldTimestamp:
			if timeMs, ok := field.Int64(); ok {
				point.TimeMs = timeMs
			}
		case fieldValue:
			if value, ok := field.Double(); ok {
				point.Value = value
			}
		case fieldKind:
			if name, ok := field.String(); ok {
				point.Kind = series.ParseSenderKind(name)
			}
		case fieldLabel:
			entry, _ := field.MessageData() // empty for another wire type
			if err := b.decodeLabel(entry); err != nil {
				return err
			}
		}
	}
	if len(b.pairs) > 0 {
		start := len(b.labels)
		b.labels = series.AppendLabels(b.labels, b.pairs)
		point.Key.Labels = series.Labels(unsafe.String(&b.labels[start], len(b.labels)-start))
	}
	return nil
}

// decodeLabel appends a map entry to b.pairs, unless its value is empty.
func (b *wireBatch) decodeLabel(entry []byte) (err error) {
	var label series.Label
	var field easyproto.FieldContext
	for len(entry) > 0 {
		if entry, err = field.NextField(entry); err != nil {
			return err
		}
		switch field.FieldNum {
		case fieldLabelName:
			readString(&field, &label.Name)
		case fieldLabelValue:
			readString(&field, &label.Value)
		}
	}
	// One label past the limit is enough to make the point invalid.
	if label.Value != "" && len(b.pairs) <= series.MaxLabels {
		b.pairs = append(b.pairs, label)
	}
	return nil
}

// readString sets text to the field's bytes, without a copy, if it is length-delimited.
func readString(field *easyproto.FieldContext, text *string) {
	if value, ok := field.String(); ok {
		*text = value
	}
}

func (b *wireBatch) appendResponse(dst []byte) []byte {
	for i := range b.verdicts {
		// Nearly every verdict's length fits the one byte that is left for it.
		start := len(dst) + 2
		dst = appendVerdict(append(dst, tagVerdict, 0), b.points[i].TimeMs, b.points[i].Value, &b.verdicts[i])
		if size := len(dst) - start; size < 0x80 {
			dst[start-1] = byte(size)
		} else {
			dst = protowire.AppendBytes(dst[:start-1], append([]byte(nil), dst[start:]...))
		}
	}
	return dst
}

func appendVerdict(dst []byte, timeMs int64, value float64, v *series.Verdict) []byte {
	if timeMs != series.Missing {
		dst = protowire.AppendVarint(append(dst, tagTime), uint64(timeMs))
	}
	dst = binary.LittleEndian.AppendUint64(append(dst, tagValue), math.Float64bits(value))
	dst = appendNumber(dst, tagObserved, v.Observed)
	dst = protowire.AppendString(append(dst, tagStatus), v.Status.String())
	dst = appendNumber(dst, tagExpected, v.Expected)
	dst = appendNumber(dst, tagLower, v.Lower)
	dst = appendNumber(dst, tagUpper, v.Upper)
	dst = appendNumber(dst, tagScore, v.Score)
	if v.Anomaly {
		dst = append(dst, tagAnomaly, 1)
	}
	dst = appendNumber(dst, tagPriority, v.Priority)
	if v.Alert {
		dst = append(dst, tagAlert, 1)
	}
	if v.Reason != "" {
		dst = protowire.AppendString(append(dst, tagReason), string(v.Reason))
	}
	if periods := v.Periods.Seconds(); len(periods) > 0 {
		start := len(dst) + 2
		dst = append(dst, tagPeriods, 0)
		for _, seconds := range periods {
			dst = protowire.AppendVarint(dst, uint64(seconds))
		}
		dst[start-1] = byte(len(dst) - start)
	}
	if v.Status == series.StatusLearning {
		dst = binary.LittleEndian.AppendUint32(append(dst, tagProgress), math.Float32bits(v.Progress))
	}
	return dst
}

// appendNumber leaves out a number that does not apply.
func appendNumber(dst []byte, tag byte, number float64) []byte {
	if math.IsNaN(number) {
		return dst
	}
	return binary.LittleEndian.AppendUint64(append(dst, tag), math.Float64bits(number))
}
