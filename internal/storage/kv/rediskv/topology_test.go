package rediskv_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func sumMetric(t *testing.T, store *rediskv.Store, name string) (sum float64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(store)
	families, err := registry.Gather()
	must(t, err)
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == name {
				sum += metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func putKeys(ctx context.Context, store kv.Store, count int, value []byte) error {
	var writes []kv.Write
	for i := range count {
		writes = append(writes, kv.Overwrite(strconv.Itoa(i), time.Hour, kv.Field{Name: "f", Value: value}))
	}
	return store.Write(ctx, writes)
}

func TestPingFailsOnAReplica(t *testing.T) {
	host, port, _ := net.SplitHostPort(testenv.StartRedis(t).Address)
	replica := testenv.StartRedis(t, "--replicaof", host, port)
	if err := openRedis(t, replica.URL, "n").Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "READONLY") {
		t.Errorf("got %v", err)
	}
}

func TestEvictionsAreExported(t *testing.T) {
	store := openRedis(t, testenv.StartRedis(t, "--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru").URL, "n")
	must(t, putKeys(t.Context(), store, 1000, make([]byte, 5000)))
	if count := sumMetric(t, store, "anomalyd_redis_evicted_keys_total"); count == 0 {
		t.Error("no eviction is reported")
	}
}

// A sharded service behind one endpoint reports standalone mode, and refuses commands across slots.
// A cluster node that owns every slot does the same, once it does not know HELLO.
func TestNoCommandCrossesSlots(t *testing.T) {
	_, busPort, _ := net.SplitHostPort(testenv.FindFreeAddress(t))
	server := testenv.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", busPort, "--rename-command", "hello", "", "--rename-command", "info", "")
	must(t, server.Client.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	store := openRedis(t, server.URL, "n")
	testenv.WaitUntil(t, "the node to serve", func() error { return store.Ping(t.Context()) })
	for range 2 {
		reads := make([]kv.Read, 20)
		for i := range reads {
			reads[i] = kv.Read{Key: strconv.Itoa(i), Fields: strings.Fields("a b c d e f")}
		}
		must(t, store.Read(t.Context(), reads))
		var writes []kv.Write
		for _, read := range reads {
			write := kv.Write{Key: read.Key, TTL: time.Hour, IsRecurring: true}
			for f, name := range read.Fields {
				write.Changes = append(write.Changes, kv.Change{Expect: kv.ParseToken(read.Values[f]), Fields: []kv.Field{{Name: name, Value: kv.NewToken().Append(nil)}}})
			}
			writes = append(writes, write)
		}
		must(t, store.Write(t.Context(), writes))
	}
	if err := server.Client.Exists(t.Context(), "n:0", "n:1").Err(); err == nil || !strings.Contains(err.Error(), "CROSSSLOT") {
		t.Errorf("the server does not enforce slots: %v", err)
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	const keyCount = 60
	ctx, cluster := t.Context(), testenv.StartCluster(t, false, "--cluster-require-full-coverage", "no")
	store := openRedis(t, cluster.URL, "n")
	must(t, putKeys(ctx, store, keyCount, []byte("v")))

	// openMigration moves the keys of a slot, and returns the function that assigns the slot.
	openMigration := func(key string, source, target *testenv.Redis) (finish func()) {
		slot, targetID := source.Client.ClusterKeySlot(ctx, key).Val(), target.Client.ClusterMyID(ctx).Val()
		host, port, _ := net.SplitHostPort(target.Address)
		must(t, target.Client.Do(ctx, "cluster", "setslot", slot, "importing", source.Client.ClusterMyID(ctx).Val()).Err())
		must(t, source.Client.Do(ctx, "cluster", "setslot", slot, "migrating", targetID).Err())
		for _, key := range source.Client.ClusterGetKeysInSlot(ctx, int(slot), keyCount).Val() {
			must(t, source.Client.Migrate(ctx, host, port, key, 0, time.Minute).Err())
		}
		return func() {
			must(t, target.Client.Do(ctx, "cluster", "setslot", slot, "node", targetID).Err())
			must(t, source.Client.Do(ctx, "cluster", "setslot", slot, "node", targetID).Err())
		}
	}
	t.Run("a key that moves to a scanned master is visited", func(t *testing.T) {
		visited := map[string]bool{}
		must(t, store.Keys(ctx, func(key string, _ time.Duration) error {
			if len(visited) == 0 {
				var scanned, other *testenv.Redis
				for _, master := range cluster.Masters {
					if master.Client.Exists(ctx, "n:"+key).Val() == 1 {
						scanned = master
					} else {
						other = master
					}
				}
				openMigration(other.Client.RandomKey(ctx).Val(), other, scanned)()
			}
			visited[key] = true
			return nil
		}))
		if len(visited) != keyCount {
			t.Errorf("visited %d of %d keys", len(visited), keyCount)
		}
	})
	t.Run("an unfinished migration fails the scan", func(t *testing.T) {
		defer openMigration(cluster.Masters[1].Client.RandomKey(ctx).Val(), cluster.Masters[1], cluster.Masters[2])()
		if err := store.Keys(ctx, func(string, time.Duration) error { return nil }); !errors.Is(err, rediskv.ErrResharding) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a pod is ready until every shard is down", func(t *testing.T) {
		for downCount, master := range cluster.Masters {
			must(t, store.Ping(ctx))
			if down, all := sumMetric(t, store, "anomalyd_store_shards_down"), sumMetric(t, store, "anomalyd_store_shards"); down != float64(downCount) || all != 3 {
				t.Errorf("%v of %v shards are reported down, expected %d of 3", down, all, downCount)
			}
			if master.Kill(); downCount == 0 {
				must(t, openRedis(t, cluster.URL+"?addr="+cluster.Masters[1].Address, "n").Ping(ctx))
			}
		}
		if store.Ping(ctx) == nil {
			t.Error("ready with no shard")
		}
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	master := testenv.StartRedis(t, "--requirepass", "secret", "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(master.Address)
	replica := testenv.StartRedis(t, "--requirepass", "secret", "--masterauth", "secret", "--replicaof", host, port)
	replicaStore := openRedis(t, "redis://:secret@"+replica.Address, "n")
	waitForReplication := func(key string) {
		testenv.WaitUntil(t, "replication", func() error {
			if value, err := kv.Get(ctx, replicaStore, key, "f"); len(value) == 0 {
				return fmt.Errorf("the replica lacks %s: %w", key, err)
			}
			return nil
		})
	}
	must(t, kv.Put(ctx, openRedis(t, "redis://:secret@"+master.Address, "n"), "direct", time.Hour, someField))
	waitForReplication("direct")
	sentinel := testenv.StartSentinel(t, "main", master, "sentinel auth-pass main secret", "requirepass other")

	if err := openRedis(t, "redis://:other@"+sentinel.Address, "n").Ping(ctx); err == nil || !strings.Contains(err.Error(), "master_name") {
		t.Errorf("a sentinel without master_name: %v", err)
	}
	store := openRedis(t, "redis://:secret@"+testenv.FindFreeAddress(t)+"?master_name=main&sentinel_password=other&addr="+sentinel.Address, "n")
	before := kv.Field{Name: "f", Value: kv.NewToken().Append(nil)}
	must(t, kv.Put(ctx, store, "k", time.Hour, before))
	waitForReplication("k")
	testenv.WaitUntil(t, "the sentinel to find the replica", func() error {
		if !strings.Contains(sentinel.Output(), "+slave") {
			return errors.New("not logged yet")
		}
		return nil
	})
	master.Kill()
	after := kv.Field{Name: "f", Value: kv.NewToken().Append(nil)}
	testenv.WaitUntil(t, "a conditional write to the new master", func() error {
		if applied, err := kv.Swap(ctx, store, "k", time.Hour, kv.ParseToken(before.Value), after); !applied {
			return fmt.Errorf("not applied: %w", err)
		}
		return store.Ping(ctx)
	})
}
