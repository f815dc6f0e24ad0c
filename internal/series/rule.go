package series

import (
	"math"
	"time"
)

// Direction is the sides of the band that are watched.
type Direction uint8

// The zero Direction watches both sides.
const (
	DirectionBoth Direction = iota
	DirectionUp
	DirectionDown
)

func (d Direction) String() string {
	return [...]string{"both", "up", "down"}[d]
}

// Bounds is a closed interval of observed values. An open end is infinite.
type Bounds struct{ Min, Max float64 }

// Unbounded contains every value.
func Unbounded() Bounds {
	return Bounds{math.Inf(-1), math.Inf(1)}
}

// Contains reports whether value is within the bounds, ends included.
func (b Bounds) Contains(value float64) bool {
	return b.Min <= value && value <= b.Max
}

// IsSet reports whether either end is finite.
func (b Bounds) IsSet() bool {
	return b.Min > -math.MaxFloat64 || b.Max < math.MaxFloat64
}

// Rule holds the settings of a series. Start from DefaultRule; a rule in use is never changed.
type Rule struct {
	Name string
	Kind Kind
	// Sensitivity divides the band's width: 2 halves it.
	Sensitivity float64
	Direction   Direction
	// Range holds every possible value of the series. The band stays inside it.
	Range Bounds
	// The band reaches at least this far from the expected value: as a share of it, and in its units.
	MinRelativeDeviation, MinAbsoluteDeviation float64
	// Zone is the wall clock that daily and weekly seasons follow.
	Zone *time.Location
	// FireAfter is how long an anomaly must last before an alert opens, and ClearAfter how long
	// it must be over before the alert ends. Zero leaves it to the detector.
	FireAfter, ClearAfter time.Duration
	// Threshold is the user's static threshold. A breach alerts unless it is inside the learned band.
	Threshold Bounds
	// HardLimit alerts on any breach, whatever was learned.
	HardLimit Bounds

	// Notify sends the series' alerts to Alertmanager.
	Notify bool
	// NotifyIncident sends the incidents that the series belongs to instead. It excludes Notify.
	NotifyIncident bool
	// AlertLabels are added to those alerts, for routing.
	AlertLabels Labels
	// AlertAnnotations maps annotation names to template text that has passed validation.
	AlertAnnotations Labels
	// SilenceAfter, unless zero, opens an alert when no point has arrived for this long.
	SilenceAfter time.Duration

	// InheritIgnoring, unless empty, lets a new series start from the model of one that differs only in
	// these labels. It is sorted, and IgnoreResource stands for the resource.
	InheritIgnoring []string
	// WriteBack selects the outputs that are written back to Prometheus. Zero selects none.
	WriteBack Outputs
}

// IgnoreResource is the element of Rule.InheritIgnoring that stands for the resource.
const IgnoreResource = "resource"

// Outputs is a bit set of the series that write-back derives from one input series.
type Outputs uint8

// The bits are in the order of OutputNames.
const (
	OutputObserved Outputs = 1 << iota
	OutputExpected
	OutputLower
	OutputUpper
	OutputScore
	OutputAlert

	AllOutputs = OutputAlert<<1 - 1
)

// OutputNames holds the name of the output 1<<i at index i.
var OutputNames = [...]string{"observed", "expected", "lower", "upper", "score", "alert"}

// DefaultRule returns the settings of a series that no rule matches.
func DefaultRule() Rule {
	return Rule{
		Name:        "default",
		Sensitivity: 1,
		Range:       Unbounded(),
		Zone:        time.UTC,
		Threshold:   Unbounded(),
		HardLimit:   Unbounded(),
		WriteBack:   AllOutputs,
	}
}
