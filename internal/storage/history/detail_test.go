package history

import (
	"math"
	"slices"
	"testing"
)

// replaceValue gives a point another value, and an alert if that is outside its band.
func replaceValue(p *point, value float64) {
	*p = scoredPoint(p.timeMs, value, p.Expected, p.Upper-p.Expected)
	p.Alert = p.Anomaly
}

func TestLastHourHasSpikeTimeAndPeak(t *testing.T) {
	for _, stepMs := range []int64{15 * second, 30 * second, minute, 5 * minute} {
		widthMs, points := max(stepMs, minute), generateDailyWave(stepMs, 12*day+2*hour)
		matureCount := int(12 * day / stepMs)
		mature := record(t, points[:matureCount])
		// Each age of the spike, at several distances from the last flush.
		for _, endMs := range []int64{61 * minute, 87 * minute, 2 * hour} {
			for ageMs := int64(0); ageMs < hour; ageMs += max(stepMs, 3*minute) {
				r := &recorder{tail: slices.Clone(mature.tail), archive: slices.Clone(mature.archive), flushMs: hour, flushedMs: mature.flushedMs}
				recent := slices.Clone(points[matureCount:][:endMs/stepMs])
				spike := &recent[len(recent)-1-int(ageMs/stepMs)]
				replaceValue(spike, 2000)
				r.add(t, recent...)
				slots := slices.DeleteFunc(r.read(t), func(s Slot) bool { return s.StartMs < recent[len(recent)-1].timeMs-hour })
				if len(slots) < int(hour/widthMs) {
					t.Fatalf("step %d ms: the last hour has %d slots", stepMs, len(slots))
				}
				for _, s := range slots {
					hasSpike := s.StartMs <= spike.timeMs && spike.timeMs < s.StartMs+s.WidthMs
					if s.WidthMs != widthMs || s.Alert != hasSpike || hasSpike && math.Abs(s.Max-2000) > 8 || !hasSpike && s.Max > 800 {
						t.Fatalf("step %d ms, spike at %d: slot %+v", stepMs, spike.timeMs, s)
					}
				}
			}
		}
	}
}

func TestLastHourValuesAreWithinATenthOfTheBand(t *testing.T) {
	points := generateDailyWave(minute, 12*day+37*minute)
	slots := record(t, points).read(t)
	for age := 1; age <= 60; age++ {
		if s, p := slots[len(slots)-age], points[len(points)-age]; s.StartMs != p.timeMs || math.Abs(s.Mean-p.Observed) > (p.Upper-p.Lower)/10 {
			t.Errorf("%+v became %+v", p, s)
		}
	}
}

func TestAlertsMinutesApartStaySeparate(t *testing.T) {
	points := generateDailyWave(minute, 3*day)
	for _, age := range []int{29, 28, 24, 23} { // all in one slot of 10 minutes
		replaceValue(&points[len(points)-age], 900)
	}
	slots, alertCount := record(t, points).read(t), 0
	for i := 1; i < len(slots); i++ {
		if slots[i].Alert && !slots[i-1].Alert {
			alertCount++
		}
	}
	if alertCount != 2 {
		t.Errorf("%d alerts, expected 2", alertCount)
	}
}

func TestMatureSeriesHasGapsOnlyForMissedPoints(t *testing.T) {
	const pointCount, missedIndex = 600, 575
	for parity := range int64(2) {
		var points []point
		for i := range int64(pointCount) {
			if i != missedIndex {
				points = append(points, unscoredPoint(epochMs+i*minute+20-40*((i+parity)%2), 1))
			}
		}
		if gapCount := countGaps(record(t, points).read(t)); gapCount != 1 {
			t.Errorf("parity %d: %d gaps, expected 1", parity, gapCount)
		}
	}
}

func countGaps(slots []Slot) (gapCount int) {
	for i := 1; i < len(slots); i++ {
		if slots[i].StartMs > slots[i-1].StartMs+slots[i-1].WidthMs {
			gapCount++
		}
	}
	return gapCount
}

// The limits are the mean sizes of format version 1 on the same points.
func TestStoredSizeIsWithinVersion1(t *testing.T) {
	for stepMs, maxTailBytes := range map[int64]float64{15 * second: 84, minute: 65.9, 5 * minute: 67.4} {
		const maxArchiveBytes = 467
		points, matureCount := generateDailyWave(stepMs, 21*day), 14*day/stepMs
		r := &recorder{flushMs: hour, flushedMs: epochMs - 35*minute}
		r.add(t, points[:matureCount]...)
		var tailBytes, archiveBytes float64
		for _, p := range points[matureCount:] {
			r.add(t, p)
			tailBytes += float64(len(r.tail)) / float64(7*day/stepMs)
			archiveBytes += float64(len(r.archive)) / float64(7*day/stepMs)
		}
		slots := r.read(t)
		getAgeHours := func(s Slot) int64 { return (points[len(points)-1].timeMs - s.StartMs) / hour }
		t.Logf("step %d s: tail %.1f B, archive %.0f B, slots of 30 minutes for %d hours, retention %d hours", stepMs/second, tailBytes, archiveBytes,
			getAgeHours(slots[slices.IndexFunc(slots, func(s Slot) bool { return s.WidthMs <= 30*minute })]), getAgeHours(slots[0]))
		if tailBytes > maxTailBytes || archiveBytes > maxArchiveBytes {
			t.Errorf("step %d ms: the limits are %g B and %d B", stepMs, maxTailBytes, maxArchiveBytes)
		}
	}
}
