package e2e

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/exp/api/remote"
	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

func formatWrittenHeaders(reply testenv.Reply) string {
	const header = "X-Prometheus-Remote-Write-%s-Written"
	var counts []string
	for _, what := range []string{"Samples", "Histograms", "Exemplars"} {
		counts = append(counts, reply.Header.Get(fmt.Sprintf(header, what)))
	}
	return strings.Join(counts, " ")
}

func TestRemoteWriteStatuses(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	pod := testenv.StartPod(t, "--redis-url", redis.URL)
	nowMs := time.Now().UnixMilli()
	expect := func(what string, reply testenv.Reply, status int, text string) {
		t.Helper()
		if reply.Status != status || !strings.Contains(string(reply.Body), text) {
			t.Errorf("%s: %d %s", what, reply.Status, reply.Body)
		}
	}

	var harmless, partial testenv.WriteRequest
	harmless.AddSample(nowMs, 1, "__name__", "up", "instance", "a")
	harmless.AddSample(nowMs-1000, 1, "__name__", "up", "instance", "a")
	harmless.AddSample(nowMs, math.NaN(), "__name__", "latency", "quantile", "0.5")
	harmless.AddSample(nowMs, 1, "__name__", "latency_bucket", "le", "1")
	whole := harmless.Add("__name__", "latency", "instance", "a")
	whole.Histograms, whole.Exemplars = []*writev2.Histogram{{Timestamp: nowMs}}, []*writev2.Exemplar{{}}
	partial.AddSample(nowMs*1000, 1, "__name__", "microseconds", "instance", "b")
	partial.AddSample(nowMs, 1, "__name__", "sound", "instance", "b")
	for version := 1; version <= 2; version++ {
		accepted, rejected := harmless.Post(t, pod.URL, version), partial.Post(t, pod.URL, version)
		expect("late, duplicate and skipped", accepted, http.StatusNoContent, "")
		expect("one invalid series", rejected, http.StatusBadRequest, `sender's clock): metric "microseconds" of "b"`)
		if version == 2 && (formatWrittenHeaders(accepted) != "4 1 1" || formatWrittenHeaders(rejected) != "1 0 0") {
			t.Errorf("written: %s and %s", formatWrittenHeaders(accepted), formatWrittenHeaders(rejected))
		}
	}
	if listed := prometheusGet(t, pod.URL+"/v1/series?resource=b"); !strings.Contains(listed, "sound") {
		t.Errorf("the sound series was lost: %s", listed)
	}

	client, err := remote.NewAPI(pod.URL)
	if err != nil {
		t.Fatal(err)
	}
	request := &writev2.Request{Symbols: []string{"", "__name__", "up"}, Timeseries: []*writev2.TimeSeries{{LabelsRefs: []uint32{1, 2}, Samples: []*writev2.Sample{{Timestamp: nowMs}}}}}
	if stats, err := client.Write(t.Context(), remote.WriteV2MessageType, remote.WriteModeNone, request); err != nil || stats.Samples != 1 {
		t.Errorf("Prometheus's own client: %+v, %v", stats, err)
	}

	const protobuf = "application/x-protobuf"
	post := func(contentType, encoding string, body ...byte) testenv.Reply {
		return testenv.Post(t, pod.URL+"/api/v1/write", contentType, encoding, body)
	}
	expect("empty", post(protobuf, "snappy", 0), http.StatusNoContent, "")
	expect("not compressed", post(protobuf, "snappy", harmless.Encode(1)...), http.StatusBadRequest, "Snappy")
	expect("cut short", post(protobuf, "snappy", 2, 1<<2, 0x0a, 0x7f), http.StatusBadRequest, "protobuf")
	expect("too large", post(protobuf, "snappy", binary.AppendUvarint(nil, 1<<30)...), http.StatusRequestEntityTooLarge, "smaller")
	expect("unknown version", post(protobuf+";proto=io.prometheus.write.v3.Request", "snappy", 0), http.StatusUnsupportedMediaType, "v3")
	expect("unknown encoding", post(protobuf, "zstd", 0), http.StatusUnsupportedMediaType, "zstd")

	redis.Kill()
	for version := 1; version <= 2; version++ {
		expect("no store", harmless.Post(t, pod.URL, version), http.StatusServiceUnavailable, "")
	}
}

func TestRemoteWriteFollowsOneOfAnHAPair(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t)
	const scrapes, stepMs = 400, 15_000
	startMs := time.Now().UnixMilli() - scrapes*stepMs
	var request testenv.WriteRequest
	for i := range int64(scrapes) {
		for second, replica := range []string{"a", "b"} {
			// The replicas scrape 7 s apart, and the first fails half way.
			if atMs := i*stepMs + int64(second)*7000; replica == "b" || i < scrapes/2 {
				request.AddSample(startMs+atMs, float64(atMs)/100, "__name__", "requests_total", "__replica__", replica, "instance", "web")
			}
		}
	}
	if reply := request.Post(t, pod.URL, 1); reply.Status != http.StatusNoContent {
		t.Fatalf("%d %s", reply.Status, reply.Body)
	}
	taken := pod.SumMetric("anomalyd_points_total", "learning") + pod.SumMetric("anomalyd_points_total", "scored")
	state := strings.ReplaceAll(prometheusGet(t, pod.URL+"/v1/series/state?resource=web&metric=requests_total"), " ", "")
	if taken < scrapes-5 || taken > scrapes || pod.SumMetric("anomalyd_anomalies_total") > 0 || !strings.Contains(state, `"observed":10,`) {
		t.Errorf("%v points were taken of %d scrapes: %s", taken, scrapes, state)
	}
}
