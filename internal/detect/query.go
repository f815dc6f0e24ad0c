package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/model"
	"github.com/anomalyd/anomalyd/internal/series"
)

// Alert is a firing alert.
type Alert struct {
	SinceMs int64         `json:"sinceMs"`
	Reason  series.Reason `json:"reason"`
}

// Season is a period in use, and the fraction of the variance that it explains.
type Season = model.Season

// Summary is what the hot part tells of a series.
type Summary struct {
	Kind         series.Kind // that the values are treated as
	StepMs       int64
	Points       uint64
	Progress     float32
	Seasons      []Season // shortest first
	IsSuppressed bool
	// ConfigVersion goes up each time the values' meaning changes, and learning restarts.
	ConfigVersion uint32
}

// GetLastPoint returns the series' last point and its verdict.
func (s *Series) GetLastPoint() (timeMs int64, value float64, v series.Verdict) {
	s.fillVerdict(&v)
	return s.input.timeMs, s.input.value, v
}

// GetAlert returns the firing alert, if there is one.
func (s *Series) GetAlert() (Alert, bool) {
	if episode := &s.alert.episode; episode.has(isFiring) {
		return Alert{episode.sinceMs, reasons[episode.cause]}, true
	}
	return Alert{}, false
}

// IsLearning reports whether the series has no band yet.
func (s *Series) IsLearning() bool { return !s.band.isReady() }

// IsSuppressed reports whether the last point was anomalous or past a threshold, yet no alert is firing.
func (s *Series) IsSuppressed() bool {
	return !s.alert.episode.has(isFiring) && s.last.cause >= minor && s.last.cause <= gated
}

// GetSummary describes the series from its hot part.
func (s *Series) GetSummary() Summary {
	return Summary{
		Kind: s.input.kind, StepMs: s.model.GetStepMs(), Points: uint64(s.model.GetPointCount()), Progress: s.getProgress(),
		Seasons: s.model.GetSeasons(), IsSuppressed: s.IsSuppressed(), ConfigVersion: uint32(s.input.configVersion),
	}
}

// Forecast returns the band around the baseline at each time, or nil while learning. It needs the cold part, and changes nothing.
func (s *Series) Forecast(rule *series.Rule, timesMs []int64) []series.Band {
	if s.IsLearning() {
		return nil
	}
	bands, parameters := make([]series.Band, len(timesMs)), s.getParameters()
	var p model.Prediction
	var l limits
	for i, timeMs := range timesMs {
		s.model.Forecast(timeMs, rule.Zone, s.band.getTypicalWidth(), &p, &parameters.Forecast)
		s.band.computeLimits(&p, 0, rule, parameters, &l)
		widths := [2]float64{max(l.point[below], l.shift[below]), max(l.point[above], l.shift[above])}
		bands[i] = buildBand(p.Baseline, widths, s.input.flags&isSigned != 0, rule)
	}
	return bands
}

// Describe returns a view of the whole state for encoding as JSON. It needs the cold part.
func (s *Series) Describe() any {
	view := struct {
		ModelVersion    int                     `json:"modelVersion"`
		ConfigVersion   uint8                   `json:"configVersion"`
		Kind            string                  `json:"kind"`
		LastTimestampMs int64                   `json:"lastTimestampMs"`
		LastValue       float64                 `json:"lastValue"`
		Alert           *Alert                  `json:"alert,omitempty"`
		RecentEpisodes  float64                 `json:"recentIncidents"`
		ValueRange      [2]float64              `json:"valueRange"`
		Limits          [statisticCount]float64 `json:"limits"`
		Model           model.View              `json:"model"`
	}{
		ModelVersion: ModelVersion, ConfigVersion: s.input.configVersion, Kind: s.input.kind.String(),
		LastTimestampMs: s.input.timeMs, LastValue: s.input.value, RecentEpisodes: math.Round(100*float64(s.alert.habit.count)/habitUnits) / 100,
		ValueRange: [2]float64{clampValue(s.band.valueRange.low.Get()), clampValue(s.band.valueRange.high.Get())},
		Model:      s.model.GetView(),
	}
	for statistic, limit := range s.band.limits {
		view.Limits[statistic] = clampValue(limit.Get())
	}
	if alert, ok := s.GetAlert(); ok {
		view.Alert = &alert
	}
	return view
}
