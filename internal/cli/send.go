package cli

import (
	"context"

	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/series"
)

type sendCmd struct {
	File string `arg:"" optional:"" help:"CSV, JSON Lines, or the JSON of Prometheus, CloudWatch or Graphite; - for standard input."`

	Report reportFlags `embed:"" set:"outputs=text,csv,json" set:"output_help=text for a summary; csv or json for a line per row."` //nolint:staticcheck // kong reads every set tag
	Input  inputFlags  `embed:"" group:"Input"`
	orderFlags
	Service clientFlags `embed:"" group:"Service"`
}

func (*sendCmd) Help() string {
	return `The points count as live ones, and can open alerts. To train on the past, use backfill.

Examples:

	anomalyd send cpu.csv --resource web-1 --metric cpu
	tail -f -n +1 points.jsonl | anomalyd send --output json`
}

func (c *sendCmd) Run(ctx context.Context, streams *console) error {
	options, err := c.Input.options(streams)
	if err != nil {
		return err
	}
	reports, err := c.Report.addPlot(c.Report.newReport(streams))
	if err != nil {
		return err
	}
	options.OneUnit, options.Order = true, c.getOrder()
	displayRule := series.DefaultRule()
	displayRule.Zone = options.Zone
	return c.Service.runWithClient(func(service *client.Client) error {
		source := named(streams.openFile(c.File, options, c.Report.canShowProgress(streams)))
		return reports.Finish(replay.Run(ctx, source, service.NewEvaluator(ctx, &displayRule), reports.Add))
	})
}
