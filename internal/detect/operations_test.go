package detect

import (
	"math"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

// multiply returns the product of two signals.
func (s signal) multiply(other signal) signal {
	return func(t float64) float64 { return s(t) * other(t) }
}

// drawLogNormal is a factor around 1.
func (g *generator) drawLogNormal(deviation float64) signal {
	return func(float64) float64 { return math.Exp(deviation * g.NormFloat64()) }
}

// drawCounts draws Poisson counts of a mean that varies.
func (g *generator) drawCounts(mean signal) signal {
	return func(t float64) float64 {
		m := mean(t)
		if m > 40 {
			return math.Round(m + math.Sqrt(m)*g.NormFloat64())
		}
		return g.drawPoisson(m)(t)
	}
}

// drawDailyFactor is a log-normal factor that changes each midnight.
func (g *generator) drawDailyFactor(deviation float64) signal {
	today, factor := math.NaN(), 1.0
	return func(t float64) float64 {
		if math.Floor(t/day) != today {
			today, factor = math.Floor(t/day), g.drawLogNormal(deviation)(t)
		}
		return factor
	}
}

func getBump(t, centerHour, widthHours float64) float64 {
	distance := math.Remainder(t/hour-centerHour, 24) / widthHours
	return math.Exp(-distance * distance * distance * distance)
}

// getOfficeLoad peaks at 1 on workdays, with a dip at lunch, and is a hundredth of that at night and on weekends.
func getOfficeLoad(t float64) float64 {
	return 0.01 + newJob(week, 0, 5*day, 1)(t)*(getBump(t, 12, 4.6)-0.4*getBump(t, 12.2, 0.6))
}

// getShopLoad runs from 0.05 before dawn to 1 in the evening.
func getShopLoad(t float64) float64 {
	return 0.05 + 0.72*getBump(t, 15, 8) + 0.35*getBump(t, 20, 2.5)
}

// drawRequests draws the request counts of a load that differs from day to day.
func (g *generator) drawRequests(peak float64, load signal, dailyDeviation float64) signal {
	return g.drawCounts(constant(peak).multiply(load).multiply(g.drawDailyFactor(dailyDeviation)).multiply(g.drawLogNormal(0.05)))
}

// drawErrorRatio draws the percentage of failed requests at an office's load.
func (g *generator) drawErrorRatio(probability signal) signal {
	return func(t float64) float64 {
		requestCount := max(g.drawCounts(constant(300).multiply(getOfficeLoad))(t), 1)
		return 100 * min(g.drawCounts(constant(requestCount).multiply(probability))(t), requestCount) / requestCount
	}
}

func getDate(t float64) time.Time { return time.UnixMilli(mondayMs + int64(t*1000)).UTC() }

// onDates is 1 on the dates that match, and 0 on others.
func onDates(matches func(time.Time) bool) signal {
	return func(t float64) float64 {
		if matches(getDate(t)) {
			return 1
		}
		return 0
	}
}

func isMonthEnd(date time.Time) bool { return date.AddDate(0, 0, 1).Day() == 1 }

// findDate returns the first midnight from t on whose date matches.
func findDate(t float64, matches func(time.Time) bool) float64 {
	for !matches(getDate(t)) {
		t += day
	}
	return t
}

// blindnessScenarios check that nothing in a series' past hides an outage.
var blindnessScenarios = []scenario{
	{"huge bursts hide neither a collapse nor a tenfold rise", func(g *generator) {
		for _, factor := range []float64{0.05, 10} {
			for _, starts := range [][]float64{{3 * day, 9.4 * day, 15.7 * day}, {17.1 * day, 18.3 * day, 19.6 * day}} {
				s := constant(5e6).multiply(g.drawLogNormal(0.15))
				for _, start := range starts {
					s = s.transformRange(start, 25*minute, times(300))
				}
				r := g.run(s.transformRange(21*day, 5*hour, times(factor)), 21*day+5*hour, 5*minute).expectAlert(21*day, 30*minute)
				r.expectAll(21*day+30*minute, forever, "firing", isAlertFiring)
			}
		}
	}},
	{"sentinel values hide nothing", func(g *generator) {
		s := g.drawFlat()
		for _, at := range []float64{hour, 6 * hour, 13 * hour} {
			s = s.transformRange(2*day+at, minute, set(math.MaxUint32))
		}
		g.run(s.transformRange(4*day, hour, times(3)), 4*day+hour, minute).expectAlert(4*day, 5*minute)
	}},
	{"an outage soon after a launch alerts", func(g *generator) {
		g.run(g.drawCounts(newJob(forever, 5*day, 30*hour, 400)), 7*day, minute).expectAlert(6*day+6*hour, 10*minute)
	}},
	{"an outage at night alerts", func(g *generator) {
		for _, step := range []float64{5 * minute, hour} {
			s := g.drawRequests(20000, getShopLoad, 0.08).transformRange(22*day+2*hour, 4*hour, set(0))
			g.run(s, 23*day, step).expectAlert(22*day+2*hour, 3*step).expectMaxAlerts(1, 5*day, forever)
		}
	}},
	{"sparse events that stop alert", func(g *generator) {
		r := g.run(g.drawPoisson(1).transformRange(9*day, 6*hour, set(0)), 10*day, minute).expectNoAlert(day, 9*day).expectAlert(9*day, 45*minute)
		r.expectAll(9*day+hour, 9*day+6*hour, "firing", isAlertFiring)
	}},
	{"every severe incident alerts promptly", func(g *generator) {
		s, starts := constant(0.3).multiply(g.drawLogNormal(0.1)), []float64{}
		for start := 8 * day; start < 22*day; start += math.Round((1.2+g.Float64())*1440) * minute {
			s, starts = s.transformRange(start, 30*minute, times(80)), append(starts, start)
		}
		r := g.run(s, 23*day, minute)
		for _, start := range starts {
			r.expectAlert(start, 5*minute)
		}
	}},
	{"a latency ramp alerts after four hours of history", func(g *generator) {
		s := g.drawAutoregressive(0.75, 0.035).transformRange(0, forever, math.Exp).multiply(func(t float64) float64 { return 1 + 2*min(max(t-4*hour, 0)/(6*minute), 1) })
		g.run(s, 4.5*hour, 15).expectNoAlert(0, 4*hour).expectAll(4*hour+8*minute, forever, "firing", isAlertFiring)
	}},
	{"a daytime failure alerts although the night's error ratio is noisy", func(g *generator) {
		s := g.drawErrorRatio(constant(0.01).transformRange(30*day+10*hour, 2*hour, set(0.25)))
		g.run(s, 31*day, 5*minute).expectMaxAlerts(1, 3*week, 30*day+10*hour).expectAlert(30*day+10*hour, 30*minute)
	}},
	{"lost availability fires until it is back", func(g *generator) {
		s := constant(99.95).plus(g.drawNoise(0.02)).transformRange(8*day, 4*hour, add(-5))
		g.run(s, 9*day, minute).expectAll(8*day+3*minute, 8*day+4*hour, "firing", isAlertFiring).expectNoAlert(8*day+4.2*hour, forever)
	}},
	{"an alert on a leak reports the level that it left", func(g *generator) {
		s := g.drawAutoregressive(0.98, 0.012).transformRange(0, forever, math.Exp).multiply(func(t float64) float64 { return 1 + max(t-9*day, 0)/(8*hour) })
		r := g.run(s, 9.5*day, minute).expectAlert(9*day, 8*hour)
		r.expectAll(9*day, forever, "outside its band", func(v *series.Verdict) bool { return !v.Opened || v.Anomaly && v.Observed > 1.1*v.Expected })
	}},
	{"a counter that nobody marked alerts when it stalls", func(g *generator) {
		g.run(accumulate(g.drawFlat().transformRange(5*day, forever, set(0))), 5*day+2*hour, minute).expectAlert(5*day, hour)
	}},
}

// trafficScenarios have the counts, the day-to-day variation and the quiet hours of real traffic.
var trafficScenarios = []scenario{
	{"office traffic is quiet, and its dip alerts", func(g *generator) {
		s := g.drawRequests(400, getOfficeLoad, 0.1).transformRange(37*day+10*hour, 40*minute, times(0.08))
		g.run(s, 38*day, minute).expectMaxAlerts(1, 3*week, 37*day+10*hour).expectAlert(37*day+10*hour, 5*minute)
	}},
	{"a mild weekend is learned, at any step", func(g *generator) {
		for _, factor := range []float64{0.6, 0.8} {
			for _, step := range []float64{5 * minute, hour} {
				s := constant(200).plus(newWave(day, 120)).multiply(constant(1).plus(newJob(week, 5*day, 2*day, factor-1))).plus(g.drawNoise(6))
				g.run(s, 5*week, step).expectSeasons(3*week, day, week).expectNoAlert(3*week, forever)
			}
		}
	}},
	{"an outage fires through the lunch break", func(g *generator) {
		s := g.drawRequests(30, getOfficeLoad, 0.08).transformRange(23*day+4*hour, 20*hour, func(float64) float64 { return g.drawPoisson(0.15)(0) })
		g.run(s, 24*day, minute).expectAll(23*day+9*hour, 23*day+15*hour, "firing", isAlertFiring)
	}},
	{"the days after a holiday are quiet", func(g *generator) {
		s := g.drawRequests(3000, getShopLoad, 0.03).transformRange(3*week, 2*day, times(0.45))
		g.run(s, 5*week, 5*minute).expectNoAlert(3*week+2.5*day, forever)
	}},
	{"a daily total of zero alerts at once, however wide its band", func(g *generator) {
		s := constant(40_000).plus(g.drawNoise(10_000)).transformRange(93*day, day, set(0))
		g.run(s, 95*day, day).expectAlert(93*day, day)
	}},
	{"the silence between rare bursts is no outage", func(g *generator) {
		s := constant(0)
		for at := 3 * hour; at < 30*day; at += (4 + 40*g.Float64()) * hour {
			s = s.transformRange(at, (2+20*g.Float64())*minute, set(g.drawLogUniform(0.1, 400)))
		}
		g.run(s, 30*day, minute).expectAll(2*day, forever, "normal at zero", func(v *series.Verdict) bool { return !v.Anomaly || v.Observed > 0 })
	}},
	{"direction up ignores a day of zeros", func(g *generator) {
		g.rule.Direction = series.DirectionUp
		g.run(g.drawRequests(30, getShopLoad, 0.08).transformRange(3*week+8*hour, day, set(0)), 25*day, 15*minute).expectNoAlert(3*week, forever)
	}},
	{"a burst of errors alerts when zeros are not sent", func(g *generator) {
		r := g.newReplay()
		for t := 0.0; t < week; t += minute * math.Ceil(330*g.ExpFloat64()) {
			r.send(constant(1), t, t+1, 1)
		}
		r.send(g.drawCounts(constant(200)), week, week+20*minute, minute).expectAlert(week, 10*minute)
	}},
}

// calendarScenarios have jobs that no daily or weekly profile holds.
var calendarScenarios = []scenario{
	{"a job every few days stops paging, and alerts when it is missed", func(g *generator) {
		for _, period := range []float64{2 * day, 3 * day, 5 * day, 2 * week} {
			missed := 12*period + 22*hour
			s := g.drawDaily().plus(newJob(period, 22*hour, 2*hour, 200).transformRange(missed, day, set(0)))
			g.run(s, missed+day, 10*minute).expectNoAlert(5*period, missed).expectAlert(missed, hour)
		}
	}},
	{"a monthly job stops paging, and alerts when it is missed", func(g *generator) {
		for _, matches := range []func(time.Time) bool{
			func(date time.Time) bool { return date.Day() == 1 },
			func(date time.Time) bool { return date.Day() == 15 },
			func(date time.Time) bool { return date.Weekday() == time.Tuesday && date.Day() <= 7 },
		} {
			missed := findDate(220*day, matches)
			jobs := onDates(matches).multiply(newJob(day, 2*hour, 3*hour, 20000)).transformRange(missed, day, set(0))
			g.run(g.drawRequests(5000, getShopLoad, 0).plus(jobs), missed+day, hour).expectMaxAlerts(1, 125*day, missed).expectAlert(missed+2*hour, 2*hour)
		}
	}},
	{"daily volumes learn their weekends and month ends", func(g *generator) {
		for _, c := range []struct{ weekend, monthEnd float64 }{{0.25, 1}, {1, 3}, {0.55, 1.8}} {
			missed := findDate(260*day, isMonthEnd)
			s := constant(8e4).multiply(g.drawLogNormal(0.035)).multiply(constant(1).plus(newJob(week, 5*day, 2*day, c.weekend-1)))
			s = s.multiply(constant(1).plus(onDates(isMonthEnd).multiply(constant(c.monthEnd-1)).transformRange(missed, day, set(0))))
			r := g.run(s.transformRange(missed+10*day, day, set(0)), missed+11*day, day).expectNoAlert(150*day, missed).expectAll(missed+10*day, forever, "firing", isAlertFiring)
			if c.monthEnd == 1 {
				r.expectNoAlert(5*week, missed)
			} else {
				r.expectAlert(missed, day)
			}
		}
	}},
	{"a nightly job that moves to a new hour stops paging", func(g *generator) {
		jobs := newJob(day, 2*hour, 40*minute, 300).transformRange(3*week, forever, set(0)).plus(newJob(day, 5*hour, 40*minute, 300).transformRange(0, 3*week, set(0)))
		g.run(g.drawDaily().plus(jobs), 5*week, 5*minute).expectNoAlert(3*week+5*day, forever)
	}},
	{"periodic spikes that stop alert", func(g *generator) {
		s := constant(10).plus(g.drawNoise(0.5)).plus(newJob(20*minute, 0, minute, 80).transformRange(5*day, forever, set(0)))
		g.run(s, 5*day+2*hour, minute).expectNoAlert(day, 5*day).expectAlert(5*day, hour)
	}},
	{"two unrelated cycles are quiet", func(g *generator) {
		g.run(g.drawFlat().plus(newJob(47*minute, 0, 4*minute, 60)).plus(newJob(7*hour, 0, 20*minute, 150)), 18*day, minute).expectMaxAlerts(1, week, forever)
	}},
}
