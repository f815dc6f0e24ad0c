package lease_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/lease"
)

const term = 8 * time.Second

type partitionedStore struct {
	kv.Store
	isPartitioned atomic.Bool
}

func (s *partitionedStore) Write(ctx context.Context, writes []kv.Write) error {
	if s.isPartitioned.Load() {
		return kv.ErrUnavailable
	}
	return s.Store.Write(ctx, writes)
}

func TestOnePodLeadsThroughPartitionAndShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := kvtest.OpenTemporary(t)
		var leaderCount atomic.Int32
		var pods sync.WaitGroup
		defer pods.Wait()
		startPod := func() (*lease.Elector, *partitionedStore, context.CancelFunc) {
			store := &partitionedStore{Store: shared}
			elector := lease.NewElector(store, "job", term)
			ctx, stop := context.WithCancel(t.Context())
			pods.Go(func() {
				elector.Run(ctx, func(ctx context.Context) {
					if leaderCount.Add(1) > 1 {
						t.Error("two pods lead at once")
					}
					<-ctx.Done()
					leaderCount.Add(-1)
				})
			})
			time.Sleep(100 * time.Millisecond)
			return elector, store, stop
		}
		first, firstStore, stopFirst := startPod()
		defer stopFirst()
		second, _, stopSecond := startPod()
		defer stopSecond()
		expectLeader := func(stage string, after time.Duration, leader *lease.Elector) {
			if time.Sleep(after); first.IsLeader() != (leader == first) || second.IsLeader() != (leader == second) {
				t.Errorf("%s: first leads: %v, second leads: %v", stage, first.IsLeader(), second.IsLeader())
			}
		}
		expectLeader("renewal", 5*term, first)
		firstStore.isPartitioned.Store(true)
		expectLeader("partition shorter than the term", term/2, first)
		expectLeader("partition", term, second)
		firstStore.isPartitioned.Store(false)
		expectLeader("recovery", term, second)
		stopSecond()
		expectLeader("shutdown", term/4+time.Millisecond, first)
	})
}
