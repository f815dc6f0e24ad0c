package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/series"
)

// Limits on the summary. The CSV and JSON outputs have none.
const (
	maxSeriesShown = 50
	maxAlertsShown = 100 // of one series: the latest
)

type summary struct {
	out      io.Writer
	allStats []*seriesStats
}

// seriesStats counts the results of one series.
type seriesStats struct {
	*replay.Series
	acceptedCount, anomalies int
	firstMs, lastMs          int64
	periods                  series.Periods
	progress                 float32
	rejectedCounts           map[string]int // by status and reason
	alertCount               int
	alerts                   []alertInterval
	firing                   bool
	gating                   gating
}

// alertInterval is one alert, with the point that opened it.
type alertInterval struct {
	opened replay.Result
	endMs  int64
}

// gating compares alerts with those that the threshold alone would have raised: one for each run of breaches.
type gating struct {
	runCount, savedCount int
	inRun, isSuppressed  bool // quiet: every point of the current run was gated
}

// NewSummary returns the report that prints, when closed, each series' periods and alerts.
func NewSummary(out io.Writer) Report {
	return &summary{out: out}
}

func (s *summary) Add(results []replay.Result) error {
	for i := range results {
		r := &results[i]
		if r.Series.Index == len(s.allStats) {
			s.allStats = append(s.allStats, &seriesStats{Series: r.Series})
		}
		s.allStats[r.Series.Index].add(r)
	}
	return nil
}

func (t *seriesStats) add(r *replay.Result) {
	if !r.Status.IsAccepted() {
		if t.rejectedCounts == nil {
			t.rejectedCounts = map[string]int{}
		}
		cause := r.Status.String()
		if r.Status != series.StatusDuplicate {
			cause += ": " + string(r.Reason)
		}
		t.rejectedCounts[cause]++
		return
	}
	if t.acceptedCount++; t.acceptedCount == 1 {
		t.firstMs = r.TimeMs
	}
	t.lastMs, t.periods, t.progress = r.TimeMs, r.Periods, r.Progress
	if r.Anomaly {
		t.anomalies++
	}
	if t.firing {
		t.alerts[len(t.alerts)-1].endMs = r.TimeMs
	}
	if r.Opened || r.Alert && !t.firing {
		t.alertCount++
		t.alerts = append(t.alerts[max(0, len(t.alerts)+1-maxAlertsShown):], alertInterval{*r, r.TimeMs})
	}
	t.firing = r.Alert
	t.gating.add(r.Observed < t.Rule.Threshold.Min || r.Observed > t.Rule.Threshold.Max, r)
}

func (g *gating) add(breach bool, r *replay.Result) {
	if breach && !g.inRun {
		g.runCount++
		if g.isSuppressed = r.Gated; g.isSuppressed {
			g.savedCount++
		}
	}
	if g.inRun = breach; breach && g.isSuppressed && r.Alert {
		g.isSuppressed = false
		g.savedCount--
	}
}

func (s *summary) Close() error {
	out := bufio.NewWriter(s.out)
	var total seriesStats
	var alertingCount int
	for _, t := range s.allStats {
		total.acceptedCount, total.alertCount, alertingCount = total.acceptedCount+t.acceptedCount, total.alertCount+t.alertCount, alertingCount+min(t.alertCount, 1)
		total.gating.runCount, total.gating.savedCount = total.gating.runCount+t.gating.runCount, total.gating.savedCount+t.gating.savedCount
	}
	if len(s.allStats) > maxSeriesShown {
		slices.SortStableFunc(s.allStats, func(a, b *seriesStats) int { return cmp.Compare(b.alertCount, a.alertCount) })
	}
	for i, t := range s.allStats[:min(len(s.allStats), maxSeriesShown)] {
		if i > 0 {
			fmt.Fprintln(out)
		}
		t.print(out)
	}
	if len(s.allStats) > maxSeriesShown {
		fmt.Fprintf(out, "\nThose are the %d series with the most alerts; --output csv has all.\n", maxSeriesShown)
	}
	if len(s.allStats) > 1 {
		fmt.Fprintf(out, "\nIn all: %s, %s, %s in %s.\n", FormatCount(len(s.allStats), "series"), FormatCount(total.acceptedCount, "point"),
			FormatCount(total.alertCount, "alert"), FormatCount(alertingCount, "series"))
		if total.gating.runCount > 0 {
			fmt.Fprintf(out, "Threshold %s.\n", total.gating.describe())
		}
	}
	return out.Flush()
}

func formatAlertDuration(openedMs, endMs int64, isFiring bool) string {
	text := FormatDuration(time.Duration(endMs-openedMs) * time.Millisecond)
	if isFiring {
		text += ", still firing"
	}
	return text
}

func (g *gating) describe() string {
	return fmt.Sprintf("gating saved %d of the %s that the threshold alone would have raised", g.savedCount, FormatCount(g.runCount, "alert"))
}

func (t *seriesStats) print(out io.Writer) {
	fmt.Fprintln(out, EscapeText(t.Key.String()))
	printField := func(name, format string, args ...any) {
		fmt.Fprintf(out, "  %-10s %s\n", name, fmt.Sprintf(format, args...))
	}
	zone := t.Rule.Zone
	if t.acceptedCount > 0 {
		printField("points", "%s, from %s to %s %s", humanize.Comma(int64(t.acceptedCount)), FormatTime(t.firstMs, zone), FormatTime(t.lastMs, zone), zone)
	}
	for _, cause := range slices.Sorted(maps.Keys(t.rejectedCounts)) {
		printField("left out", "%s %s", humanize.Comma(int64(t.rejectedCounts[cause])), EscapeText(cause))
	}
	if t.acceptedCount == 0 {
		return
	}
	if t.Rule.Name != series.DefaultRule().Name {
		printField("rule", "%s", EscapeText(t.Rule.Name))
	}
	if t.progress < 1 {
		printField("learning", "%.0f%% done: there are too few points for a band", 100*t.progress)
	} else {
		printField("periods", "%s", FormatSeasons(t.periods.Seconds()))
		printField("anomalies", "%s outside the band", FormatCount(t.anomalies, "point"))
	}
	if t.Rule.Threshold.IsSet() {
		printField("threshold", "%s", t.gating.describe())
	}
	if t.alertCount > len(t.alerts) {
		printField("alerts", "%d, of which these are the latest", t.alertCount)
	} else {
		printField("alerts", "%d", t.alertCount)
	}
	if len(t.alerts) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "    OPENED\tLASTED\tREASON\tOBSERVED\tEXPECTED\tBAND")
	for i, alert := range t.alerts {
		r := &alert.opened
		duration := formatAlertDuration(r.TimeMs, alert.endMs, t.firing && i == len(t.alerts)-1)
		fmt.Fprintf(table, "    %s\t%s\t%s\t%s\t%s\t%s\n", FormatTime(r.TimeMs, zone), duration, EscapeText(string(r.Reason)), FormatNumber(r.Observed), FormatNumber(r.Expected), FormatBand(r.Lower, r.Upper))
	}
	_ = table.Flush() // out.Flush returns the error
}
