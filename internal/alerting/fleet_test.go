package alerting_test

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// fleet is pods on one store, in virtual time. Every series notifies, and has a hard limit of 500.
type fleet struct {
	t                          *testing.T
	store                      kv.Store
	rules                      *rules.Set
	alertmanager               fakeAlertmanager
	isSuppressed, isSourceDown atomic.Bool
	history                    alerting.HistoryLimits
	// stepMs is the interval between a series' points, whose times are years behind the clock.
	stepMs int64
	lastMs map[string]int64
}

func runFleetTest(t *testing.T, test func(*testing.T, *fleet), settings ...string) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		test(t, newFleet(t, settings...))
	})
}

func newFleet(t *testing.T, settings ...string) *fleet {
	f := &fleet{t: t, store: kvtest.OpenTemporary(t), history: alerting.DefaultHistoryLimits(), rules: newRuleSet(t, settings...), stepMs: 60_000, lastMs: map[string]int64{}}
	f.alertmanager.active = map[string]*postedAlert{}
	return f
}

func newRuleSet(t testing.TB, settings ...string) *rules.Set {
	spec := rules.Spec{Name: "all"}
	for pair := range slices.Chunk(append([]string{"notify", "true", "hard-limit.above", "500"}, settings...), 2) {
		setting, err := rules.ParseSetting(pair[0], pair[1])
		requireNoError(t, err)
		spec.Settings = append(spec.Settings, setting)
	}
	return rules.New([]rules.Spec{spec}, nil)
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual(t *testing.T, what string, got []string, expected ...string) {
	t.Helper()
	if !slices.Equal(got, expected) {
		t.Fatalf("%s: got %q, expected %q", what, got, expected)
	}
}

func advanceTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func newKey(resource string) series.Key {
	return series.Key{Resource: resource, Metric: "latency"}
}

func (f *fleet) generatePoints(resource string, level float64, count int) (points []series.Point) {
	for range count {
		f.lastMs[resource] += f.stepMs
		timeMs := f.lastMs[resource]
		noise := float64(uint64(timeMs)*0x9e3779b97f4a7c15>>40%1000)/250 - 2
		points = append(points, series.Point{Key: newKey(resource), TimeMs: timeMs, Value: level + noise})
	}
	return points
}

func (f *fleet) generateHistory(resource string) []series.Point {
	return f.generatePoints(resource, 100, 300)
}
func (f *fleet) generateNormal(resource string) []series.Point {
	return f.generatePoints(resource, 100, 1)
}
func (f *fleet) generateBreach(resource string) []series.Point {
	return f.generatePoints(resource, 1000, 1)
}
func (f *fleet) generateRecovery(resource string) []series.Point {
	return f.generatePoints(resource, 100, 20)
}

// pod is an engine, a tracker and a sender, whose network can fail.
type pod struct {
	kv.Store
	fleet   *fleet
	engine  *engine.Engine
	sender  *alertmanager.Sender
	tracker *alerting.Tracker
	stop    func()

	isPartitioned, isKilled atomic.Bool // from the store alone, or from everything
	readCount, writeCount   atomic.Int64
	// effectsLeft, when it reaches zero, kills the pod just after a write or a request has had its effect.
	effectsLeft atomic.Int64
}

func (f *fleet) startPod() *pod {
	p := &pod{Store: f.store, fleet: f}
	registry := prometheus.NewRegistry()
	p.engine = engine.New(p, seriesstore.DefaultLimits(), f.rules, registry)
	p.sender = alertmanager.New(alertmanager.Config{
		URLs: []*url.URL{{Scheme: "http", Host: "alertmanager.invalid"}}, Store: p, Client: &http.Client{Transport: p}, Registry: registry,
	})
	p.tracker = alerting.New(alerting.Config{
		Store: p, Engine: p.engine, Registry: registry, History: f.history, StateTTL: seriesstore.DefaultLimits().TTL, Notifier: p.sender,
		IsSourceDown: func(context.Context, series.Key) (bool, error) { return f.isSourceDown.Load(), nil },
		IsSuppressed: func(context.Context, series.Key, int64) (bool, error) { return f.isSuppressed.Load(), nil },
	})
	ctx, cancel := context.WithCancel(context.Background())
	var jobs sync.WaitGroup
	jobs.Go(func() { p.sender.Run(ctx) })
	jobs.Go(func() { p.tracker.Run(ctx) })
	p.stop = func() { cancel(); jobs.Wait() }
	f.t.Cleanup(p.stop)
	synctest.Wait() // so that the first pod is the consumer
	return p
}

func (p *pod) kill() {
	p.isKilled.Store(true)
	p.stop()
}

func (p *pod) callStore(count *atomic.Int64, call func() error) error {
	if p.isPartitioned.Load() || p.isKilled.Load() {
		return kv.ErrUnavailable
	}
	count.Add(1)
	return call()
}

func (p *pod) countEffect() error {
	if p.effectsLeft.Add(-1) == 0 {
		p.isKilled.Store(true)
		return kv.ErrUnavailable
	}
	return nil
}

func (p *pod) Read(ctx context.Context, reads []kv.Read) error {
	return p.callStore(&p.readCount, func() error { return p.Store.Read(ctx, reads) })
}

func (p *pod) Scan(ctx context.Context, scans []kv.Scan) error {
	return p.callStore(&p.readCount, func() error { return p.Store.Scan(ctx, scans) })
}

// isPeriodicKey is true of the keys that are written regardless of alerts.
func isPeriodicKey(key string) bool {
	return key == "lease:alerting" || key == "alerts:uptime" || key == "alerting:alertmanagers"
}

func (p *pod) Write(ctx context.Context, writes []kv.Write) error {
	if isPeriodicKey(writes[0].Key) {
		return p.callStore(new(atomic.Int64), func() error { return p.Store.Write(ctx, writes) })
	}
	return p.callStore(&p.writeCount, func() error { return errors.Join(p.Store.Write(ctx, writes), p.countEffect()) })
}

func (p *pod) RoundTrip(request *http.Request) (*http.Response, error) {
	if p.isKilled.Load() || p.fleet.alertmanager.isDown.Load() {
		return nil, errors.New("connection refused")
	}
	recorder := httptest.NewRecorder()
	p.fleet.alertmanager.ServeHTTP(recorder, request)
	if err := p.countEffect(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (p *pod) trySend(points ...[]series.Point) error {
	all := slices.Concat(points...)
	return p.engine.Evaluate(context.Background(), all, make([]series.Verdict, len(all)))
}

func (p *pod) sendPoints(points ...[]series.Point) {
	p.fleet.t.Helper()
	requireNoError(p.fleet.t, p.trySend(points...))
}

// sendPeriodically sends a point every half minute.
func (p *pod) sendPeriodically(d time.Duration, next func(string) []series.Point, resource string) {
	p.fleet.t.Helper()
	for range d / (30 * time.Second) {
		advanceTime(30 * time.Second)
		p.sendPoints(next(resource))
	}
}

func formatName(alert *alerting.SeriesAlert) string {
	if alert.IsSilence() {
		return alert.Key.Resource + " silent"
	}
	return alert.Key.Resource
}

func (p *pod) expectFiring(expected ...string) {
	t := p.fleet.t
	t.Helper()
	listing, err := p.tracker.List(t.Context(), alerting.Filter{}, engine.Page{})
	requireNoError(t, err)
	var names []string
	for i := range listing.Alerts {
		names = append(names, formatName(&listing.Alerts[i]))
	}
	slices.Sort(names)
	if expectEqual(t, "firing", names, expected...); listing.Total != len(expected) {
		t.Fatalf("the total is %d with %q", listing.Total, names)
	}
	of, err := p.tracker.ListFiringByKey(t.Context(), []series.Key{newKey("none"), newKey("db")})
	requireNoError(t, err)
	if len(of[0]) > 0 || len(of[1]) != len(expected) || len(expected) > 0 && of[1][0].Kind != series.KindGauge {
		t.Fatalf("the series have %+v, and the list %q", of, names)
	}
}

// startWatcher returns a function that checks the events since its last call.
func (p *pod) startWatcher() (expectEvents func(expected ...string)) {
	t := p.fleet.t
	watcher, err := p.tracker.Watch(t.Context(), alerting.WatchOptions{})
	requireNoError(t, err)
	return func(expected ...string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		var events []string
		for {
			event, err := watcher.Next(ctx)
			if errors.Is(err, context.DeadlineExceeded) {
				break
			}
			requireNoError(t, err)
			if events = append(events, formatName(&event.SeriesAlert)); !event.IsFiring() {
				events[len(events)-1] += ": " + string(event.Ending)
			}
		}
		expectEqual(t, "events", events, expected...)
	}
}

// fakeAlertmanager models what Alertmanager would notify. The tests in test/e2e use the real one.
type fakeAlertmanager struct {
	isDown atomic.Bool
	sync.Mutex
	active map[string]*postedAlert
	log    []string
}

type postedAlert struct {
	Labels   map[string]string `json:"labels"`
	StartsAt time.Time         `json:"startsAt"`
	EndsAt   time.Time         `json:"endsAt"`
}

func (p *fakeAlertmanager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.Lock()
	defer p.Unlock()
	p.expireAlerts()
	var posted []*postedAlert
	if r.Method == http.MethodGet {
		for _, alert := range p.active {
			posted = append(posted, alert)
		}
		_ = json.MarshalWrite(w, posted)
		return
	}
	if err := json.UnmarshalRead(r.Body, &posted); err != nil {
		p.log = append(p.log, err.Error())
	}
	for _, alert := range posted {
		id := fmt.Sprint(alert.Labels)
		if alert.EndsAt.Before(alert.StartsAt) || alert.StartsAt.After(time.Now()) || time.Since(alert.StartsAt) > 48*time.Hour {
			p.log = append(p.log, fmt.Sprint("invalid times: ", alert))
		}
		if p.active[id] == nil && alert.EndsAt.After(time.Now()) {
			p.log = append(p.log, "+"+alert.Labels["resource"])
		} else if p.active[id] == nil {
			continue
		}
		p.active[id] = alert
	}
	p.expireAlerts()
}

func (p *fakeAlertmanager) expireAlerts() {
	for id, alert := range p.active {
		if !alert.EndsAt.After(time.Now()) {
			p.log = append(p.log, "-"+alert.Labels["resource"])
			delete(p.active, id)
		}
	}
}

// expectNotified checks the notifications since its last call.
func (f *fleet) expectNotified(expected ...string) {
	f.t.Helper()
	f.alertmanager.Lock()
	defer f.alertmanager.Unlock()
	f.alertmanager.expireAlerts()
	expectEqual(f.t, "notifications", f.alertmanager.log, expected...)
	f.alertmanager.log = nil
}

// dumpKeys returns the fields of the keys that pass the filter.
func (f *fleet) dumpKeys(isSelected func(key string) bool) (scans []kv.Scan) {
	requireNoError(f.t, f.store.Keys(f.t.Context(), func(key string, ttl time.Duration) error {
		if ttl == 0 {
			return fmt.Errorf("%s never expires", key)
		}
		if isSelected(key) {
			scans = append(scans, kv.Scan{Key: key})
		}
		return nil
	}))
	requireNoError(f.t, f.store.Scan(f.t.Context(), scans))
	return scans
}

// rewriteFields replaces the value of each field, or deletes it.
func (f *fleet) rewriteFields(scans []kv.Scan, change func(kv.Field) []byte) {
	for _, scan := range scans {
		for _, field := range scan.Fields {
			requireNoError(f.t, kv.Put(f.t.Context(), f.store, scan.Key, 24*time.Hour, kv.Field{Name: field.Name, Value: change(field)}))
		}
	}
}

func eraseValue(kv.Field) []byte  { return nil }
func keepValue(f kv.Field) []byte { return f.Value }
