// Package alerting lists, streams, archives and delivers the alerts of all pods, and detects silent series.
//
// A pod stores each alert transition in the outbox, atomically with the series' state. One leased
// consumer merges those events into a record per series. Merging is idempotent, so an event may be
// delivered twice. Watchers and Alertmanager receive only what a stored record contains.
package alerting

import (
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/series"
)

// ReasonSilent is the reason of an alert that opens because no point arrives.
const ReasonSilent series.Reason = "silent"

// Ending is why an alert was resolved.
type Ending string

const (
	// EndingCleared means that the series recovered or reports again, or that a maintenance window began.
	EndingCleared Ending = "cleared"
	// EndingAccepted means that a user or the detector accepted the series' level as normal.
	EndingAccepted Ending = "accepted"
	// EndingStale means that no point arrived for staleTimeout.
	EndingStale Ending = "stopped reporting"
	// EndingGone means that the series was deleted, expired or lost.
	EndingGone Ending = "series gone"
)

// Delivery is the state of an alert's notification.
type Delivery string

// DeliveryPending becomes DeliverySent or DeliveryFailed. The others are for alerts that are not to be sent.
const (
	DeliveryPending      Delivery = "pending"
	DeliverySent         Delivery = "sent"
	DeliveryFailed       Delivery = "failed"
	DeliveryUnconfigured Delivery = "no alertmanager"
	DeliveryIncident     Delivery = "incident"
	DeliveryOff          Delivery = "off"
)

// Reading is an observed value and its band. A number that does not apply is NaN.
type Reading struct {
	Observed float64
	series.Band
}

func newReading(verdict *series.Verdict) Reading {
	return Reading{verdict.Observed, verdict.Band}
}

// Alert is one period in which a series fired.
type Alert struct {
	Reason series.Reason
	// Ending is empty while the alert is firing.
	Ending Ending
	// Delivery is stored only in the history. Listings derive it for the other alerts.
	Delivery Delivery
	AlertData
}

// AlertData is the fixed-size part of an alert. Its field order is part of the stored format.
type AlertData struct {
	// SinceMs, PeakMs and EndMs are in the points' own time. An alert for silence uses the service's clock.
	SinceMs, PeakMs, EndMs int64
	// OpenedMs, ResolvedMs and NotifiedMs (the first acceptance by an Alertmanager) use the service's clock. 0 is unset.
	OpenedMs, ResolvedMs, NotifiedMs int64
	// ArrivedMs is the arrival time of the newest point that is merged into the alert.
	ArrivedMs           int64
	Opening, Peak, Last Reading
	// PeakDeviation is the distance of Peak from its expected value or, without a band, from the limit that it breached.
	PeakDeviation float64
	// In an event, IsOpening is set if the write opened the alert, and IsActive if it had a live abnormal point.
	IsOpening, IsActive bool
}

// IsSilence reports whether the alert is for missing points. A series can have one firing alert of each type.
func (a *Alert) IsSilence() bool { return a.Reason == ReasonSilent }

// IsFiring reports whether the alert is unresolved.
func (a *Alert) IsFiring() bool { return a.Ending == "" }

// computeID is unique even if a series' clock steps back and SinceMs repeats.
func (a *Alert) computeID(seriesHash uint64) uint64 {
	data := binary.LittleEndian.AppendUint64(make([]byte, 0, 64), seriesHash)
	data = binary.LittleEndian.AppendUint64(data, uint64(a.SinceMs))
	data = binary.LittleEndian.AppendUint64(data, uint64(a.OpenedMs))
	return xxhash.Sum64(append(data, a.Reason...))
}

// SeriesAlert is an alert with its series.
type SeriesAlert struct {
	Key  series.Key
	Kind series.Kind
	Alert
}

// FormatID returns the alert's id, which is the same on every pod.
func (a *SeriesAlert) FormatID() string {
	return fmt.Sprintf("%016x", a.computeID(a.Key.Hash()))
}
