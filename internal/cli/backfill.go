package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/anomalyd/anomalyd/internal/cli/backfill"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/report"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
)

type backfillCmd struct {
	Files       []string `arg:"" optional:"" help:"CSV, JSON Lines or saved Prometheus answers; - for standard input."`
	Concurrency uint8    `default:"4" help:"How many queries, and how many imports, run at once."`
	RemoteWrite string   `group:"Prometheus" placeholder:"NAME" help:"A part of the name or URL of the remote_write entry whose write_relabel_configs apply, or none (default: one with anomalyd or port 7461 in it)."`

	Query   queryFlags  `embed:"" group:"Prometheus" set:"step=5m"`
	Input   inputFlags  `embed:"" group:"Input"`
	Service clientFlags `embed:"" group:"Service"`
}

func (*backfillCmd) Help() string {
	return `It opens no alerts, can run while live points arrive, and can be run again.
Query the raw series, as remote write sends them: a counter, not its rate.

Examples:

	anomalyd backfill --prometheus http://localhost:9090 --query '{job="node"}'
	anomalyd backfill january.csv february.csv --resource web-1 --metric cpu`
}

func (c *backfillCmd) Run(ctx context.Context, streams *console) error {
	return c.Service.runWithClient(func(service *client.Client) error {
		parts, total, err := c.openParts(ctx, streams)
		if err != nil {
			return err
		}
		bar := streams.progressBar(int64(total), "series")
		job := backfill.Job{Service: service, Parts: parts, Concurrency: max(int(c.Concurrency), 1), OnImported: func() { _ = bar.Add(1) }}
		job.CheckLabels = c.Query.isSelected(len(c.Files) > 0)
		job.OnLoaded = func(seriesCount int) {
			if total == 0 && seriesCount > 0 { // there is one part, whose size was not known
				bar.ChangeMax(seriesCount)
			}
		}
		outcome, err := job.Run(ctx)
		_ = bar.Finish()
		if outcome.LabelMismatch != "" {
			fmt.Fprintf(streams.err, "anomalyd: warning: %s; check --external-label, --remote-write and --resource-labels\n", outcome.LabelMismatch)
		}
		if outcome.Points > 0 || len(outcome.Refused) > 0 {
			err = errors.Join(err, report.PrintBackfill(streams.out, &outcome))
		}
		if err == nil && outcome.Points == 0 {
			return errors.New("nothing was imported")
		}
		return err
	})
}

// openParts returns the input, and its number of series or 0 if that is unknown.
func (c *backfillCmd) openParts(ctx context.Context, streams *console) (parts []replay.Source, seriesCount int, err error) {
	if !c.Query.isSelected(len(c.Files) > 0) {
		options, err := c.Input.options(streams)
		options.OneUnit = true
		return []replay.Source{named(streams.openFiles(c.Files, options))}, 0, err
	}
	q, err := c.Query.open(ctx, &c.Input, len(c.Files) > 0, streams)
	if err != nil {
		return nil, 0, err
	}
	if q.remoteWriteErr != nil {
		return nil, 0, fmt.Errorf("reading /api/v1/status/config, which determines the labels of the live series: %w; "+
			"to go without it, pass --skip-prometheus-config, and --external-label for each external label", q.remoteWriteErr)
	}
	if q.options.Relabel, err = q.remoteWrite.NewRelabeler(c.RemoteWrite); err != nil {
		return nil, 0, err
	}
	queryParts, err := q.client.SplitQuery(ctx, c.Query.Query, q.span)
	if err == nil && len(queryParts) == 0 {
		err = errNoSeries
	}
	for _, queryPart := range queryParts {
		seriesCount += queryPart.SeriesCount
		parts = append(parts, named(func(emit func([]seriesfile.Row) error) error {
			// A series can be listed, and yet have no sample at any step.
			if err := q.Read(ctx, queryPart.Query, q.span, q.options, func() {}, emit); !errors.Is(err, seriesfile.ErrNoRows) {
				return err
			}
			return nil
		}))
	}
	return parts, seriesCount, err
}
