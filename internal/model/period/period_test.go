package period

import (
	"math"
	"math/rand/v2"
	"testing"
)

func periodOf(sample func(i float64) float64) (period, tolerance float64) {
	var history [MaxHistory]float64
	for i := range history {
		history[i] = sample(float64(i))
	}
	var c Correlogram
	c.Measure(&history)
	return c.FindPeriod()
}

func TestPeriodsAreFoundUnderNoiseAndTrend(t *testing.T) {
	shapes := map[string]func(phase float64) float64{
		"sine":     func(phase float64) float64 { return math.Sin(2 * math.Pi * phase) },
		"sawtooth": func(phase float64) float64 { return 2 * phase },
		"pulse":    func(phase float64) float64 { return 3 * math.Floor(phase+0.25) },
	}
	for name, shape := range shapes {
		random := rand.New(rand.NewPCG(1, 1))
		for _, want := range []float64{4, 15, 23.6, 47.3, 60} {
			got, tolerance := periodOf(func(i float64) float64 { return shape(math.Mod(i, want)/want) + i/100 + random.NormFloat64()/8 })
			if math.Abs(got-want) > max(2*tolerance, 0.015*want) {
				t.Errorf("%s of %g: got %g ± %g", name, want, got, tolerance)
			}
		}
	}
}

func TestNoPeriodIsFoundWhereThereIsNone(t *testing.T) {
	var random *rand.Rand
	var walk float64
	for name, c := range map[string]struct {
		sample func(i float64) float64
		most   int // of 200. The model puts each period on trial before using it
	}{
		"constant":    {func(float64) float64 { return 5 }, 0},
		"step":        {func(i float64) float64 { return math.Floor(i / 100) }, 0},
		"two blips":   {func(i float64) float64 { return max(1-math.Abs(math.Abs(i-80)-20), 0) }, 0},
		"noise":       {func(float64) float64 { return random.NormFloat64() }, 0},
		"random walk": {func(float64) float64 { walk += random.NormFloat64(); return walk }, 30},
	} {
		random = rand.New(rand.NewPCG(1, 1))
		found := 0
		for range 200 {
			if period, _ := periodOf(c.sample); period != 0 {
				found++
			}
		}
		if found > c.most {
			t.Errorf("%s: a period in %d of 200", name, found)
		}
	}
}
