package config

import (
	"fmt"

	"github.com/anomalyd/anomalyd/internal/rules"
)

// maxReportLines bounds a report: two files of n rules can have n*n conflicts.
const maxReportLines = 100

type report []string

// add appends a line, and reports whether there is room for more.
func (r *report) add(format string, args ...any) bool {
	if len(*r) < maxReportLines {
		*r = append(*r, fmt.Sprintf(format, args...))
	} else if len(*r) == maxReportLines {
		*r = append(*r, fmt.Sprintf("only the first %d are listed", maxReportLines))
	}
	return len(*r) <= maxReportLines
}

// FindWarnings describes where two team files disagree about a series, and the rules
// that a scope makes ineffective. Every file that it names is still in effect.
func (f *File) FindWarnings() []string {
	var warnings report
	documents := f.listDocuments()
	for i, team := range documents {
		if team.scope == nil {
			continue
		}
		for j, other := range documents {
			if spec, label := rules.FindScopeLabelDrop(other.specs, team.scope); spec != nil {
				warnings.add("%s:%d: %q drops the label %q, so the scope of %s no longer matches those series", other.path, spec.Line, spec.Name, label, team.path)
			}
			if j < i && other.scope != nil {
				warnings.addConflicts(other, team)
			}
		}
		for j := range team.specs {
			if _, found := rules.FindCommonKey(&team.specs[j].Match); !found {
				warnings.add("%s:%d: %q matches no series in the file's scope", team.path, team.specs[j].Line, team.specs[j].Name)
			}
		}
	}
	return warnings
}

// FindOverrides describes where a team file disagrees with the main file, which it may do by design.
func (f *File) FindOverrides() []string {
	var overrides report
	for _, team := range f.listDocuments()[1:] {
		overrides.addConflicts(&f.main, team)
	}
	return overrides
}

func (r *report) addConflicts(earlier, later *document) {
	if earlier.scope != nil {
		if _, overlap := rules.FindCommonKey(earlier.scope, later.scope); !overlap {
			return
		}
	}
	for c := range rules.FindConflicts(earlier.specs, later.specs) {
		winner := later
		if c.Setting == "action" && c.Later.Spec.Action == rules.NoAction {
			winner = earlier
		}
		if !r.add("%s:%d and %s:%d disagree about series such as %s: %q sets %s to %q and %q to %q; %s wins",
			earlier.path, c.Earlier.Spec.Line, later.path, c.Later.Spec.Line, c.Example,
			c.Earlier.Spec.Name, c.Setting, c.Earlier.Text, c.Later.Spec.Name, c.Later.Text, winner.path) {
			return
		}
	}
}
