package report

import (
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

// scale maps an interval of values to one of pixels.
type scale struct{ low, high, from, to float64 }

func (s scale) toPixel(value float64) float64 {
	// Halving keeps the widest of ranges finite.
	fraction := (min(max(value, s.low), s.high)/2 - s.low/2) / (s.high/2 - s.low/2)
	return s.from + fraction*(s.to-s.from)
}

type tick struct {
	at    float64
	label string
}

// computeValueTicks returns about five round values within the scale.
func computeValueTicks(s scale) (ticks []tick) {
	const targetCount = 5
	rawStep := s.high/targetCount - s.low/targetCount
	step := math.Pow(10, math.Floor(math.Log10(rawStep)))
	for _, factor := range []float64{5, 2} {
		if step*factor <= rawStep*1.3 {
			step *= factor
			break
		}
	}
	for i := range 3 * targetCount {
		value := (math.Ceil(s.low/step) + float64(i)) * step
		if value > s.high {
			break
		}
		label := humanize.FtoaWithDigits(value, 6)
		if size := math.Abs(value); size >= 1e4 || step < 1e-4 {
			scaled, prefix := humanize.ComputeSI(value)
			label = humanize.FtoaWithDigits(scaled*(1+1e-12), 6) + prefix
			if prefix == "" {
				label = FormatNumber(value)
			}
		}
		ticks = append(ticks, tick{value, label})
	}
	return ticks
}

// computeTimeTicks returns up to ten round times on the zone's clock.
func computeTimeTicks(s scale, zone *time.Location) (ticks []tick) {
	const maxTickCount, day = 9, 24 * time.Hour
	first := time.UnixMilli(int64(s.low)).In(zone)
	t := time.Date(first.Year(), first.Month(), first.Day(), 0, 0, 0, 0, zone)
	rawStepMs := (s.high - s.low) / maxTickCount
	days := int(math.Ceil(rawStepMs / float64(day.Milliseconds())))
	next, layout := func() time.Time { return t.AddDate(0, 0, days) }, time.DateOnly
	for _, step := range []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour} {
		if float64(step.Milliseconds()) >= rawStepMs {
			next, layout = func() time.Time { return t.Add(step) }, "Jan 2 15:04"
			break
		}
	}
	for ; float64(t.UnixMilli()) <= s.high; t = next() {
		if at := float64(t.UnixMilli()); at >= s.low {
			ticks = append(ticks, tick{at, t.Format(layout)})
		}
	}
	return ticks
}
