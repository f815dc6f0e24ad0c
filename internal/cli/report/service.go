package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/backfill"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/series"
)

// printTable prints items in aligned columns, or the sentence none. One long cell widens its column, so names go last.
func printTable[T any](out io.Writer, items []T, none string, header []string, row func(T) []string) error {
	if len(items) == 0 {
		_, err := fmt.Fprintln(out, none)
		return err
	}
	buffered := bufio.NewWriter(out) // or each cell would be a system call
	aligned := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(aligned, strings.Join(header, "\t"))
	for _, item := range items {
		cells := row(item)
		for i := range cells {
			cells[i] = EscapeText(cells[i])
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	return cmp.Or(aligned.Flush(), buffered.Flush())
}

func name(metric string, labels map[string]string) string {
	return metric + series.LabelsFromMap(labels).String()
}

func formatAge(timeMs int64, now time.Time) string {
	return FormatDuration(max(now.Sub(time.UnixMilli(timeMs)).Round(time.Second), 0))
}

// PrintTop prints a ranking of what was counted within a window.
func PrintTop(out io.Writer, ranked []*anomalydv1.RankedResource, what, window string) error {
	return printTable(out, ranked, fmt.Sprintf("No %s in the last %s.", what, window), []string{"RESOURCE", strings.ToUpper(what)},
		func(r *anomalydv1.RankedResource) []string {
			return []string{r.Resource, humanize.Comma(int64(r.Count))}
		})
}

// PrintAlerts prints the alerts that are firing.
func PrintAlerts(out io.Writer, alerts []*anomalydv1.Alert, now time.Time) error {
	return printTable(out, alerts, "No alerts are firing.", []string{"FOR", "REASON", "OBSERVED", "EXPECTED", "BAND", "RESOURCE", "METRIC"},
		func(a *anomalydv1.Alert) []string {
			last := cmp.Or(a.Last, &anomalydv1.Alert_Reading{})
			return []string{formatAge(a.SinceMs, now), a.Reason,
				FormatNumber(client.ToNumber(last.Observed)), FormatNumber(client.ToNumber(last.Expected)), FormatBand(client.ToNumber(last.Lower), client.ToNumber(last.Upper)),
				a.Resource, name(a.Metric, a.Labels)}
		})
}

// AlertEvent prints a line for an alert that has opened or resolved.
func AlertEvent(out io.Writer, event *anomalydv1.WatchAlertsResponse, now time.Time) error {
	a := event.GetAlert()
	at, what, cause := time.UnixMilli(a.GetSinceMs()), "opened  ", a.GetReason()
	if event.Resolved {
		at, what, cause = now, "resolved", cause+", "+event.Ending
	}
	_, err := fmt.Fprintln(out, at.Format(time.DateTime), what, EscapeText(fmt.Sprintf("%s %s: %s", a.GetResource(), name(a.GetMetric(), a.GetLabels()), cause)))
	return err
}

// PrintSeriesList prints what is known of each series, which it puts in order of name.
func PrintSeriesList(out io.Writer, list []*anomalydv1.Series, now time.Time) error {
	names := make(map[*anomalydv1.Series]string, len(list))
	for _, s := range list {
		names[s] = name(s.Metric, s.Labels)
	}
	slices.SortFunc(list, func(a, b *anomalydv1.Series) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(names[a], names[b]))
	})
	return printTable(out, list, "No series were found.", []string{"STATE", "OBSERVED", "BAND", "PERIODS", "LAST POINT", "RESOURCE", "METRIC"},
		func(s *anomalydv1.Series) []string {
			last, state := client.ToVerdict(s.Last), "normal"
			switch {
			case len(s.Alerts) > 0:
				state = "alert: " + s.Alerts[len(s.Alerts)-1].Reason
			case s.Progress < 1:
				state = fmt.Sprintf("learning, %.0f%%", 100*s.Progress)
			case s.HeldBack:
				state = "held back"
			}
			return []string{state, FormatNumber(last.Observed), FormatBand(last.Lower, last.Upper),
				FormatSeasons(last.Periods.Seconds()), formatAge(s.ArrivedMs, now) + " ago", s.Resource, names[s]}
		})
}

// PrintBackfill prints what a backfill did.
func PrintBackfill(out io.Writer, o *backfill.Outcome) error {
	text := fmt.Sprintf("Imported %s of %s: %d changed, %d had nothing to gain. Seasons are in use in %d.\n",
		FormatCount(o.Points, "point"), FormatCount(o.Changed+o.Unchanged, "series"), o.Changed, o.Unchanged, o.Seasonal)
	for _, reason := range slices.Sorted(maps.Keys(o.Refused)) {
		text += fmt.Sprintf("Left out %s: %s.\n", FormatCount(o.Refused[reason], "series"), EscapeText(reason))
	}
	_, err := io.WriteString(out, text)
	return err
}
