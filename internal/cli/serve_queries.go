package cli

import (
	"log/slog"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/querying"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

type prometheusFlags struct {
	PrometheusURL string `name:"prometheus-url" group:"Queries" placeholder:"URL" help:"The Prometheus, Thanos, Mimir or VictoriaMetrics that evaluates the configured queries and presets."`

	Access prometheusAccessFlags `embed:"" group:"Queries"`

	QueryConcurrency int           `group:"Queries" default:"4" placeholder:"N" help:"The most requests that a pod sends to it at once (default: ${default})."`
	QueryMaxSeries   int           `group:"Queries" default:"10000" placeholder:"N" help:"A query with more result series fails, unless it has its own max-series (default: ${default})."`
	QueryTimeout     time.Duration `group:"Queries" default:"30s" placeholder:"DURATION" help:"The timeout of one request (default: ${default})."`
	QueryDelay       time.Duration `group:"Queries" default:"0s" placeholder:"DURATION" help:"Evaluate this far in the past, for a server that receives its samples late (default: ${default})."`

	// scheduler is set by wireQueries, before any job starts. It is nil without PrometheusURL.
	scheduler *querying.Scheduler
}

const missingPrometheusURL = "the configuration has queries or presets, which need a prometheus-url"

func (c *serveCmd) wireQueries(p *pod) error {
	if c.PrometheusURL == "" {
		// A team's file must not keep the service from starting.
		if slices.ContainsFunc(p.config.Queries, func(q config.Query) bool { return q.Team == "" }) {
			return usagef(missingPrometheusURL)
		}
		logUnusedQueries(p.config)
		p.onReload = append(p.onReload, logUnusedQueries)
		return nil
	}
	if c.QueryConcurrency < 1 || c.QueryMaxSeries < 1 || c.QueryTimeout <= 0 {
		return usagef("--query-concurrency, --query-max-series and --query-timeout must be positive")
	}
	client, err := c.Access.newClient("--prometheus-url", c.PrometheusURL)
	if err != nil {
		return usageError{err}
	}
	mapping, err := c.buildMapping()
	if err != nil {
		return err
	}
	scheduler := querying.NewScheduler(querying.Config{
		Client: client, Store: p.store, Engine: p.engine, Registry: p.registry, Mapping: mapping,
		Concurrency: c.QueryConcurrency, MaxSeries: c.QueryMaxSeries, Timeout: c.QueryTimeout, Delay: c.QueryDelay,
	})
	scheduler.SetQueries(p.config.Queries)
	p.onReload = append(p.onReload, func(file *config.File) { scheduler.SetQueries(file.Queries) })
	p.jobs = append(p.jobs, scheduler.Run)
	c.scheduler, p.api.Scheduler = scheduler, scheduler
	p.api.ReadExactPoints, p.isSourceDown = scheduler.ReadPoints, scheduler.IsSourceDown
	return nil
}

func logUnusedQueries(file *config.File) {
	if len(file.Queries) > 0 {
		slog.Error(missingPrometheusURL)
	}
}

// getQueryMapping returns how the results of the query named metric map to keys, or nil if there is no such query.
func (f *prometheusFlags) getQueryMapping(metric string) *promlabels.Mapping {
	if f.scheduler == nil {
		return nil
	}
	return f.scheduler.GetMapping(metric)
}
