package detect

import (
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// shiftClock makes each point arrive at its own time, with a timestamp that is off by getOffset seconds.
func (g *generator) shiftClock(getOffset signal) {
	g.edit = func(t float64, s *series.Sample) { s.ArrivalMs, s.TimeMs = s.TimeMs, s.TimeMs+int64(1000*getOffset(t)) }
}

func isEvaluated(v *series.Verdict) bool { return v.Status.IsAccepted() }

// senderScenarios are what real senders do to timestamps and counters.
var senderScenarios = []scenario{
	{"one timestamp from the future loses no point", func(g *generator) {
		g.rule.HardLimit.Max = 90
		g.shiftClock(newJob(forever, 2*hour, 15, 9*minute))
		g.run(g.drawFlat(), 3*hour, 15).expectAll(0, forever, "evaluated", isEvaluated).expectAll(0, forever, "firing", isAlertFiring)
	}},
	{"a clock that steps back is followed within three points", func(g *generator) {
		g.rule.HardLimit.Max = 150
		g.shiftClock(newJob(forever, 3*hour, forever/2, -hour))
		r := g.run(g.drawFlat().transformRange(3*hour, forever, set(200)), 4*hour, 15)
		r.expectAll(3*hour+30, forever, "evaluated", isEvaluated).expectAlert(3*hour, 31, ReasonHardLimit)
	}},
	{"a resent backlog stays late", func(g *generator) {
		arrivalMs := int64(mondayMs + 3*hour*1000)
		g.edit = func(_ float64, s *series.Sample) { arrivalMs += 20; s.ArrivalMs = arrivalMs }
		r := g.run(g.drawFlat(), 3*hour, 15)
		_, value, _ := r.series.GetLastPoint()
		r.times, r.verdicts = nil, nil
		r.send(constant(5), hour, 3*hour-15, 15).expectAll(0, forever, "late", hasStatus(series.StatusLate))
		_, after, _ := r.series.GetLastPoint()
		g.expect(after == value, "the last value changed from %g to %g", value, after)
	}},
	{"an HA pair's backlog gives one point a step", func(g *generator) {
		for _, g.kind = range []series.Kind{series.KindGauge, series.KindCounter} {
			for _, offset := range []float64{0, 1, 7, 14} {
				r, next, source := g.newReplay(), [2]float64{}, 0
				g.edit = func(_ float64, s *series.Sample) { s.Source, s.ArrivalMs = uint32(source), mondayMs+day*1000 }
				for ; min(next[0], next[1]) < 120*15; source = g.IntN(2) {
					end := min(next[source]+15*float64(2+g.IntN(20)), 120*15)
					shift := offset * float64(source)
					r.send(func(t float64) float64 { return 1e6 + 10*t }, next[source]+shift, end+shift, 15)
					next[source] = end
				}
				count := r.countVerdicts(-1, forever*2, isEvaluated)
				if !slices.IsSorted(r.times) {
					count = len(slices.DeleteFunc(r.verdicts, func(v series.Verdict) bool { return !isEvaluated(&v) }))
				}
				g.expect(count == 120, "%d of 120 points of a %v were evaluated at an offset of %g s", count, g.kind, offset)
			}
		}
	}},
	{"stale reads and a negative value leave a counter a counter", func(g *generator) {
		g.kind = series.KindLikelyCounter
		s := accumulate(g.drawFlat().transformRange(6*hour, forever, times(0.5)))
		s = s.transformRange(2*hour, minute, add(-7000)).transformRange(2*hour+20*minute, minute, add(-7000)).transformRange(3*hour, minute, set(-1))
		r := g.run(s, 7*hour, minute).expectNoAlert(0, 6*hour).expectAlert(6*hour, 10*minute)
		g.expect(r.series.GetSummary().ConfigVersion == 1, "the series restarted")
	}},
	{"a name that ends in _count may be a gauge or a counter", func(g *generator) {
		g.kind = series.KindLikelyGauge
		g.run(constant(12).transformRange(2*day, forever, set(0)), 2*day+hour, 30).expectNoAlert(0, 2*day).expectAlert(2*day, 2*minute)
		g.run(accumulate(g.drawFlat()), 5*hour, minute).expectNoAlert(0, forever).expectAll(15*minute, forever, "the rate", isNear(100, 12))
	}},
}

// userScenarios are what users and rollouts do to a series.
var userScenarios = []scenario{
	{"accepting a level is idempotent, and the alert stays ended", func(g *generator) {
		start := 9*day + 10*hour
		for name, s := range map[string]signal{
			"zero":  g.drawRequests(3000, getShopLoad, 0.03).transformRange(start, forever, set(0)),
			"half":  g.drawRequests(3000, getShopLoad, 0.03).transformRange(start, forever, times(0.4)),
			"noisy": g.drawFlat().plus(constant(300).plus(g.drawNoise(30)).transformRange(0, start, set(0))),
			"ramp":  g.drawFlat().plus(func(t float64) float64 { return 200 * min(max(t-start, 0)/(19*minute), 1) }),
		} {
			r := g.run(s, start+20*minute, minute).expectAll(start+10*minute, forever, "firing", isAlertFiring)
			r.series.AcceptLevel()
			once := r.series.AppendHot(nil)
			r.series.AcceptLevel()
			g.expect(slices.Equal(once, r.series.AppendHot(nil)), "%s: the second call changed the state", name)
			r.send(s, start+20*minute, start+week, minute).expectNoAlert(start+20*minute, forever)
		}
	}},
	{"feedback is bounded, counts once, can be undone, and hides no collapse", func(g *generator) {
		r := g.run(g.drawFlat(), 2*day, minute)
		before := r.getMeanWidth(2*day-hour, forever)
		for i := range 2 * MaxFeedbackCount {
			changed, err := r.series.AddFeedback(Feedback{TimeMs: int64(i / 2)})
			g.expect(err == nil && changed == (i%2 == 0), "label %d: changed=%t, error %v", i, changed, err)
		}
		_, err := r.series.AddFeedback(Feedback{TimeMs: mondayMs})
		factor := r.series.GetSensitivityFactor()
		g.expect(err != nil && factor > 0.3 && factor < 0.6, "error %v, factor %g", err, factor)
		r.send(g.drawFlat().transformRange(2*day+hour, forever, set(0)), 2*day, 2*day+2*hour, minute).expectAlert(2*day+hour, 3*minute)
		g.expect(math.Abs(r.getMeanWidth(2*day, 2*day+hour)*factor/before-1) < 0.3, "the band did not widen by 1/%g", factor)
		for _, label := range r.series.ListFeedback() {
			r.series.DeleteFeedback(label.TimeMs)
		}
		g.expect(r.series.GetSensitivityFactor() == 1, "deleting the labels left a factor")
	}},
	{"a pod that inherits a model alerts only if it is born slow", func(g *generator) {
		donor := g.run(g.drawDaily(), 4*day, minute).series
		for _, c := range []struct{ factor, warmUp float64 }{{1, 0}, {1.4, 0}, {1, 4}, {2, 0}, {3, 3}} {
			r := g.newReplay()
			g.expect(r.series.InheritModel(donor, &g.rule), "nothing was inherited")
			r.send(g.drawDaily().multiply(func(t float64) float64 { return c.factor + c.warmUp*math.Exp((4*day-t)/(2*minute)) }), 4*day, 4*day+5*hour, minute)
			if r.expectAll(0, forever, "scored", hasStatus(series.StatusScored)); c.factor < 2 {
				r.expectNoAlert(0, forever)
			} else {
				r.expectAll(4*day+4*minute, forever, "firing", isAlertFiring)
			}
		}
	}},
}
