package detect

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Times in a scenario are seconds since a Monday's midnight, UTC.
const (
	second  = 1.0
	minute  = 60 * second
	hour    = 60 * minute
	day     = 24 * hour
	week    = 7 * day
	forever = 1000 * day

	mondayMs = 1_772_409_600_000 // 2 March 2026, four weeks before Europe's clocks go forward
)

// signal gives a series' value at a time.
type signal func(t float64) float64

// transformRange returns s, with how applied to it for a while.
func (s signal) transformRange(start, length float64, transform func(float64) float64) signal {
	return func(t float64) float64 {
		if start <= t && t < start+length {
			return transform(s(t))
		}
		return s(t)
	}
}

func (s signal) plus(other signal) signal {
	return func(t float64) float64 { return s(t) + other(t) }
}

func add(x float64) func(float64) float64   { return func(v float64) float64 { return v + x } }
func times(x float64) func(float64) float64 { return func(v float64) float64 { return v * x } }
func set(x float64) func(float64) float64   { return func(float64) float64 { return x } }

func constant(x float64) signal { return func(float64) float64 { return x } }

func newWave(period, size float64) signal {
	return func(t float64) float64 { return size * math.Sin(2*math.Pi*t/period) }
}

// newJob is a load of some size that starts at the same point of every period.
func newJob(period, start, length, size float64) signal {
	return func(t float64) float64 {
		if since := math.Mod(t+period-start, period); since < length {
			return size
		}
		return 0
	}
}

// generator is the setting of one scenario. Its checks collect their failures.
type generator struct {
	*rand.Rand
	rule     series.Rule
	kind     series.Kind
	edit     func(t float64, sample *series.Sample) // changes samples on their way in, if set
	failures []string
}

func newGenerator(seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 1)), rule: series.DefaultRule(), kind: series.KindGauge}
}

func (g *generator) expect(ok bool, format string, args ...any) {
	if !ok {
		g.failures = append(g.failures, fmt.Sprintf(format, args...))
	}
}

func (g *generator) drawNoise(deviation float64) signal {
	return func(float64) float64 { return deviation * g.NormFloat64() }
}

func (g *generator) drawFlat() signal { return constant(100).plus(g.drawNoise(2)) }

// drawDaily runs from 50 in the small hours to 150 in the afternoon.
func (g *generator) drawDaily() signal {
	return g.drawFlat().plus(func(t float64) float64 { return 50 * math.Sin(2*math.Pi*(t-8*hour)/day) })
}

// drawWeekly is traffic that falls to 30% at weekends.
func (g *generator) drawWeekly() signal {
	traffic, weekend := g.drawDaily(), newJob(week, 5*day, 2*day, 0.7)
	return func(t float64) float64 { return traffic(t) * (1 - weekend(t)) }
}

// drawAutoregressive keeps a share of its last value and adds noise.
func (g *generator) drawAutoregressive(keep, deviation float64) signal {
	x := 0.0
	return func(float64) float64 {
		x = keep*x + deviation*g.NormFloat64()
		return x
	}
}

func (g *generator) drawPoisson(mean float64) signal {
	return func(float64) (count float64) {
		for sum := g.ExpFloat64(); sum < mean; sum += g.ExpFloat64() {
			count++
		}
		return count
	}
}

// accumulate is the counter whose rate per second is s.
func accumulate(s signal) signal {
	sum, last := 0.0, 0.0
	return func(t float64) float64 {
		sum, last = sum+s(t)*(t-last), t
		return sum
	}
}

// replay is a series, and the verdicts that it has given.
type replay struct {
	*generator
	series   *Series
	times    []float64
	verdicts []series.Verdict
}

func (g *generator) newReplay() *replay {
	r := &replay{generator: g, series: new(Series)}
	r.series.Reset()
	return r
}

// run sends a new series the signal, from time 0.
func (g *generator) run(s signal, until, step float64) *replay {
	return g.newReplay().send(s, 0, until, step)
}

func (r *replay) send(s signal, from, until, step float64) *replay {
	count := int(math.Ceil((until - from) / step))
	r.times, r.verdicts = slices.Grow(r.times, count), slices.Grow(r.verdicts, count)
	for t := from; t < until; t += step {
		sample := series.Sample{TimeMs: mondayMs + int64(t*1000), Value: s(t), Kind: r.kind}
		if r.edit != nil {
			r.edit(t, &sample)
		}
		var v series.Verdict
		r.series.EvaluatePoint(&sample, &r.rule, &v)
		if fault := findInvariantViolation(&v); fault != "" && len(r.failures) == 0 {
			r.expect(false, "%s: %s in %+v", formatTime(t), fault, v)
		}
		r.times, r.verdicts = append(r.times, t), append(r.verdicts, v)
	}
	return r
}

// findInvariantViolation returns the promise that a verdict breaks, if any.
func findInvariantViolation(v *series.Verdict) string {
	switch {
	case v.Alert && v.Reason == "" || v.Anomaly && v.Reason == "":
		return "no reason"
	case v.Status != series.StatusScored:
	case !(math.Abs(v.Observed)+math.Abs(v.Lower)+math.Abs(v.Upper)+v.Score <= math.MaxFloat64):
		return "a number is not finite"
	case !(v.Lower <= v.Expected && v.Expected <= v.Upper):
		return "the expected value is outside the band"
	case !(0 <= v.Priority && v.Priority <= 1):
		return "priority is out of range"
	case v.Anomaly != (v.Score > 1) || v.Score > 0 && v.Anomaly == (v.Lower <= v.Observed && v.Observed <= v.Upper):
		return "flag, score and band disagree"
	}
	return ""
}

func formatTime(t float64) string {
	s := int(t)
	return fmt.Sprintf("day %d %02d:%02d:%02d", s/day, s/hour%24, s/minute%60, s%minute)
}

// getRange returns the verdicts of a span of time, and their times.
func (r *replay) getRange(from, until float64) ([]series.Verdict, []float64) {
	i, _ := slices.BinarySearch(r.times, from)
	j, _ := slices.BinarySearch(r.times, until)
	return r.verdicts[i:j], r.times[i:j]
}

func (r *replay) countVerdicts(from, until float64, predicate func(*series.Verdict) bool) (n int) {
	verdicts, _ := r.getRange(from, until)
	for i := range verdicts {
		if predicate(&verdicts[i]) {
			n++
		}
	}
	return n
}

func (r *replay) expectAll(from, until float64, what string, predicate func(*series.Verdict) bool) *replay {
	verdicts, times := r.getRange(from, until)
	r.expect(len(verdicts) > 0, "no points from %s", formatTime(from))
	for i := range verdicts {
		if v := &verdicts[i]; !predicate(v) {
			r.expect(false, "%s: not %s: %.6g in %.6g, %q", formatTime(times[i]), what, v.Observed, v.Band, v.Reason)
			break
		}
	}
	return r
}

func isOpening(v *series.Verdict) bool     { return v.Opened }
func isAlertFiring(v *series.Verdict) bool { return v.Alert }
func isAnomalous(v *series.Verdict) bool   { return v.Anomaly }

func (r *replay) expectNoAlert(from, until float64) *replay {
	return r.expectAll(from, until, "quiet", func(v *series.Verdict) bool { return !v.Alert })
}

// expectAlert checks that an alert opens in time, and for one of the reasons if any are given.
func (r *replay) expectAlert(from, within float64, reasons ...series.Reason) *replay {
	n := r.countVerdicts(from, from+within, func(v *series.Verdict) bool {
		return v.Opened && (reasons == nil || slices.Contains(reasons, v.Reason))
	})
	r.expect(n > 0, "no alert %q within %gs of %s", reasons, within, formatTime(from))
	return r
}

func (r *replay) expectMaxAlerts(maxCount int, from, until float64) *replay {
	n := r.countVerdicts(from, until, isOpening)
	r.expect(n <= maxCount, "%d alerts from %s, expected at most %d: %s", n, formatTime(from), maxCount, r.listOpenings(from))
	return r
}

func (r *replay) listOpenings(from float64) (list []string) {
	verdicts, times := r.getRange(from, forever)
	for i := range verdicts {
		if verdicts[i].Opened {
			list = append(list, fmt.Sprintf("%s %s to %.4g;", formatTime(times[i]), verdicts[i].Reason, verdicts[i].Observed))
		}
	}
	return list
}

// expectSeasons checks the periods in use at a time, to within 2%.
func (r *replay) expectSeasons(at float64, expected ...float64) *replay {
	verdicts, _ := r.getRange(0, at)
	got := verdicts[len(verdicts)-1].Periods.Seconds()
	same := slices.EqualFunc(got, expected, func(period uint32, seconds float64) bool { return math.Abs(float64(period)-seconds) <= 0.02*seconds })
	r.expect(same, "%s: periods %v, expected %v", formatTime(at), got, expected)
	return r
}

// getMeanWidth returns the band's mean width.
func (r *replay) getMeanWidth(from, until float64) (mean float64) {
	verdicts, _ := r.getRange(from, until)
	for i := range verdicts {
		mean += (verdicts[i].Upper - verdicts[i].Lower) / float64(len(verdicts))
	}
	return mean
}
