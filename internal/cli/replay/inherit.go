package replay

import (
	"cmp"
	"fmt"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/inherit"
)

// isAdmitted reports whether the row reaches the detector. Its series must have been through admit.
func (e *localEvaluator) isAdmitted(row *seriesfile.Row) bool {
	in := &e.inputs[row.Series.Index]
	point := in.newPoint(row)
	return in.reason == "" && e.rules.AdmitSample(&point, e.nowMs) == ""
}

// inheritModel starts the row's series from its best donor, if the row is its first and inherit-model applies.
func (e *localEvaluator) inheritModel(row *seriesfile.Row) error {
	t := e.admit(row.Series)
	if !t.canInherit || !e.isAdmitted(row) {
		return nil
	}
	t.canInherit = false
	group, _ := inherit.SplitKey(t.Key, t.Rule.InheritIgnoring)
	var best *seriesState
	for _, donor := range e.donorsByGroup[group] {
		// Registration order depends on batch boundaries, so the index breaks ties.
		if best == nil || donor.candidate.IsBetterThan(best.candidate, row.TimeMs) ||
			donor.Index < best.Index && !best.candidate.IsBetterThan(donor.candidate, row.TimeMs) {
			best = donor
		}
	}
	if best == nil || !best.candidate.IsMature {
		return nil
	}
	donor := best.state
	if donor == nil {
		donor = new(detect.Series)
		if err := cmp.Or(donor.DecodeHot(best.hot), donor.DecodeCold(best.cold)); err != nil {
			return fmt.Errorf("%s: %w", best.Key, err)
		}
	}
	if t.state != nil {
		inherit.CopyModel(t.state, donor, t.Rule)
		return nil
	}
	w := &e.workers[0]
	if w.state.Reset(); inherit.CopyModel(&w.state, donor, t.Rule) {
		w.encodeState(t)
	}
	return nil
}

// registerDonors adds the series that matured in the current batch to their groups.
func (e *localEvaluator) registerDonors() {
	for _, t := range e.batchSeries {
		if t.candidate.IsMature && !t.isDonor {
			group, _ := inherit.SplitKey(t.Key, t.Rule.InheritIgnoring)
			t.isDonor, e.donorsByGroup[group] = true, append(e.donorsByGroup[group], t)
		}
	}
}
