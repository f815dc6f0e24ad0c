package promlabels

import (
	"slices"
	"strconv"
	"strings"

	"github.com/anomalyd/anomalyd/internal/series"
)

// The labels that anomalyd adds to the series that it writes back.
const (
	// MetricLabel holds the source's metric name.
	MetricLabel = "anomalyd_metric"
	// resourceLabel holds the resource, if the source uses the usual label for something else.
	resourceLabel = "anomalyd_resource"
	// idLabel holds a hash of the key, if a label had to be renamed.
	idLabel = "anomalyd_id"
)

// OutputNames are the metrics that anomalyd writes back.
var OutputNames = [...]string{
	"anomalyd_observed", "anomalyd_expected", "anomalyd_lower", "anomalyd_upper", "anomalyd_score", "anomalyd_alert",
}

// IsOutput reports whether a metric is written back by anomalyd, or is one of the anomaly:* recordings.
// anomalyd's health metrics are not outputs: evaluating them causes no feedback loop.
func IsOutput(metric string) bool {
	return strings.HasPrefix(metric, "anomaly") && (strings.HasPrefix(metric, "anomaly:") || slices.Contains(OutputNames[:], metric))
}

// OutputLabels returns the labels, less the name, under which a series' results are written back,
// in order of name and in buffer's memory. For a key from Key they are the source's own and
// MetricLabel. Different keys never get the same labels.
func (m *Mapping) OutputLabels(buffer []series.Label, key series.Key) []series.Label {
	labels := buffer[:0]
	for name, value := range key.Labels.All() {
		labels = append(labels, series.Label{Name: name, Value: value})
	}
	first, other := getValue(labels, m.ResourceLabels[0]), m.findFallbackResource(labels)
	if first == "" && other != key.Resource {
		labels = append(labels, series.Label{Name: m.ResourceLabels[0], Value: key.Resource})
	}
	renamed := false
	for i := range labels {
		if name := toLegacyName(labels[i].Name); name != labels[i].Name {
			labels[i].Name, renamed = name, true
		}
	}

	labels = append(labels, series.Label{Name: MetricLabel, Value: key.Metric})
	if first != "" && (first != key.Resource || other != key.Resource) {
		labels = append(labels, series.Label{Name: resourceLabel, Value: key.Resource})
	}
	if renamed {
		labels = append(labels, series.Label{Name: idLabel, Value: strconv.FormatUint(key.Hash(), 36)})
	}
	slices.SortStableFunc(labels, func(a, b series.Label) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(labels, func(a, b series.Label) bool { return a.Name == b.Name })
}

// ReplaceInvalidCharacters replaces each character that a classic Prometheus label name cannot hold.
func ReplaceInvalidCharacters(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

// toLegacyName returns a label name that every Prometheus accepts, and that neither it nor anomalyd reserves.
func toLegacyName(name string) string {
	name = ReplaceInvalidCharacters(name)
	if name[0] <= '9' || strings.HasPrefix(name, "__") || name == MetricLabel || name == resourceLabel || name == idLabel {
		return "exported_" + name
	}
	return name
}
