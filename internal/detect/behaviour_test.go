package detect

import (
	"math"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

// scenario is something that operators meet, and what they expect of it.
type scenario struct {
	name string
	run  func(g *generator)
}

var incidentScenarios = []scenario{
	{"an outage is one alert, with no echo", func(g *generator) {
		r := g.run(g.drawDaily().transformRange(9*day+12*hour, 3*hour, times(0.2)), 12*day, minute)
		r.expectNoAlert(0, 9*day+12*hour).expectAlert(9*day+12*hour, 3*minute, ReasonDip)
		r.expectAll(9*day+12*hour+5*minute, 9*day+15*hour, "firing", isAlertFiring).expectNoAlert(9*day+15*hour+10*minute, forever)
	}},
	{"half the traffic gone for six hours stays an alert", func(g *generator) {
		r := g.run(g.drawDaily().transformRange(5*day+10*hour, 6*hour, times(0.5)), 7*day, minute)
		r.expectAll(5*day+10*hour+10*minute, 5*day+16*hour, "firing", isAlertFiring).expectNoAlert(5*day+17*hour, forever)
	}},
	{"the same incident alerts again, and leaves the band as it was", func(g *generator) {
		r := g.run(g.drawDaily().transformRange(6*day+10*hour, 4*hour, add(150)).transformRange(11*day+10*hour, 4*hour, add(150)), 13*day, minute)
		r.expectAlert(6*day+10*hour, 5*minute).expectAlert(11*day+10*hour, 5*minute).expectMaxAlerts(2, 0, forever)
		before, after := r.getMeanWidth(5*day, 6*day), r.getMeanWidth(10*day, 11*day)
		g.expect(after < 1.22*before, "the band grew from %.3g to %.3g", before, after)
	}},
	{"a third outage in a day still alerts", func(g *generator) {
		s := g.drawDaily()
		for _, at := range []float64{9 * hour, 12 * hour, 15 * hour} {
			s = s.transformRange(4*day+at, 20*minute, times(0.1))
		}
		g.run(s, 5*day, minute).expectAlert(4*day+12*hour, 3*minute).expectAlert(4*day+15*hour, 5*minute)
	}},
	{"a smaller incident after a huge one alerts", func(g *generator) {
		s := g.drawFlat().transformRange(3*day, 20*minute, times(50)).transformRange(4*day+5*hour, 20*minute, add(60))
		g.run(s, 5*day, minute).expectAlert(3*day, minute).expectAlert(4*day+5*hour, 10*minute)
	}},
	{"a short rise at the daily peak alerts", func(g *generator) {
		g.run(g.drawDaily().transformRange(5*day+14*hour, 15*minute, add(40)), 6*day, minute).expectAlert(5*day+14*hour, 10*minute)
	}},
	{"daytime traffic at night alerts", func(g *generator) {
		g.run(g.drawDaily().transformRange(5*day+2*hour, 30*minute, add(40)), 6*day, minute).expectAlert(5*day+2*hour, 10*minute)
	}},
	{"a second spike is seen", func(g *generator) {
		r := g.run(g.drawFlat().transformRange(day, minute, set(300)).transformRange(day+2*minute, minute, set(300)), day+3*minute, minute)
		g.expect(r.countVerdicts(day, forever, isAnomalous) == 2 && r.countVerdicts(day+minute, day+2*minute, isAnomalous) == 0, "expected spike, normal, spike")
	}},
	{"a tenfold spike alerts at once, even in the first minutes", func(g *generator) {
		g.run(g.drawFlat().transformRange(150, 1, times(10)), 300, second).expectNoAlert(0, 150).expectAlert(150, 1, ReasonSpike)
		g.run(constant(100).transformRange(150*minute, minute, times(10)), 3*hour, minute).expectAlert(150*minute, 1, ReasonSpike)
	}},
	{"a lasting shift is one alert, is accepted, and may be undone", func(g *generator) {
		r := g.run(g.drawFlat().transformRange(5*day, 2*day, add(100)), 8*day, minute)
		r.expectAlert(5*day, 3*minute).expectMaxAlerts(1, 0, forever).expectSeasons(7 * day)
		r.expectAll(6*day+hour, 7*day, "settled", func(v *series.Verdict) bool { return !v.Alert && math.Abs(v.Expected-200) < 5 })
		g.expect(r.countVerdicts(5*day, 7*day, func(v *series.Verdict) bool { return v.Reason == ReasonAccepted }) == 1, "acceptance was not reported")
	}},
	{"a shift in seasonal traffic has no echo", func(g *generator) {
		r := g.run(g.drawDaily().transformRange(6*day+9*hour, forever, add(80)), 12*day, minute)
		r.expectAlert(6*day+9*hour, 5*minute).expectMaxAlerts(1, 0, forever).expectNoAlert(8*day, forever).expectSeasons(12*day, day)
	}},
	{"traffic that doubles for good settles down", func(g *generator) {
		g.run(g.drawDaily().transformRange(6*day+9*hour, forever, times(2)), 13*day, minute).expectMaxAlerts(2, 0, forever).expectNoAlert(9*day, forever)
	}},
	{"a service that gets its first traffic is one alert", func(g *generator) {
		s := constant(3000).plus(g.drawNoise(150)).plus(g.drawAutoregressive(0.99, 30)).transformRange(0, 3*day, set(0))
		r := g.run(s, 6*day, minute).expectAlert(3*day, 5*minute).expectMaxAlerts(2, 0, forever)
		g.expect(r.countVerdicts(3*day+14*hour, forever, isAnomalous) < 10, "%d anomalies after the shift", r.countVerdicts(3*day+14*hour, forever, isAnomalous))
	}},
	{"small steps at each deploy stop paging", func(g *generator) {
		level := 0.0
		deploys := func(t float64) float64 {
			if math.Mod(t, 7*hour) == 0 {
				level = 30 * g.Float64()
			}
			return level
		}
		r := g.run(g.drawFlat().plus(deploys), 14*day, minute).expectMaxAlerts(5, 5*day, forever)
		g.expect(r.countVerdicts(0, forever, isAlertFiring) < 8*60, "firing for %d minutes", r.countVerdicts(0, forever, isAlertFiring))
	}},
	{"flapping is not an alert each time", func(g *generator) {
		flaps := newJob(16*minute, 0, 3*minute, -90).transformRange(0, 3*day, set(0)).transformRange(3*day+4*hour, forever, set(0))
		g.run(g.drawFlat().plus(flaps), 4*day, minute).expectAlert(3*day, 3*minute).expectMaxAlerts(3, 0, forever)
	}},
	{"habitual spikes stop paging until something new happens", func(g *generator) {
		spikes := func(float64) float64 {
			if g.Float64() < 1.0/400 {
				return 150 + 50*g.Float64()
			}
			return 0
		}
		r := g.run(g.drawFlat().plus(spikes).transformRange(10*day, minute, add(1500)).transformRange(11*day, hour, add(170)), 12*day, minute)
		r.expectMaxAlerts(2, 4*day, 10*day).expectAlert(10*day, minute).expectAlert(11*day, 20*minute)
	}},
	{"a ramp is not followed, and its end is no alert", func(g *generator) {
		for _, c := range []struct{ rise, factor, noise float64 }{{8 * minute, 7, 7}, {5 * minute, 2.9, 5}, {3 * minute, 0.35, 3}, {3 * hour, 1.7, 0.5}} {
			start, end := 3*day+5*hour, 3*day+6*hour+c.rise
			base := constant(100).plus(g.drawNoise(c.noise)).plus(g.drawAutoregressive(0.98, c.noise/10))
			ramp := func(t float64) float64 {
				if t < start || t >= end {
					return base(t)
				}
				return base(t) * (1 + (c.factor-1)*min((t-start)/c.rise, 1))
			}
			r := g.run(ramp, 3*day+14*hour, 15).expectNoAlert(0, start).expectAlert(start, c.rise+5*minute).expectMaxAlerts(1, 0, forever)
			r.expectAll(start+c.rise+5*minute, end, "firing", isAlertFiring).expectNoAlert(end+10*minute, forever)
		}
	}},
	{"a slow leak alerts", func(g *generator) {
		leak := func(t float64) float64 { return max(t-5*day, 0) / hour }
		g.run(g.drawFlat().plus(leak), 9*day, minute).expectNoAlert(0, 5*day).expectAlert(5*day, day).expectMaxAlerts(2, 0, forever)
	}},
	{"a stuck sensor alerts as frozen", func(g *generator) {
		r := g.run(g.drawFlat().transformRange(3*day, 5*hour, set(100.5)), 4*day, minute)
		r.expectAlert(3*day, hour, ReasonFrozen).expectMaxAlerts(1, 0, forever).expectNoAlert(3*day+6*hour, forever)
	}},
	{"three times the noise is one alert", func(g *generator) {
		r := g.run(g.drawFlat().plus(g.drawNoise(6).transformRange(0, 4*day, set(0))), 7*day, minute)
		r.expectAlert(4*day, 2*hour).expectMaxAlerts(2, 0, forever).expectNoAlert(5*day, forever)
	}},
	{"a constant ignores a tiny change, but not a doubling", func(g *generator) {
		s := constant(1000).transformRange(2*day, 10*minute, set(1001)).transformRange(2*day+2*hour, 10*minute, set(2000))
		g.run(s, 3*day, minute).expectNoAlert(0, 2*day+2*hour).expectAlert(2*day+2*hour, 3*minute)
	}},
	{"a target that goes down alerts", func(g *generator) {
		g.run(constant(1).transformRange(hour, 20*minute, set(0)), 2*hour, 15).expectAlert(hour, minute, ReasonDip).expectMaxAlerts(1, 0, forever)
	}},
	{"errors on an all-zero series alert", func(g *generator) {
		g.run(constant(0).transformRange(2*day, 10*minute, set(50)), 3*day, minute).expectNoAlert(0, 2*day).expectAlert(2*day, 5*minute).expectNoAlert(2*day+hour, forever)
	}},
	{"a burst among sparse counts alerts", func(g *generator) {
		r := g.run(g.drawPoisson(0.5).transformRange(4*day, 10*minute, add(25)), 5*day, minute).expectNoAlert(day, 4*day).expectAlert(4*day, 5*minute)
		r.expectAll(day, forever, "above zero", func(v *series.Verdict) bool { return v.Lower >= 0 })
	}},
	{"ripples are not anomalous in a series of huge bursts", func(g *generator) {
		s := constant(0).transformRange(hour, minute, set(0.1)).transformRange(9*day, minute, set(3)).transformRange(10*day, minute, set(900))
		for _, at := range []float64{1.1 * day, 3.3 * day, 5.5 * day, 7.7 * day} {
			s = s.transformRange(at, 5*minute, set(500))
		}
		r := g.run(s, 11*day, minute)
		g.expect(r.countVerdicts(8*day, 10*day, isAnomalous) == 0 && r.countVerdicts(10*day, forever, isAnomalous) > 0, "expected only the burst flagged")
	}},
	{"one wild value leaves no trace", func(g *generator) {
		for _, at := range []float64{0, 10 * minute, day} {
			r := g.run(g.drawFlat().transformRange(at, minute, set(1e308)).transformRange(3*day, 10*minute, add(60)), 3*day+hour, minute)
			r.expectAlert(3*day, 10*minute)
			g.expect(r.getMeanWidth(2*day+2*hour, 3*day-2*hour) < 40, "the band is %.3g wide after a wild value at %s", r.getMeanWidth(2*day+2*hour, 3*day-2*hour), formatTime(at))
		}
	}},
	{"magnitude does not matter", func(g *generator) {
		for _, scale := range []float64{1e-200, -1e-9, 1e15, 1e200} {
			s := g.drawDaily().transformRange(4*day+14*hour, 15*minute, add(60)).transformRange(0, forever, times(scale))
			g.run(s, 5*day, 5*minute).expectNoAlert(3*day, 4*day+14*hour).expectAlert(4*day+14*hour, 15*minute).expectSeasons(4*day, day)
		}
	}},
}

var seasonScenarios = []scenario{
	{"a day is found within three, at any step", func(g *generator) {
		for _, step := range []float64{15, minute, 5 * minute, hour} {
			r := g.run(g.drawDaily().transformRange(6*day+12*hour, 2*hour, times(0.4)), 7*day, step)
			r.expectSeasons(3*day, day).expectNoAlert(0, 6*day+12*hour).expectAlert(6*day+12*hour, 2*step+5*minute)
		}
	}},
	{"weekends are quiet within three weeks, and a dead Saturday is not", func(g *generator) {
		r := g.run(g.drawWeekly().transformRange(26*day+14*hour, hour, set(0)), 27*day, 5*minute)
		r.expectSeasons(3*week, day, week).expectNoAlert(3*week, 26*day+14*hour).expectAlert(26*day+14*hour, 15*minute)
	}},
	{"office hours on workdays only", func(g *generator) {
		office := func(t float64) float64 { return newJob(day, 8.5*hour, 9*hour, 200)(t) * newJob(week, 0, 5*day, 1)(t) }
		r := g.run(g.drawFlat().plus(office).transformRange(30*day+11*hour, hour, set(100)), 31*day, 5*minute)
		r.expectNoAlert(3*week, 30*day+11*hour).expectAlert(30*day+11*hour, 20*minute)
	}},
	{"a weekly backup stops paging", func(g *generator) {
		g.run(g.drawDaily().plus(newJob(week, 6*day+3*hour, 40*minute, 300)), 6*week, 5*minute).expectNoAlert(3*week, forever)
	}},
	{"a nightly job is normal only at night", func(g *generator) {
		r := g.run(g.drawFlat().plus(newJob(day, 2*hour, 15*minute, 400)).transformRange(9*day+14*hour, 15*minute, add(400)), 10*day, minute)
		r.expectNoAlert(4*day, 9*day+14*hour).expectAlert(9*day+14*hour, 10*minute)
	}},
	{"a nightly job that starts at no fixed minute stops paging", func(g *generator) {
		s := g.drawFlat()
		for d := 0.0; d < 16*day; d += day {
			s = s.transformRange(d+2*hour+30*minute*g.Float64(), 12*minute, add(300))
		}
		g.run(s, 16*day, minute).expectMaxAlerts(2, week, forever)
	}},
	{"a new nightly job is learned", func(g *generator) {
		g.run(g.drawDaily().plus(newJob(day, 2*hour+2*minute, 22*minute, 300).transformRange(0, 6*day, set(0))), 15*day, minute).expectAlert(6*day+2*hour, 10*minute).expectNoAlert(10*day, forever)
	}},
	{"a nightly job that does not run alerts", func(g *generator) {
		g.run(newJob(day, 3*hour, 10*minute, 50).transformRange(18*day, day, set(0)), 19*day, minute).expectNoAlert(5*day, 18*day).expectAlert(18*day+3*hour, 10*minute)
	}},
	{"cron jobs are found and quiet", func(g *generator) {
		for _, c := range []struct{ period, length, step float64 }{{5 * minute, 15, 15}, {15 * minute, 2 * minute, minute}, {hour, 3 * minute, 30}} {
			r := g.run(g.drawFlat().plus(newJob(c.period, 0, c.length, 200)).transformRange(2*day+7*minute, 2*minute, add(200)), 2*day+hour, c.step)
			r.expectSeasons(day, c.period).expectSeasons(2*day, c.period).expectNoAlert(8*hour, 2*day).expectAlert(2*day+7*minute, 2*minute)
		}
	}},
	{"an hourly job on top of daily traffic", func(g *generator) {
		r := g.run(g.drawDaily().plus(newJob(hour, 10*minute, 4*minute, 80).transformRange(8*day, 2*hour, set(0))), 9*day, minute)
		r.expectSeasons(8*day, hour, day).expectNoAlert(day, 8*day).expectAlert(8*day, 2*hour)
	}},
	{"a period off the calendar is found, and a missing crest seen", func(g *generator) {
		for _, period := range []float64{100 * minute, 47.3 * minute, 3 * hour} {
			at := math.Floor(5*day/period) * period
			r := g.run(g.drawFlat().plus(newWave(period, 40).transformRange(at+0.1*period, 0.4*period, set(0))), at+period, minute)
			r.expectSeasons(at, period).expectNoAlert(2*day, at).expectAlert(at, period)
		}
	}},
	{"sawtooth memory seldom pages, until it stops falling", func(g *generator) {
		heap := 200.0
		collected := func(t float64) float64 {
			if heap += 3 + 2*g.Float64(); heap > 500+50*g.Float64() && t < 4*day {
				heap = 200
			}
			return heap
		}
		g.run(collected, 4*day+6*hour, minute).expectMaxAlerts(3, day, 4*day).expectAlert(4*day, 4*hour)
	}},
	{"the band follows the time of day", func(g *generator) {
		loud := func(t float64) float64 { return newJob(day, 8*hour, 12*hour, 8)(t) * g.NormFloat64() }
		r := g.run(g.drawFlat().plus(loud), 9*day, minute).expectNoAlert(2*day, forever)
		night, noon := r.getMeanWidth(8*day+hour, 8*day+6*hour), r.getMeanWidth(8*day+10*hour, 8*day+18*hour)
		g.expect(noon > 1.6*night, "the band is %.3g wide at night and %.3g at noon", night, noon)
	}},
	{"a clock change is quiet", func(g *generator) {
		g.rule.Zone, _ = time.LoadLocation("Europe/Berlin")
		office := func(t float64) float64 {
			_, offset := time.UnixMilli(mondayMs + int64(t*1000)).In(g.rule.Zone).Zone()
			return newJob(day, 9*hour, 8*hour, 200)(t + float64(offset))
		}
		r := g.newReplay().send(g.drawFlat().plus(office), 15*day, 31*day, 5*minute).expectNoAlert(20*day, forever)
		r.expectAll(26*day, forever, "on time", func(v *series.Verdict) bool { return math.Abs(v.Observed-v.Expected) < 20 })
	}},
	{"noise, random walks and blips have no season", func(g *generator) {
		for _, step := range []float64{5 * minute, hour} {
			g.run(g.drawFlat(), 3*week, step).expectSeasons(3*week).expectNoAlert(0, forever)
			g.run(constant(1000).plus(g.drawAutoregressive(1, 2)), 3*week, step).expectSeasons(3*week).expectMaxAlerts(2, 0, forever)
		}
		r := g.run(constant(0).transformRange(3*day+12*hour, minute, set(10)), 8*day, minute).expectSeasons(8 * day)
		g.expect(r.countVerdicts(0, forever, isAnomalous) == 1, "the blip has echoes")
	}},
}

var quietScenarios = []scenario{
	{"skewed noise", func(g *generator) {
		var alerts []string
		for range 4 {
			s := g.drawAutoregressive(0.9, 0.2).transformRange(0, forever, func(x float64) float64 { return 100 * math.Exp(x) })
			r := g.run(s, 18*day, minute)
			alerts = append(alerts, r.listOpenings(8*day)...)
			r.send(s.transformRange(18*day, 30*minute, set(3000)), 18*day, 18*day+hour, minute).expectAlert(18*day, 10*minute)
		}
		g.expect(len(alerts) <= 1, "alerts in 40 clean days: %s", alerts)
	}},
	{"heavy tails", func(g *generator) {
		g.run(func(float64) float64 { return 20 * math.Exp(g.ExpFloat64()/3) }, 14*day, minute).expectMaxAlerts(6, 2*day, forever)
	}},
	{"steady growth", func(g *generator) {
		g.run(func(t float64) float64 { return 1e9 + 1e4*t }, 3*day, 30).expectNoAlert(0, forever)
		uptime := func(t float64) float64 { return t }
		g.run(uptime, day, 15).send(uptime, day+5*hour, 2*day, 15).expectNoAlert(0, forever)
		g.run(g.drawDaily().plus(func(t float64) float64 { return 5 * t / day }), 2*week, 5*minute).expectNoAlert(0, forever).expectSeasons(2*week, day)
	}},
	{"a point every second", func(g *generator) {
		g.run(g.drawFlat().transformRange(10*hour, 2*minute, add(60)), 11*hour, second).expectNoAlert(0, 10*hour).expectAlert(10*hour, 30).expectMaxAlerts(1, 0, forever)
	}},
	{"jitter and lost points", func(g *generator) {
		r, s := g.newReplay(), g.drawDaily().plus(newJob(day, 2*hour, 20*minute, 200))
		for t := 0.0; t < 8*day; t += minute {
			if at := t + 10*g.Float64(); g.Float64() > 0.1 {
				r.send(s, at, at+1, 1)
			}
		}
		r.expectNoAlert(4*day, forever).expectSeasons(8*day, day)
	}},
	{"gaps of hours and of weeks", func(g *generator) {
		s := g.drawDaily()
		r := g.run(s, 4*day+3*hour, minute).send(s, 4*day+14*hour, 6*day, minute).send(s, 40*day+12*hour, 42*day, minute)
		r.expectNoAlert(0, forever).expectSeasons(41*day, day)
	}},
	{"a change of scrape interval", func(g *generator) {
		s := g.drawDaily()
		r := g.run(s, 5*day, 5*minute).send(s, 5*day, 7*day, 15).send(s, 7*day, 12*day, 15*minute)
		r.expectNoAlert(0, forever).expectSeasons(6*day, day).expectSeasons(12*day, day)
	}},
	{"a holiday that is not learned", func(g *generator) {
		g.edit = func(t float64, sample *series.Sample) {
			if 8*day <= t && t < 11*day {
				sample.Maintenance = series.NoAlert | series.NoLearn
			}
		}
		r := g.run(g.drawDaily().transformRange(8*day, 3*day, times(0.2)), 13*day, minute).expectNoAlert(0, forever)
		r.expectAll(11*day, forever, "as before", func(v *series.Verdict) bool { return math.Abs(v.Observed-v.Expected) < 12 })
	}},
	{"a host's first hours", func(g *generator) {
		alerts, hosts := []string{}, 20
		for range hosts {
			descriptors, free := 12.0, 8e10
			gauges := []signal{
				func(float64) float64 { return descriptors + math.Floor(g.ExpFloat64()/5) },
				func(float64) float64 { free -= 4096 * math.Floor(math.Exp(g.ExpFloat64())); return free },
				constant(3e9).plus(g.drawAutoregressive(0.999, 2e6)),
				g.drawAutoregressive(0.8, 0.1).transformRange(0, forever, func(x float64) float64 { return math.Round(100*max(x, 0)) / 100 }),
				g.drawPoisson(0.02),
			}
			g.kind = series.KindGauge
			for _, s := range gauges {
				alerts = append(alerts, g.run(s, 3*hour, 15).listOpenings(0)...)
			}
			g.kind = series.KindLikelyCounter
			for _, rarity := range []float64{0.002, 0.02, 0.2} {
				bursts := func(t float64) float64 { return g.drawPoisson(rarity)(t) * math.Ceil(20*g.ExpFloat64()) }
				alerts = append(alerts, g.run(accumulate(bursts), 3*hour, 15).listOpenings(0)...)
			}
		}
		g.expect(len(alerts) <= 2, "alerts from %d series: %s", 8*hosts, alerts)
	}},
}
