// Package promlabels maps Prometheus label sets to series keys, and keys back to label sets.
// Remote write and query_range share it, so that history and live points have the same key.
package promlabels

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// NameLabel holds the metric's name.
	NameLabel = "__name__"
	// FallbackResource is the resource of the series that have none of the resource labels, such as a recorded sum.
	FallbackResource = "prometheus"
)

// Reasons for which a label set is skipped.
const (
	ReasonBucket    series.Reason = "histogram bucket"
	ReasonOwnOutput series.Reason = "anomalyd's own output"
)

// Mapping says how label sets become keys.
type Mapping struct {
	// ResourceLabels are tried in order, and the first that a series has names its resource.
	// There is at least one.
	ResourceLabels []string
	// KeepBuckets takes the buckets of classic histograms as counters.
	KeepBuckets bool
	// KeepMetadata leaves TypeLabel and UnitLabel in the key, for a caller that removes them itself.
	KeepMetadata bool
}

// MapKey returns the key of a label set and the Sample.Source of its sender, or why it is skipped.
// Different label sets get different keys, unless they differ only in a replica label or in metadata.
//
// It overwrites labels. The key refers to their text and to bytes that it appends to arena.
func (m *Mapping) MapKey(labels []series.Label, arena *[]byte) (key series.Key, source uint32, skipped series.Reason) {
	var first string // the value of the first resource label
	kept, hasBound := labels[:0], false
	for _, label := range labels {
		switch label.Name {
		case NameLabel:
			key.Metric = label.Value
		case m.ResourceLabels[0]:
			first = label.Value
		case "__replica__", "prometheus_replica":
			if label.Value != "" {
				source += uint32(xxhash.Sum64String(label.Value))
			}
		case TypeLabel, UnitLabel:
			if m.KeepMetadata {
				kept = append(kept, label)
			}
		case MetricLabel:
			return series.Key{}, 0, ReasonOwnOutput
		case "le", "vmrange":
			hasBound = true
			fallthrough
		default:
			kept = append(kept, label)
		}
	}
	switch {
	case IsOutput(key.Metric):
		return series.Key{}, 0, ReasonOwnOutput
	case hasBound && !m.KeepBuckets && strings.HasSuffix(key.Metric, "_bucket"):
		return series.Key{}, 0, ReasonBucket
	}

	// The first resource label is not stored twice, unless its absence would give the same key.
	key.Resource = m.findFallbackResource(kept)
	if first == key.Resource {
		kept = append(kept, series.Label{Name: m.ResourceLabels[0], Value: first})
	} else if first != "" {
		key.Resource = first
	}
	start := len(*arena)
	*arena = series.AppendLabels(*arena, kept)
	added := (*arena)[start:]
	key.Labels = series.Labels(unsafe.String(unsafe.SliceData(added), len(added)))
	return key, source, ""
}

// findFallbackResource returns the resource of a label set that lacks the first resource label.
func (m *Mapping) findFallbackResource(labels []series.Label) string {
	for _, name := range m.ResourceLabels[1:] {
		if value := getValue(labels, name); value != "" {
			return value
		}
	}
	return FallbackResource
}

// WithExternal adds a Prometheus server's external labels to a series that was queried from it, as
// the server does to what it sends by remote write: a label of the series itself wins.
func WithExternal(labels []series.Label, external map[string]string) []series.Label {
	for name, value := range external {
		if getValue(labels, name) == "" {
			labels = append(labels, series.Label{Name: name, Value: value})
		}
	}
	return labels
}

func getValue(labels []series.Label, name string) string {
	if i := slices.IndexFunc(labels, func(l series.Label) bool { return l.Name == name }); i >= 0 {
		return labels[i].Value
	}
	return ""
}
