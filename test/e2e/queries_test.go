package e2e

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// generateRollouts returns the OpenMetrics samples of a service with 3 replicas, a daily cycle and 3 days of history.
// Each rollout replaces one pod a minute. A new pod is slow for its first minute. Those of badRollout
// stay slow and fail 20% of their requests; no 5xx series exists before them.
func generateRollouts(healthyRollout, badRollout, end time.Time) string {
	const replicaCount, scrapeInterval = 3, 30 * time.Second
	bounds := []float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, math.Inf(1)}
	source := rand.NewPCG(1, 2)
	counters := map[string]float64{}
	var text strings.Builder
	for at := healthyRollout.Add(-72 * time.Hour); !at.After(end); at = at.Add(scrapeInterval) {
		for replica := range replicaCount {
			version, medianSeconds, ratioByCode := 1, 0.04, map[int]float64{200: 1}
			if age := at.Sub(badRollout) - time.Duration(replica)*time.Minute; age > 0 {
				version, medianSeconds, ratioByCode = 3, 0.4, map[int]float64{200: 0.8, 500: 0.2}
			} else if age := at.Sub(healthyRollout) - time.Duration(replica)*time.Minute; age > 0 {
				if version = 2; age <= time.Minute {
					medianSeconds *= 1.3
				}
			}
			latency := distuv.LogNormal{Mu: math.Log(medianSeconds), Sigma: 0.6}
			requestCount := scrapeInterval.Seconds() * (10 + 4*math.Sin(float64(at.Unix())*2*math.Pi/86400))
			for _, code := range slices.Sorted(maps.Keys(ratioByCode)) {
				labels := fmt.Sprintf(`job="pods",service="checkout",instance="v%d-%d",code="%d"`, version, replica, code)
				addToCounter := func(name string, increase float64) {
					counters[name] += increase
					fmt.Fprintf(&text, "http_request_duration_seconds_%s %.0f %d\n", name, counters[name], at.Unix())
				}
				var cumulativeCount, previousCDF float64
				for _, bound := range bounds {
					cdf := latency.CDF(bound)
					if mean := requestCount * ratioByCode[code] * (cdf - previousCDF); mean > 0 {
						cumulativeCount += distuv.Poisson{Lambda: mean, Src: source}.Rand()
					}
					previousCDF = cdf
					addToCounter(fmt.Sprintf(`bucket{%s,le="%g"}`, labels, bound), cumulativeCount)
				}
				addToCounter("count{"+labels+"}", cumulativeCount)
			}
		}
	}
	return text.String()
}

func listQueryStatuses(t *testing.T, pod *testenv.Pod) []*pb.QueryStatus {
	response, err := pb.NewAnomalyServiceClient(pod.Dial()).ListQueries(t.Context(), &pb.ListQueriesRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return response.Queries
}

// listAlertmanagerMetrics returns the sorted metric labels of the active alerts.
func listAlertmanagerMetrics(address string) (metrics []string, err error) {
	response, err := http.Get("http://" + address + "/api/v2/alerts")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var alerts []struct {
		Labels map[string]string `json:"labels"`
	}
	err = json.UnmarshalRead(response.Body, &alerts)
	for _, alert := range alerts {
		metrics = append(metrics, alert.Labels["resource"]+" "+alert.Labels["metric"])
	}
	slices.Sort(metrics)
	return metrics, err
}

// Prometheus stores the whole scenario in advance. Each pod's --query-delay sets the time that it evaluates.
func TestHTTPPresetPagesOnBadRolloutOnly(t *testing.T) {
	testenv.BuildBinary(t) // the build must not count towards a delay
	badRollout := time.Now().Truncate(time.Minute).Add(-3 * time.Minute)
	healthyRollout := badRollout.Add(-20 * time.Minute)
	prometheus := testenv.StartPrometheusWithHistory(t, testenv.FindFreeAddress(t), "", generateRollouts(healthyRollout, badRollout, badRollout.Add(10*time.Minute)))
	alertmanagerAddress := testenv.FindFreeAddress(t)
	testenv.Start(t, testenv.FindProgram(t, "prometheus-alertmanager"), "--web.listen-address", alertmanagerAddress, "--cluster.listen-address=", "--storage.path", t.TempDir(),
		"--config.file", testenv.WriteFile(t, "alertmanager.yml", "{route: {receiver: none}, receivers: [{name: none}]}"))
	configPath := testenv.WriteFile(t, "anomalyd.yaml", fmt.Sprintf(`
prometheus-url: %s
alertmanager-url: http://%s
redis-url: %s
presets: [http]
rules:
  - {match: {metric: "http_*"}, notify: true}`, prometheus.URL, alertmanagerAddress, testenv.StartRedis(t).URL))

	var pod *testenv.Pod
	var client pb.AnomalyServiceClient
	evaluateAt := func(at time.Time) {
		if pod != nil {
			pod.Stop()
		}
		pod = testenv.StartPod(t, "--config", configPath, "--query-delay", time.Since(at).String())
		client = pb.NewAnomalyServiceClient(pod.Dial())
		testenv.WaitUntil(t, "three scored series at "+at.String(), func() error {
			listed, err := client.ListSeries(t.Context(), &pb.ListSeriesRequest{Resource: "checkout"})
			isPending := func(s *pb.Series) bool { return s.Last.TimestampMs < at.UnixMilli() || s.Last.Upper == nil }
			if err != nil || len(listed.Series) != 3 || slices.ContainsFunc(listed.Series, isPending) {
				return errors.Join(err, fmt.Errorf("got %v", listed))
			}
			return nil
		})
	}

	evaluateAt(healthyRollout.Add(-time.Minute))
	if traffic, err := client.GetSeries(t.Context(), &pb.GetSeriesRequest{Resource: "checkout", Metric: "http_request_rate", Labels: map[string]string{"job": "pods"}}); err != nil || len(traffic.Series.Seasons) == 0 {
		t.Fatalf("expected a seasonal model from the backfill, got %v, %v", traffic, err)
	}
	// Each minute of a rollout is a live evaluation, not a catch-up, until it has left the range of rate().
	for minute := range 9 {
		evaluateAt(healthyRollout.Add(time.Duration(minute) * time.Minute))
	}
	evaluateAt(badRollout)
	alerts, err := client.ListAlerts(t.Context(), &pb.ListAlertsRequest{SinceMs: new(int64(1))})
	if err != nil || len(alerts.Alerts) > 0 {
		t.Fatalf("the healthy rollout opened %v, %v", alerts, err)
	}

	for minute := range 3 {
		evaluateAt(badRollout.Add(time.Duration(minute+1) * time.Minute))
	}
	testenv.WaitUntil(t, "both alerts in Alertmanager", func() error {
		metrics, err := listAlertmanagerMetrics(alertmanagerAddress)
		if !slices.Equal(metrics, []string{"checkout http_error_ratio", "checkout http_latency_p99"}) {
			return errors.Join(err, fmt.Errorf("got %q", metrics))
		}
		return nil
	})
	if alerts, err = client.ListAlerts(t.Context(), &pb.ListAlertsRequest{}); err != nil || len(alerts.Alerts) != 2 {
		t.Fatalf("got %v, %v", alerts, err)
	}
	for _, alert := range alerts.Alerts {
		delay := time.UnixMilli(alert.SinceMs).Sub(badRollout)
		if t.Logf("%s opened after %s", alert.Metric, delay); delay > 3*time.Minute {
			t.Errorf("expected %s within three evaluations", alert.Metric)
		}
	}
}

func TestQueriesSurviveKilledPodReloadAndPrometheusOutage(t *testing.T) {
	prometheus := testenv.StartPrometheus(t, testenv.FindFreeAddress(t), "")
	content := fmt.Sprintf("prometheus-url: %s\nredis-url: %s\n", prometheus.URL, testenv.StartRedis(t).URL) + `
rules:
  - {match: {metric: clock}, silence-after: 2s}
queries:
  - {name: clock, expr: time(), interval: 1s, backfill: 0}
`
	configPath := testenv.WriteFile(t, "anomalyd.yaml", content)
	killed := testenv.StartPod(t, "--config", configPath)
	survivor := testenv.StartPod(t, "--config", configPath)
	waitForSuccess := func(index int) {
		nowMs := time.Now().UnixMilli()
		testenv.WaitUntil(t, "an evaluation", func() error {
			if statuses := listQueryStatuses(t, survivor); len(statuses) <= index || statuses[index].LastSuccessMs < nowMs || statuses[index].SeriesCount != 1 {
				return fmt.Errorf("got %v", statuses)
			}
			return nil
		})
	}
	waitForSuccess(0)
	killed.Kill()
	waitForSuccess(0)

	if err := os.WriteFile(configPath, []byte(content+"  - {name: added, expr: vector(1), backfill: 0, interval: 1s}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	waitForSuccess(1)
	prometheus.Kill()
	const failureCount = 6 // 3 times silence-after
	testenv.WaitUntil(t, "the failure in the API and the metrics", func() error {
		if status := listQueryStatuses(t, survivor)[0]; status.LastError == "" || survivor.SumMetric("anomalyd_query_failing", "clock") != 1 ||
			survivor.SumMetric("anomalyd_query_evaluations_total", "clock", "failure") < failureCount {
			return fmt.Errorf("got %v", status)
		}
		return nil
	})
	alerts, err := pb.NewAnomalyServiceClient(survivor.Dial()).ListAlerts(t.Context(), &pb.ListAlertsRequest{})
	if err != nil || len(alerts.Alerts) > 0 {
		t.Errorf("a failing query was taken for silence: %v, %v", alerts, err)
	}
}
