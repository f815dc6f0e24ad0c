package series

import (
	"math"
	"time"
)

// MaxAhead is how far past the clock a point's time may be. One point from the far future
// would make every true point after it late.
const MaxAhead = 10 * time.Minute

// Sample is one measurement, with all that the detector needs to know of how it came.
type Sample struct {
	TimeMs int64 // Unix milliseconds
	Value  float64
	Count  float64 // the running count of a KindMean
	// ArrivalMs is the pod's clock when the sample arrived, or 0 in a replay of a file or of history.
	ArrivalMs int64
	// StartMs is when the sender began to accumulate the value, or 0. If it equals TimeMs, the true start is unknown.
	StartMs int64
	// Source distinguishes senders whose points share a key: the replicas of an HA pair, or
	// series that differ only in a dropped label. A series follows one source at a time.
	Source uint32
	// Epoch changes when a counter resets, if the sender says so.
	Epoch       uint32
	Kind        Kind
	Maintenance Maintenance
}

// Point is a sample of a named series.
type Point struct {
	Key Key
	Sample
	// DroppedLabelsHash is a hash of the labels that drop-labels removed, except an HA pair's replica label, or 0.
	DroppedLabelsHash uint32
}

// Maintenance is what the maintenance windows that cover a sample ask for.
type Maintenance uint8

const (
	// NoAlert suppresses alerts.
	NoAlert Maintenance = 1 << iota
	// NoLearn keeps the sample out of the model.
	NoLearn
)

// Missing is the TimeMs of a sample whose sender omitted it.
const Missing = math.MinInt64

// Check returns why the sample cannot be evaluated, or "" if it can.
func (s *Sample) Check(nowMs int64) Reason {
	switch {
	case math.IsNaN(s.Value) || math.IsNaN(s.Count):
		return "value is missing or NaN"
	case math.IsInf(s.Value, 0) || math.IsInf(s.Count, 0):
		return "value is infinite"
	case s.TimeMs == Missing:
		return "timestamp is missing"
	case s.TimeMs < 0:
		return "timestamp is before 1970"
	case s.TimeMs > nowMs+MaxAhead.Milliseconds():
		return "timestamp is over 10 minutes ahead: check its unit (Unix milliseconds) and the sender's clock"
	}
	return ""
}
