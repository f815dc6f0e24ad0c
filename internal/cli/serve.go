package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/transport/server"
	"github.com/anomalyd/anomalyd/internal/transport/ui"
)

type serveCmd struct {
	listenFlags
	stateFlags
	prometheusFlags
	ingestFlags
	alertFlags
	logFlags
	Demo bool `help:"Run on a generated fleet, in a temporary store. Ignores the configured store, rules and receivers."`
}

func (*serveCmd) Help() string {
	return `Examples:

	anomalyd serve --demo
	anomalyd serve --data-dir /var/lib/anomalyd
	anomalyd serve --redis-url redis://localhost:6379 --config anomalyd.yaml`
}

// pod is the running service, as each feature's wiring sees it.
type pod struct {
	// config is the configuration at startup. Each onReload function gets every later one.
	config   *config.File
	onReload []func(*config.File)

	registry *prometheus.Registry
	store    kv.Store
	engine   *engine.Engine
	server   *server.Server
	api      grpcapi.Service
	alertingParts
	// jobs run beside the server. Their context ends once it has answered its last request,
	// and the store stays open until they return.
	jobs []func(context.Context)
}

func (c *serveCmd) Run(ctx context.Context, file *config.File, streams *console) (err error) {
	c.startLogging(streams.err)
	server.RelaxTimers()
	p := &pod{config: file, registry: prometheus.NewRegistry()}
	p.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	if p.server, err = c.newServer(p); err != nil {
		return err
	}
	if err := c.wireStore(p); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.store.Close()) }()
	p.api.Engine, p.api.Demo = p.engine, c.Demo
	p.jobs = append(p.jobs, c.reloadRules(p, file))
	for _, wire := range []func(*pod) error{wireRanking, c.wireAlerts, c.wireIncidents, c.wireIngest, c.wireQueries, wireWarnings} {
		if err := wire(p); err != nil {
			return err
		}
	}
	if c.Demo {
		p.jobs = append(p.jobs, demoJob(p, streams.out))
	}
	ui.Register(p.server.HTTP)
	p.api.Register(p.server.GRPC)
	p.server.HandleJSON(grpcapi.EvaluateRoute, p.api.EvaluateJSON)
	return p.run(ctx)
}

func (p *pod) run(ctx context.Context) error {
	jobsCtx, stopJobs := context.WithCancel(context.WithoutCancel(ctx))
	var jobs sync.WaitGroup
	for _, job := range p.jobs {
		jobs.Go(func() { job(jobsCtx) })
	}
	defer jobs.Wait()
	defer stopJobs()
	return p.server.Run(ctx)
}
