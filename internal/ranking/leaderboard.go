package ranking

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/lease"
)

const (
	// tickInterval is how often a pod posts and aggregates. A tally is in the lists within two.
	tickInterval = time.Second
	// leaseTerm is how long the lists stand still after the leader crashes.
	leaseTerm = 3 * time.Second
	// stepTimeout is long enough to load a large fleet's windowSet.
	stepTimeout = 10 * time.Second
	// flushTimeout is all that a dead store may add to a shutdown.
	flushTimeout = 2 * time.Second
)

// Leaderboard is one pod's part in the rankings.
type Leaderboard struct {
	store      kv.Store
	log        *slog.Logger
	outbox     outbox
	aggregator aggregator
	elector    *lease.Elector
	isLeader   func() bool

	mu      sync.Mutex
	seen    kv.Token      // the newest head
	changed chan struct{} // closed when that changes
}

// New returns a leaderboard, which does nothing for other pods until it is Run.
func New(s kv.Store, log *slog.Logger) *Leaderboard {
	pod := kv.NewToken()
	elector := lease.NewElector(s, storeKey, leaseTerm)
	return &Leaderboard{
		elector: elector, isLeader: elector.IsLeader,
		store: s, log: log, changed: make(chan struct{}),
		outbox: outbox{pod: pod}, aggregator: aggregator{pod: pod, store: s, log: log},
	}
}

// AddTallies notes a batch's tallies. It never waits for the store.
func (b *Leaderboard) AddTallies(batch []engine.Tally) {
	o := &b.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) > maxPendingBytes {
		o.dropped += uint64(len(batch))
		return
	}
	for i := range batch {
		if t := &batch[i]; t.Points > 0 {
			o.pending = appendTally(o.pending, t.Resource, counts{Anomalies: t.Anomalies, Alerts: t.Alerts, Points: t.Points})
		}
	}
}

// Run shares this pod's tallies, and aggregates while it is the leader. When ctx ends, which should be after
// the last batch, it posts what is left and releases the lease.
func (b *Leaderboard) Run(ctx context.Context) {
	// The lease outlasts ctx, so that the last posts are aggregated.
	electionCtx, resign := context.WithCancel(context.WithoutCancel(ctx))
	var election sync.WaitGroup
	election.Go(func() { b.elector.Run(electionCtx, func(ctx context.Context) { <-ctx.Done() }) })
	defer election.Wait()
	defer resign()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
		err := b.runStep(stepCtx, time.Now())
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			b.log.Warn("rankings are not being updated", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := b.flush(ctx, time.Now()); err != nil && !b.outbox.empty() {
		b.log.Warn("the last counts are missing from the rankings", "error", err)
	}
}

func (b *Leaderboard) flush(ctx context.Context, now time.Time) error {
	for {
		if err := b.runStep(ctx, now); err != nil || b.outbox.empty() {
			return err
		}
	}
}

// runStep does one tick's work. With none to do, it costs one read of four small fields.
func (b *Leaderboard) runStep(ctx context.Context, now time.Time) error {
	b.outbox.seal(now.UnixMilli())
	values, err := readFields(ctx, b.store, headField, postedField, b.outbox.formatSenderField())
	if err != nil {
		return err
	}
	h, posted := decode[head](values[0]), kv.ParseToken(values[1])
	sent, err := b.outbox.send(ctx, b.store, decode[sender](values[2]))
	if err != nil {
		return err
	}
	if sent != kv.Absent {
		posted = sent
	}
	if !b.isLeader() {
		b.aggregator.windowSet = nil
	} else if h.hasWork(posted, now.UnixMilli()) {
		h.Token, err = b.aggregator.aggregate(ctx, h, posted, now.UnixMilli())
	}
	b.notifyWatchers(h.Token)
	return err
}

func (b *Leaderboard) notifyWatchers(token kv.Token) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if token != b.seen {
		close(b.changed)
		b.seen, b.changed = token, make(chan struct{})
	}
}

// nextChange returns a channel that is closed when the lists may have changed.
func (b *Leaderboard) nextChange() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}
