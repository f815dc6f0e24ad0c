package cli

import (
	"context"
	"fmt"
	"time"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/report"
	"github.com/anomalyd/anomalyd/internal/units"
)

type incidentsCmd struct {
	ID     string `arg:"" optional:"" help:"Show this incident and its suspects."`
	Since  string `placeholder:"TIME" help:"Also list those that have ended since a time such as \"2026-01-31 14:00\", or a duration ago."`
	Limit  uint   `default:"1000" help:"The most to list; 0 lists all."`
	Output string `short:"o" enum:"text,json" default:"text" help:"text or json."`

	Service clientFlags `embed:"" group:"Service"`
}

func (*incidentsCmd) Help() string {
	return `Examples:

	anomalyd incidents
	anomalyd incidents --since 7d --output json
	anomalyd incidents 5f0c1e9a7b3d2c41`
}

func (c *incidentsCmd) Run(ctx context.Context, streams *console) error {
	now, emptyText := time.Now(), "No incidents are open."
	var sinceMs *int64
	if c.Since != "" {
		since, err := units.ParseRelativeTime(c.Since, now, time.Local)
		if err != nil {
			return usagef("--since: %w", err)
		}
		sinceMs, emptyText = new(since.UnixMilli()), "There are no incidents in that time."
	}
	return c.Service.runWithClient(func(service *client.Client) error {
		if c.ID != "" {
			return c.printIncident(ctx, service, streams)
		}
		incidents, isTruncated, err := service.CollectIncidents(ctx, sinceMs, int(c.Limit))
		if err != nil {
			return err
		}
		defer streams.warnIfTruncated(isTruncated, c.Limit)
		if c.Output == "json" {
			return printJSON(streams.out, &anomalydv1.ListIncidentsResponse{Incidents: incidents})
		}
		return report.PrintIncidents(streams.out, incidents, emptyText, now)
	})
}

func (c *incidentsCmd) printIncident(ctx context.Context, service *client.Client, streams *console) error {
	response, err := service.GetIncident(ctx, &anomalydv1.GetIncidentRequest{Id: c.ID})
	if err != nil {
		return err
	}
	if c.Output == "json" {
		return printJSON(streams.out, response)
	}
	if err := report.PrintIncidents(streams.out, []*anomalydv1.Incident{response.Incident}, "", time.Now()); err != nil {
		return err
	}
	fmt.Fprintln(streams.out)
	return report.PrintSuspects(streams.out, response.Incident.GetSuspects())
}
