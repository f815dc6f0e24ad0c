package otlp

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
)

func newDecoder() *decoder {
	return &decoder{resourceAttributes: []string{"host.name", "service.name"}, sender: "192.0.2.1"}
}

func (d *decoder) run(message []byte, evaluate ingest.Evaluator) (ingest.Report, error) {
	d.Reset(ingest.Backend{Evaluate: evaluate})
	d.decode(message)
	return d.Finish()
}

func discardPoints([]series.Point, []series.Verdict) error { return nil }

func decode(message []byte) (points []series.Point, report ingest.Report, err error) {
	report, err = newDecoder().run(message, func(part []series.Point, _ []series.Verdict) error {
		points = append(points, part...)
		return nil
	})
	return points, report, err
}

func fromJSON(t testing.TB, resources ...string) []byte {
	t.Helper()
	message, err := requestsFromJSON.Append(nil, []byte(`{"resourceMetrics":[`+strings.Join(resources, ",")+`]}`))
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func withMetric(fields string) string {
	return `{"scopeMetrics":[{"metrics":[{"name":"m",` + fields + `}]}]}`
}

const (
	timeFields        = `"startTimeUnixNano":"10000000000","timeUnixNano":"30000000000"`
	delta, cumulative = `"aggregationTemporality":1`, `"aggregationTemporality":2`
)

var metricCases = map[string]string{
	`"gauge":{"dataPoints":[{` + timeFields + `,"asInt":"-4"}]}`:                                                                                                       "m gauge -4",
	`"gauge":{"dataPoints":[{` + timeFields + `,"asDouble":0}]}`:                                                                                                       "m gauge 0",
	`"gauge":{"dataPoints":[{` + timeFields + `}]}`:                                                                                                                    "m gauge NaN",
	`"gauge":{"dataPoints":[{` + timeFields + `,"asDouble":"NaN"}]}`:                                                                                                   "NaN or infinite",
	`"gauge":{"dataPoints":[{` + timeFields + `,"flags":1}]}`:                                                                                                          "stale marker",
	`"sum":{` + cumulative + `,"isMonotonic":true,"dataPoints":[{` + timeFields + `,"asInt":40}]}`:                                                                     "m counter 40 since 10001",
	`"sum":{` + cumulative + `,"dataPoints":[{` + timeFields + `,"asInt":40}]}`:                                                                                        "m gauge 40 since 10001",
	`"sum":{` + delta + `,"isMonotonic":true,"dataPoints":[{` + timeFields + `,"asInt":40}]}`:                                                                          "m gauge 2",
	`"sum":{` + delta + `,"dataPoints":[{"startTimeUnixNano":5,"timeUnixNano":5,"asInt":40}]}`:                                                                         "delta over no time",
	`"histogram":{` + cumulative + `,"dataPoints":[{` + timeFields + `,"count":4,"sum":10,"bucketCounts":[4]}]}`:                                                       "m_count counter 4 since 10001; m_mean mean 10/4 since 10001",
	`"histogram":{` + cumulative + `,"dataPoints":[{` + timeFields + `,"count":4}]}`:                                                                                   "m_count counter 4 since 10001",
	`"histogram":{` + delta + `,"dataPoints":[{` + timeFields + `,"count":4,"sum":10}]}`:                                                                               "m_count gauge 0.2; m_mean gauge 2.5",
	`"histogram":{` + delta + `,"dataPoints":[{` + timeFields + `,"sum":0}]}`:                                                                                          "m_count gauge 0",
	`"histogram":{` + delta + `,"dataPoints":[{` + timeFields + `,"flags":1}]}`:                                                                                        "stale marker",
	`"exponentialHistogram":{` + delta + `,"dataPoints":[{` + timeFields + `,"count":4,"sum":10,"scale":-2,"zeroCount":1,"positive":{"bucketCounts":[3]}}]}`:           "m_count gauge 0.2; m_mean gauge 2.5; m_p50 gauge 2.52; m_p99 gauge 15.42",
	`"summary":{"dataPoints":[{` + timeFields + `,"count":4,"quantileValues":[{"quantile":0.5}]}]}`:                                                                    "m_count counter 4 since 10001; m_mean mean 0/4 since 10001",
	`"futureField":1,"gauge":{"dataPoints":[{` + timeFields + `,"asInt":1,"exemplars":[{"traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"eee19b7ec3c1b174"}]}]}`: "m gauge 1",
	`"unit":"s"`: "",
}

func TestEachMetricTypeGivesItsPoints(t *testing.T) {
	for fields, expected := range metricCases {
		points, report, err := decode(fromJSON(t, withMetric(fields)))
		var actual []string
		for _, p := range points {
			text := fmt.Sprintf("%s %s %.4g", p.Key.Metric, p.Kind, p.Value)
			if p.Kind == series.KindMean {
				text += fmt.Sprint("/", p.Count)
			}
			if p.Epoch != 0 {
				text += fmt.Sprint(" since ", p.Epoch)
			}
			if actual = append(actual, text); p.TimeMs != 30_000 {
				t.Errorf("%s: time %d", fields, p.TimeMs)
			}
		}
		for reason := range report.Skipped {
			actual = append(actual, string(reason))
		}
		if err != nil || strings.Join(actual, "; ") != expected {
			t.Errorf("%s:\n got %q, %v\nexpected %q", fields, actual, err, expected)
		}
	}
}

// jsonAttributes turns "a=1 b=2" into a list of string attributes.
func jsonAttributes(text string) string {
	var list []string
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		list = append(list, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, name, value))
	}
	return `"attributes":[` + strings.Join(list, ",") + `]`
}

func TestDifferentSendersAreNeverMixed(t *testing.T) {
	type identity struct {
		key    series.Key
		source uint32
	}
	seen := map[identity]int{}
	for i, c := range []struct{ resource, scope, point, expected string }{
		{"", "", "", `192.0.2.1 m`},
		{"service.name=api", "", "", `api m`},
		{"host.name=api", "", "", `api m`},
		{"host.name=api service.version=2 telemetry.sdk.name=otel", "", "", `api m`},
		{"host.name=api service.version=3 telemetry.sdk.name=otel", "", "", `api m`},
		{"host.name=api", `"name":"library"`, "", `api m`},
		{"service.name=api process.pid=7 host.name=h", jsonAttributes("id=x"), "z=1 a=2", `h m{a="2",id="x",process.pid="7",service.name="api",z="1"}`},
		{"host.name=h zone=a", "", "zone=own", `h m{zone="own"}`},
		{"host.name=h zone=b", "", "zone=own", `h m{zone="own"}`},
	} {
		points, _, err := decode(fromJSON(t, `{"resource":{`+jsonAttributes(c.resource)+`},"scopeMetrics":[{"scope":{`+c.scope+
			`},"metrics":[{"name":"m","gauge":{"dataPoints":[{"asInt":1,`+jsonAttributes(c.point)+`}]}}]}]}`))
		if err != nil || len(points) != 1 || points[0].Key.String() != c.expected || points[0].TimeMs != series.Missing {
			t.Fatalf("case %d: %v, %v", i, points, err)
		}
		id := identity{points[0].Key, points[0].Source}
		if earlier, has := seen[id]; has {
			t.Errorf("cases %d and %d would be mixed", earlier, i)
		}
		seen[id] = i
	}
}

func TestAttributesBecomeText(t *testing.T) {
	for value, expected := range map[string]string{
		`"boolValue":false`: "false", `"intValue":"-200"`: "-200", `"doubleValue":0.25`: "0.25", `"bytesValue":"AAE="`: "AAE=", ``: "",
		`"arrayValue":{"values":[{"stringValue":"a"},{"doubleValue":"NaN"},{"kvlistValue":{"values":[{"key":"k","value":{"intValue":1}}]}}]}`: `["a","NaN",{"k":1}]`,
	} {
		points, _, err := decode(fromJSON(t, withMetric(`"gauge":{"dataPoints":[{"asInt":1,"attributes":[{"key":"k","value":{`+value+`}}]}]}`)))
		if err != nil || points[0].Key.Labels.Get("k") != expected {
			t.Errorf("%s: %v, %v", value, points, err)
		}
	}
}

func attributes(values map[string]string) (list []*commonpb.KeyValue) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(values))) {
		list = append(list, &commonpb.KeyValue{Key: name, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: values[name]}}})
	}
	return list
}

func gauges(resource map[string]string, points ...*metricspb.NumberDataPoint) *metricspb.ResourceMetrics {
	metric := &metricspb.Metric{Name: "m", Data: &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: points}}}
	return &metricspb.ResourceMetrics{
		Resource: &resourcepb.Resource{Attributes: attributes(resource)}, ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{metric}}},
	}
}

func encode(resources ...*metricspb.ResourceMetrics) []byte {
	message, _ := proto.Marshal(&metricspb.MetricsData{ResourceMetrics: resources})
	return message
}

func TestDecodesWhatTheGeneratedCodeEncodes(t *testing.T) {
	text := rapid.StringN(1, 60, 200)
	labels := rapid.MapOfN(rapid.StringMatching(`[a-f]`), text, 0, 5)
	rapid.Check(t, func(r *rapid.T) {
		var resources []*metricspb.ResourceMetrics
		var expected []series.Point
		for range rapid.IntRange(0, 4).Draw(r, "resources") {
			host, shared := text.Draw(r, "host"), labels.Draw(r, "resource")
			var points []*metricspb.NumberDataPoint
			for range rapid.IntRange(0, 4).Draw(r, "points") {
				ownLabels, timeMs, value := labels.Draw(r, "own"), rapid.Int64Range(1, math.MaxInt64/nanosPerMs).Draw(r, "time"), rapid.Float64Range(-1e300, 1e300).Draw(r, "value")
				points = append(points, &metricspb.NumberDataPoint{
					Attributes: attributes(ownLabels), TimeUnixNano: uint64(timeMs)*nanosPerMs + 999, Value: &metricspb.NumberDataPoint_AsDouble{AsDouble: value},
				})
				all := maps.Clone(shared)
				maps.Copy(all, ownLabels)
				expected = append(expected, series.Point{
					Key: series.Key{Resource: host, Metric: "m", Labels: series.LabelsFromMap(all)}, Sample: series.Sample{TimeMs: timeMs, Value: value, Kind: series.KindGauge},
				})
			}
			shared["host.name"] = host
			resources = append(resources, gauges(shared, points...))
		}
		actual, _, err := decode(encode(resources...))
		if diff := cmp.Diff(expected, actual, cmpopts.IgnoreFields(series.Sample{}, "Source")); err != nil || diff != "" {
			r.Fatalf("%v %s", err, diff)
		}
	})
}

func TestRepeatedResourceAttributesCannotExpandWithoutBound(t *testing.T) {
	long := strings.Repeat("v", 8000)
	stale := slices.Repeat([]*metricspb.NumberDataPoint{{Flags: 1}}, 20_000)
	d := newDecoder()
	_, err := d.run(encode(gauges(map[string]string{"a": long, "b": long, "c": long, "d": long}, stale...)), discardPoints)
	if !errors.Is(err, ingest.ErrTooLarge) || cap(d.Arena) > 8<<20 {
		t.Errorf("%v, with an arena of %d bytes", err, cap(d.Arena))
	}
}

func export() []byte {
	var points []*metricspb.NumberDataPoint
	for i := range 2000 {
		ownLabels := attributes(map[string]string{"http.route": fmt.Sprint("/orders/", i), "http.request.method": "GET"})
		ownLabels = append(ownLabels, &commonpb.KeyValue{Key: "http.response.status_code", Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: 200}}})
		points = append(points, &metricspb.NumberDataPoint{Attributes: ownLabels, TimeUnixNano: 1.7e18, Value: &metricspb.NumberDataPoint_AsInt{AsInt: 1}})
	}
	return encode(gauges(map[string]string{"host.name": "web-1", "service.name": "checkout", "service.version": "4", "k8s.namespace.name": "shop"}, points...))
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	d, message := newDecoder(), export()
	if allocations := testing.AllocsPerRun(3, func() { _, _ = d.run(message, discardPoints) }); allocations > 1 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkDecode2000Points(b *testing.B) {
	d, message := newDecoder(), export()
	for b.Loop() {
		_, _ = d.run(message, discardPoints)
	}
}

// FuzzDecode checks that nothing panics, and that a request which the generated code has written
// gives as many data points as that code finds in it.
func FuzzDecode(f *testing.F) {
	for fields := range metricCases {
		f.Add(fromJSON(f, withMetric(fields)))
	}
	f.Add(encode(gauges(map[string]string{"host.name": "h", "a": "b"}, &metricspb.NumberDataPoint{Attributes: attributes(map[string]string{"a": "c"})})))
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _, _ = decode(message)
		var generated metricspb.MetricsData
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(message, &generated) != nil {
			return
		}
		var expected ingest.Counts
		for _, resource := range generated.ResourceMetrics {
			for _, scope := range resource.ScopeMetrics {
				for _, m := range scope.Metrics {
					expected.Samples += len(m.GetGauge().GetDataPoints()) + len(m.GetSum().GetDataPoints())
					expected.Histograms += len(m.GetHistogram().GetDataPoints()) + len(m.GetExponentialHistogram().GetDataPoints()) + len(m.GetSummary().GetDataPoints())
				}
			}
		}
		if _, report, err := decode(encode(generated.ResourceMetrics...)); err != nil || report.Accepted != expected {
			t.Errorf("got %+v and %v, expected %+v", report.Accepted, err, expected)
		}
	})
}
