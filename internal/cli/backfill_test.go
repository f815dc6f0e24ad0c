package cli

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// relabelingConfig is a Prometheus configuration that scrapes the first argument and sends to the second.
// Prometheus prints neither the empty separator nor the empty replacement.
const relabelingConfig = `
global: {scrape_interval: 1s, external_labels: {cluster: test, zone: "1", rack: r, prometheus_replica: a}}
scrape_configs: [{job_name: self, static_configs: [{targets: [%q]}], metric_relabel_configs: [{action: drop, source_labels: [job], regex: self}]}]
remote_write:
  - name: anomalyd
    url: %s/api/v1/write
    queue_config: {batch_send_deadline: 200ms}
    write_relabel_configs:
      - {source_labels: [__name__], regex: unwanted, action: drop}
      - {source_labels: [cluster, zone], separator: "", target_label: site}
      - {source_labels: [rack], target_label: rack, replacement: ""}
      - {source_labels: [job], regex: "", target_label: job, replacement: none}
      - {regex: cluster|zone, action: labeldrop}`

func TestBackfillFromPrometheus(t *testing.T) {
	const days, others = 22, 250
	pod, address := testenv.StartPod(t), testenv.FindFreeAddress(t)
	t.Setenv("ANOMALYD_SERVER", pod.GRPCAddress)
	t.Setenv("ANOMALYD_PROMETHEUS", "http://"+address+"/graph")
	end := time.Now().Add(-4 * time.Hour).Truncate(time.Hour).Unix() // before Prometheus's head block
	var history strings.Builder
	for at := end - days*86400 + 300; at <= end; at += 300 {
		fmt.Fprintf(&history, "up{instance=%q,job=\"self\"} %.0f %d\n", address, 300+100*math.Sin(float64(at)*2*math.Pi/86400), at)
	}
	for i := range others {
		// Values that need quoting, a label that some series lack, and one instance with too many series for a query.
		fmt.Fprintf(&history, "disk{instance=\"host.%d\",job=\"self\",path=%q} 1 %d\n", max(i-150, 0), strings.Repeat(fmt.Sprintf(`C:\%d|"(`, i%151), min(i%151, 1)), end-1)
	}
	fmt.Fprintf(&history, "wait_bucket{job=\"self\",le=\"1\"} 1 %d\n", end)
	fmt.Fprintf(&history, "unwanted{job=\"self\"} 1 %d\n", end)
	testenv.StartPrometheusWithHistory(t, address, fmt.Sprintf(relabelingConfig, address, pod.URL), history.String())

	live := []string{"series", "up"}
	testenv.WaitUntil(t, "live points arrive", func() error {
		if stdout, stderr, _ := runCommand(t, "", live...); !strings.Contains(stdout, "learning") {
			return fmt.Errorf("series printed %s%s", stdout, stderr)
		}
		return nil
	})
	until := []string{"--end", fmt.Sprint(end), "--start", "23d"}
	backfill := slices.Concat([]string{"backfill", "--query", `{job="self",}`}, until)
	readOutput(t, "", backfill, fmt.Sprintf("Imported 6,586 points of %d series", others+1))
	// The history went to the live series, and made no second one.
	if listed := readOutput(t, "", live, `{job="self",site="test1"}`); strings.Count(listed, "\n") != 2 {
		t.Errorf("got\n%s", listed)
	}
	readOutput(t, "", []string{"series", "up", "-o", "json"}, "86400")
	readOutput(t, "", backfill, ": 0 changed")
	// A quoted name is a selector, for which each sample is read once.
	readOutput(t, "", slices.Concat([]string{"detect", "--query", `{"up"}`}, until), "points     6,336,")

	// At 1-minute steps this takes four pages, which must neither overlap nor leave a gap.
	summary := readOutput(t, "", slices.Concat([]string{"detect", "--query", "up / 2", "--metric", "half"}, until), "half{", "points     31,676,")
	if strings.Contains(summary, "left out") {
		t.Errorf("got\n%s", summary)
	}
	// A selector gives each sample once, however fine the step.
	readOutput(t, "", slices.Concat([]string{"detect", "--query", "up"}, until), "points     6,336,")
	for query, expected := range map[string]string{"sum(": "parse error", "nothing": "no series", "disk + 1": "pass --metric"} {
		if _, stderr, code := runCommand(t, "", "backfill", "--query", query); code == 0 || !strings.Contains(stderr, expected) {
			t.Errorf("%s: exit %d: %s", query, code, stderr)
		}
	}
	_, stderr, _ := runCommand(t, "", slices.Concat([]string{"backfill", "--query", "up", "--skip-prometheus-config"}, until)...)
	if !strings.Contains(stderr, "but the live series is") {
		t.Errorf("expected a warning about different labels, got %q", stderr)
	}
}

func TestBackfillFailsWithoutPrometheusConfig(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/status/config" {
			fmt.Fprint(w, "<html>Sign in</html>")
			return
		}
		fmt.Fprint(w, `{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"__name__":"up","job":"a"},"values":[[1767571200,"1"]]}]}}`)
	}))
	defer server.Close()
	args := []string{"backfill", "--server", testenv.StartPod(t).GRPCAddress, "--prometheus", server.URL, "--query", "(up)"}
	if _, stderr, code := runCommand(t, "", args...); code != exitFailure || !strings.Contains(stderr, "--skip-prometheus-config") {
		t.Errorf("exit %d: %s", code, stderr)
	}
	readOutput(t, "", append(args, "--skip-prometheus-config"), "of 1 series")
}

func TestBackfillOfANativeHistogram(t *testing.T) {
	const minutes = 100
	pod, address := testenv.StartPod(t), testenv.FindFreeAddress(t)
	t.Setenv("ANOMALYD_SERVER", pod.GRPCAddress)
	// Prometheus 3 needs no such feature, and only warns of it.
	prometheus := testenv.StartPrometheus(t, address, "", "--enable-feature=native-histograms")
	start := time.Now().Truncate(time.Minute).Add(-minutes * time.Minute)
	histograms := func(from, to int) (request testenv.WriteRequest) {
		wait := request.Add("__name__", "wait_seconds", "instance", "web-1")
		for i := from; i < to; i++ {
			count := uint64(120 * (i + 1))
			wait.Histograms = append(wait.Histograms, &writev2.Histogram{
				Timestamp: start.Add(time.Duration(i) * time.Minute).UnixMilli(), Count: &writev2.Histogram_CountInt{CountInt: count}, Sum: 0.75 * float64(count),
				PositiveSpans: []*writev2.BucketSpan{{Length: 1}}, PositiveDeltas: []int64{int64(count)},
			})
		}
		return request
	}
	send := func(request testenv.WriteRequest, url string) {
		if reply := request.Post(t, url, 1); reply.Status >= 300 {
			t.Fatalf("%d: %s", reply.Status, reply.Body)
		}
	}
	send(histograms(0, minutes-1), prometheus.URL)
	send(histograms(minutes-1, minutes), pod.URL)
	// The parentheses avoid last_over_time, which in Prometheus 2.42 makes 0 of a histogram.
	readOutput(t, "", []string{"backfill", "--prometheus", prometheus.URL, "--query", "(wait_seconds)", "--step", "1m", "--start", "3h"}, "of 2 series: 2 changed")
	send(histograms(minutes, minutes+1), pod.URL)
	if listed := strings.Join(strings.Fields(readOutput(t, "", []string{"series"})), " "); !regexp.MustCompile(`normal 2 .* wait_seconds_count normal 0.75 .* wait_seconds_mean `).MatchString(listed) {
		t.Errorf("got %s", listed)
	}
}

func TestBackfillFromFilesInAnyOrder(t *testing.T) {
	t.Setenv("ANOMALYD_SERVER", testenv.StartPod(t).GRPCAddress)
	later, earlier := writeTempFile(t, "later.csv", dailyWave(4, someMonday, true)), writeTempFile(t, "earlier.csv", dailyWave(4, someMonday.AddDate(0, 0, -3), false))
	readOutput(t, "", []string{"backfill", later, earlier, "--resource", "web-1"}, "Imported 2,016 points of 1 series: 1 changed")
	readOutput(t, "", []string{"alerts"}, "No alerts")
}

func TestMixedUnitsAreRefused(t *testing.T) {
	t.Setenv("ANOMALYD_SERVER", testenv.StartPod(t).GRPCAddress)
	for _, command := range []string{"backfill", "send"} {
		args := []string{command, "--resource", "web-1"}
		readOutput(t, "time,wait_ms\n60,980 ms\n120,1.2 K ms\n", args)
		if _, stderr, code := runCommand(t, "time,wait_seconds\n60,980 ms\n120,1.2 s\n", args...); code == 0 || !strings.Contains(stderr, `line 3: "1.2 s" is not in the unit`) {
			t.Errorf("%s: exit %d: %s", command, code, stderr)
		}
	}
}

func TestBackfillKeepsCounterKindFromMetadata(t *testing.T) {
	pod := testenv.StartPod(t)
	t.Setenv("ANOMALYD_SERVER", pod.GRPCAddress)
	now, history := time.Now().Unix(), []byte("time,orders\n")
	for i := range int64(200) {
		history = fmt.Appendf(history, "%d,%d\n", now-(200-i)*60, i%20*600) // it resets every 20 points
	}
	var request testenv.WriteRequest
	live := request.Add("__name__", "orders", "instance", "shop")
	live.Metadata, live.Samples = &writev2.Metadata{Type: writev2.Metadata_METRIC_TYPE_COUNTER}, []*writev2.Sample{{Timestamp: now * 1000}}
	request.Post(t, pod.URL, 2)
	readOutput(t, string(history), []string{"backfill", "--resource", "shop"}, "1 changed")
	readOutput(t, "", []string{"series", "-o", "json"}, `"counter"`)
}
