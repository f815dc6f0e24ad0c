package detect

import "github.com/anomalyd/anomalyd/internal/series"

// Why an alert opened.
const (
	ReasonSpike     series.Reason = "spike"
	ReasonDip       series.Reason = "dip"
	ReasonShift     series.Reason = "shift"
	ReasonDrift     series.Reason = "drift"
	ReasonNoise     series.Reason = "noise"
	ReasonFrozen    series.Reason = "frozen"
	ReasonThreshold series.Reason = "threshold"
	ReasonHardLimit series.Reason = "hard limit"
)

// ReasonAccepted marks the point at which a lasting shift became the new normal.
const ReasonAccepted series.Reason = "shift accepted as the new normal"

// Why an anomaly, or a breach of the threshold, opened no alert.
const (
	ReasonMinor       series.Reason = "too small or brief so far"
	ReasonHabitual    series.Reason = "habitual for this series"
	ReasonReturned    series.Reason = "back at its former level"
	ReasonPending     series.Reason = "waiting to see if it lasts"
	ReasonMaintenance series.Reason = "in a maintenance window"
	ReasonGated       series.Reason = "past the threshold but inside the band"
)

// Why a point was not evaluated.
const (
	ReasonLate           series.Reason = "older than the last point"
	ReasonOtherSource    series.Reason = "the series follows another source"
	ReasonNoObservations series.Reason = "no new observations"
	ReasonCounterReset   series.Reason = "the counter started over"
)

// cause is the stored form of a reason. New ones go last.
type cause uint8

const (
	noCause cause = iota
	spike
	dip
	shift
	drifted
	noise
	frozen
	threshold
	hardLimit
	accepted
	minor
	habitual
	returned
	pending
	maintenance
	gated
	noObservations
	counterReset
	causeCount
)

var reasons = [causeCount]series.Reason{
	spike: ReasonSpike, dip: ReasonDip, shift: ReasonShift, drifted: ReasonDrift, noise: ReasonNoise, frozen: ReasonFrozen,
	threshold: ReasonThreshold, hardLimit: ReasonHardLimit, accepted: ReasonAccepted,
	minor: ReasonMinor, habitual: ReasonHabitual, returned: ReasonReturned, pending: ReasonPending,
	maintenance: ReasonMaintenance, gated: ReasonGated, noObservations: ReasonNoObservations, counterReset: ReasonCounterReset,
}
