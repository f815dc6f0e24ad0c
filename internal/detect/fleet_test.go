package detect

import (
	"fmt"
	"math"
	"testing"
)

// The scenarios are single cases. This test draws a fleet of series and incidents at random, and checks rates.

// shapes are kinds of healthy series around 100, with noise of up to a fifth of that.
var shapes = []struct {
	name string
	draw func(g *generator) signal
}{
	{"flat", func(g *generator) signal { return constant(100).plus(g.drawNoise(g.drawLogUniform(0.2, 15))) }},
	{"wandering", func(g *generator) signal {
		return constant(100).plus(g.drawAutoregressive(0.98, g.drawLogUniform(0.1, 1.5))).plus(g.drawNoise(g.drawLogUniform(0.2, 4)))
	}},
	{"skewed", func(g *generator) signal {
		return g.drawAutoregressive(0.6*g.Float64(), g.drawLogUniform(0.03, 0.18)).transformRange(0, forever, func(x float64) float64 { return 100 * math.Exp(x) })
	}},
	{"daily", func(g *generator) signal {
		mean, noise := g.drawDailyShape(), g.drawNoise(g.drawLogUniform(0.005, 0.1))
		return func(t float64) float64 { return mean(t) * (1 + noise(t)) }
	}},
	{"daily counts", func(g *generator) signal {
		mean := g.drawDailyShape()
		return func(t float64) float64 { return math.Round(mean(t) + math.Sqrt(mean(t))*g.NormFloat64()) }
	}},
	{"daily and wandering", func(g *generator) signal {
		mean, mood, noise := g.drawDailyShape(), g.drawAutoregressive(0.99, g.drawLogUniform(0.002, 0.008)), g.drawNoise(g.drawLogUniform(0.005, 0.05))
		return func(t float64) float64 { return mean(t) * math.Exp(mood(t)+noise(t)) }
	}},
	{"growing", func(g *generator) signal {
		mean, growth, noise := g.drawDailyShape(), g.drawLogUniform(0.005, 0.04), g.drawNoise(g.drawLogUniform(0.005, 0.05))
		return func(t float64) float64 { return mean(t) * (1 + growth*t/day) * (1 + noise(t)) }
	}},
	{"with a job", func(g *generator) signal {
		period := []float64{hour, 6 * hour, day}[g.IntN(3)]
		return constant(100).plus(g.drawNoise(g.drawLogUniform(1, 6))).plus(newJob(period, 5*minute*float64(g.IntN(12)), 10*minute, g.drawLogUniform(30, 120)))
	}},
}

// faultKinds are changes that anybody would see. Each is given the share of its length that has passed.
var faultKinds = []struct {
	name   string
	change func(value, passed float64) float64
}{
	{"outage", func(float64, float64) float64 { return 0 }},
	{"collapse", func(v, _ float64) float64 { return v / 5 }},
	{"surge", func(v, _ float64) float64 { return v + 300 }},
	{"climb", func(v, passed float64) float64 { return v + 400*passed }},
	{"fade", func(v, passed float64) float64 { return v * max(1-1.5*passed, 0.02) }},
}

// drawLogUniform draws evenly on a logarithmic scale.
func (g *generator) drawLogUniform(low, high float64) float64 {
	return low * math.Pow(high/low, g.Float64())
}

// drawDailyShape is a smooth day with one or two peaks, at any hour.
func (g *generator) drawDailyShape() signal {
	first, second, start := newWave(day, 20+35*g.Float64()), newWave(day/2, 15*g.Float64()), day*g.Float64()
	return func(t float64) float64 { return 100 + first(t+start) + second(t+2*start) }
}

// findFleetErrors plays series of every shape and trouble, and lists what went wrong by kind.
func findFleetErrors(seed uint64, count int) map[string][]string {
	faults := map[string][]string{}
	for i := range count {
		g := newGenerator(seed<<20 + uint64(i))
		shape, faultKind := shapes[i%len(shapes)], faultKinds[i/len(shapes)%len(faultKinds)]
		step := []float64{minute, minute, 5 * minute}[g.IntN(3)]
		start, length, healthy := math.Floor((6+2*g.Float64())*day/step)*step, g.drawLogUniform(40*minute, 6*hour), shape.draw(g)
		r := g.run(func(t float64) float64 {
			if passed := (t - start) / length; passed >= 0 && passed < 1 {
				return faultKind.change(healthy(t), passed)
			}
			return healthy(t)
		}, start+2*day+8*hour, step)
		end, calm := start+length, start+length+15*minute+5*step
		for fault, found := range map[string]bool{
			"alert in the first three days": r.countVerdicts(0, 3*day, isOpening) > 0 && shape.name != "with a job",
			"false alert":                   r.countVerdicts(3*day, start, isOpening) > 0,
			"missed":                        r.countVerdicts(start, end, isOpening) == 0,
			"two alerts":                    r.countVerdicts(start, calm, isOpening) > 1,
			"ended early":                   r.countVerdicts(start, end, isOpening) > 0 && r.countVerdicts(end-step, end, isAlertFiring) == 0,
			"ended late":                    r.countVerdicts(calm, calm+step, isAlertFiring) > 0,
			"echo":                          r.countVerdicts(calm, forever, isOpening) > 0,
			"unsound":                       len(g.failures) > 0,
		} {
			if found {
				faults[fault] = append(faults[fault], fmt.Sprintf("%d: %s, %s at %s for %.0f min, step %g: %s", i, shape.name, faultKind.name, formatTime(start), length/minute, step, r.listOpenings(0)))
			}
		}
	}
	return faults
}

func TestFleetErrorRatesAreLow(t *testing.T) {
	const count, maxCount = 240, 240 / 40
	if testing.Short() {
		t.Skip("the detector has no concurrency for the race detector, which runs with -short, to check")
	}
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount/5, 1); seed++ {
		for fault, cases := range findFleetErrors(seed, count) {
			if t.Logf("seed %d: %s in %d of %d", seed, fault, len(cases), count); len(cases) > maxCount || fault == "unsound" {
				t.Errorf("that is too many: %q", cases)
			}
		}
	}
}
