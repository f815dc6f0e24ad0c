package model

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

const mondayMs = 1_772_409_600_000 // 2 March 2026

var testParameters = Parameters{
	FastRate: 0.35, MediumRate: 0.1, BaselineHours: 4, MaxBaselineRate: 0.04, SelectionRate: 0.002,
	ProfileRate: 0.2, OutlierLimit: 5, DayRunLimit: 2, WeekRunLimit: 1.3, SmoothingLimit: 2, MinSeasonGain: 0.12,
	SpreadRate: 0.15, SpreadExponent: 0.6, EdgeMargin: 1.2, EventMargin: 0.4, FormerLevelDays: 4.5,
}

// train gives a new model a signal with Gaussian noise of deviation 1, as a detector with a half-width of 6 would.
func train(getMean func(timeMs int64) float64, days, stepMs int64) *Model {
	m, rng := new(Model), rand.New(rand.NewPCG(1, 2))
	m.Reset()
	var p Prediction
	for timeMs := int64(0); timeMs < days*dayMs; timeMs += stepMs {
		value := getMean(timeMs) + rng.NormFloat64()
		if timeMs > 0 {
			m.ObserveInterval(stepMs)
		}
		if !m.IsInitialized() {
			m.Initialize(value)
			continue
		}
		if m.IsAdvanceDue(mondayMs + timeMs) {
			m.Advance(mondayMs+timeMs, time.UTC, BandState{Width: 6}, &testParameters)
		}
		m.Predict(mondayMs+timeMs, &p)
		m.Record(value, &p)
		m.UpdateLevels(value, 6, 6, 6, &p, &testParameters)
	}
	return m
}

func getDailyWave(timeMs int64) float64 { return 100 + 50*math.Sin(2*math.Pi*float64(timeMs)/dayMs) }

func TestSeasonsAreFoundAndForecast(t *testing.T) {
	for name, c := range map[string]struct {
		getMean  func(int64) float64
		stepMs   int64
		expected []uint32
	}{
		"flat":  {func(int64) float64 { return 100 }, 5 * minuteMs, nil},
		"daily": {getDailyWave, minuteMs, []uint32{86400}},
		"cycle": {func(timeMs int64) float64 { return 100 + 30*math.Sin(2*math.Pi*float64(timeMs)/(100*minuteMs)) }, minuteMs, []uint32{6000}},
		"weekly": {func(timeMs int64) float64 {
			return getDailyWave(timeMs) * (1 - 0.7*float64(timeMs/dayMs%7/5))
		}, hourMs, []uint32{86400, 604800}},
		"incident": {func(timeMs int64) float64 {
			if timeMs/dayMs == 25 || timeMs/dayMs == 26 {
				return 0
			}
			return getDailyWave(timeMs)
		}, 5 * minuteMs, []uint32{86400}},
	} {
		t.Run(name, func(t *testing.T) {
			const days = 30
			m := train(c.getMean, days, c.stepMs)
			var periods series.Periods
			if m.FillPeriods(&periods); !slices.Equal(periods.Seconds(), c.expected) {
				t.Errorf("periods are %v, expected %v", periods.Seconds(), c.expected)
			}
			var p Prediction
			for timeMs := int64(days * dayMs); timeMs < (days+7)*dayMs; timeMs += 7 * c.stepMs {
				if m.Forecast(mondayMs+timeMs, time.UTC, 6, &p, &testParameters); math.Abs(p.Baseline-c.getMean(timeMs)) > 6 {
					t.Fatalf("forecast at %d ms is %g, expected %g", timeMs, p.Baseline, c.getMean(timeMs))
				}
			}
		})
	}
}

func TestBlockKeepsForecastsAndObservations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1, maxCells).Draw(t, "count")
		forecasts := rapid.SliceOfN(rapid.Float64Range(-1e3, 1e3), count+1, count+1).Draw(t, "forecasts")
		residuals := rapid.SliceOfN(rapid.Float64Range(-1e6, 1e6), count, count).Draw(t, "residuals")
		var b block
		origin := b.load(forecasts, slices.Repeat([]float64{2}, count), make([]float64, count), 1, 0.1)
		for i, residual := range residuals {
			offset, spread, margin := b.seek(int64(i)*minuteMs, minuteMs)
			if math.Abs(origin+offset-forecasts[i+1]) > b.forecastUnit.Get() || spread != 2 || margin != 0 {
				t.Fatalf("cell %d has forecast %g, spread %g and margin %g", i, origin+offset, spread, margin)
			}
			b.record(residual, 1)
		}
		b.closeCell()
		for i, expected := range residuals {
			if residual, _, ok := b.getObservation(i); !ok || math.Abs(residual-expected) > 0.02*math.Abs(expected)+0.01 {
				t.Fatalf("cell %d has residual %g, expected %g", i, residual, expected)
			}
		}
	})
}

func TestOutlierReplacesSlotOnlyOnceConfirmed(t *testing.T) {
	var runs outlierRuns
	for i, c := range []struct{ residual, expected float64 }{{1, 0.5}, {100, 0}, {100, 0}, {-100, 0}, {-100, 0}, {-90, -90}, {-90, 0}, {3, 1}} {
		for _, index := range []int{6, 7} {
			if step, _ := runs.computeStep(index, c.residual, 2, 4, 0.5, 3); step != c.expected {
				t.Errorf("residual %d moves slot %d by %g, expected %g", i, index, step, c.expected)
			}
		}
	}
}

func TestSchedulesPredictTheNextOccurrence(t *testing.T) {
	parseMinute := func(text string) int64 {
		parsed, err := time.Parse("2006-01-02 15:04", text)
		if err != nil {
			t.Fatal(err)
		}
		return parsed.Unix() / 60
	}
	for name, c := range map[string][4]string{
		"every 3 days":   {"2026-03-01 22:00", "2026-03-04 22:10", "2026-03-07 22:00", "2026-03-10 22:00"},
		"every 7 hours":  {"2026-03-01 00:00", "2026-03-01 07:00", "2026-03-01 14:00", "2026-03-01 21:00"},
		"day of month":   {"2026-01-15 02:00", "2026-02-15 02:00", "2026-03-15 02:00", "2026-04-15 02:00"},
		"month end":      {"2027-11-30 00:00", "2027-12-31 00:00", "2028-01-31 00:00", "2028-02-29 00:00"},
		"last workday":   {"2026-01-30 18:00", "2026-02-27 18:00", "2026-03-31 18:00", "2026-04-30 18:00"},
		"first workday":  {"2026-02-02 06:00", "2026-03-02 06:00", "2026-04-01 06:00", "2026-05-01 06:00"},
		"second Tuesday": {"2026-02-10 17:00", "2026-03-10 17:00", "2026-04-14 17:00", "2026-05-12 17:00"},
		"chance":         {"2026-03-01 00:00", "2026-03-05 02:20", "2026-03-09 04:40", ""},
	} {
		found := findSchedule([3]int64{parseMinute(c[0]), parseMinute(c[1]), parseMinute(c[2])})
		if (found == 0) != (c[3] == "") || found != 0 && found.getNext(parseMinute(c[2])) != parseMinute(c[3]) {
			t.Errorf("%s: schedule %d does not give %q", name, found, c[3])
		}
	}
}

func TestColdPartRoundTrips(t *testing.T) {
	m, decoded := train(getDailyWave, 5, 5*minuteMs), new(Model)
	encoded := m.AppendCold(nil)
	if err := decoded.DecodeCold(encoded); err != nil || !slices.Equal(decoded.AppendCold(nil), encoded) {
		t.Errorf("the cold part changed, or did not decode: %v", err)
	}
}
