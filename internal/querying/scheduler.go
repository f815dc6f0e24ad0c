// Package querying evaluates the configured PromQL queries periodically, and passes their results to the engine.
//
// Every pod schedules every query. A cursor in the store records the last evaluated time, and a lease
// lets one pod at a time advance it. Each pod waits a different random offset before it tries, which
// distributes the queries among the pods and needs no membership list.
package querying

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

// Config is the dependencies and the limits of a Scheduler.
type Config struct {
	Client   *promquery.Client
	Store    kv.Store
	Engine   *engine.Engine
	Registry prometheus.Registerer
	// Mapping is that of remote write. It also applies to a query that has no ResourceLabels.
	Mapping *promlabels.Mapping
	// Concurrency limits this pod's simultaneous requests, and MaxSeries the result of a query with no limit of its own.
	Concurrency, MaxSeries int
	// Timeout limits one request. Delay is subtracted from the clock, for a server that receives its samples late.
	Timeout, Delay time.Duration
}

// Scheduler is safe for concurrent use.
type Scheduler struct {
	config Config
	// requestSlots and backfillSlot are semaphores.
	requestSlots, backfillSlot chan struct{}
	evaluations                *prometheus.CounterVec

	workers        atomic.Pointer[workerSet]
	workersChanged chan struct{}
	externalLabels externalLabelCache
}

// workerSet is immutable.
type workerSet struct {
	ordered  []*worker
	byMetric map[string][]*worker
}

// NewScheduler returns a scheduler that has no queries.
func NewScheduler(config Config) *Scheduler {
	s := &Scheduler{
		config:         config,
		requestSlots:   make(chan struct{}, config.Concurrency),
		backfillSlot:   make(chan struct{}, 1),
		workersChanged: make(chan struct{}, 1),
		evaluations: promauto.With(config.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "anomalyd_query_evaluations_total",
			Help: "Evaluations of a PromQL query on this pod, by result: success or failure.",
		}, []string{"query", "result"}),
	}
	s.workers.Store(&workerSet{})
	config.Registry.MustRegister(statusCollector{s})
	return s
}

// SetQueries replaces the queries. An unchanged query is not interrupted. Calls must not overlap.
func (s *Scheduler) SetQueries(queries []config.Query) {
	previous, next := s.workers.Load(), &workerSet{byMetric: map[string][]*worker{}}
	for _, query := range queries {
		var w *worker
		for _, candidate := range previous.byMetric[query.Name] {
			if reflect.DeepEqual(candidate.query, query) {
				w = candidate
			}
		}
		if w == nil {
			w = newWorker(s, query)
		}
		next.ordered, next.byMetric[query.Name] = append(next.ordered, w), append(next.byMetric[query.Name], w)
	}
	s.workers.Store(next)
	notify(s.workersChanged)
}

// Run evaluates the queries until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	cancelByWorker := map[*worker]context.CancelFunc{}
	for {
		removed, activeIDs := cancelByWorker, map[string]bool{}
		cancelByWorker = map[*worker]context.CancelFunc{}
		for _, w := range s.workers.Load().ordered {
			if activeIDs[w.id], cancelByWorker[w] = true, removed[w]; cancelByWorker[w] == nil {
				workerCtx, cancel := context.WithCancel(ctx)
				cancelByWorker[w] = cancel
				running.Go(func() { w.runEvaluations(workerCtx) })
				running.Go(func() { w.runBackfills(workerCtx) })
			}
			delete(removed, w)
		}
		for w, cancel := range removed {
			if cancel(); !activeIDs[w.id] {
				s.evaluations.DeletePartialMatch(prometheus.Labels{"query": w.id})
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-s.workersChanged:
		}
	}
}

// GetMapping returns how the results of the query with this name map to keys, or nil if there is no such query.
func (s *Scheduler) GetMapping(metric string) *promlabels.Mapping {
	if workers := s.workers.Load().byMetric[metric]; len(workers) > 0 {
		return workers[0].mapping
	}
	return nil
}

// notify sends on a channel of capacity 1 without blocking.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// withSlot calls run while it holds one slot of semaphore.
func withSlot(ctx context.Context, semaphore chan struct{}, run func() error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case semaphore <- struct{}{}:
	}
	defer func() { <-semaphore }()
	return run()
}
