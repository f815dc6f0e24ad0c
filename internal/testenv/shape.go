package testenv

import (
	"math"
	"math/rand/v2"
)

// Shape returns a generated metric's values, one a minute, with a short incident every few days.
// Seeds take turns through the kinds of series that operators have.
func Shape(seed uint64, minutes int) []float64 {
	const hour, day = 60, 24 * 60
	random := rand.New(rand.NewPCG(seed, 1))
	scale, phase := math.Pow(10, 3*random.Float64()), random.IntN(day)
	values := make([]float64, minutes)
	var wander float64
	var incidentEnd int
	for minute := range values {
		t, noise := minute+phase, random.NormFloat64()
		wander = 0.95*wander + 0.02*random.NormFloat64()
		daily := 1 + 0.5*math.Sin(2*math.Pi*float64(t)/day)
		var value float64
		switch seed % 8 {
		case 0: // traffic
			value = scale * daily * (1 + 0.03*noise)
		case 1, 2: // traffic with quiet weekends
			if value = scale * daily * (1 + wander + 0.02*noise); t/day%7 >= 5 {
				value *= 0.4
			}
		case 3: // latency
			value = scale * math.Exp(3*wander+0.2*noise)
		case 4: // CPU with an hourly job
			if value = scale * (1 + 0.05*noise); t%hour < 5 {
				value *= 3
			}
		case 5: // memory
			value = scale * (1 + wander)
		case 6: // small counts
			value = math.Floor(random.ExpFloat64() * daily)
		case 7: // a pool's size
			value = math.Round(8*daily + 3*wander)
		}
		if random.IntN(4*day) == 0 {
			incidentEnd = minute + 5 + random.IntN(hour)
		}
		if minute < incidentEnd {
			value = 4*value + 10
		}
		values[minute] = value
	}
	return values
}
