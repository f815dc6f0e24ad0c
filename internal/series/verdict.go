package series

import "math"

// Status is what became of a point.
type Status uint8

const (
	// StatusLearning was learned from, but the series has no band yet.
	StatusLearning Status = iota
	// StatusScored was evaluated against a band.
	StatusScored
	// StatusDuplicate has the series' last timestamp. It changes nothing and gets that verdict again.
	StatusDuplicate
	// StatusLate is older than the series' last point, and changes nothing.
	StatusLate
	// StatusInvalid is malformed, and changes nothing.
	StatusInvalid
	// StatusSkipped was left out on purpose: by a rule, as another source's, or for having nothing to evaluate.
	StatusSkipped
	// StatusRefused is sound but cannot be kept: its series is past a cap, or stored in a newer format.
	StatusRefused

	// StatusCount is the number of statuses.
	StatusCount = iota
)

func (s Status) String() string {
	return [StatusCount]string{"learning", "scored", "duplicate", "late", "invalid", "skipped", "refused"}[s]
}

// IsAccepted reports whether the point was new to its series and was learned from or evaluated.
func (s Status) IsAccepted() bool {
	return s == StatusLearning || s == StatusScored
}

// Reason says why an alert opened, why an anomaly was suppressed, or why a point was not taken.
// Reasons are constants with no user text in them, so they can be metric labels.
type Reason string

// MaxPeriods is how many seasons a series can have at once.
const MaxPeriods = 3

// Periods holds the seasons in use, in seconds, shortest first. Unused places are zero and come last.
type Periods [MaxPeriods]uint32

// Seconds returns the periods in use.
func (p *Periods) Seconds() []uint32 {
	n := 0
	for n < len(p) && p[n] != 0 {
		n++
	}
	return p[:n]
}

// Band is what a series is expected to be at one time.
type Band struct{ Expected, Lower, Upper float64 }

// Verdict is the answer to one point. A number that does not apply is NaN.
type Verdict struct {
	// Observed is what is evaluated: the value, a counter's rate per second, or a mean.
	Observed float64
	// Band was fixed before the value was seen.
	Band
	// Score is the distance from Expected in band widths on that side; above 1 exactly when Anomaly.
	Score float64
	// Priority, from 0 to 1, is how much this point is news for this series.
	Priority float64
	// AlertSinceMs is the time of the point that opened the alert, while Alert is set.
	AlertSinceMs int64
	Reason       Reason
	Periods      Periods
	// Progress runs from 0 to 1 while the series is learning, and then stays at 1.
	Progress float32
	Status   Status
	Anomaly  bool
	// Alert is set while an alert is firing.
	Alert bool
	// Opened is set when this very point opened the alert; never on a duplicate.
	Opened bool
	// Gated is set when the point breaches the rule's threshold but is suppressed for being inside the band.
	Gated bool
}

// NewEmptyVerdict returns the verdict of a point that has no numbers.
func NewEmptyVerdict(status Status, reason Reason) Verdict {
	nan := math.NaN()
	return Verdict{Status: status, Reason: reason, Observed: nan, Band: Band{nan, nan, nan}, Score: nan, Priority: nan}
}
