package demo

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// shape is a metric's baseline over time, without noise and faults.
type shape func(time.Time) float64

// getPhaseHours returns the offset of a time in a period that starts at midnight UTC. A week starts on Monday.
func getPhaseHours(at time.Time, period time.Duration) float64 {
	return at.Sub(at.Truncate(period)).Hours()
}

// computeTraffic returns a shop's relative traffic: near 1 at the evening peak, low at night, and lower at weekends.
func computeTraffic(at time.Time) float64 {
	angle := 2 * math.Pi * getPhaseHours(at, day) / 24
	daily := 0.66 - 0.28*math.Cos(angle-0.9) - 0.11*math.Cos(2*angle-1.9)
	const weekendCenterHours, weekendRadiusHours = 6*24 + 3, 24
	distanceHours := math.Abs(math.Remainder(getPhaseHours(at, week)-weekendCenterHours, week.Hours()))
	weekend := 1 / (1 + math.Exp((distanceHours-weekendRadiusHours)/1.5))
	return daily * (1 - 0.3*weekend)
}

// newTrafficShape is linear in the traffic, from base to peak.
func newTrafficShape(base, peak float64) shape {
	return func(at time.Time) float64 { return base + (peak-base)*computeTraffic(at) }
}

func newConstantShape(level float64) shape {
	return func(time.Time) float64 { return level }
}

// newCronShape is activeLevel for a duration from offset in each period, and idleLevel otherwise.
func newCronShape(period, offset, duration time.Duration, idleLevel, activeLevel float64) shape {
	return func(at time.Time) float64 {
		if getPhaseHours(at.Add(-offset), period) < duration.Hours() {
			return activeLevel
		}
		return idleLevel
	}
}

// newRNG is deterministic in seed and index, so a value depends on its time alone.
func newRNG(seed uint64, index int64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(index)))
}

// computeNoise returns white noise plus a slow, piecewise linear drift. Its standard deviation is about 1.
func computeNoise(seed uint64, at time.Time) float64 {
	const driftPeriod, driftWeight = 20 * time.Minute, 0.6
	knot := at.Truncate(driftPeriod)
	from, to := newRNG(^seed, knot.Unix()).NormFloat64(), newRNG(^seed, knot.Add(driftPeriod).Unix()).NormFloat64()
	drift := from + (to-from)*float64(at.Sub(knot))/float64(driftPeriod)
	return newRNG(seed, at.Unix()).NormFloat64() + driftWeight*drift
}
