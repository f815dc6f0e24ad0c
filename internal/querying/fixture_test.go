package querying

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

const minuteMs = 60_000

// fixture is a store and a fake query API for any number of pods, in a synctest bubble.
// The API evaluates the expression "N SCALE" to N series of a daily wave, multiplied by SCALE.
type fixture struct {
	t      *testing.T
	store  kv.Store
	client *promquery.Client

	mutex sync.Mutex
	// intercept, if set, runs before each request, and returns whether it has written the response.
	intercept func(w http.ResponseWriter, r *http.Request, startMs, endMs int64) bool
	// timesByKey has the time of every point that an engine was given, and alertCount the alerts that they opened.
	timesByKey map[series.Key][]int64
	alertCount int
	endTimes   []int64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, store: kvtest.OpenTemporary(t), timesByKey: map[series.Key][]int64{}}
	var err error
	f.client, err = promquery.NewClient("example.com", nil, httptest.NewTestServer(t, f).Client().Transport)
	requireNoError(t, err)
	return f
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) setIntercept(intercept func(w http.ResponseWriter, r *http.Request, startMs, endMs int64) bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.intercept = intercept
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	getMs := func(name string) int64 {
		seconds, _ := strconv.ParseInt(r.FormValue(name), 10, 64) // an absent parameter is 0
		return seconds * 1000
	}
	startMs, endMs, stepMs := getMs("start")+getMs("time"), getMs("end")+getMs("time"), max(getMs("step"), 1)
	f.mutex.Lock()
	intercept := f.intercept
	f.mutex.Unlock()
	if intercept != nil && intercept(w, r, startMs, endMs) {
		return
	}
	var seriesCount int
	var scale float64
	if _, err := fmt.Sscan(r.FormValue("query"), &seriesCount, &scale); err != nil {
		f.t.Errorf("query %q: %v", r.FormValue("query"), err)
	}
	var samples, results []string
	for timeMs := startMs; timeMs <= endMs; timeMs += stepMs {
		value := 300 + 100*math.Sin(float64(timeMs)*2*math.Pi/86400_000) + float64(timeMs/minuteMs*7919%11)
		samples = append(samples, fmt.Sprintf(`[%d,"%g"]`, timeMs/1000, scale*value))
	}
	for i := range seriesCount {
		results = append(results, fmt.Sprintf(`{"metric":{"shop":"shop-%d"},"values":[%s]}`, i, strings.Join(samples, ",")))
	}
	fmt.Fprintf(w, `{"status":"success","data":{"result":[%s]}}`, strings.Join(results, ","))
}

type testPod struct {
	*Scheduler
	stop func()
}

func (f *fixture) startPod(queries ...config.Query) testPod {
	registry := prometheus.NewRegistry()
	e := engine.New(f.store, seriesstore.DefaultLimits(), rules.NewDefaultSet(), registry)
	e.Hooks.AfterWrite = append(e.Hooks.AfterWrite, f.recordOutcome)
	scheduler := NewScheduler(Config{
		Client: f.client, Store: f.store, Engine: e, Registry: registry,
		Mapping:     &promlabels.Mapping{ResourceLabels: []string{"instance", "job"}},
		Concurrency: 2, MaxSeries: 10, Timeout: 30 * time.Second,
	})
	scheduler.SetQueries(queries)
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { scheduler.Run(ctx) })
	pod := testPod{scheduler, func() { cancel(); running.Wait() }}
	f.t.Cleanup(pod.stop)
	return pod
}

func (f *fixture) recordOutcome(outcome *engine.Outcome) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for i, point := range outcome.Points {
		if outcome.Verdicts[i].Reason == engine.ReasonEnded {
			f.endTimes = append(f.endTimes, point.TimeMs)
			continue
		}
		key := point.Key.Clone()
		if f.timesByKey[key] = append(f.timesByKey[key], point.TimeMs); outcome.Verdicts[i].Opened {
			f.alertCount++
		}
	}
}

func newQuery(name, expr string, backfill time.Duration) config.Query {
	return config.Query{Name: name, Expr: expr, Interval: time.Minute, Backfill: backfill, ResourceLabels: []string{"shop"}}
}

func getKey(metric string) series.Key {
	return series.Key{Resource: "shop-0", Metric: metric}
}

// expectEveryMinute checks that the metric was evaluated once for each minute from start until now.
func (f *fixture) expectEveryMinute(metric string, start time.Time) {
	f.t.Helper()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	times := f.timesByKey[getKey(metric)]
	for i, timeMs := range times {
		if expected := start.UnixMilli() + int64(i)*minuteMs; timeMs != expected {
			f.t.Fatalf("%s: point %d is at %s, expected %s", metric, i, formatTime(timeMs), formatTime(expected))
		}
	}
	if expected := int(time.Since(start)/time.Minute) + 1; len(times) != expected {
		f.t.Fatalf("%s has %d points, expected %d", metric, len(times), expected)
	}
}

func (f *fixture) expectNoAlerts() {
	f.t.Helper()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.alertCount != 0 {
		f.t.Errorf("%d alerts opened", f.alertCount)
	}
}

func (p testPod) getStatus(t *testing.T) Status {
	t.Helper()
	statuses, err := p.ListStatuses(t.Context())
	requireNoError(t, err)
	return statuses[0]
}

func (p testPod) getSnapshot(t *testing.T, key series.Key) engine.Snapshot {
	t.Helper()
	snapshot, err := p.config.Engine.GetSnapshot(t.Context(), key)
	requireNoError(t, err)
	return snapshot
}

func (p testPod) expectSourceDown(t *testing.T, metric string, expected bool) {
	t.Helper()
	if isDown, err := p.IsSourceDown(t.Context(), getKey(metric)); err != nil || isDown != expected {
		t.Errorf("IsSourceDown(%s) is %v, %v; expected %v", metric, isDown, err, expected)
	}
}

func writeError(w http.ResponseWriter, code int, message string) bool {
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"status":"error","error":%q}`, message)
	return true
}
