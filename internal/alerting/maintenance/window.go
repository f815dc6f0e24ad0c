// Package maintenance keeps the maintenance windows that are set through the API, and applies them to points.
package maintenance

import (
	"errors"
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// MaxWindows and maxTextBytes keep the one key that holds all windows under a few megabytes.
	MaxWindows   = 1000
	maxTextBytes = 4096
	// maxAhead catches a time in micro- or nanoseconds.
	maxAhead = 10 * 365 * 24 * time.Hour
	// retention is how long a window outlives its end, for points that arrive late.
	retention = 24 * time.Hour
)

// Window covers the points of matching series whose own time is from StartMs up to EndMs.
type Window struct {
	ID       string            `json:"-"`
	Resource string            `json:"Resource"`
	Metric   string            `json:"Metric"`
	Labels   map[string]string `json:"Labels,omitempty"`
	// Exact makes those three literal names, not patterns.
	Exact   bool  `json:"Exact"`
	StartMs int64 `json:"StartMs"`
	EndMs   int64 `json:"EndMs"`
	// Alert and Learn keep alerting and learning enabled during the window.
	Alert     bool   `json:"Alert"`
	Learn     bool   `json:"Learn"`
	Comment   string `json:"Comment"`
	CreatedMs int64  `json:"CreatedMs"`

	compiled rules.Window // set when it is read from the store
}

// Matches reports whether a listed window matches the series, regardless of time.
func (w *Window) Matches(key series.Key) bool {
	return w.compiled.Match.Matches(key)
}

// expiresMs leaves time to use a window that was set on the past, for a replay or an import.
func (w *Window) expiresMs() int64 {
	return max(w.EndMs, w.CreatedMs) + retention.Milliseconds()
}

func (w *Window) validateFields(nowMs int64) error {
	size := len(w.Resource) + len(w.Metric) + len(w.Comment)
	for name, pattern := range w.Labels {
		if size += len(name) + len(pattern); name == "" {
			return errors.New("a label's name is empty")
		}
	}
	// As milliseconds these are in the first months of 1970; as seconds, from 2001 on.
	const minSeconds, maxSeconds = 1e9, 1e10
	switch {
	case w.Alert && w.Learn:
		return errors.New("the window changes nothing: set alert or learn to false")
	case w.Exact && (w.Resource == "" || w.Metric == "" && len(w.Labels) > 0):
		return errors.New("an exact window needs a resource, and with labels a metric too")
	case w.EndMs == 0:
		return errors.New("end_ms is missing")
	case minSeconds <= w.EndMs && w.EndMs < maxSeconds:
		return errors.New("end_ms is in 1970: give Unix milliseconds, not seconds")
	case w.EndMs > nowMs+maxAhead.Milliseconds():
		return errors.New("end_ms is over 10 years ahead: give Unix milliseconds")
	case w.StartMs < 0:
		return errors.New("start_ms is before 1970")
	case w.EndMs <= w.StartMs:
		return fmt.Errorf("end_ms (%d) is not after start_ms (%d, which is now by default)", w.EndMs, w.StartMs)
	case size > maxTextBytes:
		return fmt.Errorf("the patterns and the comment are %d bytes together, and the limit is %d", size, maxTextBytes)
	}
	_, err := w.compileWindow()
	return err
}

func (w *Window) compileWindow() (compiled rules.Window, err error) {
	compiled = rules.Window{StartMs: w.StartMs, EndMs: w.EndMs, Effect: rules.NewMaintenanceEffect(w.Alert, w.Learn)}
	if w.Exact {
		compiled.Match = rules.NewExactMatcher(series.Key{Resource: w.Resource, Metric: w.Metric, Labels: series.LabelsFromMap(w.Labels)})
	} else {
		compiled.Match, err = rules.NewMatcher(w.Resource, w.Metric, w.Labels)
	}
	return compiled, err
}
