// Package correlator runs package incident on any number of pods. Each pod appends anomalous points to a log in
// the store. One leader merges the log into hourly partitions, regroups the affected time range, stores the
// incidents and sends their notifications. Any pod answers queries from the store.
package correlator

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/lease"
)

// Config is a Correlator's dependencies.
type Config struct {
	Store    kv.Store
	Registry prometheus.Registerer
	// GetRules returns the rules in force.
	GetRules func() *rules.Set
	// Notify, unless nil, gets the complete set of notifications after each pass, and nil when the pod stops leading.
	Notify func([]alertmanager.Alert)
	// ExternalURL is the page's address, with no final slash.
	ExternalURL string
}

const (
	leaseTerm = 6 * time.Second
	// The leader pauses for pauseFactor times the duration of its last pass, within these limits, which bounds its share of a core.
	minPause, maxPause = time.Second, 5 * time.Second
	pauseFactor        = 50
)

// Correlator is one pod's part in the service.
type Correlator struct {
	config Config
	// watermarkMs is the time of the latest point that this pod has evaluated.
	watermarkMs atomic.Int64

	openIncidents prometheus.Gauge
	openedCount   prometheus.Counter
	failureCount  prometheus.Counter
}

// New returns a correlator. Set the engine's hooks to its LogEpisodes and AdvanceWatermark.
func New(config Config) *Correlator {
	with := promauto.With(config.Registry)
	return &Correlator{
		config:        config,
		openIncidents: with.NewGauge(prometheus.GaugeOpts{Name: "anomalyd_incidents_open", Help: "Open incidents. It is 0 on every pod but the leader."}),
		openedCount:   with.NewCounter(prometheus.CounterOpts{Name: "anomalyd_incidents_opened_total", Help: "Incidents that this pod opened, including those that later merged."}),
		failureCount:  with.NewCounter(prometheus.CounterOpts{Name: "anomalyd_incident_pass_failures_total", Help: "Passes of the incident leader that failed, and were retried."}),
	}
}

// LogEpisodes is an engine.EpisodeLog.
func (c *Correlator) LogEpisodes(ctx context.Context, id kv.Token, parts []incident.Episode) error {
	field := kv.Field{Name: formatID(uint64(id))}
	if len(parts) > 0 {
		field.Value = encodeBlock(block{episodes: parts})
	}
	return kv.Put(ctx, c.config.Store, logKey, episodeRetention, field)
}

// AdvanceWatermark is an engine.Hooks.AfterWrite function.
func (c *Correlator) AdvanceWatermark(outcome *engine.Outcome) {
	var latestMs int64
	for i := range outcome.Points {
		if timeMs := outcome.Points[i].TimeMs; timeMs > latestMs && outcome.Verdicts[i].Status.IsAccepted() {
			latestMs = timeMs
		}
	}
	latestMs = min(latestMs, outcome.ArrivalMs) // a sender's clock may be ahead
	for currentMs := c.watermarkMs.Load(); latestMs > currentMs && !c.watermarkMs.CompareAndSwap(currentMs, latestMs); {
		currentMs = c.watermarkMs.Load()
	}
}

// Run publishes the pod's watermark and competes for leadership, until ctx ends.
func (c *Correlator) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { c.publishWatermarks(ctx) })
	lease.NewElector(c.config.Store, "incidents", leaseTerm).Run(ctx, c.lead)
	group.Wait()
}

func (c *Correlator) publishWatermarks(ctx context.Context) {
	for publishedMs := int64(0); sleep(ctx, minPause); {
		if watermarkMs := c.watermarkMs.Load(); watermarkMs > publishedMs {
			field := kv.Field{Name: formatID(uint64(kv.NewToken())), Value: encodeBlock(block{timeMs: watermarkMs})}
			if kv.Put(ctx, c.config.Store, logKey, episodeRetention, field) == nil { // retried after the next pause
				publishedMs = watermarkMs
			}
		}
	}
}

func (c *Correlator) lead(ctx context.Context) {
	defer c.openIncidents.Set(0)
	notifier := newNotifier(&c.config)
	defer notifier.stop()
	var l *leader
	for pause := time.Duration(0); sleep(ctx, pause); {
		if l == nil {
			l = newLeader(c)
		}
		elapsed, err := l.runPass(ctx)
		if err == nil {
			err = notifier.update(ctx, l)
		}
		if err != nil && ctx.Err() == nil {
			// The cached state may be ahead of the store, or behind another leader's.
			l = nil
			c.failureCount.Inc()
			slog.Warn("incident pass failed, and will be retried", "error", err)
		}
		pause = min(max(pauseFactor*elapsed, minPause), maxPause)
		if l != nil && l.hasBacklog {
			pause = 0
		}
	}
}

// sleep reports whether the duration elapsed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
