package correlator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const minuteMs = 60_000

// fault is an alert on a series with a step of 1 minute.
type fault struct {
	resource, metric string
	minute, length   int
}

// listParts returns the parts of the faults at one minute, whose time is timeMs.
func listParts(faults []fault, minute int, timeMs int64) (parts []incident.Episode) {
	for _, f := range faults {
		getVerdict := func(minute int) *series.Verdict {
			verdict := &series.Verdict{Status: series.StatusScored, Observed: 1, Band: series.Band{Expected: 1, Lower: 0, Upper: 2}}
			if f.minute <= minute && minute < f.minute+f.length {
				verdict.Observed, verdict.Score, verdict.Anomaly, verdict.Alert = 21, 20, true, true
			}
			return verdict
		}
		point := series.Point{Key: series.Key{Resource: f.resource, Metric: f.metric}, TimeMs: timeMs}
		cursor := incident.NewCursor(timeMs-minuteMs, getVerdict(minute-1))
		parts = append(parts, cursor.Advance(nil, &point, &series.Rule{NotifyIncident: true}, getVerdict(minute), time.Now().UnixMilli())...)
	}
	return parts
}

func newCorrelator(store kv.Store) *Correlator {
	set := rules.New(nil, nil)
	return New(Config{Store: store, Registry: prometheus.NewRegistry(), GetRules: func() *rules.Set { return set }})
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listAll(t testing.TB, c *Correlator) (statuses []Status) {
	t.Helper()
	for page := (engine.Page{Size: 3}); ; {
		some, nextToken, err := c.ListIncidents(t.Context(), 0, page)
		requireNoError(t, err)
		if statuses, page.Token = append(statuses, some...), nextToken; nextToken == "" {
			slices.Reverse(statuses)
			return statuses
		}
	}
}

// requireEqualToBatch compares the stored incidents with those of one computation over all parts, as in detect.
func requireEqualToBatch(t *testing.T, c *Correlator, parts []incident.Episode) {
	t.Helper()
	format := func(s incident.Summary, suspects []incident.Suspect) string {
		return fmt.Sprint(s.OpenedMs, s.StartMs, s.EndMs, s.AlertCount, s.ResourceCount, suspects[0].Evidence.Key)
	}
	var timeline incident.Timeline
	timeline.Add(parts)
	var actual, expected []string
	for _, in := range timeline.FindAllIncidents() {
		expected = append(expected, format(in.Summarize(), in.RankSuspects()))
	}
	for _, status := range listAll(t, c) {
		actual = append(actual, format(status.Summary, status.Suspects))
	}
	slices.Sort(actual)
	if slices.Sort(expected); len(expected) == 0 || !slices.Equal(actual, expected) {
		t.Fatalf("got\n%s\nexpected\n%s", strings.Join(actual, "\n"), strings.Join(expected, "\n"))
	}
}

// failingStore fails a share of the writes, before or after they are applied.
type failingStore struct {
	kv.Store
	rng *rand.Rand
}

func (s *failingStore) Write(ctx context.Context, writes []kv.Write) error {
	switch s.rng.IntN(12) {
	case 0:
		return kv.ErrUnavailable
	case 1:
		return errors.Join(s.Store.Write(ctx, writes), kv.ErrUnavailable)
	}
	return s.Store.Write(ctx, writes)
}

func TestInterruptedAndConcurrentLeadersEqualTheBatchResult(t *testing.T) {
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			rng, store := rand.New(rand.NewPCG(seed, 0)), kvtest.OpenTemporary(t)
			var faults []fault
			for i := range 60 {
				faults = append(faults, fault{fmt.Sprint("host-", rng.IntN(8)), fmt.Sprint("m", i), rng.IntN(500), 1 + rng.IntN(40)})
			}
			var batches [][]incident.Episode
			for minute := range 560 {
				batches = append(batches, listParts(faults, minute, time.Now().UnixMilli()+int64(minute-600)*minuteMs))
			}
			for range 20 { // late batches
				i := rng.IntN(len(batches) - 30)
				j := i + rng.IntN(30)
				batches[i], batches[j] = batches[j], batches[i]
			}
			c, failing := newCorrelator(store), newCorrelator(&failingStore{store, rng})
			leaders := []*leader{newLeader(failing), newLeader(failing)}
			for _, batch := range batches {
				requireNoError(t, c.LogEpisodes(t.Context(), kv.NewToken(), batch))
				if index := rng.IntN(12) - 10; index > -2 {
					if _, err := leaders[max(index, 0)].runPass(t.Context()); err != nil {
						leaders[max(index, 0)] = newLeader(failing)
					}
				}
			}
			_, err := newLeader(c).runPass(t.Context())
			requireNoError(t, err)
			requireEqualToBatch(t, c, slices.Concat(batches...))
		})
	}
}

func TestIncidentOlderThanTheRegroupedRangeKeepsItsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCorrelator(kvtest.OpenTemporary(t))
		faults := []fault{{"db", "disk", 0, 1900}, {"api", "errors", 2, 1800}, {"search", "errors", 100, 1700}, {"db", "cpu", 1000, 10}}
		l, ids := newLeader(c), map[string]bool{}
		for minute := range 1920 {
			parts := listParts(faults, minute, time.Now().UnixMilli()+int64(minute-2000)*minuteMs)
			requireNoError(t, c.LogEpisodes(t.Context(), kv.NewToken(), parts))
			if minute%17 == 0 {
				_, err := l.runPass(t.Context())
				requireNoError(t, err)
				for _, status := range listAll(t, c) {
					ids[status.ID] = true
				}
			}
		}
		if statuses := listAll(t, c); len(ids) != 3 || len(statuses) != 3 || statuses[0].AlertCount != 2 || statuses[0].EndMs-statuses[0].StartMs < 1900*minuteMs {
			t.Errorf("got %d ids and %+v, expected 3 incidents, the first of 1900 minutes", len(ids), statuses)
		}
	})
}

func TestOldAlertOpensAnIncidentWhenItsRuleBeginsToNotify(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCorrelator(kvtest.OpenTemporary(t))
		l := newLeader(c)
		for minute := range 640 {
			parts := listParts([]fault{{"db", "disk", 0, 1000}}, minute, time.Now().UnixMilli()+int64(minute-700)*minuteMs)
			parts[0].Notifies, parts[0].AlertScore = minute >= 600, 2
			requireNoError(t, c.LogEpisodes(t.Context(), kv.NewToken(), parts))
			if minute%10 == 0 {
				_, err := l.runPass(t.Context())
				requireNoError(t, err)
			}
		}
		if statuses := listAll(t, c); len(statuses) != 1 || !statuses[0].IsOpen || len(l.index.entries) != 1 {
			t.Errorf("got %+v and %d ids, expected 1 open incident", statuses, len(l.index.entries))
		}
	})
}

func TestLatePointsMergeIncidentsUnderTheEarlierID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, startMs := newCorrelator(kvtest.OpenTemporary(t)), time.Now().Add(-time.Hour).UnixMilli()
		send := func(faults ...fault) []Status {
			for minute := range 30 {
				requireNoError(t, c.LogEpisodes(t.Context(), kv.NewToken(), listParts(faults, minute, startMs+int64(minute)*minuteMs)))
			}
			_, err := newLeader(c).runPass(t.Context())
			requireNoError(t, err)
			return listAll(t, c)
		}
		before := send(fault{"api", "errors", 5, 20}, fault{"web", "errors", 13, 10})
		after := send(fault{"db", "cpu", 2, 20}, fault{"cache", "errors", 9, 10})
		if len(before) != 2 || len(after) != 1 || after[0].ID != before[0].ID || after[0].Suspects[0].Evidence.Key.Resource != "db" {
			t.Fatalf("got %+v, then %+v", before, after)
		}
		if status, members, err := c.GetIncident(t.Context(), before[1].ID); err != nil || status.ID != after[0].ID || len(members) != 4 {
			t.Errorf("the merged id gives %+v with %d members: %v", status, len(members), err)
		}
	})
}

func TestNotificationsAreStableThroughAChangeOfLeader(t *testing.T) {
	file, err := config.Load(testenv.WriteFile(t, "anomalyd.yaml", `
rules:
  - {match: {resource: "*"}, notify: incident, alert-labels: {team: shop}, alert-annotations: {runbook: "wiki/{{ $resource }}"}}
  - {match: {resource: search}, alert-labels: {team: search}}`))
	requireNoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		store := kvtest.OpenTemporary(t)
		var mutex sync.Mutex
		var transitions []string
		states := map[string]bool{}
		c := newCorrelator(store)
		startPod := func() (stop func()) {
			pod := newCorrelator(store)
			pod.config.GetRules = func() *rules.Set { return file.Rules }
			pod.config.Notify = func(notifications []alertmanager.Alert) {
				mutex.Lock()
				defer mutex.Unlock()
				for _, n := range notifications {
					if id, isFiring := fmt.Sprint(n.Labels), n.EndsAt.IsZero(); states[id] != isFiring {
						states[id] = isFiring
						transitions = append(transitions, fmt.Sprint(time.Now().Minute(), " ", n.Labels["alertname"], " ", n.Labels["team"], " ", n.Annotations["runbook"], " ", isFiring))
					}
				}
			}
			ctx, cancel := context.WithCancel(t.Context())
			var group sync.WaitGroup
			group.Go(func() { pod.Run(ctx) })
			return func() { cancel(); group.Wait() }
		}
		faults := []fault{{"db", "cpu", 1, 6}, {"api", "errors", 2, 6}, {"search", "errors", 3, 5}}
		for minute := range 20 {
			stop := startPod()
			requireNoError(t, c.LogEpisodes(t.Context(), kv.NewToken(), listParts(faults, minute, time.Now().UnixMilli())))
			time.Sleep(time.Minute)
			stop()
		}
		expected := []string{"1 Incident shop wiki/db true", "3 Incident search wiki/db true", "13 Incident shop wiki/db false", "13 Incident search wiki/db false"}
		if !slices.Equal(transitions, expected) {
			t.Errorf("got %q, expected %q", transitions, expected)
		}
	})
}

func TestInvalidQueriesAreRejected(t *testing.T) {
	c := newCorrelator(kvtest.OpenTemporary(t))
	for _, bounds := range [][2]int64{{-1, 5}, {9, 5}, {0, math.MaxInt64}, {math.MaxInt64, 0}} {
		if _, err := c.FindEpisodes(t.Context(), bounds[0], bounds[1]); !errors.Is(err, engine.ErrInvalid) {
			t.Errorf("FindEpisodes%v: %v", bounds, err)
		}
	}
	if _, _, err := c.ListIncidents(t.Context(), 0, engine.Page{Token: "x"}); !errors.Is(err, engine.ErrInvalid) {
		t.Errorf("ListIncidents: %v", err)
	}
	if _, _, err := c.GetIncident(t.Context(), "x"); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("GetIncident: %v", err)
	}
}

func TestBlockRoundTrip(t *testing.T) {
	e := incident.Episode{
		Key: series.Key{Resource: "db", Metric: "cpu", Labels: series.LabelsFromMap(map[string]string{"a": "b"})}, Hash: 1,
		OnsetMs: 2, LastMs: 3, AlertMs: 4, StepMs: 5, ArrivalMs: 6, OnsetScore: 7, AlertScore: 8, PriorScore: 9, RecurringScore: 10, Kind: series.KindMean,
		Peak:        incident.Peak{TimeMs: 11, Score: 12, Observed: 13, Band: series.Band{Expected: 14, Lower: 15, Upper: 16}},
		IsRecovered: true, Notifies: true, IsTrigger: true, IsHeartbeat: true,
	}
	expected := block{17, slices.Repeat([]incident.Episode{e}, 1000)}
	if actual, err := decodeBlock(encodeBlock(expected)); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("the decoded block differs: %v", err)
	}
}

func FuzzParseBlock(f *testing.F) {
	body, err := snappy.Decode(nil, encodeBlock(block{episodes: listParts([]fault{{"db", "cpu", 0, 1}}, 0, 2*minuteMs)})[envelope.HeaderBytes:])
	requireNoError(f, err)
	f.Add(body)
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < blockHeaderBytes {
			return
		}
		if b, err := parseBlock(data); err == nil {
			again, err := decodeBlock(encodeBlock(b))
			if err != nil || !slices.Equal(encodeBlock(again), encodeBlock(b)) {
				t.Errorf("%+v does not survive a round trip: %v", b, err)
			}
		}
	})
}
