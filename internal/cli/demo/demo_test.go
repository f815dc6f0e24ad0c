package demo

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/history"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

var monday = time.Date(2025, time.March, 3, 0, 0, 0, 0, time.UTC)

// startFleet also returns the timeline of the fleet's episodes.
func startFleet(t *testing.T, now time.Time) (*Fleet, *incident.Timeline) {
	t.Helper()
	limits := seriesstore.Limits{TTL: time.Hour, MaxSeries: 1000, MaxSeriesPerResource: 1000}
	e, timeline := engine.New(kvtest.OpenTemporary(t), limits, NewRules(), prometheus.NewRegistry()), &incident.Timeline{}
	e.Hooks.LogEpisodes = func(_ context.Context, _ kv.Token, parts []incident.Episode) error {
		timeline.Add(parts)
		return nil
	}
	fleet, err := Start(t.Context(), e, now)
	if err != nil {
		t.Fatal(err)
	}
	return fleet, timeline
}

func checkCascade(t *testing.T, timeline *incident.Timeline, now time.Time) {
	t.Helper()
	incidents := slices.DeleteFunc(timeline.FindAllIncidents(), func(in *incident.Incident) bool {
		return !slices.ContainsFunc(in.Members, func(e incident.Episode) bool {
			return e.IsTrigger && e.LastMs >= now.Add(cascadeOffset).UnixMilli() && slices.Contains([]string{"postgres-1", "checkout", "payments", "kafka-1"}, e.Key.Resource)
		})
	})
	if len(incidents) != 1 {
		t.Fatalf("the cascade is %d incidents, expected 1", len(incidents))
	}
	if summary, suspect := incidents[0].Summarize(), incidents[0].RankSuspects()[0].Evidence.Key; summary.AlertCount < 7 || suspect.Resource != "postgres-1" {
		t.Errorf("the cascade has %d alerts and the suspect %s, expected 7 and postgres-1", summary.AlertCount, suspect)
	}
}

// getSnapshots returns them by resource and metric.
func getSnapshots(t *testing.T, f *Fleet) map[string]engine.Snapshot {
	t.Helper()
	all, _, err := f.engine.ListSeries(t.Context(), engine.Search{}, engine.Page{})
	if err != nil || len(all) != len(f.sources) {
		t.Fatalf("%d of %d series: %v", len(all), len(f.sources), err)
	}
	byName := map[string]engine.Snapshot{}
	for _, s := range all {
		byName[s.Key.Resource+" "+s.Key.Metric] = s
	}
	return byName
}

// countAlerts fails the test for an alert on a series without a fault in the last hour.
func countAlerts(t *testing.T, f *Fleet) (count int) {
	t.Helper()
	all := getSnapshots(t, f)
	for _, s := range f.sources {
		snapshot := all[s.resource+" "+s.name]
		if !snapshot.Firing {
			continue
		}
		count++
		var hasFault bool
		for ago := time.Duration(0); ago < time.Hour; ago += time.Minute {
			hasFault = hasFault || s.getFaultFactor(f.sentUntil.Sub(s.start)-ago) != 1
		}
		if !hasFault {
			t.Errorf("%s after the start, %s fires (%s) without a fault", f.sentUntil.Sub(s.start), s.key, snapshot.Alert.Reason)
		}
	}
	return count
}

func TestDemoShowsEachFeatureAtAnyStartTime(t *testing.T) {
	offsets := []time.Duration{
		20 * time.Minute, day + 9*time.Hour + 7*time.Minute + 11*time.Second, 3*day + 14*time.Hour + 33*time.Minute,
		4*day + 23*time.Hour + 58*time.Minute, 6*day + 4*time.Hour + 45*time.Minute,
	}
	if testing.Short() {
		offsets = offsets[:1]
	}
	for _, offset := range offsets {
		now := monday.Add(offset)
		t.Run(now.Format("Mon 15:04"), func(t *testing.T) {
			fleet, timeline := startFleet(t, now)
			checkCascade(t, timeline, now)
			all := getSnapshots(t, fleet)
			if count := countAlerts(t, fleet); count < 3 {
				t.Errorf("%d alerts are firing", count)
			}
			for name, period := range map[string]time.Duration{
				"web-4 " + cpu: day, "catalog " + requests: week, "reports " + cpu: time.Hour, "postgres-1 disk_read_bytes_total": day,
			} {
				if seasons := all[name].Verdict.Periods; !slices.Contains(seasons[:], uint32(period.Seconds())) {
					t.Errorf("%s has the seasons %v, and not %s", name, seasons, period)
				}
			}
			if s := all["backups snapshot_size_bytes"]; s.Verdict.Status != series.StatusLearning {
				t.Errorf("the slow series is %s", s.Verdict.Status)
			}
			for _, name := range []string{"ci-runner queue_wait_seconds", "redis-1 " + memory} {
				if s := all[name]; !s.IsSuppressed {
					t.Errorf("%s is not suppressed: %+v", name, s.Verdict)
				}
			}
			slots, err := fleet.engine.ReadHistory(t.Context(), all["search "+requests].Key)
			if err != nil || !slices.ContainsFunc(slots, func(s history.Slot) bool { return s.Alert && s.StartMs < now.Add(-2*day).UnixMilli() }) {
				t.Errorf("the outage of three days ago is not in the chart: %v", err)
			}
		})
	}
}

func TestRotationKeepsAlertsFiring(t *testing.T) {
	const checkCount, interval = 24, 25 * time.Minute
	fleet, _ := startFleet(t, monday.Add(2*day+10*time.Hour))
	for range checkCount {
		if err := fleet.sendUntil(t.Context(), fleet.sentUntil.Add(interval)); err != nil {
			t.Fatal(err)
		}
		if count := countAlerts(t, fleet); count == 0 || count > len(fleet.sources)/3 {
			t.Errorf("at %s, %d alerts are firing", fleet.sentUntil.Format(time.TimeOnly), count)
		}
	}
}

func TestSamplesDoNotDependOnWhenTheyAreFetched(t *testing.T) {
	whole, parts := newSources(monday), newSources(monday)
	var scripted int
	for i, s := range whole {
		scripted += len(s.scripted)
		samples := s.generateSamples(monday)
		if concatenated := append(parts[i].generateSamples(monday.Add(-day-time.Second)), parts[i].generateSamples(monday)...); !slices.Equal(samples, concatenated) {
			t.Errorf("%s differs", s.key)
		}
		isDecrease := func(j int) bool { return samples[j].Value < samples[j-1].Value }
		for j := 1; j < len(samples); j++ {
			if samples[j].TimeMs <= samples[j-1].TimeMs || strings.HasSuffix(s.name, "_total") && isDecrease(j) {
				t.Fatalf("%s goes from %+v to %+v", s.key, samples[j-1], samples[j])
			}
		}
	}
	if scripted != len(scriptedFaults) {
		t.Errorf("%d scripted faults name no series", len(scriptedFaults)-scripted)
	}
}
