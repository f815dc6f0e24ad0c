package querying

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

// A Prometheus that was down has no samples for that time, and rate() over a range that starts or ends in the
// gap is too low. After an interruption, results for such ranges are dropped. The gap is found by the absence
// of every "up" series: a target that is down still has one, so its outage is not mistaken for a gap.

// minScrapeGap exceeds the default scrape interval of 1 minute. It lowers a rate over 5 minutes by 25%.
const minScrapeGap = 75 * time.Second

// getGapSensitiveRange returns the longest range of expr over which missing samples lower the result, or 0.
func getGapSensitiveRange(expr string) time.Duration {
	root, err := parser.NewParser(parser.Options{EnableExperimentalFunctions: true}).ParseExpr(expr)
	if err != nil {
		return 0 // another dialect
	}
	return findGapSensitiveRange(root)
}

func findGapSensitiveRange(node parser.Node) (longest time.Duration) {
	switch node := node.(type) {
	case *parser.Call:
		switch node.Func.Name {
		case "histogram_quantile":
			return 0
		case "rate", "increase", "sum_over_time", "count_over_time":
			if selector, ok := node.Args[0].(*parser.MatrixSelector); ok {
				return selector.Range
			}
		}
	case *parser.BinaryExpr:
		factor, isLiteral := node.LHS.(*parser.NumberLiteral)
		switch {
		case node.Op == parser.DIV && findGapSensitiveRange(node.RHS) > 0:
			return 0 // both terms of the ratio fall alike
		case node.Op == parser.MUL && isLiteral && factor.Val == 0:
			return 0
		case node.Op == parser.LAND, node.Op == parser.LUNLESS:
			return findGapSensitiveRange(node.LHS)
		}
	}
	for child := range parser.ChildrenIter(node) {
		longest = max(longest, findGapSensitiveRange(child))
	}
	return longest
}

// startGapCheck sets GapCheckUntilMs if evaluations have been missed since the cursor, and the server had "up" series then.
func (w *worker) startGapCheck(ctx context.Context, evaluation *evaluationState, dueMs int64) {
	if w.gapSensitiveRange == 0 || dueMs-evaluation.CursorMs <= max(w.intervalMs, minScrapeGap.Milliseconds()) {
		return
	}
	if !w.findGapTimes(ctx, formatGapExpr(0), evaluation.CursorMs, evaluation.CursorMs)[evaluation.CursorMs] {
		evaluation.GapCheckUntilMs = dueMs + w.gapSensitiveRange.Milliseconds()
	}
}

// dropGapSamples removes the samples from startMs to endMs whose range starts or ends in a gap.
func (w *worker) dropGapSamples(ctx context.Context, evaluation *evaluationState, result *result, startMs, endMs int64) {
	if startMs > evaluation.GapCheckUntilMs {
		return
	}
	isGap := w.findGapTimes(ctx, formatGapExpr(w.gapSensitiveRange), startMs, endMs)
	for i := range result.series {
		s := &result.series[i]
		s.samples = slices.DeleteFunc(s.samples, func(sample promquery.Sample) bool { return isGap[sample.TimeMs] })
	}
}

// formatGapExpr returns an expression that is 1 when either end of a range of this length is in a gap.
func formatGapExpr(length time.Duration) string {
	selector := fmt.Sprintf("up[%dms]", minScrapeGap.Milliseconds())
	if length <= minScrapeGap {
		return fmt.Sprintf("absent_over_time(%s)", selector)
	}
	return fmt.Sprintf("absent_over_time(%s) or absent_over_time(%[1]s offset %dms)", selector, (length - minScrapeGap).Milliseconds())
}

// findGapTimes returns no times if gapExpr fails, because a false alert is better than a missed one.
func (w *worker) findGapTimes(ctx context.Context, gapExpr string, startMs, endMs int64) map[int64]bool {
	response, err := w.sendQuery(ctx, gapExpr, startMs, endMs, w.intervalMs)
	if err != nil {
		w.logger.Debug("scrape gap query failed", "error", err)
	}
	isGap := map[int64]bool{}
	for _, s := range response.Series {
		for _, sample := range s.Samples {
			isGap[sample.TimeMs] = sample.Value == 1
		}
	}
	return isGap
}
