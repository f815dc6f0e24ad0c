package alerting_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
)

// listAll reads every page of the alerts that filter selects.
func (p *pod) listAll(filter alerting.Filter) (alerts []alerting.SeriesAlert) {
	t := p.fleet.t
	t.Helper()
	for page := (engine.Page{Size: 300}); ; {
		listing, err := p.tracker.List(t.Context(), filter, page)
		requireNoError(t, err)
		if alerts, page.Token = append(alerts, listing.Alerts...), listing.NextToken; page.Token == "" {
			if listing.Total != len(alerts) {
				t.Fatalf("the total is %d, and the pages have %d alerts", listing.Total, len(alerts))
			}
			return alerts
		}
	}
}

var everything = alerting.Filter{SinceMs: new(int64(0))}

func TestHistoryHasTimesPeakBaselineAndEnding(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		a.sendPoints(f.generateHistory("db"))
		sinceMs := f.lastMs["db"] + f.stepMs
		for i, level := range []float64{1000, 3000, 2000} {
			[]*pod{a, b}[i%2].sendPoints(f.generatePoints("db", level, 1))
			advanceTime(10 * time.Second)
		}
		firing := b.listAll(alerting.Filter{})[0]
		a.sendPoints(f.generateRecovery("db"))
		for _, delay := range []time.Duration{0, time.Minute, 10 * time.Minute} { // in the outbox, the record and the history
			advanceTime(delay)
			alerts := b.listAll(everything)
			if len(alerts) != 1 {
				t.Fatalf("after %s: %+v", delay, alerts)
			}
			got := alerts[0]
			if got.FormatID() != firing.FormatID() || got.SinceMs != sinceMs || got.PeakMs != sinceMs+f.stepMs || got.Peak.Observed < 2990 ||
				got.Opening.Expected > 110 || got.EndMs <= sinceMs+2*f.stepMs || got.EndMs > f.lastMs["db"] ||
				got.Ending != alerting.EndingCleared || got.Delivery != alerting.DeliverySent {
				t.Fatalf("after %s: %+v", delay, got)
			}
			inRange := b.listAll(alerting.Filter{SinceMs: &got.EndMs, UntilMs: new(sinceMs + 1)})
			outside := slices.Concat(b.listAll(alerting.Filter{SinceMs: new(got.EndMs + 1)}), b.listAll(alerting.Filter{SinceMs: &sinceMs, UntilMs: &sinceMs}))
			if len(inRange) != 1 || len(outside) != 0 {
				t.Fatalf("after %s, %d alerts are in the range and %d outside", delay, len(inRange), len(outside))
			}
		}
	})
}

func TestHistoryIsBoundedBySizeAndAge(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		f.history = alerting.HistoryLimits{Retention: 20 * time.Minute, MaxBytes: 1000}
		a := f.startPod()
		for i := range 6 {
			a.sendPoints(f.generateBreach(fmt.Sprint(i)), f.generateRecovery(fmt.Sprint(i)))
			advanceTime(5 * time.Second)
		}
		advanceTime(7 * time.Minute)
		var resources []string
		for _, alert := range a.listAll(everything) {
			resources = append(resources, alert.Key.Resource)
		}
		expectEqual(t, "history", slices.Sorted(slices.Values(resources)), "2", "3", "4", "5")
		advanceTime(25 * time.Minute)
		if alerts := a.listAll(everything); len(alerts) > 0 {
			t.Errorf("past the retention: %+v", alerts)
		}
	})
}

func TestPagesHoldEachAlertOnceNewestFirst(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		const alertCount = 1100
		a := f.startPod()
		var points []series.Point
		for i := range alertCount {
			resource := fmt.Sprint("host-", i)
			points = append(points, slices.Concat(f.generatePoints(resource, 100, i%3), f.generateBreach(resource))...)
		}
		a.sendPoints(points)
		advanceTime(2 * time.Second)
		requireNoError(t, a.engine.AcceptLevel(t.Context(), newKey("host-7")))
		alerts, isListed := a.listAll(alerting.Filter{}), map[string]bool{}
		for i, alert := range alerts {
			if isListed[alert.Key.Resource] = true; i > 0 && alert.SinceMs > alerts[i-1].SinceMs {
				t.Fatalf("alert %d is out of order", i)
			}
		}
		if len(alerts) != alertCount-1 || len(isListed) != len(alerts) || isListed["host-7"] {
			t.Errorf("%d alerts of %d series were listed", len(alerts), len(isListed))
		}
		if _, err := a.tracker.List(t.Context(), alerting.Filter{}, engine.Page{Token: "x"}); !errors.Is(err, engine.ErrInvalid) {
			t.Errorf("an invalid token gave %v", err)
		}
	})
}

func TestSelector(t *testing.T) {
	key := series.Key{Resource: "GET /users/{id}", Metric: "latency", Labels: series.LabelsFromMap(map[string]string{"env": "prod"})}
	for expected, selectors := range map[string][]alerting.Selector{
		"true": {{}, {Resource: "GET*"}, {Resource: key.Resource}, {Metric: "{latency,errors}"}, {Labels: []string{"env=p*", "zone="}},
			{Resource: key.Resource, SeriesID: engine.FormatID(key)}},
		"false":   {{Resource: "GET*", IsExact: true}, {Resource: "[", IsExact: true}, {Metric: "lat"}, {Labels: []string{"env=dev"}}, {SeriesID: "x"}},
		"invalid": {{Resource: "["}, {Labels: []string{"env"}}, {Labels: []string{"env=a", "env=b"}}},
	} {
		for _, selector := range selectors {
			matchesKey, err := selector.Compile()
			if errors.Is(err, engine.ErrInvalid) != (expected == "invalid") || err == nil && fmt.Sprint(matchesKey(key)) != expected {
				t.Errorf("%+v: error %v, expected %s", selector, err, expected)
			}
		}
	}
}

// drainWatcher returns the ids of the openings and the resolutions that arrive before a pause, and the last event.
func drainWatcher(t *testing.T, watcher *alerting.Watcher) (opened, resolved []string, last alerting.Event, err error) {
	for {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		event, err := watcher.Next(ctx)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return opened, resolved, last, nil
		} else if err != nil {
			return opened, resolved, last, err
		}
		if last = event; event.IsFiring() {
			opened = append(opened, event.FormatID())
		} else {
			resolved = append(resolved, event.FormatID())
		}
	}
}

// sendBriefAlerts opens and ends alertCount alerts of one series, and returns how many the verdicts report.
func (p *pod) sendBriefAlerts(resource string, alertCount int) (openedCount int) {
	var points []series.Point
	for range alertCount {
		points = append(points, slices.Concat(p.fleet.generateBreach(resource), p.fleet.generateRecovery(resource))...)
	}
	verdicts := make([]series.Verdict, len(points))
	requireNoError(p.fleet.t, p.engine.Evaluate(p.fleet.t.Context(), points, verdicts))
	for _, verdict := range verdicts {
		if verdict.Opened {
			openedCount++
		}
	}
	return openedCount
}

func TestPausedOrResumedWatcherReceivesEverything(t *testing.T) {
	for _, pause := range []time.Duration{0, 20 * time.Minute} {
		t.Run(pause.String(), func(t *testing.T) {
			runFleetTest(t, func(t *testing.T, f *fleet) {
				a, b := f.startPod(), f.startPod()
				a.sendPoints(f.generateBreach("first"), f.generateRecovery("first"))
				watcher, err := b.tracker.Watch(t.Context(), alerting.WatchOptions{})
				requireNoError(t, err)
				_, _, first, err := drainWatcher(t, watcher)
				requireNoError(t, err)
				f.lastMs["db"] = 1e10                       // past the times that are refused as seconds
				alertCount := a.sendBriefAlerts("db", 1500) // more than a record holds
				advanceTime(pause)
				opened, resolved, _, err := drainWatcher(t, watcher)
				if err != nil || alertCount <= 1000 || !slices.Equal(opened, resolved) || len(slices.Compact(slices.Sorted(slices.Values(opened)))) != alertCount || len(opened) != alertCount {
					t.Fatalf("%d openings and %d resolutions of %d alerts, with error %v", len(opened), len(resolved), alertCount, err)
				}
				watcher, err = a.tracker.Watch(t.Context(), alerting.WatchOptions{ResolvedSinceMs: &first.ResumeSinceMs})
				requireNoError(t, err)
				if _, resumed, _, err := drainWatcher(t, watcher); err != nil || !slices.Equal(resumed, append([]string{first.FormatID()}, resolved...)) {
					t.Fatalf("the resumed watcher got %d resolutions, with error %v", len(resumed), err)
				}
			}, "clear-after", "2m")
		})
	}
}

func TestWatcherFailsIfHistoryDroppedItsAlerts(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		f.history.MaxBytes = 1000
		a, startMs := f.startPod(), time.Now().UnixMilli()
		watcher, err := a.tracker.Watch(t.Context(), alerting.WatchOptions{})
		requireNoError(t, err)
		a.sendBriefAlerts("db", 20)
		advanceTime(10 * time.Minute)
		if _, _, _, err := drainWatcher(t, watcher); !errors.Is(err, alerting.ErrFellBehind) {
			t.Errorf("the paused watcher got error %v", err)
		}
		if _, err := a.tracker.Watch(t.Context(), alerting.WatchOptions{ResolvedSinceMs: &startMs}); !errors.Is(err, alerting.ErrFellBehind) {
			t.Errorf("the resumed watcher got error %v", err)
		}
	}, "clear-after", "2m")
}

func TestWatcherBeginsWithFiringAlertsAndReportsLongPartition(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		advanceTime(2 * time.Second)
		watcher, err := b.tracker.Watch(t.Context(), alerting.WatchOptions{IncludeFiring: true})
		requireNoError(t, err)
		if event, err := watcher.Next(t.Context()); err != nil || !event.IsFiring() {
			t.Fatalf("%+v, %v", event, err)
		}
		b.isPartitioned.Store(true)
		if _, err := watcher.Next(t.Context()); !errors.Is(err, engine.ErrUnavailable) {
			t.Fatal(err)
		}
	})
}

func TestDeliveryStateIsReportedOnEveryPod(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a, b := f.startPod(), f.startPod()
		expectDelivery := func(expected alerting.Delivery, expectedError string) {
			t.Helper()
			statuses, err := b.sender.ListStatuses(t.Context())
			requireNoError(t, err)
			if got := b.listAll(everything)[0].Delivery; got != expected || statuses[0].LastError != expectedError || statuses[0].LastSuccessMs == 0 {
				t.Fatalf("got %q and %+v, expected %q and error %q", got, statuses, expected, expectedError)
			}
		}
		f.alertmanager.isDown.Store(true)
		a.sendPoints(f.generateBreach("db"))
		advanceTime(5 * time.Second)
		expectDelivery(alerting.DeliveryPending, "connection refused")
		f.alertmanager.isDown.Store(false)
		for setting, expected := range map[string]alerting.Delivery{"false": alerting.DeliveryOff, "incident": alerting.DeliveryIncident} {
			b.engine.SetRules(newRuleSet(t, "notify", setting))
			expectDelivery(expected, "connection refused")
		}
		advanceTime(5 * time.Second)
		expectDelivery(alerting.DeliverySent, "")
	})
}

func TestNotifyIncidentSendsOnlySilence(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateBreach("db"))
		advanceTime(3 * time.Minute)
		a.expectFiring("db", "db silent")
		f.expectNotified("+db")
		for labels := range f.alertmanager.active {
			if !strings.Contains(labels, "SeriesSilent") {
				t.Errorf("Alertmanager has %s", labels)
			}
		}
	}, "notify", "incident", "silence-after", "2m")
}
