package detect

import (
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

var (
	firstSeed = flag.Uint64("first-seed", 0, "the first seed of the noise")
	seedCount = flag.Uint64("seeds", 5, "how many seeds each scenario runs with")
)

// minPassRate is the fraction of the seeds with which each scenario must pass.
const minPassRate = 0.8

func TestScenarios(t *testing.T) {
	if testing.Short() {
		t.Skip("the detector has no concurrency for the race detector, which runs with -short, to check")
	}
	for _, s := range slices.Concat(incidentScenarios, seasonScenarios, quietScenarios, workloadScenarios, aftermathScenarios, intakeScenarios,
		ruleScenarios, editScenarios, blindnessScenarios, calendarScenarios, trafficScenarios, senderScenarios, userScenarios) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			passCount := 0.0
			for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
				g := newGenerator(seed)
				if s.run(g); len(g.failures) == 0 {
					passCount++
				}
				for _, failure := range g.failures {
					t.Logf("seed %d: %s", seed, failure)
				}
			}
			if passCount < minPassRate*float64(*seedCount) {
				t.Errorf("%g of %d seeds pass", passCount, *seedCount)
			}
		})
	}
}

func hasStatus(status series.Status) func(*series.Verdict) bool {
	return func(v *series.Verdict) bool { return v.Status == status }
}

func hasReason(reason series.Reason) func(*series.Verdict) bool {
	return func(v *series.Verdict) bool { return v.Reason == reason }
}

func isNear(expected, tolerance float64) func(*series.Verdict) bool {
	return func(v *series.Verdict) bool { return math.Abs(v.Observed-expected) <= tolerance }
}

var intakeScenarios = []scenario{
	{"there is a band within 70 points, and progress until then", func(g *generator) {
		r := g.run(g.drawFlat(), 2*hour, minute).expectAll(0, 30*minute, "learning", hasStatus(series.StatusLearning))
		r.expectAll(70*minute, forever, "scored", hasStatus(series.StatusScored))
		for i, v := range r.verdicts[1:] {
			g.expect(v.Progress >= r.verdicts[i].Progress && (v.Progress == 1) == (v.Status == series.StatusScored), "point %d: progress %v", i+1, v.Progress)
		}
	}},
	{"a resend gets its verdict again, and a late point none", func(g *generator) {
		r := g.run(g.drawFlat().transformRange(3*hour, minute, set(900)), 3*hour+minute, minute)
		expected, before := r.verdicts[len(r.verdicts)-1], r.series.AppendHot(nil)
		g.expect(expected.Opened, "no alert opened")
		expected.Status, expected.Opened = series.StatusDuplicate, false
		r.send(constant(5), 3*hour, 3*hour+1, 1).send(constant(5), hour, hour+1, 1)
		again, late := r.verdicts[len(r.verdicts)-2], r.verdicts[len(r.verdicts)-1]
		g.expect(again == expected, "resend got %+v, expected %+v", again, expected)
		g.expect(late.Status == series.StatusLate, "late point is %v", late.Status)
		g.expect(slices.Equal(before, r.series.AppendHot(nil)), "state changed")
	}},
	{"a counter is judged by its rate, through resets", func(g *generator) {
		g.kind = series.KindCounter
		sum := 1e9
		counter := func(t float64) float64 {
			switch t {
			case 5 * hour:
				sum = 0 // just after a scrape
			case 6 * hour:
				sum = -550 // just before one
			}
			sum += 600 + g.drawNoise(10)(t) + newJob(week, 8*hour, hour, 4000)(t)
			return sum
		}
		r := g.run(counter, 9*hour, minute).expectNoAlert(0, 8*hour).expectAlert(8*hour, minute)
		r.expectAll(minute, 6*hour, "about 10 a second", isNear(10, 1)).expectAll(6*hour, 6*hour+1, "skipped", hasReason(ReasonCounterReset))
	}},
	{"a new epoch is a reset even if the counter is higher", func(g *generator) {
		g.kind = series.KindCounter
		g.edit = func(t float64, s *series.Sample) {
			if t >= 4*hour {
				s.Epoch, s.Value = 7, s.Value+1e9
			}
		}
		g.run(accumulate(g.drawFlat()), 5*hour, minute).expectNoAlert(0, forever).expectAll(4*hour+minute, forever, "the rate", isNear(100, 12))
	}},
	{"a gauge that is named like a counter turns into a gauge", func(g *generator) {
		g.kind = series.KindLikelyCounter
		for _, level := range []float64{100, -100} {
			g.run(constant(level).plus(g.drawNoise(2)), 5*hour, minute).expectNoAlert(0, forever).expectAll(20*minute, forever, "the value", isNear(level, 12))
		}
	}},
	{"a counter that restarts every hour stays a counter", func(g *generator) {
		g.kind = series.KindLikelyCounter
		g.run(func(t float64) float64 { return 3 * (math.Mod(t, hour) + minute) }, day, minute).expectNoAlert(0, forever).expectAll(2*hour, forever, "the rate", isNear(3, 0.01))
	}},
	{"a mean skips intervals with no observations", func(g *generator) {
		g.kind = series.KindMean
		sum, count := 0.0, 0.0
		g.edit = func(t float64, s *series.Sample) {
			if math.Mod(t, 10*minute) != 0 {
				sum, count = sum+20*s.Value, count+20
			}
			s.Value, s.Count = sum, count
		}
		r := g.run(g.drawFlat().transformRange(5*hour+minute, 5*minute, times(9)), 6*hour, minute).expectAlert(5*hour+minute, 1).expectNoAlert(5*hour+15*minute, forever)
		r.expectAll(4*hour, 4*hour+1, "skipped", hasReason(ReasonNoObservations)).expectAll(4*hour+minute, 4*hour+10*minute, "the mean", isNear(100, 12))
	}},
	{"one of an HA pair is followed, and the other takes over quietly", func(g *generator) {
		g.kind = series.KindCounter
		r, source := g.newReplay(), uint32(0)
		g.edit = func(_ float64, s *series.Sample) { s.Source = source }
		counters := [2]signal{accumulate(g.drawFlat()), accumulate(g.drawFlat()).transformRange(0, forever, add(5e6))}
		for t := 0.0; t < 6*hour; t += 15 {
			for source = range 2 {
				// From the third hour on, the replicas take turns to be down for ten minutes.
				if at := t + 7*float64(source); t < 3*hour || uint32(t/(10*minute))%2 == source {
					r.send(counters[source], at, at+1, 1)
				}
			}
		}
		r.expectNoAlert(0, forever)
		g.expect(r.countVerdicts(0, 3*hour, hasReason(ReasonOtherSource)) == 3*hour/15, "the second replica was not always skipped")
		g.expect(r.countVerdicts(3*hour, forever, hasStatus(series.StatusScored)) > 0.85*3*hour/15, "too few points were judged after takeovers")
	}},
}

var ruleScenarios = []scenario{
	{"pods on old and new rules do not reset each other", func(g *generator) {
		berlin, _ := time.LoadLocation("Europe/Berlin")
		g.edit = func(t float64, s *series.Sample) {
			g.rule.Zone = time.UTC
			if t >= 4*day && (t >= 5*day || g.IntN(2) == 0) {
				g.rule.Zone = berlin
			}
			if t >= 6*day && (t >= 6*day+2*hour || g.IntN(2) == 0) {
				s.Kind = series.KindCounter
			}
		}
		r := g.run(g.drawDaily(), 6*day+2*hour, minute).expectNoAlert(0, forever).expectSeasons(6*day+2*hour, day)
		g.expect(r.series.GetSummary().ConfigVersion == 1, "started over during the rollout")
		got := r.send(accumulate(g.drawFlat()), 6*day+2*hour, 6*day+5*hour, minute).series.GetSummary()
		g.expect(got.ConfigVersion == 2 && got.Kind == series.KindCounter && got.Seasons == nil, "after the rollout: %+v", got)
	}},
	{"direction up ignores a fall", func(g *generator) {
		g.rule.Direction = series.DirectionUp
		r := g.run(g.drawFlat().transformRange(day, 15*minute, set(10)).transformRange(day+3*hour, 15*minute, set(200)), day+4*hour, minute)
		r.expectNoAlert(0, day+3*hour).expectAlert(day+3*hour, 3*minute).expectAll(day, day+15*minute, "unscored", func(v *series.Verdict) bool { return v.Score == 0 })
	}},
	{"the end of a fall that is ignored is no rise", func(g *generator) {
		g.rule.Direction = series.DirectionUp
		for _, length := range []float64{3 * minute, 15 * minute, 5 * hour} {
			s := g.drawFlat().transformRange(3*day, length, set(10)).transformRange(3*day+length+3*hour, 15*minute, set(200))
			g.run(s, 4*day, minute).expectNoAlert(0, 3*day+length+3*hour).expectAlert(3*day+length+3*hour, 3*minute)
		}
	}},
	{"floors are in plain units", func(g *generator) {
		s := g.drawDaily().transformRange(4*day+14*hour, 30*minute, times(1.13)).transformRange(5*day+14*hour, 30*minute, times(1.35))
		g.rule.MinRelativeDeviation = 0.2
		g.run(s, 6*day, minute).expectNoAlert(0, 5*day).expectAlert(5*day+14*hour, 20*minute)
		g.rule.MinRelativeDeviation, g.rule.MinAbsoluteDeviation = 0, 70
		g.run(s, 6*day, minute).expectNoAlert(0, forever)
	}},
	{"the band keeps inside the range, and sensitivity narrows it", func(g *generator) {
		plain := g.run(g.drawFlat(), day, minute).getMeanWidth(12*hour, day)
		g.rule.Sensitivity = 2
		keen := g.run(g.drawFlat(), day, minute).getMeanWidth(12*hour, day)
		g.expect(math.Abs(keen/plain-0.5) < 0.1, "widths are %.3g and %.3g", plain, keen)
		g.rule.Sensitivity, g.rule.Range = 1, series.Bounds{Min: 0, Max: 101.3}
		r := g.run(g.drawFlat().transformRange(0, forever, func(v float64) float64 { return min(v, 101.3) }), day, minute)
		r.expectAll(2*hour, forever, "in range", func(v *series.Verdict) bool { return v.Upper == 101.3 })
	}},
	{"a breach inside the band is gated, and one outside it alerts", func(g *generator) {
		g.rule.Threshold.Max = 130
		r := g.run(g.drawDaily().transformRange(5*day+14*hour, 20*minute, add(25)), 6*day, minute).expectNoAlert(day, 5*day+14*hour)
		r.expectAll(4*day+13*hour, 4*day+15*hour, "gated", func(v *series.Verdict) bool { return v.Gated && v.Reason == ReasonGated })
		r.expectAlert(5*day+14*hour, 2*minute, ReasonThreshold)
		g.run(constant(140), 10*minute, minute).expectAlert(0, 1, ReasonThreshold).expectAll(0, forever, "firing", isAlertFiring)
	}},
	{"a hard limit is never learned as normal", func(g *generator) {
		g.rule.HardLimit.Max = 150
		r := g.run(g.drawFlat().transformRange(day, 3*day, add(100)), 5*day, minute).expectAlert(day, 1, ReasonHardLimit)
		r.expectAll(day, 4*day, "firing", isAlertFiring).expectNoAlert(4*day+10*minute, forever).expectMaxAlerts(1, 0, forever)
	}},
	{"an alert waits for FireAfter and ClearAfter", func(g *generator) {
		g.rule.FireAfter, g.rule.ClearAfter = 10*time.Minute, 30*time.Minute
		r := g.run(g.drawFlat().transformRange(day, 5*minute, add(100)).transformRange(2*day, 20*minute, add(100)), 3*day, minute)
		r.expectNoAlert(0, 2*day+10*minute).expectAll(day+2*minute, day+5*minute, "pending", hasReason(ReasonPending))
		r.expectAll(2*day+10*minute, 2*day+49*minute, "firing", isAlertFiring).expectNoAlert(2*day+hour, forever)
	}},
	{"fault that outlasts a maintenance window alerts when it ends", func(g *generator) {
		g.edit = func(t float64, s *series.Sample) {
			if day <= t && t < day+hour {
				s.Maintenance = series.NoAlert
			}
		}
		r := g.run(g.drawFlat().transformRange(day+10*minute, 2*hour, set(0)), 2*day, minute).expectNoAlert(0, day+hour).expectAlert(day+hour, 1, ReasonDip)
		r.expectAll(day+15*minute, day+hour, "in maintenance", hasReason(ReasonMaintenance))
	}},
}

var editScenarios = []scenario{
	{"the new normal ends the alert", func(g *generator) {
		s := g.drawDaily().transformRange(4*day+9*hour, forever, add(120))
		r := g.run(s, 4*day+10*hour, minute).expectAll(4*day+9*hour+5*minute, forever, "firing", isAlertFiring)
		r.series.AcceptLevel()
		_, stillFiring := r.series.GetAlert()
		r.send(s, 4*day+10*hour, 7*day, minute).expectNoAlert(4*day+10*hour, forever)
		g.expect(!stillFiring && r.countVerdicts(4*day+10*hour, forever, isAnomalous) == 0, "the level was not taken for normal")
	}},
	{"losing the cold part is quiet", func(g *generator) {
		for _, s := range []signal{g.drawFlat(), g.drawDaily().plus(newWave(2*hour, 30))} {
			r := g.run(s, 4*day+7*hour, minute)
			r.series.ResetCold()
			r.send(s.transformRange(8*day, 10*minute, add(200)), 4*day+7*hour, 9*day, minute).expectNoAlert(4*day, 8*day).expectAlert(8*day, 3*minute)
		}
	}},
	{"history gives a young or new series a weekly band", func(g *generator) {
		for _, c := range []struct{ historyStep, liveFor float64 }{{5 * minute, 20 * minute}, {hour, 20 * minute}, {5 * minute, 0}, {hour, 0}} {
			now := 4*week + 4*day + 22*hour
			s := g.drawWeekly().transformRange(now+16*hour, 10*minute, set(0))
			trained := g.run(s, now-c.liveFor/2, c.historyStep).series
			g.edit = func(_ float64, s *series.Sample) { s.Source = 9 }
			r := g.newReplay().send(s, now-c.liveFor, now, 15)
			g.expect(r.series.MergeModel(trained, &g.rule), "the graft changed nothing")
			g.expect(!r.series.MergeModel(trained, &g.rule), "the second graft changed something")
			r.send(s, now, now+day, 15).expectSeasons(now+1, day, week).expectAll(now, forever, "scored", hasStatus(series.StatusScored))
			r.expectNoAlert(now, now+16*hour).expectAlert(now+16*hour, 3*minute)
			g.expect(!r.series.MergeModel(g.run(s, week, hour).series, &g.rule), "a shorter history replaced a longer one")
			g.edit = nil
		}
	}},
	{"a counter's live rate is noisier than its history", func(g *generator) {
		g.kind = series.KindCounter
		counter := func(step float64) signal { return accumulate(constant(100).plus(g.drawNoise(60 / math.Sqrt(step)))) }
		r := g.newReplay()
		r.series.MergeModel(g.run(counter(30*minute), 2*week, 30*minute).series, &g.rule)
		r.send(counter(15), 2*week, 2*week+day, 15).expectNoAlert(0, forever)
		g.expect(r.countVerdicts(0, forever, isAnomalous) <= 2, "%d anomalies", r.countVerdicts(0, forever, isAnomalous))
	}},
	{"the forecast holds what comes, and changes nothing", func(g *generator) {
		s := g.drawWeekly()
		g.expect(g.run(s, 10*minute, minute).series.Forecast(&g.rule, []int64{mondayMs}) == nil, "a forecast while learning")
		r := g.run(s, 4*week+4*day+12*hour, 5*minute)
		before := r.series.AppendCold(r.series.AppendHot(nil))
		for t := 4*week + 4*day + 12*hour; t < 4*week+6*day; t += 35 * minute {
			band, value := r.series.Forecast(&g.rule, []int64{mondayMs + int64(t*1000)})[0], s(t)
			g.expect(band.Lower <= value && value <= band.Upper && math.Abs(band.Expected-value) < 12, "%s: %.4g in %.4g", formatTime(t), value, band)
		}
		g.expect(slices.Equal(before, r.series.AppendCold(r.series.AppendHot(nil))), "state changed")
	}},
}
