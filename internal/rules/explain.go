package rules

import (
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Origin is a setting as it was written, and the name of its rule.
type Origin struct{ Setting, Text, Rule string }

// Explain lists the settings that make up Rule(key).
func (s *Set) Explain(key series.Key) (origins []Origin) {
	for _, spec := range s.specs {
		if !spec.Match.Matches(key) {
			continue
		}
		for _, setting := range spec.Settings {
			origins = slices.DeleteFunc(origins, func(o Origin) bool { return o.Setting == setting.name })
			origins = append(origins, Origin{setting.name, setting.text, spec.Name})
		}
	}
	return origins
}
