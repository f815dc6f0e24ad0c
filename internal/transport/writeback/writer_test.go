package writeback

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

func parseURL(t *testing.T, text string) *url.URL {
	parsed, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func newWriter(t *testing.T, config Config, urls ...string) *Writer {
	config.Mapping, config.QueueBytes = &promlabels.Mapping{ResourceLabels: []string{"instance"}}, 1<<20
	for _, text := range urls {
		config.URLs = append(config.URLs, parseURL(t, text))
	}
	return New(config, prometheus.NewRegistry())
}

// runUntilEmpty runs the writer until its first destination's queue is empty, and checks the counts.
func runUntilEmpty(t *testing.T, w *Writer, sent, rejected float64) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() { w.Run(ctx); close(stopped) }()
	defer func() { stop(); <-stopped }()
	d := w.destinations[0]
	testenv.WaitUntil(t, "the queue to empty", func() error {
		if queued := testutil.ToFloat64(d.queued); queued > 0 {
			return fmt.Errorf("%v are queued", queued)
		}
		return nil
	})
	if gotSent, gotRejected := testutil.ToFloat64(d.sent), testutil.ToFloat64(d.rejected); gotSent != sent || gotRejected != rejected {
		t.Errorf("%v sent and %v rejected, expected %v and %v", gotSent, gotRejected, sent, rejected)
	}
}

var scored = series.Verdict{Status: series.StatusScored, Observed: 9, Band: series.Band{Expected: 2, Lower: 1, Upper: 3}, Score: 7, Alert: true}

// newOutcome has a scored point of metric for each resource.
func newOutcome(metric string, resources int, at time.Time) *engine.Outcome {
	o := &engine.Outcome{ArrivalMs: time.Now().UnixMilli()}
	for i := range resources {
		point := series.Point{Key: series.Key{Resource: fmt.Sprint("r", i), Metric: metric}, Sample: series.Sample{TimeMs: at.UnixMilli()}}
		o.Points, o.Verdicts = append(o.Points, point), append(o.Verdicts, scored)
	}
	return o
}

func TestAgainstPrometheus(t *testing.T) {
	server := testenv.StartPrometheus(t, testenv.FindFreeAddress(t), "")
	target, now := server.URL+"/api/v1/write", time.Now()
	expect := func(t *testing.T, query, expected string) {
		t.Helper()
		result, err := server.Query(query)
		var got []string
		for _, sample := range result {
			got = append(got, fmt.Sprint(sample.Metric, " ", sample.Value))
		}
		if err != nil || strings.Join(got, "\n") != expected {
			t.Errorf("%s: got %v, %v", query, got, err)
		}
	}

	t.Run("values and labels", func(t *testing.T) {
		match, _ := rules.NewMatcher("", "a*", nil)
		w := newWriter(t, Config{Match: match}, target)
		o := newOutcome("a.b", 4, now)
		o.Points[0].Key.Labels = series.LabelsFromMap(map[string]string{"Zone": `"é"`, "job": "j"})
		o.Verdicts[1] = series.NewEmptyVerdict(series.StatusLearning, "")
		o.Verdicts[2].Status = series.StatusDuplicate
		o.Points[3].Key.Metric = "unwanted"
		w.Enqueue(o)
		runUntilEmpty(t, w, 2, 0)
		for name, value := range map[string]int{"observed": 9, "expected": 2, "lower": 1, "upper": 3, "score": 7, "alert": 1} {
			expect(t, "anomalyd_"+name+`{instance="r0"}`, fmt.Sprintf(`anomalyd_%s{Zone="\"é\"", anomalyd_metric="a.b", instance="r0", job="j"} %d`, name, value))
		}
		expect(t, `{instance=~"r[123]"}`, `anomalyd_alert{anomalyd_metric="a.b", instance="r1"} 0`)
	})

	t.Run("a rule selects outputs, and a metric has its own mapping", func(t *testing.T) {
		file, err := config.Load(testenv.WriteFile(t, "anomalyd.yaml", `
rules:
  - {write-back: false}
  - {match: {resource: r0}, write-back: [upper]}`))
		if err != nil {
			t.Fatal(err)
		}
		w := newWriter(t, Config{
			GetRules:   func() *rules.Set { return file.Rules },
			MappingFor: func(string) *promlabels.Mapping { return &promlabels.Mapping{ResourceLabels: []string{"shop"}} },
		}, target)
		w.Enqueue(newOutcome("selected", 2, now))
		runUntilEmpty(t, w, 1, 0)
		expect(t, `{anomalyd_metric="selected"}`, `anomalyd_upper{anomalyd_metric="selected", shop="r0"} 3`)
	})

	t.Run("stale markers end a stored series of the same source", func(t *testing.T) {
		w := newWriter(t, Config{}, target)
		e := engine.New(kvtest.OpenTemporary(t), seriesstore.DefaultLimits(), rules.NewDefaultSet(), prometheus.NewRegistry())
		e.Hooks.AfterWrite = append(e.Hooks.AfterWrite, w.Enqueue)
		points, markers := newOutcome("ended", 3, now.Add(-20*time.Second)), newOutcome("ended", 4, now.Add(-10*time.Second)).Points
		markers[1].Source, markers[2].TimeMs = 1, points.Points[2].TimeMs-1 // and r3 is not stored
		if err := errors.Join(e.Evaluate(t.Context(), points.Points, points.Verdicts), e.EndSeries(t.Context(), markers)); err != nil {
			t.Fatal(err)
		}
		runUntilEmpty(t, w, 4, 0)
		expect(t, `{anomalyd_metric="ended", instance=~"r[03]"}`, "")
		expect(t, `count(anomalyd_alert{anomalyd_metric="ended"})`, "{} 2")
	})

	t.Run("samples that Prometheus refuses cost no others", func(t *testing.T) {
		w := newWriter(t, Config{}, target)
		w.Enqueue(newOutcome("history", 100, now.Add(-48*time.Hour)))
		w.Enqueue(newOutcome("live", 200, now))
		runUntilEmpty(t, w, 200, 100)
		w = newWriter(t, Config{}, target)
		w.Enqueue(newOutcome("earlier", 200, now))
		w.Enqueue(newOutcome("live", 1, now.Add(-time.Minute))) // out of order
		w.Enqueue(newOutcome("later", 200, now))
		runUntilEmpty(t, w, 400, 1)
		expect(t, `count(anomalyd_score{anomalyd_metric=~"earlier|live|later"})`, "{} 600")
	})

	t.Run("retries keep each series in order", func(t *testing.T) {
		var requests atomic.Int32
		proxy := httputil.NewSingleHostReverseProxy(parseURL(t, server.URL))
		flaky := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if status := []int{0, 503, 429}[requests.Add(1)%3]; status != 0 {
				w.WriteHeader(status)
			} else {
				proxy.ServeHTTP(w, r)
			}
		}))
		defer flaky.Close()
		w := newWriter(t, Config{}, flaky.URL+"/api/v1/write")
		for step := 40; step > 0; step-- {
			w.Enqueue(newOutcome("ordered", 100, now.Add(-time.Duration(step)*time.Second)))
		}
		runUntilEmpty(t, w, 4000, 0)
		expect(t, `sum(count_over_time(anomalyd_upper{anomalyd_metric="ordered"}[1h]))`, "{} 4000")
	})
}

func TestUnresponsiveDestinationBlocksNoOther(t *testing.T) {
	stuck := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer stuck.Close()
	healthy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer healthy.Close()
	w := newWriter(t, Config{}, healthy.URL, stuck.URL)
	for range 20 {
		w.Enqueue(newOutcome("m", 1000, time.Now()))
	}
	d := w.destinations[1]
	queued, dropped := testutil.ToFloat64(d.queued), testutil.ToFloat64(d.dropped)
	if queued+dropped != 20_000 || queued < 5000 || queued > 10_000 {
		t.Errorf("%v queued and %v dropped, with room for 1 MiB", queued, dropped)
	}
	runUntilEmpty(t, w, queued, 0) // and it returns, though one queue never empties
}

func TestCredentialsAreSentAndNeverLogged(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret1" || r.Header.Get("X-Key") != "secret2" || r.URL.Path != "/push" {
			t.Errorf("got %s %v", r.URL, r.Header)
		}
		if requests.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, r, "/login?from="+r.URL.String(), http.StatusFound)
	}))
	defer server.Close()
	for range 2 {
		w := newWriter(t, Config{Header: http.Header{"X-Key": {"secret2"}}}, strings.Replace(server.URL, "//", "//secret0:secret1@", 1)+"/push?token=secret3")
		w.Enqueue(newOutcome("m", 1, time.Now()))
		runUntilEmpty(t, w, 0, 1)
	}
	if text := log.String(); strings.Contains(text, "secret") || !strings.Contains(text, "EOF") || !strings.Contains(text, "302 Found") {
		t.Error(text)
	}
}
