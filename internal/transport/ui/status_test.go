package ui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/ui"
)

func TestDeliveryStateIsReported(t *testing.T) {
	b, config := newTab(t), writeConfig(t, "rules:\n  - {hard-limit: {above: 10}, notify: true}\n")
	s := startService(t, "--config", config)
	s.sendPoints(newPoint(cpu, time.Now(), 99))
	b.openURL(s.getSeriesURL(cpu))
	b.waitForText(".details", "Not notified: no Alertmanager is configured")

	var isAccepting atomic.Bool
	alertmanager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !isAccepting.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(alertmanager.Close)
	s = startService(t, "--config", config, "--alertmanager-url", alertmanager.URL)
	s.sendPoints(newPoint(cpu, time.Now(), 99))
	b.openURL(s.getSeriesURL(cpu))
	b.waitForText(".details", "Not notified: delivery is failing")
	b.clickElement(".details a.failure")
	b.waitForText(".status", alertmanager.URL, "Failing", "503")

	isAccepting.Store(true)
	b.openURL(s.getSeriesURL(cpu))
	b.waitForText(".details", "Notified at")
}

func TestWarningsAreShownAsText(t *testing.T) {
	b, mux := newTab(t), http.NewServeMux()
	ui.Register(mux)
	mux.HandleFunc("GET /v1/overview", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"warnings": ["rule <b>pods</b> merges replicas"]}`))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	b.openURL(server.URL + "/#/status")
	b.waitForText("#warnings", "rule <b>pods</b> merges replicas")
}

func TestQueryStatusAndExactPoints(t *testing.T) {
	b, key := newTab(t), series.Key{Resource: "web-1", Metric: "load"}
	points := generatePoints(key, func(int) float64 { return 0 })
	spike := points[len(points)-2]
	*spike.Value = 987
	var samples strings.Builder
	for _, point := range points[len(points)-60:] {
		fmt.Fprintf(&samples, "load{instance=\"web-1\"} %g %.3f\n", *point.Value, float64(*point.TimestampMs)/1000)
	}
	prometheus := testenv.StartPrometheusWithHistory(t, testenv.FindFreeAddress(t), "", samples.String())
	s := startService(t, "--prometheus-url", prometheus.URL, "--config", writeConfig(t, `
queries:
  - {name: constant, expr: vector(1), interval: 1s, backfill: 0}
  - {name: ambiguous, expr: 'vector(1) + on() (vector(1) or label_replace(vector(1), "a", "b", "", ""))', interval: 1s, backfill: 0}
`))
	s.sendPoints(points...)
	b.openURL(s.getSeriesURL(key) + "&range=hour")
	b.waitForText(".legend", "Exact points from Prometheus")
	b.runActions(chromedp.Focus("series-chart"))
	b.pressKeys(kb.ArrowLeft)
	b.waitForText(".tooltip", time.UnixMilli(*spike.TimestampMs).UTC().Format(time.TimeOnly), "Value987")

	b.openURL(s.URL + "/#/status")
	b.waitForText(".status li:first-child", "ambiguous", "Failing", "duplicate series")
	b.waitForText(".status li:last-child", "constant", "OK", "1 series")
	b.checkPhoneWidth()

	prometheus.Kill()
	b.openURL(s.getSeriesURL(key) + "&range=hour")
	b.waitForText(".legend", "Prometheus did not answer")
	b.runActions(chromedp.WaitVisible("series-chart svg"))
}
