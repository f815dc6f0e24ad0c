package alerting_test

import (
	"slices"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

func TestLatePointsAreNeitherSilenceNorStaleness(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		history := f.generateHistory("db")
		a.sendPoints(history, f.generateBreach("db"))
		a.sendPeriodically(10*time.Minute, func(string) []series.Point { return history[:1] }, "db")
		a.expectFiring("db")
		f.expectNotified("+db")
	}, "silence-after", "2m")
}

func TestFailingSourceIsNeitherSilenceNorStaleness(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
		f.isSourceDown.Store(true)
		advanceTime(10 * time.Minute)
		a.expectFiring("db")
		f.isSourceDown.Store(false)
		advanceTime(5 * time.Second)
		a.expectFiring("db silent")
	}, "silence-after", "2m")
}

func markBacklog(batches ...[]series.Point) []series.Point {
	points := slices.Concat(batches...)
	for i := range points {
		points[i].Maintenance |= series.Backlog
	}
	return points
}

func TestBacklogReportsOnlyAlertsThatStillFire(t *testing.T) {
	runFleetTest(t, func(_ *testing.T, f *fleet) {
		a := f.startPod()
		expectEvents := a.startWatcher()
		a.sendPoints(f.generateHistory("db"))
		a.sendPoints(markBacklog(f.generateBreach("db")))
		expectEvents()
		a.sendPoints(markBacklog(f.generateRecovery("db"), f.generateBreach("db")))
		expectEvents()
		a.sendPoints(f.generateBreach("db"))
		expectEvents("db")
		a.sendPoints(markBacklog(f.generateBreach("db")), f.generateBreach("db"))
		expectEvents()
		a.sendPoints(markBacklog(f.generateRecovery("db")))
		expectEvents("db: cleared")
		advanceTime(time.Minute)
		f.expectNotified("+db", "-db")
	})
}

// A deleted series that is sent again repeats its times, as one whose clock steps back does.
func TestRepeatedOpeningTimeIsAnotherAlert(t *testing.T) {
	runFleetTest(t, func(t *testing.T, f *fleet) {
		a := f.startPod()
		expectEvents, breach := a.startWatcher(), f.generateBreach("db")
		a.sendPoints(breach)
		expectEvents("db")
		requireNoError(t, a.engine.Delete(t.Context(), newKey("db")))
		advanceTime(time.Millisecond)
		a.sendPoints(breach)
		expectEvents("db: series gone", "db")
		advanceTime(time.Minute)
		expectEvents()
		if alerts := a.listAll(everything); len(alerts) != 2 || alerts[0].SinceMs != alerts[1].SinceMs || alerts[0].FormatID() == alerts[1].FormatID() {
			t.Errorf("got %+v", alerts)
		}
		f.expectNotified("+db")
	})
}

func TestSteppedClockNeitherEndsNorBlocksAlerts(t *testing.T) {
	for name, stepClock := range map[string]func(*fleet, *pod){
		"one point 9 minutes ahead": func(f *fleet, p *pod) {
			point := f.generateBreach("db")
			point[0].TimeMs += 9 * 60_000
			p.sendPoints(point)
		},
		"back 1 hour": func(f *fleet, _ *pod) { f.lastMs["db"] -= 3600_000 },
	} {
		t.Run(name, func(t *testing.T) {
			runFleetTest(t, func(t *testing.T, f *fleet) {
				f.stepMs = 30_000 // the interval of sendPeriodically
				f.lastMs["db"] = time.Now().UnixMilli() - 301*f.stepMs
				a := f.startPod()
				expectEvents := a.startWatcher()
				a.sendPoints(f.generateHistory("db"), f.generateBreach("db"))
				stepClock(f, a)
				a.sendPeriodically(12*time.Minute, f.generateBreach, "db")
				expectEvents("db")
				a.sendPeriodically(10*time.Minute, f.generateNormal, "db")
				a.expectFiring()
				a.sendPeriodically(time.Minute, f.generateBreach, "db")
				f.expectNotified("+db", "-db", "+db")
				if alerts := a.listAll(everything); len(alerts) != 2 {
					t.Errorf("got %+v", alerts)
				}
			}, "silence-after", "2m")
		})
	}
}
