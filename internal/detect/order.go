package detect

import "github.com/anomalyd/anomalyd/internal/series"

const (
	// minTakeoverMs is the least silence of the followed source after which another takes over.
	minTakeoverMs = 30_000
	// minBacklogMs is the age at arrival from which a point is part of a backlog.
	minBacklogMs = minuteMs
	// maxSkewMs is how far ahead of the pod's clock a point may be without its timestamp being in doubt.
	maxSkewMs = 5000
	// clockStepPoints is how many late points must arrive at the pace of their timestamps to show that the sender's clock stepped back.
	clockStepPoints = 3
	// minClockStepMs is the least time over which they must arrive, since a backlog arrives at once.
	minClockStepMs = 100
	slotUnits      = 256
)

// lateRun tracks evidence that the series' last timestamp is ahead of its sender's clock. It is all zero normally.
type lateRun struct {
	// beforeJumpMs is the timestamp before the last, if the last jumped into the future. Any later timestamp is no resend.
	beforeJumpMs                int64
	firstTimeMs, firstArrivalMs int64
	pointCount                  int64
}

// classify returns why a sample is not the series' next point, or StatusScored if it is.
func (in *input) classify(sample *series.Sample, stepMs int64) series.Status {
	switch {
	case in.flags&hasPoint == 0:
	case in.isOtherSource(sample) && in.flags&anySource == 0 && !in.allowsTakeover(sample, stepMs):
		return series.StatusSkipped
	case sample.TimeMs == in.timeMs:
		return series.StatusDuplicate
	case sample.TimeMs < in.timeMs && !in.late.showsClockStep(sample):
		return series.StatusLate
	}
	return series.StatusScored
}

// isOtherSource is also true of a total with another start time that began before the last point.
// That is a concurrent replica, since a restarted sender begins after its last point.
func (in *input) isOtherSource(sample *series.Sample) bool {
	return sample.Source != in.source ||
		sample.StartMs != 0 && sample.StartMs < in.timeMs && in.epoch != 0 && hashEpoch(sample.Epoch) != in.epoch
}

// allowsTakeover reports whether a sample of another source is the next point. Live, that takes a silence, so that
// the series stays with one source. In a backlog the sources overtake each other, and each step takes its first point.
func (in *input) allowsTakeover(sample *series.Sample, stepMs int64) bool {
	intervalMs := sample.TimeMs - in.timeMs
	if stepMs > 0 && sample.ArrivalMs-sample.TimeMs >= minBacklogMs {
		return intervalMs+int64(in.slotOffset)*stepMs/slotUnits >= stepMs-stepMs/16
	}
	return intervalMs >= max(minTakeoverMs, stepMs*5/2)
}

// noteOrder updates the state of ordering for a sample that is the next point.
func (in *input) noteOrder(sample *series.Sample, stepMs int64) {
	intervalMs := sample.TimeMs - in.timeMs
	in.late = lateRun{}
	if in.flags&hasPoint == 0 || intervalMs < 0 || stepMs == 0 {
		return
	}
	if sample.ArrivalMs > 0 && sample.TimeMs > sample.ArrivalMs+maxSkewMs && intervalMs > stepMs*3/2 {
		in.late.beforeJumpMs = in.timeMs
	}
	if sample.Source != in.source {
		offset := (int64(in.slotOffset) + intervalMs%stepMs*slotUnits/stepMs + slotUnits/16) % slotUnits
		in.slotOffset = uint8(max(offset-slotUnits/16, 0))
	}
}

func (r *lateRun) showsClockStep(sample *series.Sample) bool {
	if r.beforeJumpMs > 0 && sample.TimeMs > r.beforeJumpMs {
		return true
	}
	elapsedMs, waitedMs := sample.TimeMs-r.firstTimeMs, sample.ArrivalMs-r.firstArrivalMs
	return r.pointCount+1 >= clockStepPoints && waitedMs >= minClockStepMs && elapsedMs <= 2*waitedMs && waitedMs <= 2*elapsedMs
}

// add notes a late sample, and reports whether it did. A replay has no arrival times, and so no clock to follow.
func (r *lateRun) add(sample *series.Sample) bool {
	if sample.ArrivalMs == 0 {
		return false
	}
	elapsedMs, waitedMs := sample.TimeMs-r.firstTimeMs, sample.ArrivalMs-r.firstArrivalMs
	if r.pointCount == 0 || elapsedMs <= 0 || elapsedMs > 2*waitedMs+minTakeoverMs || waitedMs > 2*elapsedMs+minTakeoverMs {
		r.firstTimeMs, r.firstArrivalMs, r.pointCount = sample.TimeMs, sample.ArrivalMs, 0
	}
	r.pointCount++
	return true
}
