// Package inherit decides which series may share a model under the rule key inherit-model, and which
// of them a new series starts from. The service and the detect command both use it.
package inherit

import (
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
)

// maxFreshAge is the age of a donor's last point up to which its level counts as current.
const maxFreshAge = time.Hour

// SplitKey separates a key into the group that the series shares with its donors, and the ignored
// remainder that identifies it within that group. The remainder has no metric.
func SplitKey(key series.Key, ignoring []string) (group, member series.Key) {
	var kept, ignored []series.Label
	for name, value := range key.Labels.All() {
		if slices.Contains(ignoring, name) {
			ignored = append(ignored, series.Label{Name: name, Value: value})
		} else {
			kept = append(kept, series.Label{Name: name, Value: value})
		}
	}
	group = series.Key{Resource: key.Resource, Metric: key.Metric, Labels: series.Labels(series.AppendLabels(nil, kept))}
	member.Labels = series.Labels(series.AppendLabels(nil, ignored))
	if slices.Contains(ignoring, series.IgnoreResource) {
		group.Resource, member.Resource = "", key.Resource
	}
	return group, member
}

// JoinKey is the inverse of SplitKey.
func JoinKey(group, member series.Key) series.Key {
	var pairs []series.Label
	for name, value := range (group.Labels + member.Labels).All() {
		pairs = append(pairs, series.Label{Name: name, Value: value})
	}
	return series.Key{Resource: group.Resource + member.Resource, Metric: group.Metric, Labels: series.Labels(series.AppendLabels(nil, pairs))}
}

// Candidate is the part of a series' state that ranks it as a donor. The zero value is not eligible.
type Candidate struct {
	IsMature   bool
	isFiring   bool
	lastMs     int64
	pointCount uint64
}

// NewCandidate describes a series from its hot state.
func NewCandidate(state *detect.Series) Candidate {
	_, isFiring := state.GetAlert()
	lastMs, _, _ := state.GetLastPoint()
	return Candidate{IsMature: !state.IsLearning(), isFiring: isFiring, lastMs: lastMs, pointCount: state.GetSummary().Points}
}

// IsBetterThan reports whether c is a better donor than other for a series whose first point is at birthMs.
// A donor must be mature. In order of priority, it has no alert, is fresh, and has the most points.
func (c Candidate) IsBetterThan(other Candidate, birthMs int64) bool {
	freshMs := birthMs - maxFreshAge.Milliseconds()
	switch {
	case !c.IsMature || !other.IsMature:
		return c.IsMature
	case c.isFiring != other.isFiring:
		return other.isFiring
	case c.lastMs != other.lastMs && min(c.lastMs, other.lastMs) < freshMs:
		return c.lastMs > other.lastMs
	}
	return c.pointCount > other.pointCount
}

// CopyModel starts a new series from the donor's model, and reports whether it did.
func CopyModel(state, donor *detect.Series, rule *series.Rule) bool {
	return state.InheritModel(donor, rule)
}
