// Package lease elects one pod for a job, with a key that expires by the store's clock.
package lease

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// KeyPrefix begins the key of each lease.
const KeyPrefix = "lease:"

const (
	holderField = "holder"
	// renewalsPerTerm lets a leader miss 3 renewals before its lease expires.
	renewalsPerTerm = 4
)

// Elector is one pod's candidacy for a job. A leader that stalls for longer than the term, or whose
// lease is lost in a failover, briefly overlaps with the next one, so the job must be idempotent.
type Elector struct {
	store    kv.Store
	key      string
	term     time.Duration
	holder   kv.Token
	isLeader atomic.Bool
}

// NewElector returns a candidate for job. term is how long a crashed leader blocks its successor.
func NewElector(store kv.Store, job string, term time.Duration) *Elector {
	return &Elector{store: store, key: KeyPrefix + job, term: term, holder: kv.NewToken()}
}

// IsLeader reports whether this pod holds the lease.
func (e *Elector) IsLeader() bool {
	return e.isLeader.Load()
}

// Run calls RunOnce until ctx ends. lead resigns by returning; the other pods then have half a term to take over.
func (e *Elector) Run(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		delay := e.term / renewalsPerTerm
		if elected, err := e.RunOnce(ctx, lead); elected {
			delay = e.term / 2
		} else if err != nil && ctx.Err() == nil {
			slog.Debug("lease acquisition failed", "key", e.key, "error", err) // readiness and the store metrics report the cause
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

// RunOnce acquires the lease if it is free, calls lead, and releases the lease when lead returns.
// lead's context is canceled when ctx ends, another pod holds the lease, or a term passes without a renewal.
func (e *Elector) RunOnce(ctx context.Context, lead func(context.Context)) (elected bool, err error) {
	start := time.Now()
	if held, err := e.acquire(ctx); !held {
		return false, err
	}
	leaderCtx, cancel := context.WithCancel(ctx)
	e.isLeader.Store(true)
	stopLeading := func() {
		e.isLeader.Store(false)
		cancel()
	}
	expiry := time.AfterFunc(e.term-time.Since(start), stopLeading)
	renewalDone := make(chan struct{})
	go func() {
		defer close(renewalDone)
		defer stopLeading()
		defer expiry.Stop()
		e.renewUntilLost(leaderCtx, expiry)
	}()
	lead(leaderCtx)
	cancel()
	<-renewalDone

	ctx, cancelRelease := context.WithTimeout(context.WithoutCancel(ctx), e.term/renewalsPerTerm)
	defer cancelRelease()
	_, _ = kv.Swap(ctx, e.store, e.key, 0, e.holder, kv.Field{Name: holderField}) // on failure, the lease expires
	return true, nil
}

func (e *Elector) renewUntilLost(ctx context.Context, expiry *time.Timer) {
	for renewal := time.Tick(e.term / renewalsPerTerm); ; {
		select {
		case <-ctx.Done():
			return
		case <-renewal:
		}
		start := time.Now()
		if held, err := e.acquire(ctx); held {
			expiry.Reset(e.term - time.Since(start))
		} else if err == nil {
			return
		}
	}
}

// acquire also renews: a guard that already has its new token counts as applied, which resets the TTL.
func (e *Elector) acquire(ctx context.Context) (bool, error) {
	return kv.Swap(ctx, e.store, e.key, e.term, kv.Absent, kv.Field{Name: holderField, Value: e.holder.Append(nil)})
}
