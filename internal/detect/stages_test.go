package detect

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/series"
)

func TestShiftDetectorIgnoresShortSpikes(t *testing.T) {
	var detector shiftDetector
	var sustained []float64
	for _, residual := range []float64{64, 64, 1, -8, -4, -16, -32} {
		sustained = append(sustained, detector.update(residual))
	}
	if expected := []float64{0, 0, 1, 0, 0, -4, -4}; !slices.Equal(sustained, expected) {
		t.Errorf("sustained residuals are %v, expected %v", sustained, expected)
	}
}

func TestCollapseThresholdRisesWithTheShortfall(t *testing.T) {
	parameters := Parameters{CollapseFraction: 0.25}
	var detector collapseDetector
	var thresholds []float64
	for _, value := range []float64{0, 0, 0, 0, 400, 0} {
		thresholds = append(thresholds, detector.getThreshold(100, 60, &parameters))
		detector.update(value, 100, 60, 0, &parameters)
	}
	if expected := []float64{-35, -10, 15, 25, 25, -35}; !slices.EqualFunc(thresholds, expected, func(a, b float64) bool { return math.Abs(a-b) < 1e-3 }) {
		t.Errorf("thresholds are %v, expected %v", thresholds, expected)
	}
}

func TestFlatlineLimitGrowsWithNormalRuns(t *testing.T) {
	parameters := Parameters{FlatlinePoints: 5, FlatlineMultiplier: 2}
	var detector flatlineDetector
	measureRun := func(maxLength int) (length int) {
		for length < maxLength && !detector.update(7, 7, false, &parameters) {
			length++
		}
		detector.update(8, 7, false, &parameters)
		return length
	}
	if lengths, expected := []int{measureRun(4), measureRun(100)}, []int{4, 13}; !slices.Equal(lengths, expected) {
		t.Errorf("normal runs are %v, expected %v", lengths, expected)
	}
}

func TestTypicalMaximumIgnoresOneIncident(t *testing.T) {
	var m maxima
	for block := range 100 {
		peak := 8.0
		if block >= 70 && block < 70+incidentBlocks {
			peak = 1e9
		}
		m.add(&[statisticCount]compress.Size{pointAbove: compress.SizeOf(peak)})
	}
	if typical := m.getTypical(pointAbove, &defaultParameters); typical != 8 {
		t.Errorf("the typical maximum is %g, expected 8", typical)
	}
}

func TestEpisodeWaitsForFireAfterAndMaintenance(t *testing.T) {
	rule := series.DefaultRule()
	rule.FireAfter = 2 * minuteMs * 1e6
	var e episode
	e.noteAnomaly(0, above, 5, signals{})
	e.cause = spike
	causes := []cause{e.fire(minuteMs, &rule, 0), e.fire(2*minuteMs, &rule, series.NoAlert), e.fire(3*minuteMs, &rule, 0)}
	if !slices.Equal(causes, []cause{pending, maintenance, noCause}) || !e.has(isFiring) || e.sinceMs != 3*minuteMs {
		t.Errorf("causes are %v, and the episode is %+v", causes, e)
	}
}

func TestVerdictsDoNotDependOnTheUnit(t *testing.T) {
	var flags [2][]bool
	for i, scale := range []float64{1, 1 << 40} {
		g := newGenerator(1)
		for _, v := range g.run(g.drawRequests(500, getShopLoad, 0.1).plus(g.drawLogNormal(3)).transformRange(0, forever, times(scale/3)), 9*day, 5*minute).verdicts {
			flags[i] = append(flags[i], v.Anomaly, v.Alert)
		}
	}
	if !slices.Equal(flags[0], flags[1]) || !slices.Contains(flags[0], true) {
		t.Error("the flags differ between units, or none is set")
	}
}

// The files were written by release 0.1.0: hourly, daily and weekly seasons, ten minutes into a spike of 500.
func TestVersion1StateIsMigrated(t *testing.T) {
	for _, rewritesHotFirst := range []bool{false, true} {
		g := newGenerator(2)
		r := g.newReplay()
		err := r.series.DecodeHot(readGoldenFile(t, "v1/hot.bin"))
		if rewritesHotFirst {
			err = errors.Join(err, r.series.DecodeHot(r.series.AppendHot(nil)))
		}
		isOpening, isFiring := r.series.GetAlert()
		if !r.series.NeedsCold(&series.Sample{TimeMs: mondayMs + 3*week*1000, Kind: series.KindGauge}, &g.rule) || !isFiring || isOpening.Reason != ReasonSpike {
			t.Fatalf("the alert is %+v, or the cold part is not needed", isOpening)
		}
		if err = errors.Join(err, r.series.DecodeCold(readGoldenFile(t, "v1/cold.bin"))); err != nil {
			t.Fatal(err)
		}
		s := g.drawAllSeasons().transformRange(3*week, 30*minute, add(500)).transformRange(4*week+2*day+13*hour, hour, times(0.4))
		r.send(s, 3*week, 4*week+3*day, 5*minute).expectSeasons(3*week+1, hour, day, week)
		r.expectAll(0, forever, "scored", hasStatus(series.StatusScored))
		r.expectAll(0, 3*week+30*minute, "the same alert", func(v *series.Verdict) bool { return v.AlertSinceMs == isOpening.SinceMs && !v.Opened })
		r.expectNoAlert(3*week+hour, 4*week+2*day+13*hour).expectAlert(4*week+2*day+13*hour, 10*minute)
		r.expectAll(3*week+hour, 3*week+day, "near its forecast", func(v *series.Verdict) bool { return math.Abs(v.Observed-v.Expected) < 15 })
		for _, failure := range g.failures {
			t.Error(failure)
		}
	}
}
