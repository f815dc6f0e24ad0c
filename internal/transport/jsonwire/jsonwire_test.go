package jsonwire

import (
	"strings"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

var translators = map[string]*Translator{
	"points": New(&pb.EvaluateRequest{}, protojson.UnmarshalOptions{}),
	"OTLP":   New(&collectorpb.ExportMetricsServiceRequest{}, protojson.UnmarshalOptions{DiscardUnknown: true}),
}

func point(fields string) string { return `{"points":[{` + fields + `}]}` }

func metric(fields string) string {
	return `{"resourceMetrics":[{"scope_metrics":[{"metrics":[{` + fields + `}]}]}]}`
}

var usual = map[string][]string{
	"points": {
		`{}`, " {\"points\" : [ ] }\r\n", `{"points":null}`, point(`"resource":"` + strings.Repeat("é", 100) + `"`),
		point(`"resource":"a\n\"\u00e9\ud83d\ude00","metric":"m","labels":{"b":"2","":""},"timestampMs":1700000000000,"value":-1.5e-3`),
		point(`"timestamp_ms":"-5","value":0,"labels":null`), point(`"\u006detric":"m","value":null,"timestampMs":0`),
	},
	"OTLP": {
		metric(`"future":{"a":[1,{}]},"sum":{"isMonotonic":true,"aggregationTemporality":2,"dataPoints":[{"asInt":"-3","timeUnixNano":"1700000000000000000","flags":1}]}`),
		metric(`"sum":{"isMonotonic":false,"aggregationTemporality":"AGGREGATION_TEMPORALITY_DELTA"}`),
		metric(`"exponentialHistogram":{"dataPoints":[{"scale":-2,"count":"4","positive":{"bucketCounts":["1",3]},"exemplars":[{"spanId":"00f067aa0ba902b7"}]}]}`),
		metric(`"gauge":{"dataPoints":[{"asDouble":1,"attributes":[{"key":"k","value":{"arrayValue":{"values":[{"intValue":"0"},{"boolValue":false}]}}}]}]}`),
	},
}

var unusual = []string{
	``, `null`, `[]`, `{} {}`, `{}x`, `{"points":[`, `{"points":[null]}`, `{"points":{}}`, `{"points":[],"points":[]}`, `{"points":[{},]}`,
	point(`"value":"NaN"`), point(`"value":"1.5"`), point(`"value":1e999`), point(`"value":true`), point(`"timestamp":1`),
	point(`"timestampMs":1.7e12`), point(`"timestampMs":"007"`), point(`"timestampMs":"+7"`), point(`"timestampMs":"-"`), point(`"timestampMs":""`),
	point(`"timestampMs":1,"timestamp_ms":2`), point(`"resource":5`), point(`"resource":"\ud83d"`), point("\"resource\":\"\xff\""), point(`"labels":{"a":null}`),
	metric(`"gauge":{},"sum":{}`), metric(`"sum":{"aggregationTemporality":"LATER"}`), metric(`"sum":{"aggregationTemporality":"2"}`),
	metric(`"sum":{"dataPoints":[{"timeUnixNano":"-1"}]}`), metric(`"sum":{"dataPoints":[{"timeUnixNano":"18446744073709551615","flags":4294967295}]}`),
}

func agreesWithProtojson(t *testing.T, translator *Translator, json string) {
	t.Helper()
	actual, expected := translator.messageType.New().Interface(), translator.messageType.New().Interface()
	wantErr := translator.options.Unmarshal([]byte(json), expected)
	wire, err := translator.Append([]byte("kept"), []byte(json))
	switch {
	case wantErr != nil && strings.Contains(wantErr.Error(), "duplicate map key"):
	case (err == nil) != (wantErr == nil):
		t.Errorf("%s: got %v, and protojson %v", json, err, wantErr)
	case err == nil && (proto.Unmarshal(wire[len("kept"):], actual) != nil || !proto.Equal(actual, expected)):
		t.Errorf("%s: got %v, want %v", json, actual, expected)
	}
}

func TestUsualJSONBuildsNoMessage(t *testing.T) {
	for name, texts := range usual {
		for _, json := range texts {
			if _, ok := translators[name].appendFastPath(nil, []byte(json)); !ok {
				t.Errorf("%.200s was left to protojson", json)
			}
		}
	}
}

func TestLengthsOfEverySize(t *testing.T) {
	for _, size := range []int{1 << 7, 1 << 14, 1 << 21} {
		agreesWithProtojson(t, translators["points"], point(`"metric":"`+strings.Repeat("m", size)+`"`))
	}
}

func FuzzAgreesWithProtojson(f *testing.F) {
	for _, texts := range [][]string{usual["points"], usual["OTLP"], unusual} {
		for _, json := range texts {
			f.Add(json)
		}
	}
	f.Fuzz(func(t *testing.T, json string) {
		for _, translator := range translators {
			agreesWithProtojson(t, translator, json)
		}
	})
}
