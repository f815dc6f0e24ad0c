package cli

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
	"github.com/anomalyd/anomalyd/internal/units"
)

// queryFlags select a Prometheus query as the input, instead of a file.
type queryFlags struct {
	Prometheus string        `placeholder:"URL" help:"A Prometheus, or a server with its query API."`
	Query      string        `placeholder:"PROMQL" help:"What to read from it."`
	Start      string        `default:"28d" placeholder:"TIME" help:"A time such as \"2026-01-31 14:00\", or how long ago (default: ${default})."`
	End        string        `default:"0s" placeholder:"TIME" help:"The same (default: now)."`
	Step       time.Duration `default:"${step}" placeholder:"DURATION" help:"The time between points: best a multiple of the scrape interval (default: ${default})."`

	SkipPrometheusConfig bool `help:"Do not read external_labels and write_relabel_configs from the server; give the labels with --external-label."`

	Access prometheusAccessFlags `embed:""`
}

// query is a validated query, with the options that name its series as remote write would.
type query struct {
	client  *promquery.Client
	span    promquery.Range
	options seriesfile.Options

	remoteWrite promquery.RemoteWriteConfig
	// remoteWriteErr is why remoteWrite could not be read. It matters only to a command that trains a service.
	remoteWriteErr error
}

// isSelected reports whether the input is a query. --prometheus may be in the environment while a file is read.
func (f *queryFlags) isSelected(hasFile bool) bool {
	return f.Query != "" || f.Prometheus != "" && !hasFile
}

func (f *queryFlags) open(ctx context.Context, input *inputFlags, hasFile bool, streams *console) (q query, err error) {
	switch {
	case hasFile:
		return q, usagef("name a file or pass --query, not both")
	case f.Query == "":
		return q, usagef(`--prometheus needs --query, such as '{job="node"}'`)
	case f.Prometheus == "":
		return q, usagef("--query needs --prometheus, such as http://localhost:9090")
	}
	zone, err := input.zone()
	if err != nil {
		return q, err
	}
	now := time.Now()
	start, err := units.ParseRelativeTime(f.Start, now, zone)
	if err != nil {
		return q, usagef("--start: %w", err)
	}
	end, err := units.ParseRelativeTime(f.End, now, zone)
	if err != nil {
		return q, usagef("--end: %w", err)
	}
	if q.span, err = promquery.NewRange(start, end, f.Step); err != nil {
		return q, usageError{err}
	}
	if q.client, err = f.Access.newClient("--prometheus", f.Prometheus); err != nil {
		return q, usageError{err}
	}
	if !f.SkipPrometheusConfig {
		q.remoteWrite, q.remoteWriteErr = q.client.ReadRemoteWriteConfig(ctx)
		if statusErr, ok := errors.AsType[*promquery.StatusError](q.remoteWriteErr); ok && statusErr.Code == http.StatusUnauthorized ||
			errors.As(q.remoteWriteErr, new(*net.OpError)) {
			return q, q.remoteWriteErr // the queries would fail too
		}
	}
	external := map[string]string{}
	maps.Copy(external, q.remoteWrite.Global.ExternalLabels)
	maps.Copy(external, input.ExternalLabel)
	input.ExternalLabel = external
	q.options, err = input.options(streams)
	return q, err
}

// Read delivers the rows of expr, each series' oldest first. It calls onPage after each request.
func (q *query) Read(ctx context.Context, expr string, span promquery.Range, options seriesfile.Options, onPage func(), emit func([]seriesfile.Row) error) error {
	if q.remoteWriteErr != nil {
		options.Note("the series lack their external labels, because the server's configuration is unavailable: " + q.remoteWriteErr.Error())
	}
	reader := seriesfile.NewReader(options, emit)
	warning, err := q.client.ReadPages(ctx, expr, span, func(page io.Reader) error {
		defer onPage()
		return reader.Read(page)
	})
	if err != nil {
		return err
	}
	if warning != "" {
		options.Note(warning)
	}
	return reader.Finish()
}

// errNoSeries is the result of a valid query that has no data.
var errNoSeries = errors.New("the query has no series between --start and --end")
