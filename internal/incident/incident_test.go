package incident

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

// baseMs is minute 0 of the tests. It begins an hour.
const baseMs = 500_000 * HourMs

// anomaly is a run of points with one score, on a series with a step of 1 minute.
type anomaly struct {
	resource, metric string
	labels           map[string]string
	minute, length   int
	score            float64
	// level is added to the values, whose baseline is 100 and whose band has a half-width of 10.
	level float64
	// widening is added to the half-width.
	widening    float64
	hasAlert    bool
	notifies    bool
	maintenance series.Maintenance
}

// listParts returns a part for each point of the anomaly, and one for the normal point after it.
func (a anomaly) listParts() (parts []Episode) {
	point := series.Point{Key: series.Key{Resource: a.resource, Metric: a.metric, Labels: series.LabelsFromMap(a.labels)}, Maintenance: a.maintenance}
	point.TimeMs = baseMs + int64(a.minute-1)*minuteMs
	normal := series.Verdict{Status: series.StatusScored, Observed: a.level + 100, Band: series.Band{Expected: a.level + 100, Lower: a.level + 90 - a.widening, Upper: a.level + 110 + a.widening}}
	cursor := NewCursor(point.TimeMs, &normal)
	for i := range a.length + 1 {
		verdict := normal
		if point.TimeMs += minuteMs; i < a.length {
			verdict.Score, verdict.Observed, verdict.Anomaly, verdict.Alert = a.score, normal.Observed+(10+a.widening)*a.score, true, a.hasAlert
		}
		parts = append(parts, cursor.Advance(nil, &point, &series.Rule{NotifyIncident: a.notifies}, &verdict, point.TimeMs)...)
	}
	return parts
}

func buildTimeline(anomalies ...anomaly) *Timeline {
	var parts []Episode
	for _, a := range anomalies {
		parts = append(parts, a.listParts()...)
	}
	timeline := &Timeline{}
	timeline.Add(parts)
	return timeline
}

func formatIncidents(incidents []*Incident) (lines []string) {
	for _, in := range incidents {
		s := in.Summarize()
		lines = append(lines, fmt.Sprintf("%d-%d alerts=%d resources=%d %s", (s.OpenedMs-baseMs)/minuteMs, (s.EndMs-baseMs)/minuteMs,
			s.AlertCount, s.ResourceCount, in.RankSuspects()[0].Evidence.Key.Resource))
	}
	return lines
}

func newOutage(resource string, minute, length int, labels ...string) anomaly {
	a := anomaly{resource: resource, metric: "latency", minute: minute, length: length, score: 20, hasAlert: true, labels: map[string]string{}}
	for pair := range slices.Chunk(labels, 2) {
		a.labels[pair[0]] = pair[1]
	}
	return a
}

// listWeakAnomalies returns count simultaneous anomalies without an alert, spread over resourceCount resources.
func listWeakAnomalies(count, resourceCount, minute int) (anomalies []anomaly) {
	for i := range count {
		anomalies = append(anomalies, anomaly{resource: fmt.Sprint("web-", i%resourceCount), metric: fmt.Sprint("m", i), minute: minute, length: 1, score: 1.8})
	}
	return anomalies
}

func TestFindIncidents(t *testing.T) {
	mildAlert := anomaly{resource: "db", metric: "cpu", minute: 10, length: 5, score: 2, hasAlert: true}
	notifyingAlert, secondAlert, inMaintenance := mildAlert, mildAlert, newOutage("db", 10, 5)
	notifyingAlert.notifies, secondAlert.metric, inMaintenance.maintenance = true, "memory", series.NoAlert
	for _, test := range []struct {
		name      string
		anomalies []anomaly
		expected  []string
	}{
		{"two weak anomalies", listWeakAnomalies(2, 1, 10), nil},
		{"many weak anomalies on a resource", listWeakAnomalies(8, 1, 10), []string{"10-11 alerts=0 resources=1 web-0"}},
		{"one weak anomaly on many resources", listWeakAnomalies(9, 9, 10), []string{"10-11 alerts=0 resources=9 web-0"}},
		{"one mild alert", []anomaly{mildAlert}, nil},
		{"two mild alerts", []anomaly{mildAlert, secondAlert}, []string{"10-15 alerts=2 resources=1 db"}},
		{"one mild alert with notify: incident", []anomaly{notifyingAlert}, []string{"10-15 alerts=1 resources=1 db"}},
		{"maintenance window", []anomaly{inMaintenance}, nil},
		{"cascade", []anomaly{newOutage("db", 50, 30), newOutage("api", 53, 30), newOutage("cache", 57, 30)}, []string{"50-87 alerts=3 resources=3 db"}},
		{"overlapping faults", []anomaly{newOutage("db", 10, 60), newOutage("search", 30, 10)},
			[]string{"10-70 alerts=1 resources=1 db", "30-40 alerts=1 resources=1 search"}},
		{"simultaneous faults in two services", []anomaly{
			newOutage("a-1", 10, 9, "service", "a"), newOutage("a-2", 12, 9, "service", "a"), newOutage("b-1", 11, 9, "service", "b"), newOutage("b-2", 12, 9, "service", "b"),
		}, []string{"10-21 alerts=2 resources=2 a-1", "11-21 alerts=2 resources=2 b-1"}},
		{"two services of one namespace", []anomaly{newOutage("a", 10, 9, "service", "a", "namespace", "shop"), newOutage("b", 11, 9, "service", "b", "namespace", "shop")},
			[]string{"10-20 alerts=2 resources=2 a"}},
		{"three services", []anomaly{newOutage("c", 10, 9, "job", "c"), newOutage("b", 11, 9, "job", "b"), newOutage("a", 12, 9, "job", "a")},
			[]string{"10-21 alerts=3 resources=3 c"}},
		{"flapping", []anomaly{newOutage("db", 10, 3), newOutage("db", 16, 3), newOutage("db", 22, 3)}, []string{"10-25 alerts=1 resources=1 db"}},
		{"new fault on a resource with an old alert", []anomaly{newOutage("db", 0, 300), {resource: "db", metric: "disk", minute: 200, length: 5, score: 30, hasAlert: true}},
			[]string{"0-300 alerts=1 resources=1 db", "200-205 alerts=1 resources=1 db"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			if actual := formatIncidents(buildTimeline(test.anomalies...).FindAllIncidents()); !slices.Equal(actual, test.expected) {
				t.Errorf("got %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestDailyRecurrenceOpensNoSecondIncident(t *testing.T) {
	const dayMinutes = 24 * 60
	for _, test := range []struct {
		name          string
		delayMinutes  int
		score         float64
		expectedCount int
	}{
		{"same time and score", dayMinutes, 1.8, 1},
		{"within the window", dayMinutes + 3, 2, 1},
		{"outside the window", dayMinutes - 20, 1.8, 2},
		{"higher score", dayMinutes, 3, 2},
	} {
		anomalies := listWeakAnomalies(8, 1, 30)
		for _, a := range listWeakAnomalies(8, 1, 30+test.delayMinutes) {
			a.score = test.score
			anomalies = append(anomalies, a)
		}
		if incidents := buildTimeline(anomalies...).FindAllIncidents(); len(incidents) != test.expectedCount {
			t.Errorf("%s: got %q, expected %d incidents", test.name, formatIncidents(incidents), test.expectedCount)
		}
	}
}

func TestDailyOutageOpensAnIncidentEachDay(t *testing.T) {
	var anomalies []anomaly
	for _, minute := range []int{30, 30 + 24*60} {
		anomalies = append(anomalies, newOutage("db", minute, 5), newOutage("api", minute, 5))
	}
	if incidents := buildTimeline(anomalies...).FindAllIncidents(); len(incidents) != 2 {
		t.Errorf("got %q, expected 2 incidents", formatIncidents(incidents))
	}
}

func TestClassifySignalTreatsAnUnclassifiedDecreaseAsTraffic(t *testing.T) {
	for observed, expected := range map[float64]signal{50: trafficSignal, 150: unknownSignal} {
		e := Episode{Key: series.Key{Metric: "orders"}, Peak: Peak{Observed: observed, Band: series.Band{Expected: 100}}}
		if actual, _ := classifySignal(&e); actual != expected {
			t.Errorf("observed %g: got signal %d, expected %d", observed, actual, expected)
		}
	}
}

// listHealthyParts returns the heartbeats and the noise of a fleet with 50 series on each resource.
func listHealthyParts(seriesCount, minuteCount int, onsetRate, alertRate float64) (parts []Episode) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range seriesCount {
		a := anomaly{resource: fmt.Sprint("host-", i/50), metric: fmt.Sprint("m", i%50), length: 1}
		key := series.Key{Resource: a.resource, Metric: a.metric}
		for timeMs := int64(baseMs); key.Hash()%heartbeatSampling == 0 && timeMs < baseMs+int64(minuteCount)*minuteMs; timeMs += HourMs {
			parts = append(parts, Episode{Key: key, Hash: key.Hash(), OnsetMs: timeMs, LastMs: timeMs, AlertMs: NoAlert, StepMs: minuteMs, IsHeartbeat: true})
		}
		for minute := rng.ExpFloat64() / onsetRate; minute < float64(minuteCount); minute += 2 + rng.ExpFloat64()/onsetRate {
			a.minute, a.score, a.hasAlert = int(minute), 1.01+rng.ExpFloat64()/3, rng.Float64() < alertRate/onsetRate
			parts = append(parts, a.listParts()...)
		}
	}
	return parts
}

func TestFaultsStandOutFromTheBackgroundOfALargeFleet(t *testing.T) {
	parts := listHealthyParts(100_000, 100, 0.002, 2e-6)
	for i := range 20 {
		parts = append(parts, newOutage(fmt.Sprint("api-", i), 62+min(i, 2), 10).listParts()...)
	}
	parts = append(parts, newOutage("search", 85, 10).listParts()...)
	var timeline Timeline
	timeline.Add(parts)
	incidents := timeline.FindAllIncidents()
	if len(incidents) != 2 {
		t.Fatalf("got %q, expected 2 incidents", formatIncidents(incidents))
	}
	// Background alerts of the same minutes are indistinguishable from the fault's.
	if s := incidents[0].Summarize(); s.ResourceCount < 20 || s.ResourceCount > 25 || incidents[0].RankSuspects()[0].Evidence.Key.Resource != "api-0" {
		t.Errorf("got %q, expected about 20 resources and the suspect api-0", formatIncidents(incidents[:1]))
	}
}

func TestNoisyFleetHasNoEndlessIncident(t *testing.T) {
	var timeline Timeline
	timeline.Add(listHealthyParts(4000, 300, 0.03, 0)) // 6 times priorOnsetRate
	for _, in := range timeline.FindAllIncidents() {
		if s := in.Summarize(); s.EndMs > baseMs+2*HourMs {
			t.Errorf("got %q after the background rate was measured", formatIncidents([]*Incident{in}))
		}
	}
}

func TestIncidentsDoNotDependOnOrderOrDuplicates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []Episode
		for i := range rapid.IntRange(1, 15).Draw(t, "anomalyCount") {
			parts = append(parts, anomaly{
				resource: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "resource"), metric: fmt.Sprint("m", i),
				minute: rapid.IntRange(40, 80).Draw(t, "minute"), length: rapid.IntRange(1, 20).Draw(t, "length"),
				score: rapid.Float64Range(1.1, 10).Draw(t, "score"), hasAlert: rapid.Bool().Draw(t, "hasAlert"),
			}.listParts()...)
		}
		var whole, shuffled Timeline
		whole.Add(parts)
		for chunk := range slices.Chunk(rapid.Permutation(slices.Concat(parts, parts[:len(parts)/2])).Draw(t, "order"), 7) {
			shuffled.Add(chunk)
		}
		if actual, expected := shuffled.FindAllIncidents(), whole.FindAllIncidents(); !reflect.DeepEqual(actual, expected) {
			t.Fatalf("got %q, expected %q", formatIncidents(actual), formatIncidents(expected))
		}
	})
}

func TestRankSuspects(t *testing.T) {
	newAnomaly := func(resource, metric string, minute int, score float64) anomaly {
		return anomaly{resource: resource, metric: metric, minute: minute, length: 110 - minute, score: score}
	}
	yesterday := anomaly{resource: "a", metric: "latency", minute: -600, length: 3, score: 30}
	// The range begins at minute 100, and z is always the expected suspect, so that no tie passes.
	for name, anomalies := range map[string][]anomaly{
		"larger deviation":          {newAnomaly("a", "latency", 100, 5), newAnomaly("z", "latency", 100, 20)},
		"earlier onset":             {newAnomaly("a", "latency", 104, 40), newAnomaly("z", "latency", 100, 10)},
		"earlier noise":             {newAnomaly("a", "latency", 100, 1.5), newAnomaly("z", "latency", 106, 20)},
		"saturation before symptom": {newAnomaly("a", "http_errors", 100, 15), newAnomaly("z", "cpu_usage", 100, 10)},
		"errors before traffic":     {newAnomaly("a", "http_requests", 100, 20), newAnomaly("z", "http_request_errors", 100, 10)},
		"callee before caller":      {newAnomaly("a", "http_client_duration", 100, 20), newAnomaly("z", "http_server_duration", 100, 10)},
		"improvement":               {newAnomaly("a", "success_ratio", 100, 50), newAnomaly("z", "latency", 100, 5)},
		"small relative change":     {{resource: "a", metric: "memory", minute: 100, length: 10, score: 30, level: 100_000}, newAnomaly("z", "latency", 100, 3)},
		"anomalous before":          {newAnomaly("a", "latency", 80, 50), newAnomaly("z", "latency", 101, 3)},
		"as anomalous yesterday":    {yesterday, newAnomaly("a", "latency", 100, 30), newAnomaly("z", "latency", 100, 5)},
		"recurrence in a widened band": {
			{resource: "z", metric: "latency", minute: -600, length: 3, score: 30}, {resource: "z", metric: "latency", minute: 100, length: 10, score: 30, widening: 90},
			newAnomaly("a", "latency", 100, 5),
		},
		"many percentiles": {
			newAnomaly("a", "latency_p50", 100, 9), newAnomaly("a", "latency_p90", 100, 9), newAnomaly("a", "latency_p99", 100, 9), newAnomaly("z", "latency", 100, 11),
		},
	} {
		startMs := int64(baseMs + 100*minuteMs)
		suspects := RankSuspects(buildTimeline(anomalies...).FindEpisodes(startMs, startMs+HourMs), startMs)
		if len(suspects) != 2 || suspects[0].Evidence.Key.Resource != "z" {
			t.Errorf("%s: got %+v, expected z and then a", name, suspects)
		}
	}
}

func TestLaggingSenderKeepsItsIncidentOpen(t *testing.T) {
	parts := newOutage("db", 10, 5).listParts()
	var timeline Timeline
	timeline.Add(slices.DeleteFunc(parts, func(e Episode) bool { return e.IsRecovered }))
	summary, arrivalMs := timeline.FindAllIncidents()[0].Summarize(), int64(baseMs+14*minuteMs)
	if !summary.IsOpen(arrivalMs+minuteMs, baseMs+5*HourMs) {
		t.Error("the watermark of other senders ended the incident")
	}
	if summary.IsOpen(arrivalMs+minStaleMs, baseMs) {
		t.Error("the incident is open after its series stopped reporting")
	}
}

func TestComputeSurprisalApproximatesThePoissonTail(t *testing.T) {
	for _, test := range []struct {
		count int
		mean  float64
	}{{1, 0.01}, {3, 0.3}, {12, 4}, {600, 500}} {
		var tail float64
		for k := float64(test.count); k < 2000; k++ {
			logFactorial, _ := math.Lgamma(k + 1)
			tail += math.Exp(k*math.Log(test.mean) - test.mean - logFactorial)
		}
		if actual := computeSurprisal(test.count, test.mean); math.Abs(actual+math.Log(tail)) > 0.1 {
			t.Errorf("computeSurprisal(%d, %g) = %g, expected %g", test.count, test.mean, actual, -math.Log(tail))
		}
	}
}
