package inherit

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

func TestKeysShareAGroupOnlyIfTheyDifferInIgnoredLabels(t *testing.T) {
	names, values := rapid.SampledFrom([]string{"code", "pod", "zone"}), rapid.SampledFrom([]string{"a", "b"})
	keys := rapid.Custom(func(t *rapid.T) series.Key {
		return series.Key{Resource: values.Draw(t, "resource"), Metric: values.Draw(t, "metric"), Labels: series.LabelsFromMap(rapid.MapOf(names, values).Draw(t, "labels"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		first, second := keys.Draw(t, "first"), keys.Draw(t, "second")
		ignoring, ignoresResource := []string{"pod"}, rapid.Bool().Draw(t, "ignoresResource")
		if ignoresResource {
			ignoring = append(ignoring, series.IgnoreResource)
		}
		group, member := SplitKey(first, ignoring)
		if joined := JoinKey(group, member); joined != first {
			t.Fatalf("joined %v, expected %v", joined, first)
		}
		expected := (ignoresResource || first.Resource == second.Resource) && first.Metric == second.Metric &&
			first.Labels.Get("code") == second.Labels.Get("code") && first.Labels.Get("zone") == second.Labels.Get("zone")
		if secondGroup, _ := SplitKey(second, ignoring); (group == secondGroup) != expected {
			t.Fatalf("groups %v and %v, expected equality: %t", group, secondGroup, expected)
		}
	})
}

func TestDonorRanking(t *testing.T) {
	const birthMs = 1e12
	minute, day := time.Minute.Milliseconds(), 24*time.Hour.Milliseconds()
	bestFirst := []Candidate{
		{IsMature: true, lastMs: birthMs - minute, pointCount: 500},
		{IsMature: true, lastMs: birthMs, pointCount: 100},
		{IsMature: true, lastMs: birthMs - day, pointCount: 600},
		{IsMature: true, lastMs: birthMs - 2*day, pointCount: 700},
		{IsMature: true, isFiring: true, lastMs: birthMs, pointCount: 800},
		{lastMs: birthMs, pointCount: 900},
	}
	for i, first := range bestFirst {
		for j, second := range bestFirst {
			if actual := first.IsBetterThan(second, birthMs); actual != (i < j) {
				t.Errorf("candidate %d is better than candidate %d: %t", i, j, actual)
			}
		}
	}
}
