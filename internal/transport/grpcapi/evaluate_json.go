package grpcapi

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/jsonwire"
)

// EvaluateRoute is the pattern of EvaluateJSON.
const EvaluateRoute = "POST /v1/evaluate"

var requestsFromJSON = jsonwire.New(&pb.EvaluateRequest{}, protojson.UnmarshalOptions{})

// EvaluateJSON is Evaluate over HTTP. It skips the transcoder, which would triple a point's cost.
// If it returns a status, it has written nothing.
func (s *SeriesService) EvaluateJSON(w http.ResponseWriter, r *http.Request) error {
	batch := batchPool.Get().(*wireBatch)
	defer batchPool.Put(batch)
	text := bytes.NewBuffer(batch.json[:0])
	_, err := text.ReadFrom(r.Body)
	if batch.json = text.Bytes(); err == nil {
		batch.request, err = requestsFromJSON.Append(batch.request[:0], batch.json)
	}
	if err != nil {
		return ConvertToStatus(fmt.Errorf("%w: %.300s", engine.ErrInvalid, cmp.Or(findLabelTypeError(batch.json), err).Error()))
	}
	batch.decodeErr = batch.decodeRequest()
	if err := s.evaluateBatch(r.Context(), batch); err != nil {
		return err
	}
	batch.json = batch.appendJSON(batch.json[:0])
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(batch.json)))
	_, _ = w.Write(batch.json)
	return nil
}

// appendJSON appends the response as the transcoder would give it. A test compares the two.
func (b *wireBatch) appendJSON(dst []byte) []byte {
	dst = append(dst, `{"verdicts":[`...)
	for i := range b.verdicts {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendJSONVerdict(dst, b.points[i].TimeMs, b.points[i].Value, &b.verdicts[i])
	}
	return append(dst, "]}"...)
}

func appendJSONVerdict(dst []byte, timeMs int64, value float64, v *series.Verdict) []byte {
	if timeMs == series.Missing {
		timeMs = 0
	}
	dst = strconv.AppendInt(append(dst, `{"timestampMs":"`...), timeMs, 10)
	dst = appendJSONFloat(append(dst, `","value":`...), value, 64)
	dst = appendJSONNumber(dst, `,"observed":`, v.Observed)
	dst = append(append(append(dst, `,"status":"`...), v.Status.String()...), '"')
	dst = appendJSONNumber(dst, `,"expected":`, v.Expected)
	dst = appendJSONNumber(dst, `,"lower":`, v.Lower)
	dst = appendJSONNumber(dst, `,"upper":`, v.Upper)
	dst = appendJSONNumber(dst, `,"score":`, v.Score)
	dst = strconv.AppendBool(append(dst, `,"anomaly":`...), v.Anomaly)
	dst = appendJSONNumber(dst, `,"priority":`, v.Priority)
	dst = strconv.AppendBool(append(dst, `,"alert":`...), v.Alert)
	dst, _ = jsontext.AppendQuote(append(dst, `,"reason":`...), v.Reason) // a reason is valid UTF-8
	dst = append(dst, `,"periods":[`...)
	for i, seconds := range v.Periods.Seconds() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(dst, uint64(seconds), 10)
	}
	if dst = append(dst, ']'); v.Status == series.StatusLearning {
		dst = appendJSONFloat(append(dst, `,"progress":`...), float64(v.Progress), 32)
	}
	return append(dst, '}')
}

// appendJSONNumber leaves out a number that does not apply.
func appendJSONNumber(dst []byte, name string, number float64) []byte {
	if math.IsNaN(number) {
		return dst
	}
	return appendJSONFloat(append(dst, name...), number, 64)
}

func appendJSONFloat(dst []byte, number float64, bits int) []byte {
	switch size := math.Abs(number); {
	case math.IsNaN(number):
		return append(dst, `"NaN"`...)
	case math.IsInf(number, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(number, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21): // where JavaScript switches to exponents
		return strconv.AppendFloat(dst, number, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, number, 'f', -1, bits)
}
