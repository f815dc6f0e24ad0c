package replay

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// A donor's later rows must not leak into the inherited model, whether the states are kept decoded or encoded.
func TestInheritanceDoesNotDependOnBatchSizeOrSeriesCount(t *testing.T) {
	const birthMinute, endMinute = 600, 700
	file, err := config.Load(testenv.WriteFile(t, "anomalyd.yaml", "rules: [{match: {metric: m}, inherit-model: {ignoring: [resource]}}]"))
	if err != nil {
		t.Fatal(err)
	}
	evaluateRollout := func(otherCount, batchSize int) (verdicts []string) {
		var rows []seriesfile.Row
		newSeries := func(resource, metric string, index int) *seriesfile.Series {
			return &seriesfile.Series{Key: series.Key{Resource: resource, Metric: metric}, Index: index}
		}
		for i := range otherCount {
			rows = append(rows, seriesfile.Row{Series: newSeries(fmt.Sprint(i), "other", i), Value: 1})
		}
		donor, heir := newSeries("old", "m", otherCount), newSeries("new", "m", otherCount+1)
		for minute := range endMinute {
			row := seriesfile.Row{Series: donor, TimeMs: 1e12 + int64(minute)*60_000, Value: 100 + float64(minute*minute%7)}
			rows = append(rows, row)
			if row.Series, row.TimeMs = heir, row.TimeMs+1000; minute < birthMinute {
				row.Value = math.NaN() // an invalid row does not create the series
			}
			rows = append(rows, row)
		}
		evaluate := NewLocalEvaluator(file.Rules, time.Now)
		for batch := range slices.Chunk(rows, batchSize) {
			results := make([]Result, len(batch))
			if err := evaluate(results, batch); err != nil {
				t.Fatal(err)
			}
			for _, r := range results {
				if r.Series.Key != heir.Key || math.IsNaN(r.Value) {
					continue
				}
				if verdicts = append(verdicts, fmt.Sprint(r.Verdict)); r.Status != series.StatusScored {
					t.Fatalf("point %d of the new series is %v, expected scored", len(verdicts), r.Status)
				}
			}
		}
		return verdicts
	}
	expected := evaluateRollout(0, 1)
	if len(expected) != endMinute-birthMinute || !slices.Equal(evaluateRollout(0, 10_000), expected) || !slices.Equal(evaluateRollout(maxDecoded, 333), expected) {
		t.Errorf("the %d verdicts of the new series depend on the batches", len(expected))
	}
}
