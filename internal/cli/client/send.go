package client

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/anomalyd/anomalyd/client"
	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/series"
)

// NewEvaluator returns an Evaluator that sends the rows to the service. The service does not report
// which rule it applied, so the results carry displayRule.
func (c *Client) NewEvaluator(ctx context.Context, displayRule *series.Rule) replay.Evaluator {
	type seriesInfo struct {
		series *replay.Series
		labels map[string]string
	}
	infos := map[*seriesfile.Series]seriesInfo{}
	var points []client.Point
	return func(results []replay.Result, rows []seriesfile.Row) error {
		points = points[:0]
		for i, row := range rows {
			key := row.Series.Key
			if row.Series.Kind == series.KindMean {
				return fmt.Errorf("%s is of a native histogram, which only backfill and detect accept", key)
			}
			info, exists := infos[row.Series]
			if !exists {
				info = seriesInfo{&replay.Series{Key: key, Index: len(infos), Rule: displayRule}, key.Labels.Map()}
				infos[row.Series] = info
			}
			// series.Missing converts to a time that is not zero, so the client does not substitute the current time.
			points = append(points, client.Point{Resource: key.Resource, Metric: key.Metric, Labels: info.labels, Time: time.UnixMilli(row.TimeMs), Value: row.Value})
			if row.Series.Kind == series.KindCounter {
				points[i].Kind = client.Counter
			}
			results[i] = replay.Result{Series: info.series, TimeMs: row.TimeMs, Value: row.Value}
		}
		verdicts, err := c.public.Evaluate(ctx, points)
		for i, verdict := range verdicts {
			results[i].Verdict = ToVerdict(verdict)
		}
		return c.formatError(err)
	}
}

// ToVerdict converts a verdict from its protobuf form.
func ToVerdict(v *anomalydv1.Verdict) series.Verdict {
	if v == nil {
		return series.NewEmptyVerdict(series.StatusLearning, "")
	}
	verdict := series.Verdict{
		Observed: ToNumber(v.Observed), Band: series.Band{Expected: ToNumber(v.Expected), Lower: ToNumber(v.Lower), Upper: ToNumber(v.Upper)},
		Score: ToNumber(v.Score), Priority: ToNumber(v.Priority), Anomaly: v.Anomaly, Alert: v.Alert, Reason: series.Reason(v.Reason),
		Status: series.StatusRefused, Progress: 1,
	}
	for status := range series.Status(series.StatusCount) {
		if status.String() == v.Status {
			verdict.Status = status
		}
	}
	if verdict.Status == series.StatusLearning {
		verdict.Progress = v.GetProgress()
	}
	copy(verdict.Periods[:], v.Periods)
	return verdict
}

// ToNumber reads an optional number, which is NaN if it is unset.
func ToNumber(optional *float64) float64 {
	if optional == nil {
		return math.NaN()
	}
	return *optional
}
