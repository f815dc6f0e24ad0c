package report

import (
	"cmp"
	"io"
	"time"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/client"
)

// PrintAlertHistory prints firing and resolved alerts, with their times in now's zone.
func PrintAlertHistory(out io.Writer, alerts []*anomalydv1.Alert, now time.Time) error {
	header := []string{"OPENED", "FOR", "REASON", "PEAK", "BASELINE", "ENDING", "NOTIFICATION", "RESOURCE", "METRIC"}
	return printTable(out, alerts, "There are no alerts in that time.", header, func(a *anomalydv1.Alert) []string {
		end, peak := now, cmp.Or(a.Peak, &anomalydv1.Alert_Reading{})
		if a.EndMs != nil {
			end = time.UnixMilli(*a.EndMs)
		}
		return []string{time.UnixMilli(a.SinceMs).In(now.Location()).Format(time.DateTime), formatAge(a.SinceMs, end), a.Reason,
			FormatNumber(client.ToNumber(peak.Observed)), FormatNumber(client.ToNumber(a.Baseline)), cmp.Or(a.Ending, "firing"), a.Notification,
			a.Resource, name(a.Metric, a.Labels)}
	})
}
