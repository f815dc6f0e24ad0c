package rules

import "github.com/anomalyd/anomalyd/internal/series"

// Window is a maintenance window over [StartMs, EndMs).
type Window struct {
	// Name identifies a window of the configuration file to users.
	Name           string
	Match          Matcher
	StartMs, EndMs int64
	// Schedule, if set, restricts the window to its occurrences.
	Schedule *Schedule
	Effect   series.Maintenance
}

// NewMaintenanceEffect returns the effect of a window. alert and learn say what stays enabled during it.
func NewMaintenanceEffect(alert, learn bool) (effect series.Maintenance) {
	if !alert {
		effect |= series.NoAlert
	}
	if !learn {
		effect |= series.NoLearn
	}
	return effect
}

func (w *Window) isActive(key *series.Key, timeMs int64) bool {
	return w.StartMs <= timeMs && timeMs < w.EndMs && (w.Schedule == nil || w.Schedule.findOccurrence(timeMs) != nil) && w.Match.Matches(*key)
}

// GetMaintenance returns the combined effect of the windows that match key and contain timeMs.
func (s *Set) GetMaintenance(key *series.Key, timeMs int64) (effect series.Maintenance) {
	for i := range s.windowIndex.findCandidates(key) {
		if w := &s.windows[i]; w.isActive(key, timeMs) {
			effect |= w.Effect
		}
	}
	return effect
}

// ActiveWindows returns the windows that match key and contain timeMs. A recurring
// window is returned as its occurrence at timeMs.
func (s *Set) ActiveWindows(key series.Key, timeMs int64) (active []Window) {
	for _, w := range s.windows {
		if !w.isActive(&key, timeMs) {
			continue
		}
		if w.Schedule != nil {
			found := w.Schedule.findOccurrence(timeMs)
			w.StartMs, w.EndMs, w.Schedule = max(w.StartMs, found.startMs), min(w.EndMs, found.endMs), nil
			if found.name != "" {
				w.Name += ": " + found.name
			}
		}
		active = append(active, w)
	}
	return active
}
