package rules

import (
	"iter"
	"reflect"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Conflict is a key to which two files give different values for the same series.
type Conflict struct {
	// Example is one such series.
	Example series.Key
	Setting string
	// The later file's value applies, except that a drop applies over a rule that has no action.
	Earlier, Later Decision
}

// Decision is the value of a setting, and the rule that sets it.
type Decision struct {
	Spec *Spec
	Text string
}

// FindConflicts yields the conflicts between the rules of two files.
func FindConflicts(earlier, later []Spec) iter.Seq[Conflict] {
	return func(yield func(Conflict) bool) {
		for i := range earlier {
			for j := range later {
				a, b := &earlier[i], &later[j]
				if a.Match.isDisjointFrom(&b.Match) {
					continue
				}
				conflicts := compareSpecs(a, b)
				if len(conflicts) == 0 {
					continue
				}
				example, found := FindCommonKey(&a.Match, &b.Match)
				for _, conflict := range conflicts {
					conflict.Example = example
					if found && !isOverridden(earlier[i+1:], &conflict) && !isOverridden(later[j+1:], &conflict) && !yield(conflict) {
						return
					}
				}
			}
		}
	}
}

// isDisjointFrom is a fast test that may return a false negative.
func (m *Matcher) isDisjointFrom(other *Matcher) bool {
	return areDisjoint([]*pattern{&m.metric, &other.metric}) || areDisjoint([]*pattern{&m.resource, &other.resource})
}

// compareSpecs returns the conflicts, without examples, that two rules have if they match the same series.
func compareSpecs(a, b *Spec) (conflicts []Conflict) {
	// A team's rule with settings expects its series to be admitted. The main file's applies to those that are.
	actionA, actionB := a.describeAction(), b.describeAction()
	if actionA != "" && actionB != "" && actionA != actionB && (a.Action != NoAction || a.isTeamRule) {
		conflicts = append(conflicts, Conflict{Setting: "action", Earlier: Decision{a, actionA}, Later: Decision{b, actionB}})
	}
	for _, settingA := range a.Settings {
		for _, settingB := range b.Settings {
			if settingA.name == settingB.name && !settingA.hasSameEffect(settingB) {
				conflicts = append(conflicts, Conflict{Setting: settingA.name, Earlier: Decision{a, settingA.text}, Later: Decision{b, settingB.text}})
			}
		}
	}
	return conflicts
}

func (spec *Spec) describeAction() string {
	switch {
	case spec.Action == Drop || spec.Action == dropUnlessKept:
		return "drop"
	case spec.Action == Keep || len(spec.Settings) > 0:
		return "keep"
	}
	return ""
}

// hasSameEffect equates spellings such as 60s and 1m.
func (s Setting) hasSameEffect(other Setting) bool {
	return s.text == other.text ||
		reflect.DeepEqual(applySettings(series.DefaultRule(), []Setting{s}), applySettings(series.DefaultRule(), []Setting{other}))
}

// isOverridden reports whether one of specs sets the conflict's setting for its example.
func isOverridden(specs []Spec, conflict *Conflict) bool {
	for i := range specs {
		spec := &specs[i]
		setsKey := conflict.Setting == "action" && spec.Action != NoAction
		for _, setting := range spec.Settings {
			setsKey = setsKey || setting.name == conflict.Setting
		}
		if setsKey && spec.Match.Matches(conflict.Example) {
			return true
		}
	}
	return false
}

// FindScopeLabelDrop returns the first of specs that drops a label on which scope matches, and that label.
// The settings and windows of the scope's team do not apply to the series that lose it.
func FindScopeLabelDrop(specs []Spec, scope *Matcher) (spec *Spec, labelName string) {
	for i := range specs {
		if name := findDroppedScopeLabel(&specs[i], scope); name != "" {
			if _, found := FindCommonKey(&specs[i].Match, scope); found {
				return &specs[i], name
			}
		}
	}
	return nil, ""
}
