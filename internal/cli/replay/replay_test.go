package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

// A series gets the same verdicts whether it is among the first, which stay decoded, or after them.
func TestManySeriesChangeNoVerdict(t *testing.T) {
	verdicts := func(otherCount int) (all []string) {
		var rows []seriesfile.Row
		for i := range otherCount {
			rows = append(rows, seriesfile.Row{Series: &seriesfile.Series{Key: series.Key{Resource: fmt.Sprint(i), Metric: "m"}, Index: i}, TimeMs: 1, Value: 1})
		}
		subject := &seriesfile.Series{Key: series.Key{Resource: "watched", Metric: "m"}, Index: otherCount}
		for i := range 1500 {
			rows = append(rows, seriesfile.Row{Series: subject, TimeMs: int64(i-i%97/96) * 300_000, Value: 100 + 50*math.Sin(float64(i)*math.Pi/144) + float64(i*i%7+i%700/699*500)})
		}
		evaluate, results := NewLocalEvaluator(rules.NewDefaultSet(), time.Now), make([]Result, len(rows))
		var err error
		for from, to := 0, otherCount+1; from < len(rows); from, to = to, min(to+1+to%7*to%40, len(rows)) {
			err = errors.Join(err, evaluate(results[from:to], rows[from:to]))
		}
		for _, r := range results[otherCount:] {
			all = append(all, fmt.Sprint(r.Verdict))
		}
		if err != nil || len(all) != 1500 {
			t.Fatalf("%d verdicts, %v", len(all), err)
		}
		return all
	}
	isolated, amongMany := verdicts(0), verdicts(maxDecoded)
	for i := range isolated {
		if isolated[i] != amongMany[i] {
			t.Fatalf("point %d: %s in isolation, %s among many series", i, isolated[i], amongMany[i])
		}
	}
}

func TestResultsKeepTheOrderOfTheRows(t *testing.T) {
	const count, rounds = 3000, 20
	inputs := make([]seriesfile.Series, count)
	for i := range inputs {
		inputs[i] = seriesfile.Series{Key: series.Key{Resource: fmt.Sprint(i), Metric: "m"}, Index: i}
	}
	source := func(emit func([]seriesfile.Row) error) (err error) {
		for n := 0; n < count*rounds && err == nil; n += 100 {
			rows := make([]seriesfile.Row, 100)
			for i := range rows {
				rows[i] = seriesfile.Row{Series: &inputs[(n+i)%count], TimeMs: int64(n + i), Value: float64(n + i)}
			}
			err = emit(rows)
		}
		return err
	}
	var n int
	err := Run(t.Context(), source, NewLocalEvaluator(rules.NewDefaultSet(), time.Now), func(results []Result) error {
		for _, r := range results {
			if r.Observed != float64(n) || r.Series.Index != n%count || !r.Status.IsAccepted() {
				return fmt.Errorf("result %d is %+v", n, r)
			}
			n++
		}
		return nil
	})
	if err != nil || n != count*rounds {
		t.Errorf("%d results, %v", n, err)
	}
}

func TestRunReturnsWhileTheSourceBlocks(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	blockedSource := func(func([]seriesfile.Row) error) error { cancel(); <-t.Context().Done(); return nil }
	if err := Run(ctx, blockedSource, NewLocalEvaluator(rules.NewDefaultSet(), time.Now), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
