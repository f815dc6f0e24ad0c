package promquery

import (
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
)

// maxPartSeries limits a page to 1 million samples, 2% of Prometheus's default for one query.
const maxPartSeries = 100

// Part is a query for a subset of another query's series.
type Part struct {
	Query string
	// SeriesCount is 0 if it is unknown.
	SeriesCount int
}

// parseSelector returns the matchers of an expression that is only a series selector.
func parseSelector(expr string) ([]*labels.Matcher, bool) {
	matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(expr)
	return matchers, err == nil
}

// FormatSelector writes the metric name as a __name__ matcher, which every server version parses.
func FormatSelector(matchers []*labels.Matcher) string {
	texts := make([]string, len(matchers))
	for i, matcher := range matchers {
		texts[i] = matcher.String()
	}
	return "{" + strings.Join(texts, ",") + "}"
}

// SplitQuery divides a selector into parts that each fit in memory. Any other expression is one part.
func (c *Client) SplitQuery(ctx context.Context, expr string, r Range) ([]Part, error) {
	matchers, ok := parseSelector(expr)
	if !ok {
		return []Part{{Query: expr}}, nil
	}
	form := url.Values{
		"match[]": {FormatSelector(matchers)}, "partial_response": {"false"},
		"start": {formatSeconds(r.Start.UnixMilli())}, "end": {formatSeconds(r.End.UnixMilli())},
	}
	body, err := c.sendWithRetries(ctx, "api/v1/series", form, isTransientStatus)
	if err != nil {
		return nil, c.wrapError(err)
	}
	defer body.Close()
	var labelSets []map[string]string
	if _, err := decodeResponse(body, &labelSets); err != nil {
		return nil, c.wrapError(err)
	}
	return appendParts(nil, matchers, labelSets), nil
}

// appendParts appends parts that together select each of labelSets once. All of them satisfy matchers.
func appendParts(parts []Part, matchers []*labels.Matcher, labelSets []map[string]string) []Part {
	if len(labelSets) == 0 {
		return parts
	}
	name, groups := groupByWidestLabel(labelSets)
	if len(labelSets) <= maxPartSeries || len(groups) < 2 {
		return append(parts, Part{FormatSelector(matchers), len(labelSets)})
	}
	addMatcher := func(matchType labels.MatchType, value string) []*labels.Matcher {
		// The matcher is only formatted, so its regular expression is not compiled.
		return append(slices.Clip(matchers), &labels.Matcher{Type: matchType, Name: name, Value: value})
	}
	var patterns []string
	var seriesCount int
	flushPart := func() {
		if seriesCount > 0 {
			parts = append(parts, Part{FormatSelector(addMatcher(labels.MatchRegexp, strings.Join(patterns, "|"))), seriesCount})
		}
		patterns, seriesCount = nil, 0
	}
	for _, value := range slices.Sorted(maps.Keys(groups)) {
		group := groups[value]
		if len(group) > maxPartSeries {
			parts = appendParts(parts, addMatcher(labels.MatchEqual, value), group)
			continue
		}
		if seriesCount+len(group) > maxPartSeries {
			flushPart()
		}
		patterns, seriesCount = append(patterns, regexp.QuoteMeta(value)), seriesCount+len(group)
	}
	flushPart()
	return parts
}

// groupByWidestLabel groups by the label with the most distinct values. A missing label has the empty value.
func groupByWidestLabel(labelSets []map[string]string) (widestName string, groups map[string][]map[string]string) {
	valuesByName, seriesCountByName := map[string]map[string]bool{}, map[string]int{}
	for _, labelSet := range labelSets {
		for name, value := range labelSet {
			if valuesByName[name] == nil {
				valuesByName[name] = map[string]bool{}
			}
			valuesByName[name][value] = true
			seriesCountByName[name]++
		}
	}
	var maxValueCount int
	for _, name := range slices.Sorted(maps.Keys(valuesByName)) {
		if valueCount := len(valuesByName[name]) + min(len(labelSets)-seriesCountByName[name], 1); valueCount > maxValueCount {
			widestName, maxValueCount = name, valueCount
		}
	}
	groups = map[string][]map[string]string{}
	for _, labelSet := range labelSets {
		groups[labelSet[widestName]] = append(groups[labelSet[widestName]], labelSet)
	}
	return widestName, groups
}
