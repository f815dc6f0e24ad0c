package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/series"
)

// workloadScenarios are the usual metrics of a service, each quiet until its usual failure.
var workloadScenarios = []scenario{
	{"noisy traffic that stops is anomalous", func(g *generator) {
		for _, step := range []float64{15, minute, 5 * minute} {
			s := g.drawNoise(0.22).transformRange(0, forever, func(x float64) float64 { return 100 * math.Exp(x) })
			r := g.run(s.transformRange(3*day, 2*hour, set(0)), 3*day+6*hour, step).expectNoAlert(0, 3*day).expectAlert(3*day, 3*step+5*minute)
			r.expectAll(3*day+20*minute, 3*day+2*hour, "anomalous and firing", func(v *series.Verdict) bool { return v.Anomaly && v.Alert })
			r.expectMaxAlerts(1, 0, forever).expectNoAlert(3*day+2*hour+30*minute, forever)
		}
	}},
	{"a few requests a minute, then none", func(g *generator) {
		r := g.run(g.drawPoisson(6).transformRange(4*day, 2*hour, set(0)), 5*day, minute).expectNoAlert(0, 4*day).expectAlert(4*day, 15*minute).expectMaxAlerts(1, 0, forever)
		r.expectAll(4*day+20*minute, 4*day+2*hour, "firing", isAlertFiring)
	}},
	{"requests that stop each night, and then at noon", func(g *generator) {
		visits := signal(func(t float64) float64 { return g.drawPoisson(max(-60*math.Cos(2*math.Pi*t/day)+20, 0))(t) })
		g.run(visits.transformRange(8*day+12*hour, hour, set(0)), 9*day, minute).expectNoAlert(3*day, 8*day+12*hour).expectAlert(8*day+12*hour, 6*minute).expectMaxAlerts(1, 3*day, forever)
	}},
	{"traffic that differs from day to day, and then halves", func(g *generator) {
		mood := g.drawAutoregressive(0.998, 0.004)
		s := signal(func(t float64) float64 { return 10 * g.drawDaily()(t) * math.Exp(mood(t)) })
		r := g.run(s.transformRange(14*day+13*hour, hour, times(0.5)), 15*day, minute)
		r.expectMaxAlerts(1, 3*day, 14*day+13*hour).expectAlert(14*day+13*hour, 5*minute).expectNoAlert(14*day+15*hour, forever)
	}},
	{"traffic that grows 3% a day", func(g *generator) {
		s := signal(func(t float64) float64 { return g.drawDaily()(t) * math.Pow(1.03, t/day) })
		g.run(s.transformRange(29*day+14*hour, 30*minute, times(0.6)), 30*day, 5*minute).expectNoAlert(0, 29*day+14*hour).expectAlert(29*day+14*hour, 15*minute)
	}},
	{"a brownout alerts before its depth, and its end does not", func(g *generator) {
		fade := func(t float64) float64 {
			return 1 - 0.7*newJob(forever, 6*day+9*hour, 6*hour, 1)(t)*(t-6*day-9*hour)/(6*hour)
		}
		s := func(t float64) float64 { return g.drawDaily()(t) * fade(t) }
		g.run(s, 8*day, minute).expectAlert(6*day+9*hour, 3*hour).expectMaxAlerts(1, 0, forever).expectNoAlert(6*day+16*hour, forever)
	}},
	{"a daily peak that does not come", func(g *generator) {
		s := g.drawDaily().transformRange(7*day+8*hour, 12*hour, func(float64) float64 { return g.drawFlat()(0) })
		g.run(s, 9*day, minute).expectAlert(7*day+8*hour, 4*hour).expectMaxAlerts(1, 0, forever).expectNoAlert(7*day+21*hour, forever)
	}},
	{"availability that slips by two points", func(g *generator) {
		s := func(float64) float64 { return 100 - 0.03*g.ExpFloat64() }
		g.run(signal(s).transformRange(2*day, 15*minute, add(-2)), 3*day, minute).expectNoAlert(0, 2*day).expectAlert(2*day, 5*minute).expectMaxAlerts(1, 0, forever)
	}},
	{"tail latency that triples", func(g *generator) {
		s := g.drawNoise(0.3).transformRange(0, forever, func(x float64) float64 { return 0.2 * math.Exp(x) })
		g.run(s.transformRange(6*day, 30*minute, times(3)), 7*day, minute).expectMaxAlerts(1, 0, 6*day).expectAlert(6*day, 12*minute).expectMaxAlerts(1, 6*day, forever)
	}},
	{"a regression of four deviations", func(g *generator) {
		s := constant(100).plus(g.drawNoise(5)).transformRange(4*day, forever, add(20))
		g.run(s, 7*day, minute).expectNoAlert(0, 4*day).expectAlert(4*day, 30*minute).expectMaxAlerts(1, 0, forever).expectNoAlert(5*day, forever)
	}},
	{"an error ratio with blips, and then a failure", func(g *generator) {
		s := g.drawPoisson(0.05).transformRange(0, forever, times(0.004)).transformRange(5*day, 10*minute, add(0.2))
		g.run(s, 6*day, minute).expectMaxAlerts(1, 0, 5*day).expectAlert(5*day, 4*minute).expectNoAlert(5*day+30*minute, forever)
	}},
	{"a processor that is pegged", func(g *generator) {
		s := constant(55).plus(g.drawNoise(6)).plus(g.drawAutoregressive(0.95, 1.5)).transformRange(3*day, 2*hour, set(100))
		r := g.run(s, 4*day, minute).expectNoAlert(0, 3*day).expectAlert(3*day, 15*minute).expectMaxAlerts(1, 0, forever)
		r.expectAll(3*day+20*minute, 3*day+2*hour, "firing", isAlertFiring)
	}},
	{"a leak that ends in a restart is one alert", func(g *generator) {
		leak := func(t float64) float64 { return newJob(forever, 4*day, 20*hour, 25e6)(t) * (t - 4*day) / hour }
		s := constant(5e8).plus(g.drawAutoregressive(0.95, 2e6)).plus(leak)
		g.run(s, 6*day, minute).expectNoAlert(0, 4*day).expectAlert(4*day, 8*hour).expectMaxAlerts(1, 0, forever).expectNoAlert(4*day+21*hour, forever)
	}},
	{"a leak of half a percent an hour", func(g *generator) {
		leak := func(t float64) float64 { return max(t-8*day, 0) / (2 * hour) }
		g.run(g.drawFlat().plus(leak), 11*day, minute).expectNoAlert(0, 8*day).expectAlert(8*day, 36*hour).expectMaxAlerts(2, 0, forever)
	}},
	{"a leak under daily traffic", func(g *generator) {
		leak := func(t float64) float64 { return 1.5 * max(t-8*day, 0) / hour }
		g.run(g.drawDaily().plus(leak), 11*day, minute).expectNoAlert(0, 8*day).expectAlert(8*day, 36*hour).expectMaxAlerts(2, 0, forever)
	}},
	{"a disk that is rotated nightly, and then fills fast", func(g *generator) {
		used := func(t float64) float64 {
			return 40 + 10*math.Mod(t, day)/day + 12*max(t-9*day-10*hour, 0)/hour + g.drawNoise(0.05)(t)
		}
		g.run(used, 9*day+14*hour, minute).expectNoAlert(4*day, 9*day+10*hour).expectAlert(9*day+10*hour, hour)
	}},
	{"replicas that follow the load, and then all go", func(g *generator) {
		load := g.drawDaily().plus(g.drawAutoregressive(0.99, 1))
		replicas := 5.0
		scaled := signal(func(t float64) float64 {
			if expected := load(t) / 15; expected > replicas || expected < replicas-1.5 {
				replicas = math.Ceil(expected)
			}
			return replicas
		})
		g.run(scaled.transformRange(9*day+12*hour, 20*minute, set(0)), 10*day, minute).expectNoAlert(2*day, 9*day+12*hour).expectAlert(9*day+12*hour, 5*minute)
	}},
	{"a queue that drains, and then backs up", func(g *generator) {
		depth := 0.0
		queue := func(t float64) float64 {
			depth = max(depth+g.drawPoisson(8)(t)-g.drawPoisson(10-newJob(forever, 6*day, 2*hour, 10)(t))(t), 0)
			return depth
		}
		g.run(queue, 6*day+2*hour, minute).expectMaxAlerts(1, 0, 6*day).expectAlert(6*day, 30*minute).expectMaxAlerts(1, 6*day, forever)
	}},
	{"a worker that is either idle or busy", func(g *generator) {
		busy := false
		load := func(t float64) float64 {
			if g.Float64() < 0.02 {
				busy = !busy
			}
			if busy {
				return 80 + g.drawNoise(3)(t)
			}
			return 5 + g.drawNoise(0.5)(t)
		}
		g.run(load, 10*day, minute).expectMaxAlerts(1, 2*day, forever)
	}},
	{"a coarse thermometer is not frozen", func(g *generator) {
		s := constant(21).plus(newWave(day, 1.5)).plus(g.drawAutoregressive(0.99, 0.02)).transformRange(0, forever, func(x float64) float64 { return math.Round(2*x) / 2 })
		g.run(s.transformRange(9*day, hour, add(9)), 10*day, minute).expectNoAlert(day, 9*day).expectAlert(9*day, 10*minute)
	}},
	{"a value that changes less often than it is scraped", func(g *generator) {
		value := 0.0
		cached := signal(func(t float64) float64 {
			if math.Mod(t, 2*minute) == 0 {
				value = g.drawDaily()(t)
			}
			return value
		})
		g.run(cached.transformRange(3*day+12*hour, 10*minute, times(0.3)), 4*day, 15).expectNoAlert(0, 3*day+12*hour).expectAlert(3*day+12*hour, 2*minute)
	}},
	{"a counter that nobody marked is quiet", func(g *generator) {
		g.run(accumulate(g.drawDaily()), 10*day, minute).expectNoAlert(0, forever)
	}},
	{"plain noise is quiet for a month, at any step", func(g *generator) {
		for _, step := range []float64{minute, 5 * minute, 15 * minute, hour} {
			g.run(constant(100).plus(g.drawNoise(10)), 30*day, step).expectNoAlert(0, forever)
			g.run(g.drawDaily(), 30*day, step).expectNoAlert(0, forever)
		}
	}},
}

// aftermathScenarios check what one event does to the verdicts on the next.
var aftermathScenarios = []scenario{
	{"the way back from a burst is not anomalous", func(g *generator) {
		s := constant(5).plus(g.drawAutoregressive(0.9, 0.05))
		for at := 3 * hour; at < 4*day; at += (2 + 6*g.Float64()) * hour {
			s = s.transformRange(at, (2+6*g.Float64())*minute, add(20+40*g.Float64()))
		}
		g.run(s, 4*day, minute).expectAll(day, forever, "normal at rest", func(v *series.Verdict) bool { return !v.Anomaly || v.Observed > 10 })
	}},
	{"one spike a day, at any hour, stops paging", func(g *generator) {
		for _, step := range []float64{minute, 5 * minute} {
			s := constant(0.1).plus(g.drawNoise(0.01))
			for d := 0.0; d < 14*day; d += day {
				s = s.transformRange(d+math.Floor(288*g.Float64())*5*minute, step, add(1.3+0.2*g.Float64()))
			}
			g.run(s.transformRange(14*day+hour, step, add(6)), 15*day, step).expectMaxAlerts(1, 8*day, 14*day).expectAlert(14*day+hour, step)
		}
	}},
	{"an incident on the second day does not blind the band", func(g *generator) {
		for _, step := range []float64{5 * minute, hour} {
			s := g.drawFlat().transformRange(day+6*hour, 8*hour, times(20)).transformRange(5*day+9*hour, 3*hour, times(2))
			r := g.run(s, 6*day, step).expectNoAlert(2*day, 5*day+9*hour).expectAlert(5*day+9*hour, 2*hour)
			g.expect(r.countVerdicts(5*day+9*hour, forever, isAnomalous) > 0, "the doubling was inside the band")
		}
	}},
	{"a start-up transient is forgotten", func(g *generator) {
		warmUp := func(t float64) float64 { return 900 * math.Exp(-t/(3*minute)) }
		g.run(g.drawFlat().plus(warmUp).transformRange(4*hour, 15*minute, times(2)), 5*hour, 15).expectNoAlert(0, 4*hour).expectAlert(4*hour, 3*minute)
	}},
	{"the band tightens after the noise has fallen", func(g *generator) {
		s := g.drawFlat().plus(g.drawNoise(20).transformRange(4*day, forever, set(0))).transformRange(6*day, 20*minute, add(45))
		g.run(s, 7*day, minute).expectNoAlert(0, 6*day).expectAlert(6*day, 10*minute)
	}},
	{"the same hour's fault on two days alerts twice, and its absence does not", func(g *generator) {
		s := g.drawDaily().transformRange(7*day+10*hour, hour, add(120)).transformRange(8*day+10*hour, hour, add(120))
		g.run(s, 12*day, minute).expectAlert(7*day+10*hour, 5*minute).expectAlert(8*day+10*hour, 10*minute).expectNoAlert(8*day+12*hour, forever)
	}},
	{"fault every hour stops paging", func(g *generator) {
		s := g.drawFlat().plus(newJob(hour, 0, 5*minute, -90).transformRange(0, 6*day, set(0)))
		g.run(s, 8*day, minute).expectAlert(6*day, 3*minute).expectMaxAlerts(5, 0, forever).expectNoAlert(7*day, forever)
	}},
	{"four outages in a day all alert", func(g *generator) {
		s, starts := g.drawDaily(), []float64{6*day + 8*hour, 6*day + 11.6*hour, 6*day + 15.2*hour, 6*day + 18.8*hour}
		for _, start := range starts {
			s = s.transformRange(start, 20*minute, times(0.35))
		}
		r := g.run(s, 7*day, minute)
		for _, start := range starts {
			r.expectAll(start+8*minute, start+20*minute, "firing", isAlertFiring)
		}
	}},
	{"an outage of two days is one alert", func(g *generator) {
		for _, s := range []signal{g.drawFlat(), g.drawDaily()} {
			g.run(s.transformRange(7*day+10*hour, 2*day, set(0)), 13*day, minute).expectAlert(7*day+10*hour, 3*minute).expectMaxAlerts(1, 0, forever)
		}
	}},
	{"a stuck value in seasonal traffic is one alert", func(g *generator) {
		g.run(g.drawDaily().transformRange(7*day+7*hour, day, set(88)), 11*day, 5*minute).expectAlert(7*day+7*hour, 3*hour).expectMaxAlerts(1, 0, forever)
	}},
	{"a second step after an accepted one alerts", func(g *generator) {
		s := g.drawFlat().transformRange(4*day, forever, add(60)).transformRange(6*day, forever, add(80))
		g.run(s, 8*day, minute).expectAlert(4*day, 5*minute).expectAlert(6*day, 5*minute).expectMaxAlerts(2, 0, forever)
	}},
	{"an outage soon after a spike alerts", func(g *generator) {
		s := g.drawFlat().transformRange(4*day, 3*minute, times(30)).transformRange(4*day+40*minute, 30*minute, set(0))
		g.run(s, 5*day, minute).expectAlert(4*day, minute).expectAlert(4*day+40*minute, 5*minute)
	}},
	{"a series that comes back broken alerts", func(g *generator) {
		s := g.drawDaily()
		g.run(s, 5*day+9*hour, minute).send(s.transformRange(0, forever, times(0.1)), 5*day+11*hour, 5*day+12*hour, minute).expectAlert(5*day+11*hour, 5*minute)
	}},
	{"fault at the band's edge is one alert", func(g *generator) {
		g.run(g.drawFlat().plus(g.drawNoise(3).plus(constant(15)).transformRange(0, 4*day, set(0)).transformRange(4*day+3*hour, forever, set(0))), 5*day, minute).
			expectAlert(4*day, 20*minute).expectMaxAlerts(1, 0, forever).expectNoAlert(4*day+4*hour, forever)
	}},
	{"a clock change that no rule names settles in days", func(g *generator) {
		s := func(t float64) float64 { return g.drawDaily()(t + newJob(forever, 10*day, forever/2, hour)(t)) }
		g.run(s, 18*day, 5*minute).expectMaxAlerts(1, 0, forever).expectNoAlert(12*day, forever)
	}},
}
