package grpcapi

import (
	"encoding/json/v2"
	"errors"
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

// compareWithGenerated checks the points that we decode from any request that the generated code accepts.
func compareWithGenerated(t interface{ Fatalf(string, ...any) }, data []byte) {
	batch := wireBatch{request: data}
	err := batch.decodeRequest()
	var request pb.EvaluateRequest
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &request) != nil {
		return
	}
	if err != nil && proto.Size(&request) != len(data) {
		return // easyproto refuses an unknown field that is a group, which proto3 cannot declare
	}
	if err != nil || len(batch.points) != len(request.Points) {
		t.Fatalf("decoded %d of %d points: %v", len(batch.points), len(request.Points), err)
	}
	for i, expected := range request.Points {
		actual := batch.points[i]
		timeMs, value := int64(series.Missing), math.NaN()
		if expected.TimestampMs != nil {
			timeMs = *expected.TimestampMs
		}
		if expected.Value != nil {
			value = *expected.Value
		}
		maps.DeleteFunc(expected.Labels, func(_, value string) bool { return value == "" })
		if actual.Key.Resource != expected.Resource || actual.Key.Metric != expected.Metric || actual.TimeMs != timeMs || actual.Kind != series.ParseSenderKind(expected.Kind) || math.Float64bits(actual.Value) != math.Float64bits(value) ||
			actual.Key.Check() == "" && !maps.Equal(actual.Key.Labels.Map(), expected.Labels) {
			t.Fatalf("point %d is %+v, want %v", i, actual, expected)
		}
	}
}

func TestRequestsDecodeAsTheGeneratedCodeDoes(t *testing.T) {
	point := rapid.Custom(func(r *rapid.T) *pb.Point {
		return &pb.Point{
			Resource: rapid.StringN(0, 200, -1).Draw(r, "resource"), Metric: rapid.String().Draw(r, "metric"),
			Kind:        rapid.SampledFrom([]string{"", "gauge", "counter", "other"}).Draw(r, "kind"),
			Labels:      rapid.MapOf(rapid.String(), rapid.String()).Draw(r, "labels"),
			TimestampMs: rapid.Ptr(rapid.Int64(), true).Draw(r, "time"), Value: rapid.Ptr(rapid.Float64(), true).Draw(r, "value"),
		}
	})
	rapid.Check(t, func(r *rapid.T) {
		data, err := proto.Marshal(&pb.EvaluateStreamRequest{Points: rapid.SliceOf(point).Draw(r, "points")})
		if err != nil {
			r.Fatal(err)
		}
		compareWithGenerated(r, data)
	})
}

func FuzzDecodeRequest(f *testing.F) {
	data, _ := proto.Marshal(&pb.EvaluateRequest{Points: []*pb.Point{
		{Resource: "r", Metric: "m", Labels: map[string]string{"b": "2", "a": "1"}, TimestampMs: new(int64(1)), Value: new(2.5)}, {},
	}})
	f.Add(data)
	f.Add(data[:len(data)/2])
	f.Fuzz(func(t *testing.T, data []byte) { compareWithGenerated(t, data) })
}

func TestTooManyPointsAreRefused(t *testing.T) {
	batch := wireBatch{request: []byte(strings.Repeat("\x0a\x00", engine.MaxBatchPoints+1))}
	if err := batch.decodeRequest(); !errors.Is(err, engine.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestVerdictsDecodeWithTheGeneratedCode(t *testing.T) {
	long := series.Reason(strings.Repeat("reason ", 30))
	batch := wireBatch{
		points: []series.Point{{Sample: series.Sample{TimeMs: 5, Value: 7}}, {Sample: series.Sample{TimeMs: series.Missing}}, {}},
		verdicts: []series.Verdict{
			{
				Status: series.StatusScored, Observed: 1, Band: series.Band{Expected: 2, Lower: 0, Upper: 4}, Score: 1.5, Priority: 0.75,
				Anomaly: true, Alert: true, Reason: long, Periods: series.Periods{60, 604800}, Progress: 1,
			},
			series.NewEmptyVerdict(series.StatusInvalid, "timestamp is missing"),
			series.NewEmptyVerdict(series.StatusLearning, ""),
		},
	}
	expected := &pb.EvaluateStreamResponse{Verdicts: []*pb.Verdict{
		{
			TimestampMs: 5, Value: 7, Status: "scored", Observed: new(1.0), Expected: new(2.0), Lower: new(0.0), Upper: new(4.0),
			Score: new(1.5), Priority: new(0.75), Anomaly: true, Alert: true, Reason: string(long), Periods: []uint32{60, 604800},
		},
		{Status: "invalid", Reason: "timestamp is missing"},
		{Status: "learning", Progress: new(float32(0))},
	}}
	actual := new(pb.EvaluateStreamResponse)
	if err := proto.Unmarshal(batch.appendResponse(nil), actual); err != nil || !proto.Equal(actual, expected) {
		t.Errorf("got %v, %v", actual, err)
	}

	for _, value := range []float64{0, 1e-7, -123456.789, 1e21, math.NaN(), math.Inf(1), math.Inf(-1)} {
		batch.points[1].Value, expected.Verdicts[1].Value = value, value
		var actualJSON, expectedJSON any
		text, _ := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(expected)
		if err := errors.Join(json.Unmarshal(batch.appendJSON(nil), &actualJSON), json.Unmarshal(text, &expectedJSON)); err != nil || !reflect.DeepEqual(actualJSON, expectedJSON) {
			t.Errorf("got %s, want %s: %v", batch.appendJSON(nil), text, err)
		}
	}
}
