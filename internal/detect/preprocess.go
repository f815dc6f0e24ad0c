package detect

import (
	"math"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// kindChangePoints is how many points in a row must ask for another kind before the series restarts as that.
	// Pods on old and new rules that alternate during a rollout almost never make such a run.
	kindChangePoints = 16

	// A series whose kind is a guess gains 1 in counter evidence with each rise, and loses fallPenalty with each fall.
	// It is a counter from +fallPenalty, and a gauge from -fallPenalty. The bound lets a long history forgive several falls.
	fallPenalty        = 8
	maxCounterEvidence = 64
)

// input is the preprocessing stage, which orders samples and turns them into observed values.
type input struct {
	timeMs          int64
	value           float64 // of the last sample
	source          uint32
	epoch           uint8 // hashed; a change that the hash hides still shows as a fall
	configVersion   uint8 // how often the values' meaning has changed
	kind            series.Kind
	flags           inputFlags
	counterEvidence int8
	otherKindCount  uint8
	slotOffset      uint8 // of the last point within its step, in slotUnits; sources differ in it
	_               [5]byte
	count           float64 // of the last sample of a KindMean
	late            lateRun
}

type inputFlags uint8

const (
	hasPoint     inputFlags = 1 << iota
	anySource               // the last point came from history, so the next may come from any source
	isSigned                // an observed value has been negative
	isFractional            // a sample's value has not been a whole number
	lastFell                // the counter's last sample fell, so it may have been a stale read
)

// observation is a value to evaluate.
type observation struct {
	value      float64 // NaN if there is none
	intervalMs int64   // 0 for a first point
	// increment is the change in value that one counted event makes, or 0 if the values are no counts.
	increment float64
	// doubt is set if the value is a guess, which is shown only if it is plausible, and is never learned.
	doubt cause
}

func isGuess(kind series.Kind) bool {
	return kind == series.KindLikelyCounter || kind == series.KindLikelyGauge
}

// getNextKind returns the kind that the sample makes the series restart as, or KindUnknown.
func (in *input) getNextKind(sample *series.Sample, isAlerting bool) series.Kind {
	switch {
	case in.kind == sample.Kind && !isGuess(in.kind):
	case in.kind == series.KindUnknown || !in.agrees(sample.Kind) && in.otherKindCount+1 >= kindChangePoints:
		if sample.Kind == series.KindLikelyGauge {
			return series.KindGauge
		}
		return sample.Kind
	case !isGuess(sample.Kind):
	case in.kind == series.KindLikelyCounter && in.getCounterEvidence(sample) <= -fallPenalty:
		return series.KindGauge
	case in.kind == series.KindGauge && in.getCounterEvidence(sample) >= fallPenalty && !isAlerting:
		return series.KindLikelyCounter
	}
	return series.KindUnknown
}

// agrees reports whether values of the given kind mean what those learned so far do.
func (in *input) agrees(kind series.Kind) bool {
	if isGuess(kind) {
		return in.kind != series.KindMean
	}
	return kind == in.kind || kind == series.KindCounter && in.kind == series.KindLikelyCounter
}

// getCounterEvidence returns the evidence with the sample taken into account.
func (in *input) getCounterEvidence(sample *series.Sample) int8 {
	evidence := int(in.counterEvidence)
	switch {
	case sample.Value < 0 || in.continues(sample) && sample.Value < in.value:
		evidence -= fallPenalty
	case in.continues(sample) && sample.Value > in.value:
		evidence++
	}
	return int8(min(max(evidence, -maxCounterEvidence), maxCounterEvidence))
}

// restartAs returns the input of a series that starts, or restarts, as kind.
func (in *input) restartAs(kind series.Kind) input {
	restarted := input{kind: kind, configVersion: in.configVersion + 1}
	switch {
	case kind == series.KindLikelyCounter:
		restarted.counterEvidence = 2 * fallPenalty
	case in.kind == series.KindLikelyCounter:
		restarted.counterEvidence = -2 * fallPenalty
	}
	return restarted
}

// continues reports whether the sample continues the last one's running total.
func (in *input) continues(sample *series.Sample) bool {
	return in.flags&(hasPoint|anySource) == hasPoint && sample.Source == in.source && hashEpoch(sample.Epoch) == in.epoch
}

// isBaseline reports whether the sample's total has an unknown start, so that it implies no growth.
func isBaseline(sample *series.Sample) bool {
	return sample.StartMs != 0 && sample.StartMs == sample.TimeMs
}

func hashEpoch(epoch uint32) uint8 { return uint8(epoch * 0x9e3779b1 >> 24) }

// observe makes the sample the last one, and fills out.
func (in *input) observe(sample *series.Sample, out *observation) {
	*out = observation{value: sample.Value}
	if in.flags&(hasPoint|anySource) == hasPoint {
		out.intervalMs = max(sample.TimeMs-in.timeMs, 0)
	}
	if sample.Value != math.Trunc(sample.Value) {
		in.flags |= isFractional
	}
	if in.flags&isFractional == 0 {
		out.increment = 1
	}
	switch in.kind {
	case series.KindGauge:
	case series.KindMean:
		in.computeMean(sample, out)
	default:
		in.computeRate(sample, out)
	}
	if isGuess(sample.Kind) {
		in.counterEvidence = in.getCounterEvidence(sample)
	}
	if in.otherKindCount++; in.agrees(sample.Kind) {
		in.otherKindCount = 0
	}
	in.timeMs, in.value, in.source, in.epoch = sample.TimeMs, sample.Value, sample.Source, hashEpoch(sample.Epoch)
	in.flags = in.flags&^anySource | hasPoint
	if out.value < 0 {
		in.flags |= isSigned
	}
	if !math.IsNaN(out.value) {
		out.value = clampValue(out.value)
	}
}

// computeRate gives a counter's rate per second.
func (in *input) computeRate(sample *series.Sample, out *observation) {
	afterFall := in.flags&lastFell != 0
	in.flags &^= lastFell
	if out.intervalMs == 0 || isBaseline(sample) {
		out.value, out.doubt = math.NaN(), counterReset
		return
	}
	perSecond := 1000 / float64(out.intervalMs)
	out.value, out.increment = (sample.Value-in.value)*perSecond, out.increment*perSecond
	switch {
	case sample.Source != in.source:
		// Two replicas of one Prometheus read the same counter, and two pods do not.
		if out.doubt = counterReset; out.value < 0 {
			out.value = math.NaN()
		}
	case out.value < 0 || !in.continues(sample):
		if sample.Value < in.value {
			in.flags |= lastFell
		}
		out.value, out.doubt = max(sample.Value, 0)*perSecond, counterReset
	case afterFall:
		out.doubt = counterReset
	}
}

// computeMean gives the mean of the new observations.
func (in *input) computeMean(sample *series.Sample, out *observation) {
	sum, count := sample.Value, sample.Count
	if sample.Source != in.source {
		out.doubt = counterReset
	}
	if (in.continues(sample) || sample.Source != in.source) && count >= in.count {
		sum, count = sum-in.value, count-in.count
	}
	in.count, out.value, out.increment = sample.Count, sum/count, 0
	if out.intervalMs == 0 || isBaseline(sample) {
		out.value, out.doubt = math.NaN(), counterReset
	} else if count <= 0 {
		out.value, out.doubt = math.NaN(), noObservations
	}
}
