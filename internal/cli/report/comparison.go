package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/series"
)

// Comparison is the Report of the alerts that one rule set gains and loses against a baseline.
// Two alerts are the same if both are firing at some row.
type Comparison struct {
	out               io.Writer
	format            string
	current, baseline alertTracker
}

// comparedAlert is one alert under one of the two rule sets.
type comparedAlert struct {
	change    string // "gained" or "lost", unless it has a match
	opened    replay.Result
	endMs     int64
	isFiring  bool
	hasMatch  bool
	openDelay time.Duration // from the opening of its first match, if that has no earlier match
}

type alertTracker struct {
	alerts []*comparedAlert
	firing map[*replay.Series]*comparedAlert
}

// NewComparison returns a report in the format "text", "csv" or "json". It gets its results through WrapEvaluator.
func NewComparison(out io.Writer, format string) *Comparison {
	c := &Comparison{out: out, format: format}
	c.current.firing, c.baseline.firing = map[*replay.Series]*comparedAlert{}, map[*replay.Series]*comparedAlert{}
	return c
}

// WrapEvaluator returns an Evaluator with the results of current, which also evaluates each row with baseline.
func (c *Comparison) WrapEvaluator(current, baseline replay.Evaluator) replay.Evaluator {
	var baselineResults []replay.Result
	return func(results []replay.Result, rows []seriesfile.Row) error {
		baselineResults = slices.Grow(baselineResults[:0], len(rows))[:len(rows)]
		if err := cmp.Or(current(results, rows), baseline(baselineResults, rows)); err != nil {
			return err
		}
		for i := range results {
			alert, baselineAlert := c.current.observeResult(&results[i], "gained"), c.baseline.observeResult(&baselineResults[i], "lost")
			if alert == nil || baselineAlert == nil {
				continue
			}
			if !alert.hasMatch && !baselineAlert.hasMatch {
				alert.openDelay = time.Duration(alert.opened.TimeMs-baselineAlert.opened.TimeMs) * time.Millisecond
			}
			alert.hasMatch, baselineAlert.hasMatch = true, true
		}
		return nil
	}
}

// observeResult returns the alert that is firing at the result, or nil.
func (t *alertTracker) observeResult(r *replay.Result, change string) *comparedAlert {
	if !r.Status.IsAccepted() {
		return nil
	}
	alert := t.firing[r.Series]
	if alert != nil {
		if alert.endMs = r.TimeMs; r.Opened || !r.Alert {
			delete(t.firing, r.Series)
			alert.isFiring, alert = false, nil
		}
	}
	if alert == nil && r.Alert {
		alert = &comparedAlert{change: change, opened: *r, endMs: r.TimeMs, isFiring: true}
		t.alerts, t.firing[r.Series] = append(t.alerts, alert), alert
	}
	return alert
}

func (t *alertTracker) listUnmatched() []*comparedAlert {
	return slices.DeleteFunc(slices.Clone(t.alerts), func(a *comparedAlert) bool { return a.hasMatch })
}

// Add implements Report. WrapEvaluator has already seen the results.
func (c *Comparison) Add([]replay.Result) error { return nil }

// Close prints the report.
func (c *Comparison) Close() error {
	gained, lost := c.current.listUnmatched(), c.baseline.listUnmatched()
	changes := slices.Concat(gained, lost)
	slices.SortStableFunc(changes, func(a, b *comparedAlert) int { return cmp.Compare(a.opened.TimeMs, b.opened.TimeMs) })
	out := bufio.NewWriter(c.out)
	switch c.format {
	case "csv":
		fmt.Fprintln(out, "change,opened,end,reason,observed,expected,lower,upper,resource,metric,labels")
		for _, alert := range changes {
			fmt.Fprintf(out, "%s\n", alert.appendCSV(nil))
		}
	case "json":
		for _, alert := range changes {
			fmt.Fprintf(out, "%s\n", alert.formatJSON())
		}
	default:
		fmt.Fprintf(out, "%s under --config and %d under --compare-config: %d gained, %d lost.\n",
			FormatCount(len(c.current.alerts), "alert"), len(c.baseline.alerts), len(gained), len(lost))
		c.printDelays(out)
		if len(changes) > 0 {
			fmt.Fprintln(out)
			header := []string{"CHANGE", "OPENED", "LASTED", "REASON", "OBSERVED", "EXPECTED", "BAND", "SERIES"}
			_ = printTable(out, changes, "", header, (*comparedAlert).formatCells) // out.Flush returns the error
		}
	}
	return out.Flush()
}

// printDelays describes the alerts that exist under both rule sets but open at different times.
func (c *Comparison) printDelays(out io.Writer) {
	for _, direction := range []struct {
		name string
		sign time.Duration
	}{{"earlier", -1}, {"later", 1}} {
		var count int
		var maxDelay time.Duration
		for _, alert := range c.current.alerts {
			if delay := direction.sign * alert.openDelay; delay > 0 {
				count, maxDelay = count+1, max(maxDelay, delay)
			}
		}
		if count > 0 {
			fmt.Fprintf(out, "Opened %s, by up to %s: %s.\n", direction.name, FormatDuration(maxDelay), FormatCount(count, "alert"))
		}
	}
}

func (a *comparedAlert) formatCells() []string {
	r := &a.opened
	return []string{a.change, FormatTime(r.TimeMs, r.Series.Rule.Zone), formatAlertDuration(r.TimeMs, a.endMs, a.isFiring),
		string(r.Reason), FormatNumber(r.Observed), FormatNumber(r.Expected), FormatBand(r.Lower, r.Upper), r.Series.Key.String()}
}

// getEndMs returns series.Missing for an alert that is still firing.
func (a *comparedAlert) getEndMs() int64 {
	if a.isFiring {
		return series.Missing
	}
	return a.endMs
}

func (a *comparedAlert) appendCSV(dst []byte) []byte {
	r := &a.opened
	dst = fmt.Appendf(dst, "%s,%s,%s,%s,", a.change, appendSeconds(nil, r.TimeMs), appendSeconds(nil, a.getEndMs()), csvText(string(r.Reason)))
	for _, value := range []float64{r.Observed, r.Expected, r.Lower, r.Upper} {
		dst = appendCell(dst, value)
	}
	return append(dst, formatCSVKey(r.Series.Key)...)
}

func (a *comparedAlert) formatJSON() []byte {
	r := &a.opened
	dst := fmt.Appendf(nil, `%s,"change":%q,"opened":%s`, formatJSONKey(r.Series.Key), a.change, appendSeconds(nil, r.TimeMs))
	if !a.isFiring {
		dst = appendSeconds(append(dst, `,"end":`...), a.endMs)
	}
	dst = appendString(append(dst, `,"reason":`...), string(r.Reason))
	dst = appendMember(appendMember(dst, `,"observed":`, r.Observed), `,"expected":`, r.Expected)
	return append(appendMember(appendMember(dst, `,"lower":`, r.Lower), `,"upper":`, r.Upper), '}')
}
