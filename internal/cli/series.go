package cli

import (
	"context"
	"strings"
	"time"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/report"
)

type seriesCmd struct {
	Words    []string `arg:"" optional:"" help:"Only series with each of these in their resource, metric or labels."`
	Resource string   `placeholder:"NAME" help:"Only this resource's series."`
	Limit    uint     `default:"1000" help:"The maximum number to list; 0 lists all."`
	Output   string   `short:"o" enum:"text,json" default:"text" help:"text or json."`

	Service clientFlags `embed:"" group:"Service"`
}

func (*seriesCmd) Help() string {
	return `Examples:

	anomalyd series --resource web-1
	anomalyd series cpu idle --output json`
}

func (c *seriesCmd) Run(ctx context.Context, streams *console) error {
	return c.Service.runWithClient(func(service *client.Client) error {
		list, isTruncated, err := service.Series(ctx, c.Resource, strings.Join(c.Words, " "), int(c.Limit))
		if err != nil {
			return err
		}
		defer streams.warnIfTruncated(isTruncated, c.Limit)
		if c.Output == "json" {
			return printJSON(streams.out, &anomalydv1.ListSeriesResponse{Series: list})
		}
		return report.PrintSeriesList(streams.out, list, time.Now())
	})
}
