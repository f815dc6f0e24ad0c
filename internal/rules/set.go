// Package rules decides which points are admitted, under which key, and with which settings.
package rules

import (
	"slices"
	"sync"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Action says whether a rule's series are admitted.
type Action uint8

// The last matching rule with an action decides. A series that none matches is admitted,
// unless the first action of all is Keep: the rules are then an allowlist.
const (
	NoAction Action = iota
	Keep
	Drop
	// dropUnlessKept starts a team's allowlist, within its scope.
	dropUnlessKept
)

// Spec is one rule as its user wrote it.
type Spec struct {
	Name  string
	Match Matcher
	// Action and DropLabels match the key as it was sent, and Settings the key after DropLabels.
	Action     Action
	DropLabels []string
	Settings   []Setting
	// Line is the rule's line in its file, or 0.
	Line int

	isTeamRule bool
}

// Set is the active rules. It is immutable, and safe for concurrent use.
type Set struct {
	specs []Spec
	// queryScopes maps the metric name of each query to the scopes of its results.
	queryScopes map[string][]*Matcher

	windowIndex index
	windows     []Window

	filterIndex   index
	filters       []*Spec // those with an action or labels to drop
	dropByDefault bool

	layerIndex  index
	layers      []*layer // those with settings
	defaultRule series.Rule
}

// layer is the settings of one rule, which override those of the matching rules before it.
type layer struct {
	spec    *Spec
	ownRule series.Rule
	// mergedByBase caches the result of mergeSettings for each base *series.Rule.
	mergedByBase sync.Map
}

// NewDefaultSet returns the set with no rules.
func NewDefaultSet() *Set {
	return New(nil, nil)
}

// New builds a set. Every rule that matches a series applies; where two differ, the later wins.
func New(specs []Spec, windows []Window) *Set {
	s := &Set{specs: specs, windows: windows, defaultRule: series.DefaultRule()}
	if first := slices.IndexFunc(specs, func(spec Spec) bool { return spec.Action != NoAction }); first >= 0 {
		s.dropByDefault = specs[first].Action == Keep && !specs[first].isTeamRule
	}
	for i := range specs {
		spec := &specs[i]
		if spec.Action != NoAction || len(spec.DropLabels) > 0 {
			s.filterIndex.add(&spec.Match)
			s.filters = append(s.filters, spec)
		}
		if len(spec.Settings) > 0 {
			s.layerIndex.add(&spec.Match)
			s.layers = append(s.layers, &layer{spec: spec, ownRule: spec.buildRule()})
		}
	}
	for _, window := range windows {
		s.windowIndex.add(&window.Match)
	}
	return s
}

// WithSpec returns a set that has one more rule, after all others.
func (s *Set) WithSpec(spec Spec) *Set {
	return New(append(slices.Clip(s.specs), spec), s.windows).WithQueries(s.queryScopes)
}

// WithQueries returns a set in which neither an allowlist nor a default skip applies to the results
// of queries. scopesByMetric maps each query's metric name to the scopes of its results.
func (s *Set) WithQueries(scopesByMetric map[string][]*Matcher) *Set {
	clone := *s
	clone.queryScopes = scopesByMetric
	return &clone
}

// CountRules returns the numbers of rules and of maintenance windows.
func (s *Set) CountRules() (ruleCount, windowCount int) {
	for i := range s.specs {
		if s.specs[i].Action != dropUnlessKept {
			ruleCount++
		}
	}
	return ruleCount, len(s.windows)
}

// HasNotifications reports whether any rule sends alerts to Alertmanager.
func (s *Set) HasNotifications() bool {
	return slices.ContainsFunc(s.layers, func(l *layer) bool { return l.ownRule.Notify || l.ownRule.NotifyIncident })
}

// HasInheritance reports whether any rule sets inherit-model.
func (s *Set) HasInheritance() bool {
	return slices.ContainsFunc(s.layers, func(l *layer) bool { return len(l.ownRule.InheritIgnoring) > 0 })
}

// GetRule returns the merged settings of a key that Admit has accepted. It is never nil.
func (s *Set) GetRule(key series.Key) *series.Rule {
	rule := &s.defaultRule
	for i := range s.layerIndex.findCandidates(&key) {
		switch l := s.layers[i]; {
		case !l.spec.Match.Matches(key):
		case rule == &s.defaultRule:
			rule = &l.ownRule
		default:
			rule = l.mergeSettings(rule)
		}
	}
	return rule
}

func (l *layer) mergeSettings(base *series.Rule) *series.Rule {
	if cached, ok := l.mergedByBase.Load(base); ok {
		return cached.(*series.Rule)
	}
	rule := applySettings(*base, l.spec.Settings)
	rule.Name += " + " + l.spec.Name
	// An end that contradicts an earlier rule's other end replaces the whole interval.
	if rule.Range.Min >= rule.Range.Max {
		rule.Range = l.ownRule.Range
	}
	if rule.Threshold.Min > rule.Threshold.Max {
		rule.Threshold = l.ownRule.Threshold
	}
	if rule.HardLimit.Min > rule.HardLimit.Max {
		rule.HardLimit = l.ownRule.HardLimit
	}
	cached, _ := l.mergedByBase.LoadOrStore(base, &rule)
	return cached.(*series.Rule)
}

func (spec *Spec) buildRule() series.Rule {
	rule := applySettings(series.DefaultRule(), spec.Settings)
	rule.Name = spec.Name
	return rule
}
