package remotewrite

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

var (
	mapping = &promlabels.Mapping{ResourceLabels: []string{"instance"}}
	stale   = math.Float64frombits(0x7ff0000000000002)
)

func (d *decoder) run(message []byte, version int, evaluate ingest.Evaluator) (ingest.Report, error) {
	d.Reset(ingest.Backend{Evaluate: evaluate})
	if version == 1 {
		d.decodeV1(message)
	} else {
		d.decodeV2(message)
	}
	return d.Finish()
}

func decode(message []byte, version int) (points []series.Point, report ingest.Report, err error) {
	report, err = (&decoder{mapping: mapping}).run(message, version, func(part []series.Point, _ []series.Verdict) error {
		points = append(points, part...)
		return nil
	})
	return points, report, err
}

func discardPoints([]series.Point, []series.Verdict) error { return nil }

func TestDecodesWhatTheGeneratedCodeEncodes(t *testing.T) {
	text, number := rapid.StringN(1, 60, 200), rapid.Float64Range(-1e300, 1e300)
	rapid.Check(t, func(r *rapid.T) {
		version := rapid.IntRange(1, 2).Draw(r, "version")
		var request testenv.WriteRequest
		var expected []series.Point
		for range rapid.IntRange(0, 20).Draw(r, "series") {
			labels := rapid.MapOfN(rapid.StringMatching(`[A-Z]{1,8}`), text, 0, 8).Draw(r, "labels")
			key := series.Key{Resource: "r" + text.Draw(r, "resource"), Metric: "m" + text.Draw(r, "metric"), Labels: series.LabelsFromMap(labels)}
			flat := []string{"instance", key.Resource, "empty", "", "__name__", key.Metric}
			for _, name := range slices.Backward(slices.Sorted(maps.Keys(labels))) {
				flat = append(flat, name, labels[name])
			}
			added := request.Add(flat...)
			for range rapid.IntRange(0, 3).Draw(r, "samples") {
				sample := &writev2.Sample{Timestamp: rapid.Int64().Draw(r, "time"), Value: number.Draw(r, "value")}
				added.Samples = append(added.Samples, sample)
				expected = append(expected, series.Point{Key: key, Sample: series.Sample{TimeMs: sample.Timestamp, Value: sample.Value}})
			}
			if rapid.Bool().Draw(r, "histogram") {
				count, sum := rapid.Uint64().Draw(r, "count"), number.Draw(r, "sum")
				added.Histograms = []*writev2.Histogram{{
					Count: &writev2.Histogram_CountInt{CountInt: count}, Sum: sum, Timestamp: 5, Schema: -3, ZeroThreshold: 1e-9,
					PositiveSpans: []*writev2.BucketSpan{{Offset: 1, Length: 2}}, PositiveDeltas: []int64{4, -1},
				}}
				rate, mean := key, key
				rate.Metric, mean.Metric = key.Metric+"_count", key.Metric+"_mean"
				expected = append(expected,
					series.Point{Key: rate, Sample: series.Sample{TimeMs: 5, Value: float64(count), Kind: series.KindCounter}},
					series.Point{Key: mean, Sample: series.Sample{TimeMs: 5, Value: sum, Count: float64(count), Kind: series.KindMean}})
			}
		}
		actual, _, err := decode(request.Encode(version), version)
		if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
			r.Fatalf("%v %s", err, diff)
		}
	})
}

func TestVersion2GivesKindsAndEpochs(t *testing.T) {
	var request testenv.WriteRequest
	add := func(name string, metricType writev2.Metadata_MetricType, createdMs int64) *writev2.TimeSeries {
		added := request.Add("__name__", name)
		added.Metadata, added.CreatedTimestamp, added.Samples = &writev2.Metadata{Type: metricType}, createdMs, []*writev2.Sample{{Value: 1}}
		return added
	}
	add("requests", writev2.Metadata_METRIC_TYPE_COUNTER, 1000)
	add("requests", writev2.Metadata_METRIC_TYPE_COUNTER, 2000)
	// Later drafts of 2.0 move the start time into the sample.
	add("requests", writev2.Metadata_METRIC_TYPE_COUNTER, 0).Samples[0].ProtoReflect().SetUnknown(protowire.AppendVarint([]byte{3 << 3}, 2000))
	add("pool_count", writev2.Metadata_METRIC_TYPE_GAUGE, 0)
	add("latency_sum", writev2.Metadata_METRIC_TYPE_SUMMARY, 0)
	queue := add("queue_age", writev2.Metadata_METRIC_TYPE_UNSPECIFIED, 0)
	queue.Samples, queue.Histograms = nil, []*writev2.Histogram{
		{Count: &writev2.Histogram_CountFloat{CountFloat: 4}, Sum: 10, ResetHint: writev2.Histogram_RESET_HINT_GAUGE},
		{ResetHint: writev2.Histogram_RESET_HINT_GAUGE},
	}
	points, _, err := decode(request.Encode(2), 2)
	var actual []string
	for _, p := range points {
		actual = append(actual, fmt.Sprint(p.Key.Metric, " ", p.Kind, " ", p.Value, " ", p.Epoch))
	}
	expected := []string{
		"requests counter 1 1001", "requests counter 1 2001", "requests counter 1 2001", "pool_count gauge 1 0", "latency_sum unknown 1 0",
		"queue_age_count gauge 4 0", "queue_age_mean gauge 2.5 0", "queue_age_count gauge 0 0",
	}
	if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestSkipsAreCountedByReasonAndAccepted(t *testing.T) {
	var request testenv.WriteRequest
	request.AddSample(1, stale, "__name__", "up")
	request.Add("__name__", "latency").Histograms = []*writev2.Histogram{{Sum: stale}}
	request.AddSample(1, math.NaN(), "__name__", "latency", "quantile", "0.5")
	request.AddSample(1, math.Inf(1), "__name__", "limit")
	request.AddSample(1, 1, "__name__", "latency_bucket", "le", "1")
	request.AddSample(1, 1, "__name__", "anomalyd_score")
	expected := map[series.Reason]int{ingest.ReasonStale: 2, ingest.ReasonNotFinite: 2, promlabels.ReasonBucket: 1, promlabels.ReasonOwnOutput: 1}
	for version := 1; version <= 2; version++ {
		points, report, err := decode(request.Encode(version), version)
		if err != nil || len(points) > 0 || !maps.Equal(report.Skipped, expected) || report.Accepted != (ingest.Counts{Samples: 5, Histograms: 1}) {
			t.Errorf("version %d: %v, %+v, %v", version, points, report, err)
		}
		if _, _, err := decode(request.Encode(version), 3-version); !errors.Is(err, ingest.ErrMalformed) {
			t.Errorf("version %d taken for the other: %v", version, err)
		}
	}
}

func TestAnInvalidSeriesAffectsNoOther(t *testing.T) {
	var request testenv.WriteRequest
	many := []string{"__name__", "many", "instance", "i", "__replica__", "a", "prometheus_replica", "b"}
	for i := range 1000 {
		many = append(many, fmt.Sprint("l", i), "v")
	}
	request.AddSample(1, 1, many...)
	request.AddSample(1, 1, "__name__", "long", "l", strings.Repeat("v", 1<<20))
	request.AddSample(1, 1, "__name__", "twice", "l", "1", "l", "2")
	request.AddSample(1, 1, "instance", "nameless")
	request.AddSample(1, 1, "__name__", "odd", "l", "v")
	request.Series[4].LabelsRefs = request.Series[4].LabelsRefs[:3]
	request.AddSample(1, 1, "__name__", "beyond", "l", "v")
	request.Series[5].LabelsRefs[3] = 1 << 30
	request.AddSample(1, 1, "__name__", "good")
	points, _, err := decode(request.Encode(2), 2)
	if err != nil || len(points) != len(request.Series) {
		t.Fatalf("%d points, %v", len(points), err)
	}
	for i, point := range points {
		if valid := point.Key.Check() == ""; valid != (i == len(points)-1) {
			t.Errorf("series %d: valid is %t", i, valid)
		}
	}
}

func TestASmallRequestCannotExpandWithoutBound(t *testing.T) {
	var repeated testenv.WriteRequest
	long := strings.Repeat("v", 8000)
	for range 20_000 {
		repeated.Add("__name__", "m", "a", long, "b", long, "c", long, "d", long)
	}
	var deep testenv.WriteRequest
	deep.Add("__name__", "m").Samples = slices.Repeat([]*writev2.Sample{{}}, ingest.MaxPoints+1)
	symbols := slices.Repeat([]byte{v2RequestSymbol<<3 | 2, 0}, maxSymbols+1)
	for name, message := range map[string][]byte{"labels": repeated.Encode(2), "samples": deep.Encode(2), "symbols": symbols} {
		d := &decoder{mapping: mapping}
		if _, err := d.run(message, 2, discardPoints); !errors.Is(err, ingest.ErrTooLarge) || cap(d.Arena) > 8<<20 {
			t.Errorf("%s: %v, with an arena of %d bytes", name, err, cap(d.Arena))
		}
	}
}

func scrape() *testenv.WriteRequest {
	var request testenv.WriteRequest
	for i := range 2000 {
		request.AddSample(1.7e12, float64(i), "__name__", "node_cpu_seconds_total", "cluster", "production-eu-west-1", "cpu", fmt.Sprint(i),
			"instance", "10.42.0.17:9100", "job", "node-exporter", "mode", "idle", "namespace", "monitoring", "prometheus_replica", "prometheus-k8s-0")
	}
	return &request
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	for version := 1; version <= 2; version++ {
		d, message := &decoder{mapping: mapping}, scrape().Encode(version)
		if allocations := testing.AllocsPerRun(3, func() { _, _ = d.run(message, version, discardPoints) }); allocations > 1 {
			t.Errorf("version %d: %v allocations", version, allocations)
		}
	}
}

func BenchmarkDecode2000Samples(b *testing.B) {
	for version := 1; version <= 2; version++ {
		d, message := &decoder{mapping: mapping}, scrape().Encode(version)
		b.Run(fmt.Sprint(version), func(b *testing.B) {
			for b.Loop() {
				_, _ = d.run(message, version, discardPoints)
			}
		})
	}
}

// FuzzDecode checks that nothing panics, and that where the generated code reads a request too, both find the same samples.
func FuzzDecode(f *testing.F) {
	var seed testenv.WriteRequest
	seed.AddSample(1, 2, "__name__", "up", "instance", "a", "job", "b")
	seed.Add("__name__", "h").Histograms = []*writev2.Histogram{{Sum: 1, Timestamp: 2, Count: &writev2.Histogram_CountInt{CountInt: 3}}}
	f.Add(seed.Encode(1))
	f.Add(seed.Encode(2))
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _, _ = decode(message, 1)
		_, report, err := decode(message, 2)
		var generated writev2.Request
		if err != nil || proto.Unmarshal(message, &generated) != nil {
			return
		}
		var expected ingest.Counts
		for _, s := range generated.Timeseries {
			expected.Samples, expected.Histograms = expected.Samples+len(s.Samples), expected.Histograms+len(s.Histograms)
		}
		if report.Accepted != expected {
			t.Errorf("got %+v, expected %+v", report.Accepted, expected)
		}
	})
}
