package cli

import (
	"context"
	"time"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/report"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/units"
)

type alertsCmd struct {
	Resource string   `placeholder:"PATTERN" help:"Only the alerts of these resources: a name, or a pattern as in rules."`
	Metric   string   `placeholder:"PATTERN" help:"Only those of these metrics."`
	Label    []string `placeholder:"NAME=PATTERN" sep:"none" help:"Only those with such a label. Can be repeated."`
	Since    string   `placeholder:"TIME" help:"Also list those that have ended since a time such as \"2026-01-31 14:00\", or a duration ago."`
	Until    string   `placeholder:"TIME" help:"Only those that opened before this time."`
	Limit    uint     `default:"1000" help:"The most to list; 0 lists all."`
	Watch    bool     `short:"w" help:"Keep running, and print alerts as they open and resolve."`
	Output   string   `short:"o" enum:"text,json" default:"text" help:"text or json."`

	Service clientFlags `embed:"" group:"Service"`
}

func (*alertsCmd) Help() string {
	return `Examples:

	anomalyd alerts
	anomalyd alerts --resource 'web-*' --output json
	anomalyd alerts --since 7d --metric latency_seconds --label env=prod
	anomalyd alerts --watch`
}

func (c *alertsCmd) Run(ctx context.Context, streams *console) error {
	matchesKey, err := alerting.Selector{Resource: c.Resource, Metric: c.Metric, Labels: c.Label}.Compile()
	if err != nil {
		return usageError{err}
	}
	now, request := time.Now(), &anomalydv1.ListAlertsRequest{Resource: c.Resource, Metric: c.Metric, Label: c.Label}
	if request.SinceMs, err = parseOptionalTimeMs("--since", c.Since, now); err != nil {
		return err
	}
	if request.UntilMs, err = parseOptionalTimeMs("--until", c.Until, now); err != nil {
		return err
	}
	if c.Watch && (c.Since != "" || c.Until != "") {
		return usagef("--watch cannot be combined with --since or --until")
	}
	return c.Service.runWithClient(func(service *client.Client) error {
		if c.Watch {
			return c.watchAlerts(ctx, service, matchesKey, streams)
		}
		listing, isTruncated, err := service.CollectAlerts(ctx, request, int(c.Limit))
		if err != nil {
			return err
		}
		defer streams.warnIfTruncated(isTruncated, c.Limit)
		switch {
		case c.Output == "json":
			return printJSON(streams.out, listing)
		case request.SinceMs != nil:
			return report.PrintAlertHistory(streams.out, listing.Alerts, now)
		}
		return report.PrintAlerts(streams.out, listing.Alerts, now)
	})
}

// parseOptionalTimeMs returns nil for an empty text.
func parseOptionalTimeMs(flag, text string, now time.Time) (*int64, error) {
	if text == "" {
		return nil, nil
	}
	moment, err := units.ParseRelativeTime(text, now, time.Local)
	if err != nil {
		return nil, usagef("%s: %w", flag, err)
	}
	return new(moment.UnixMilli()), nil
}

func (c *alertsCmd) watchAlerts(ctx context.Context, service *client.Client, matchesKey func(series.Key) bool, streams *console) error {
	return service.FollowAlerts(ctx, func(event *anomalydv1.WatchAlertsResponse) error {
		switch a := event.GetAlert(); {
		case !matchesKey(series.Key{Resource: a.GetResource(), Metric: a.GetMetric(), Labels: series.LabelsFromMap(a.GetLabels())}):
			return nil
		case c.Output == "json":
			return printJSON(streams.out, event)
		}
		return report.AlertEvent(streams.out, event, time.Now())
	})
}
