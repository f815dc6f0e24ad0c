package rules

import (
	"fmt"
	"slices"
)

// ValidateSpec returns why specs[index] contradicts itself, or can never take effect among the other specs.
func ValidateSpec(specs []Spec, index int) error {
	spec := &specs[index]
	rule := spec.buildRule()
	if err := checkBounds(&rule); err != nil {
		return err
	}
	for i := index + 1; i < len(specs); i++ {
		later := &specs[i]
		if !later.Match.covers(&spec.Match) {
			continue
		}
		if name := spec.findOverriddenKey(later); name != "" {
			return fmt.Errorf("its %s would never apply, because %q comes later, matches all the same series and sets it too: "+
				"put general rules first", name, later.Name)
		}
	}
	if len(spec.Settings) == 0 {
		return nil
	}
	for _, label := range spec.Match.labels {
		for i := range specs {
			other := &specs[i]
			if slices.Contains(other.DropLabels, label.name) && other.Match.covers(&spec.Match) && !label.matches("") {
				return fmt.Errorf("its settings would never apply, because they are matched after %q has dropped the label %q", other.Name, label.name)
			}
		}
	}
	return nil
}

// findOverriddenKey returns a key to which the two rules give different values, or "".
func (spec *Spec) findOverriddenKey(later *Spec) string {
	if spec.Action != NoAction && later.Action != NoAction && spec.Action != later.Action {
		return "action"
	}
	for _, own := range spec.Settings {
		for _, other := range later.Settings {
			if own.name == other.name && own.text != other.text {
				return own.name
			}
		}
	}
	return ""
}
