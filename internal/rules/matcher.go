package rules

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Matcher selects series by glob patterns: * ? [a-z] and {a,b}. The zero Matcher selects all.
type Matcher struct {
	resource, metric pattern
	labels           []labelPattern
	exactLabels      *series.Labels // if set, the whole label set
	scope            *Matcher       // if set, it must match too
}

type labelPattern struct {
	name string
	pattern
}

// NewMatcher compiles the patterns. An empty resource or metric matches all. A label that a series
// lacks has the empty value, as in Prometheus, so an empty label pattern asks for its absence.
func NewMatcher(resource, metric string, labels map[string]string) (Matcher, error) {
	var m Matcher
	var err error
	if m.resource, err = compileNamePattern(resource); err != nil {
		return Matcher{}, fmt.Errorf("resource: %w", err)
	}
	if m.metric, err = compileNamePattern(metric); err != nil {
		return Matcher{}, fmt.Errorf("metric: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		p, err := compilePattern(labels[name])
		if err != nil {
			return Matcher{}, fmt.Errorf("label %q: %w", name, err)
		}
		m.labels = append(m.labels, labelPattern{name, p})
	}
	return m, nil
}

// NewExactMatcher returns the matcher of one series or, if the key has no metric, of all its resource's series.
func NewExactMatcher(key series.Key) Matcher {
	if key.Metric == "" {
		return Matcher{resource: newLiteralPattern(key.Resource)}
	}
	return Matcher{resource: newLiteralPattern(key.Resource), metric: newLiteralPattern(key.Metric), exactLabels: &key.Labels}
}

// Matches reports whether every pattern matches the key.
func (m *Matcher) Matches(key series.Key) bool {
	if !m.metric.matches(key.Metric) || !m.resource.matches(key.Resource) || m.exactLabels != nil && *m.exactLabels != key.Labels {
		return false
	}
	for i := range m.labels {
		if label := &m.labels[i]; !label.matches(key.Labels.Get(label.name)) {
			return false
		}
	}
	return m.scope == nil || m.scope.Matches(key)
}

// hasMetricPattern reports whether m restricts the metric name. Its scope does not count.
func (m *Matcher) hasMetricPattern() bool {
	return strings.Trim(m.metric.text, "*") != ""
}

// covers reports whether m matches every key that other does, ignoring scopes. It may return a false negative.
func (m *Matcher) covers(other *Matcher) bool {
	for _, label := range m.labels {
		covered := func(l labelPattern) bool { return l.name == label.name && label.covers(&l.pattern) }
		if !slices.ContainsFunc(other.labels, covered) {
			return false
		}
	}
	return m.resource.covers(&other.resource) && m.metric.covers(&other.metric)
}

// pattern is a glob, decomposed so that the common forms need only a string comparison.
// The zero pattern matches all.
type pattern struct {
	text           string // in the glob library's syntax
	prefix, suffix string // literal text that every match starts and ends with
	exact          bool   // the prefix is the only match
	glob           *glob.Pattern
	choices        []pattern // of a glob that is a plain list
}

// bracketedAddress is how an instance label spells an IPv6 address: not a class of characters.
var bracketedAddress = regexp.MustCompile(`^\[([0-9a-fA-F]*:[^\]]*)\]`)

var plainList = regexp.MustCompile(`^\{[^{}[\]\\]*\}$`)

func newLiteralPattern(text string) pattern {
	return pattern{text: glob.QuoteMeta(text), prefix: text, suffix: text, exact: true}
}

func compileNamePattern(text string) (pattern, error) {
	if text == "" {
		return pattern{}, nil
	}
	return compilePattern(text)
}

func compilePattern(text string) (pattern, error) {
	const special = `*?[]{}\`
	first, last := strings.IndexAny(text, special), strings.LastIndexAny(text, special)
	if first < 0 {
		return newLiteralPattern(text), nil
	}
	p := pattern{text: bracketedAddress.ReplaceAllString(text, `\[$1\]`), prefix: text[:first], suffix: text[last+1:]}
	if text[first:last+1] == "*" {
		return p, nil
	}
	var err error
	if p.glob, err = glob.Compile(p.text); err != nil {
		return pattern{}, fmt.Errorf("pattern %q: %w", text, err)
	}
	if plainList.MatchString(text) {
		for choice := range strings.SplitSeq(text[1:len(text)-1], ",") {
			compiled, _ := compilePattern(choice) // a part of what has just compiled
			p.choices = append(p.choices, compiled)
		}
	}
	return p, nil
}

func (p *pattern) matches(text string) bool {
	switch {
	case p.exact:
		return text == p.prefix
	case p.glob != nil:
		return p.glob.Match(text)
	}
	return strings.HasPrefix(text, p.prefix) && strings.HasSuffix(text[len(p.prefix):], p.suffix)
}

func (p *pattern) covers(other *pattern) bool {
	switch {
	case other.exact:
		return p.matches(other.prefix)
	case p.glob != nil:
		return other.glob != nil && p.glob.String() == other.glob.String()
	}
	return !p.exact && strings.HasPrefix(other.prefix, p.prefix) && strings.HasSuffix(other.suffix, p.suffix)
}
