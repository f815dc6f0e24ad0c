package alerting

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

// Selector selects series as a rule's match does. An empty field selects all.
type Selector struct {
	// Resource and Metric also match a name that equals them, such as GET /users/{id}.
	Resource, Metric string
	// Labels are NAME=PATTERN.
	Labels   []string
	SeriesID string
	// IsExact makes Resource and Metric names only.
	IsExact bool
}

// Compile returns the selector's predicate, or an error that wraps engine.ErrInvalid.
func (s Selector) Compile() (func(series.Key) bool, error) {
	labelPatterns := map[string]string{}
	for _, label := range s.Labels {
		name, pattern, ok := strings.Cut(label, "=")
		if _, isRepeated := labelPatterns[name]; !ok || name == "" || isRepeated {
			return nil, fmt.Errorf("%w: label %q must be NAME=PATTERN, with each NAME once", engine.ErrInvalid, label)
		}
		labelPatterns[name] = pattern
	}
	isExact := s.IsExact || s.SeriesID != ""
	resource, resourceErr := rules.NewMatcher(s.Resource, "", nil)
	metric, metricErr := rules.NewMatcher("", s.Metric, nil)
	labels, err := rules.NewMatcher("", "", labelPatterns)
	if !isExact {
		err = cmp.Or(resourceErr, metricErr, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", engine.ErrInvalid, err)
	}
	return func(key series.Key) bool {
		return (s.Resource == "" || s.Resource == key.Resource || !isExact && resource.Matches(key)) &&
			(s.Metric == "" || s.Metric == key.Metric || !isExact && metric.Matches(key)) &&
			labels.Matches(key) && (s.SeriesID == "" || s.SeriesID == engine.FormatID(key))
	}, nil
}
