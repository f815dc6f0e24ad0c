package promlabels

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

var defaultMapping = &Mapping{ResourceLabels: []string{"instance", "job"}}

// parseLabels reads "a=1 b=2".
func parseLabels(text string) (labels []series.Label) {
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		labels = append(labels, series.Label{Name: name, Value: value})
	}
	return labels
}

func TestKey(t *testing.T) {
	for labels, expected := range map[string]string{
		"__name__=up instance=a:1 job=node":                  `a:1 up{job="node"}`,
		"job=node zone=b __name__=up cluster=x":              `node up{cluster="x",job="node",zone="b"}`,
		"__name__=ns:cpu:sum namespace=shop":                 `prometheus ns:cpu:sum{namespace="shop"}`,
		"__name__=up instance= job=node":                     `node up{job="node"}`,
		"__name__=up instance=node job=node":                 `node up{instance="node",job="node"}`,
		"__name__=up instance=a prometheus_replica=p-0":      `a up`,
		"__name__=up instance=a __type__=gauge __unit__=s":   `a up`,
		"__name__=objects_per_bucket instance=a":             `a objects_per_bucket`,
		"__name__=anomalyd_points_total instance=a":          `a anomalyd_points_total`,
		"__name__=latency_bucket instance=a le=0.5":          string(ReasonBucket),
		"__name__=anomalyd_upper instance=a":                 string(ReasonOwnOutput),
		"__name__=anomaly:level instance=a":                  string(ReasonOwnOutput),
		"__name__=ALERTS alertname=Odd anomalyd_metric=load": string(ReasonOwnOutput),
	} {
		key, _, skipped := defaultMapping.MapKey(parseLabels(labels), new([]byte))
		got := string(skipped)
		if skipped == "" {
			got = key.String()
		}
		if got != expected {
			t.Errorf("%s: got %s, expected %s", labels, got, expected)
		}
	}
	keeping := &Mapping{ResourceLabels: []string{"pod"}, KeepBuckets: true}
	if key, _, _ := keeping.MapKey(parseLabels("__name__=x_bucket instance=a le=1 pod=p"), new([]byte)); key.String() != `p x_bucket{instance="a",le="1"}` {
		t.Errorf("got %s", key)
	}
}

func TestReplicasShareAKeyButNotASource(t *testing.T) {
	var arena []byte
	a, sourceA, _ := defaultMapping.MapKey(parseLabels("__name__=up __replica__=a cluster=x instance=i"), &arena)
	b, sourceB, _ := defaultMapping.MapKey(parseLabels("__name__=up __replica__=b cluster=x instance=i"), &arena)
	queried, _, _ := defaultMapping.MapKey(WithExternal(parseLabels("__name__=up instance=i"), map[string]string{"cluster": "x", "__replica__": "a", "instance": "loses"}), &arena)
	if a != b || a != queried || sourceA == sourceB {
		t.Errorf("keys %s, %s and %s; sources %d and %d", a, b, queried, sourceA, sourceB)
	}
}

// Few names and values, so that they often coincide.
var labelValueGenerator = rapid.SampledFrom([]string{"a", "b", FallbackResource})

func TestOutputHasTheSourcesLabels(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		source := rapid.MapOf(rapid.SampledFrom([]string{"instance", "job", "Zone", "le"}), labelValueGenerator).Draw(r, "labels")
		key, _, _ := defaultMapping.MapKey(WithExternal(parseLabels("__name__=m"), source), new([]byte))
		got := series.Labels(series.AppendLabels(nil, defaultMapping.OutputLabels(nil, key))).Map()
		if source[MetricLabel] = "m"; !maps.Equal(got, source) {
			r.Fatalf("got %v", got)
		}
	})
}

func TestOutputNamesAreValidAndNeverCollide(t *testing.T) {
	names := rapid.SampledFrom([]string{"instance", "job", "a.b", "a_b", "é", "_", "9", "exported_9", NameLabel, MetricLabel, resourceLabel, idLabel})
	seen := map[string]series.Key{}
	rapid.Check(t, func(r *rapid.T) {
		for range 50 {
			key := series.Key{Resource: labelValueGenerator.Draw(r, "resource"), Metric: "m.1", Labels: series.LabelsFromMap(rapid.MapOfN(names, labelValueGenerator, 0, 2).Draw(r, "labels"))}
			labels := defaultMapping.OutputLabels(nil, key)
			for i, label := range labels {
				if !model.LegacyValidation.IsValidLabelName(label.Name) || strings.HasPrefix(label.Name, "__") || i > 0 && labels[i-1].Name >= label.Name {
					r.Fatalf("%s gives %v", key, labels)
				}
			}
			if other, has := seen[fmt.Sprint(labels)]; has && other != key {
				r.Fatalf("%s and %s both give %v", key, other, labels)
			}
			seen[fmt.Sprint(labels)] = key
			if _, _, skipped := defaultMapping.MapKey(slices.Concat(labels, parseLabels("__name__=renamed")), new([]byte)); skipped != ReasonOwnOutput {
				r.Fatalf("%v would be taken as input", labels)
			}
		}
	})
}
