package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/ranking"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
)

// stateFlags say where state is kept, and its limits.
type stateFlags struct {
	storeFlags
	StateTTL             time.Duration `name:"state-ttl" group:"Store" default:"7d" placeholder:"DURATION" help:"How long a series is kept after its last point (default: ${default})."`
	MaxSeries            int           `group:"Store" default:"5000000" placeholder:"N" help:"About how many series to keep before refusing new ones (default: ${default})."`
	MaxSeriesPerResource int           `group:"Store" default:"100000" placeholder:"N" help:"The same for one resource (default: ${default})."`
	StateCacheMiB        uint32        `name:"state-cache-mib" group:"Store" default:"64" placeholder:"N" help:"Memory for the state that this pod wrote last, which saves a read; about 3,000 series per MiB. 0 disables it (default: ${default})."`
}

// wireStore opens the store and creates the engine on it.
func (c *serveCmd) wireStore(p *pod) error {
	opened, err := c.openStore()
	if err != nil {
		return err
	}
	p.store = kv.Instrument(opened, p.registry)
	if redis, ok := opened.(*rediskv.Store); ok {
		p.registry.MustRegister(redis)
		p.jobs = append(p.jobs, func(ctx context.Context) { reportRisks(ctx, redis) })
	}
	limits := seriesstore.Limits{TTL: c.StateTTL, MaxSeries: c.MaxSeries, MaxSeriesPerResource: c.MaxSeriesPerResource, CacheBytes: int64(c.StateCacheMiB) << 20}
	p.engine = engine.New(p.store, limits, p.config.Rules, p.registry)
	p.jobs = append(p.jobs, p.engine.RunSweeps)
	return nil
}

func wireRanking(p *pod) error {
	leaderboard := ranking.New(p.store, slog.Default())
	p.engine.Hooks.AfterWrite = append(p.engine.Hooks.AfterWrite, func(o *engine.Outcome) { leaderboard.AddTallies(o.Tallies) })
	p.api.RankingService = grpcapi.RankingService{Leaderboard: leaderboard}
	p.jobs = append(p.jobs, leaderboard.Run)
	return p.registry.Register(leaderboard)
}

// openStore gives the demo a store of its own, so that it never mixes with real state.
func (c *serveCmd) openStore() (kv.Store, error) {
	if c.Demo {
		return boltkv.OpenTemporary()
	}
	if !c.usesRedis() {
		slog.Info("no Redis is named, so state is kept in a local directory", "data-dir", c.DataDir)
	}
	return c.open()
}
