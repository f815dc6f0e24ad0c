package e2e

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

const prometheusConfig = `
global:
  scrape_interval: 200ms
  evaluation_interval: 1s
  external_labels: {cluster: test, prometheus_replica: p-0}
rule_files: [%q]
scrape_configs:
  - {job_name: node, static_configs: [{targets: [%q]}]}
  - {job_name: shop, static_configs: [{targets: [%q]}]}
  - {job_name: anomalyd, scrape_interval: 1s, static_configs: [{targets: [%q, %q]}]}
remote_write:
  - url: %s/api/v1/write
    queue_config: {batch_send_deadline: 200ms, max_samples_per_send: 2000, capacity: 10000}
`

func getRulesDirectory() string { return filepath.Join(testenv.GetRoot(), "deploy", "prometheus") }

// startRoundRobinProxy sends requests to the pods in turn, as a Service would.
func startRoundRobinProxy(t *testing.T, pods []*testenv.Pod) string {
	var requestCount atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", pods[int(requestCount.Add(1))%len(pods)].HTTPAddress
	}})
	t.Cleanup(balancer.Close)
	return balancer.URL
}

func TestPrometheusGetsBandsAndAFaultReachesAlertmanager(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		latency := 0.1 + 0.005*rand.Float64()
		if failing.Load() {
			latency *= 50
		}
		fmt.Fprintf(w, "shop_latency_seconds{route=\"/pay\"} %g\n", latency)
	}))
	t.Cleanup(shop.Close)
	shopAddress, nodeAddress, address := shop.Listener.Addr().String(), testenv.FindFreeAddress(t), testenv.FindFreeAddress(t)
	testenv.Start(t, testenv.FindProgram(t, "prometheus-node-exporter"), "--web.listen-address", nodeAddress, "--web.disable-exporter-metrics",
		"--collector.disable-defaults", "--collector.loadavg", "--collector.stat")

	redis, pager := testenv.StartRedis(t), alertsStartPager(t)
	config := testenv.WriteFile(t, "anomalyd.yaml", fmt.Sprintf(`
redis-url: %s
alertmanager-url: %s
write-back-url: http://%s/api/v1/write
write-back-metrics: [node_*, shop_*]
rules:
  - {match: {metric: shop_*}, notify: true}
  - {match: {metric: go_*}, action: drop}
`, redis.URL, pager.URL, address))
	pods := []*testenv.Pod{testenv.StartPod(t, "--config", config), testenv.StartPod(t, "--config", config)}
	server := testenv.StartPrometheus(t, address, fmt.Sprintf(prometheusConfig, filepath.Join(getRulesDirectory(), "*.rules.yaml"),
		nodeAddress, shopAddress, pods[0].HTTPAddress, pods[1].HTTPAddress, startRoundRobinProxy(t, pods)))

	// The bands join to their source, which lacks only the external labels. A counter's band is on its rate.
	server.WaitForResult(`node_load1 * ignoring (anomalyd_metric, cluster) anomalyd_upper{anomalyd_metric="node_load1", cluster="test", prometheus_replica=""}`)
	server.WaitForResult(`node_context_switches_total > ignoring (anomalyd_metric, cluster) anomalyd_expected{anomalyd_metric="node_context_switches_total"}`)
	server.WaitForResult(`anomaly:lower_band{anomaly_name="shop_latency_seconds"} < 0.105 and anomaly:upper_band > 0.1 < 1 and anomaly:level`)
	if pages := pager.of(shopAddress); len(pages) > 0 {
		t.Fatalf("paged before the fault: %v", pages)
	}
	failing.Store(true)
	if labels := pager.await(shopAddress, "firing")[0].Labels; labels["metric"] != "shop_latency_seconds" || labels["route"] != "/pay" {
		t.Errorf("paged with %v", labels)
	}
	server.WaitForResult(`anomalyd_alert{anomalyd_metric="shop_latency_seconds", route="/pay"} == 1`)

	// Prometheus sends on what was written back and recorded, and none of it becomes a series.
	server.WaitForResult(`anomalyd_ingest_skipped_total{reason="anomalyd's own output"} > 0`)
	listed := prometheusGet(t, pods[0].URL+"/v1/series?resource="+shopAddress)
	if !strings.Contains(listed, "shop_latency_seconds") || strings.Contains(listed, "anomalyd_") || strings.Contains(listed, "anomaly:") {
		t.Errorf("the shop's series are %s", listed)
	}
	for i, pod := range pods {
		if scored, errors := pod.SumMetric("anomalyd_points_total", "scored"), pod.SumMetric("anomalyd_ingest_requests_total", "partial")+pod.SumMetric("anomalyd_ingest_requests_total", "rejected"); scored == 0 || errors > 0 {
			t.Errorf("pod %d scored %v points, and answered %v requests with an error", i, scored, errors)
		}
	}

	checkDashboardQueries(t, server)
	checkMetricNames(t, prometheusGet(t, pods[0].URL+"/metrics"))
}

func prometheusGet(t *testing.T, url string) string {
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func readRepositoryFile(t *testing.T, path string) string {
	content, err := os.ReadFile(filepath.Join(testenv.GetRoot(), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// checkDashboardQueries waits for every query of the dashboard to have an answer.
func checkDashboardQueries(t *testing.T, server *testenv.Prometheus) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	if err := json.Unmarshal([]byte(readRepositoryFile(t, "deploy/grafana/anomalyd.json")), &dashboard, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatal(err)
	}
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, `count by ($2) ($1)`))
		}
	}
	if len(queries) < 20 {
		t.Fatalf("found only %d queries", len(queries))
	}
	variables := strings.NewReplacer("$metric", "shop_latency_seconds", "$instance", ".*", "$job", "anomalyd", "$__range", "1h", "$__rate_interval", "1m")
	for _, query := range queries {
		server.WaitForResult(variables.Replace(query))
	}
}

// checkMetricNames checks that docs/metrics.md has every metric that a pod exports or the health rules use.
func checkMetricNames(t *testing.T, exported string) {
	page := readRepositoryFile(t, "docs/metrics.md")
	used := regexp.MustCompile(`(?m)^# TYPE (anomalyd_\w+)`).FindAllStringSubmatch(exported, -1)
	used = append(used, regexp.MustCompile(`(anomalyd_\w+?)(_bucket)?\b`).FindAllStringSubmatch(readRepositoryFile(t, "deploy/prometheus/health.rules.yaml"), -1)...)
	for _, match := range used {
		if !strings.Contains(page, "`"+match[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", match[1])
		}
	}
}

func TestPrometheusRulesPassPromtool(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"check rules --lint-fatal health.rules.yaml recording.rules.yaml", "test rules rules_test.yaml"} {
		command := exec.Command(testenv.FindProgram(t, "promtool"), strings.Fields(args)...)
		command.Dir = getRulesDirectory()
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
