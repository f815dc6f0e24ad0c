package rules

import (
	"fmt"
	"slices"
)

// CheckScope returns an error if spec could move a series out of scope, and so merge it with another team's.
func CheckScope(spec *Spec, scope *Matcher) error {
	if name := findDroppedScopeLabel(spec, scope); name != "" {
		return fmt.Errorf("it drops the label %q, which the file's scope matches on", name)
	}
	return nil
}

func findDroppedScopeLabel(spec *Spec, scope *Matcher) string {
	for _, label := range scope.labels {
		if slices.Contains(spec.DropLabels, label.name) && !label.matches("") {
			return label.name
		}
	}
	return ""
}

// RestrictSpecs returns the rules of a team, restricted to scope. If their first action is Keep,
// they are an allowlist for the series in scope and for no others.
func RestrictSpecs(specs []Spec, scope *Matcher) []Spec {
	var restricted []Spec
	if first := slices.IndexFunc(specs, func(spec Spec) bool { return spec.Action != NoAction }); first >= 0 && specs[first].Action == Keep {
		restricted = append(restricted, Spec{Name: specs[first].Name, Line: specs[first].Line, Action: dropUnlessKept})
	}
	restricted = append(restricted, specs...)
	for i := range restricted {
		restricted[i].Match, restricted[i].isTeamRule = restricted[i].Match.Restrict(scope), true
	}
	return restricted
}

// Restrict returns the matcher of the keys that both m and scope match. Neither may be restricted already.
func (m *Matcher) Restrict(scope *Matcher) Matcher {
	restricted := *m
	restricted.scope = scope
	return restricted
}
