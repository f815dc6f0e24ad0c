package rules

import (
	"slices"
	"strings"

	"github.com/anomalyd/anomalyd/internal/series"
)

// ReasonMetadata is why a point is skipped by default.
const ReasonMetadata series.Reason = "metadata is skipped unless a rule names the metric"

// scrapeMetrics are the series that Prometheus and vmagent add to each scrape, except up. A prefix
// test would also match an application's own metrics, such as scrape_errors_total.
var scrapeMetrics = []string{
	"scrape_duration_seconds", "scrape_timeout_seconds", "scrape_body_size_bytes", "scrape_response_size_bytes",
	"scrape_samples_scraped", "scrape_samples_post_metric_relabeling", "scrape_sample_limit", "scrape_samples_limit",
	"scrape_series_added", "scrape_series_current", "scrape_series_limit", "scrape_labels_limit",
}

// Unix seconds from 2001 to 2286. No duration reaches the lower end, which is 31 years.
const minUnixSeconds, maxUnixSeconds = 1e9, 1e10

// isMetadata reports whether p describes its sender instead of measuring it. Most suffixes are ambiguous
// (orders_created, response_time_seconds, log_lines_info), so the value must follow the convention too.
func isMetadata(p *series.Point) bool {
	metric := p.Key.Metric
	if strings.HasPrefix(metric, "scrape_") && slices.Contains(scrapeMetrics, metric) {
		return true
	}
	if p.Kind != series.KindGauge {
		return false
	}
	switch {
	case strings.HasSuffix(metric, "_timestamp_seconds") || strings.HasSuffix(metric, "_timestamp_in_seconds"):
		return true
	case p.Value == 1:
		return strings.HasSuffix(metric, "_info") && p.Key.Labels != ""
	case p.Value == 0: // an event that has not happened yet
		return strings.HasSuffix(metric, "_timestamp")
	case p.Value < minUnixSeconds:
		return false
	case p.Value < maxUnixSeconds:
		return hasAnySuffix(metric, "_created", "_timestamp", "_time_seconds", "_start_time")
	case 1000*minUnixSeconds <= p.Value && p.Value < 1000*maxUnixSeconds:
		return hasAnySuffix(metric, "_timestamp", "_timestamp_ms", "_timestamp_milliseconds")
	}
	return false
}

func hasAnySuffix(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

// isRequested reports whether a query produces the series, or a rule keeps it or has a pattern for its metric.
// sentKey is the key before drop-labels, and key the one after.
func (s *Set) isRequested(sentKey, key *series.Key) bool {
	for i := range s.filterIndex.findCandidates(sentKey) {
		if spec := s.filters[i]; (spec.Action == Keep || spec.Match.hasMetricPattern()) && spec.Match.Matches(*sentKey) {
			return true
		}
	}
	for i := range s.layerIndex.findCandidates(key) {
		if match := &s.layers[i].spec.Match; match.hasMetricPattern() && match.Matches(*key) {
			return true
		}
	}
	return s.isQueryResult(sentKey)
}

func (s *Set) isQueryResult(key *series.Key) bool {
	return slices.ContainsFunc(s.queryScopes[key.Metric], func(scope *Matcher) bool { return scope.Matches(*key) })
}

// DescribeDefaultSkip returns which points of a series are skipped as metadata, or "" if none is.
func (s *Set) DescribeDefaultSkip(key series.Key) string {
	isSkipped := func(value float64) bool {
		_, _, reason := s.Admit(&series.Point{Key: key, Value: value}, 0, new([]byte))
		return reason == ReasonMetadata
	}
	switch {
	case isSkipped(2):
		return "all its points"
	case isSkipped(1):
		return "its points of value 1"
	case isSkipped(minUnixSeconds) || isSkipped(1000*minUnixSeconds):
		return "its points whose value is a Unix timestamp"
	}
	return ""
}
