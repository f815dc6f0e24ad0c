package rules

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Reasons for which a rule skips a point.
const (
	ReasonDropped series.Reason = "dropped by a rule"
	ReasonNotKept series.Reason = "no rule keeps it"
)

// Admit validates a point, applies actions, default skips and drop-labels, and sets its kind and maintenance.
// A nil rule means that the point is not evaluated, for the status and reason given.
//
// Rewritten labels are appended to arena, and stay valid until its bytes are overwritten.
func (s *Set) Admit(p *series.Point, nowMs int64, arena *[]byte) (rule *series.Rule, status series.Status, reason series.Reason) {
	sentKey, senderReason := p.Key, p.CheckSenderFields()
	if rule, status, reason = s.AdmitKey(p, arena); rule == nil {
		return nil, status, reason
	}
	// Skipping a stored series that has silence-after would open its silence alert.
	if isMetadata(p) && rule.SilenceAfter == 0 && !s.isRequested(&sentKey, &p.Key) {
		return nil, series.StatusSkipped, ReasonMetadata
	}
	if reason = cmp.Or(senderReason, s.AdmitSample(p, nowMs)); reason != "" {
		return nil, series.StatusInvalid, reason
	}
	return rule, status, ""
}

// AdmitKey is the part of Admit that is the same for all points of a series.
func (s *Set) AdmitKey(p *series.Point, arena *[]byte) (rule *series.Rule, status series.Status, reason series.Reason) {
	if reason := p.Key.Check(); reason != "" {
		return nil, series.StatusInvalid, reason
	}
	if len(s.filters) > 0 {
		if reason := s.applyFilters(p, arena); reason != "" {
			return nil, series.StatusSkipped, reason
		}
	}
	rule = s.GetRule(p.Key)
	switch {
	case p.Kind == series.KindMean:
	case rule.Kind != series.KindUnknown:
		p.Kind = rule.Kind
	case p.Kind == series.KindUnknown:
		p.Kind = series.GuessKind(p.Key.Metric)
	}
	return rule, series.StatusScored, ""
}

// AdmitSample sets the point's maintenance. It returns why the point is invalid, or "".
// AdmitKey and AdmitSample together are Admit without the default skips and CheckSenderFields.
func (s *Set) AdmitSample(p *series.Point, nowMs int64) series.Reason {
	p.Maintenance |= s.GetMaintenance(&p.Key, p.TimeMs)
	return p.Check(nowMs)
}

func (s *Set) applyFilters(p *series.Point, arena *[]byte) (skipReason series.Reason) {
	if s.dropByDefault {
		skipReason = ReasonNotKept
	}
	droppedNames := make([]string, 0, 16)
	for i := range s.filterIndex.findCandidates(&p.Key) {
		spec := s.filters[i]
		if !spec.Match.Matches(p.Key) {
			continue
		}
		droppedNames = append(droppedNames, spec.DropLabels...)
		switch spec.Action {
		case Keep:
			skipReason = ""
		case Drop:
			skipReason = ReasonDropped
		case dropUnlessKept:
			skipReason = cmp.Or(skipReason, ReasonNotKept)
		}
	}
	if skipReason == ReasonNotKept && s.isQueryResult(&p.Key) {
		skipReason = ""
	}
	if skipReason == "" && len(droppedNames) > 0 {
		dropLabels(p, droppedNames, arena)
	}
	return skipReason
}

// dropLabels removes droppedNames from the point's key and hashes them into its source, so that
// series which now share a key stay distinguishable.
func dropLabels(p *series.Point, droppedNames []string, arena *[]byte) {
	start, dropped := len(*arena), false
	for name, value := range p.Key.Labels.All() {
		if !slices.Contains(droppedNames, name) {
			*arena = series.AppendLabels(*arena, []series.Label{{Name: name, Value: value}})
			continue
		}
		dropped = true
		hash := uint32(xxhash.Sum64String(name) * xxhash.Sum64String(value) >> 32)
		p.Source = bits.RotateLeft32(p.Source, 5) ^ hash
		if !strings.HasSuffix(name, "replica") {
			p.DroppedLabelsHash = bits.RotateLeft32(p.DroppedLabelsHash, 5) ^ hash
		}
	}
	if !dropped {
		*arena = (*arena)[:start]
		return
	}
	kept := (*arena)[start:]
	p.Key.Labels = series.Labels(unsafe.String(unsafe.SliceData(kept), len(kept)))
}
