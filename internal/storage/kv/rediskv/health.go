package rediskv

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	probePrefix = "~probe:"
	// maxProbeCandidates finds a key for any master with 0.5% of the slots or more, except once in 30,000.
	maxProbeCandidates = 2048
	// scrapeTimeout keeps /metrics fast while Redis is down.
	scrapeTimeout = 500 * time.Millisecond
)

// Ping implements kv.Store. It writes a short-lived key to each master, and fails only if none accepts it:
// every pod has the same shards, so the loss of one must not make all pods unready.
func (s *Store) Ping(ctx context.Context) error {
	probeKeys, err := s.findProbeKeys(ctx)
	if err != nil {
		return err
	}
	var mutex sync.Mutex
	var probes sync.WaitGroup
	down := map[string]error{}
	for address, key := range probeKeys {
		probes.Go(func() {
			if probeErr := kv.Put(ctx, s, key, time.Millisecond, kv.Field{Name: "probe", Value: []byte("1")}); probeErr != nil {
				mutex.Lock()
				defer mutex.Unlock()
				down[address], err = probeErr, probeErr
			}
		})
	}
	probes.Wait()
	if ctx.Err() != nil {
		return err
	}
	s.shardCount.Store(int64(len(probeKeys)))
	previous := *s.downShards.Swap(&down)
	if len(down) == len(probeKeys) {
		return err
	}
	for address, err := range down {
		if previous[address] == nil {
			slog.Error("a Redis shard does not accept writes: batches with its series fail", "server", address, "error", err)
		}
	}
	if len(down) == 0 && len(previous) > 0 && len(probeKeys) > 1 {
		slog.Info("all Redis shards accept writes")
	}
	return nil
}

// findProbeKeys returns a key for each master, by address.
func (s *Store) findProbeKeys(ctx context.Context) (map[string]string, error) {
	keys := map[string]string{}
	return keys, s.call(ctx, "topology", func(ctx context.Context, client redis.UniversalClient) error {
		cluster, isCluster := client.(*redis.ClusterClient)
		if !isCluster {
			keys[s.options.Addr] = probePrefix
			return nil
		}
		// MasterForKey uses the cached slot map, so this does not wait for a node that is down.
		var lastErr error
		for candidate := range maxProbeCandidates {
			key := probeCandidates()[candidate]
			if master, err := cluster.MasterForKey(ctx, s.prefix+key); err == nil {
				keys[master.Options().Addr] = key
			} else if lastErr = err; len(keys) == 0 && candidate >= 8 || ctx.Err() != nil {
				break
			}
		}
		if len(keys) == 0 {
			return lastErr
		}
		return nil
	})
}

var probeCandidates = sync.OnceValue(func() (keys []string) {
	for i := range maxProbeCandidates {
		keys = append(keys, probePrefix+strconv.Itoa(i))
	}
	return keys
})

var (
	shardsDesc     = prometheus.NewDesc("anomalyd_store_shards", "Redis masters that the pod writes to.", nil, nil)
	shardsDownDesc = prometheus.NewDesc("anomalyd_store_shards_down", "Redis masters that refused the pod's last write probe.", nil, nil)
	evictedDesc    = prometheus.NewDesc("anomalyd_redis_evicted_keys_total",
		"Keys that a Redis master evicted at maxmemory. Every pod reports the same. Absent if the Redis user may not run INFO.", []string{"server"}, nil)
)

// Describe implements prometheus.Collector.
func (s *Store) Describe(descs chan<- *prometheus.Desc) {
	descs <- shardsDesc
	descs <- shardsDownDesc
	descs <- evictedDesc
}

// Collect implements prometheus.Collector.
func (s *Store) Collect(metrics chan<- prometheus.Metric) {
	metrics <- prometheus.MustNewConstMetric(shardsDesc, prometheus.GaugeValue, float64(s.shardCount.Load()))
	metrics <- prometheus.MustNewConstMetric(shardsDownDesc, prometheus.GaugeValue, float64(len(*s.downShards.Load())))

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	masters, _ := s.listMasters(ctx) // readiness reports the cause
	var queries sync.WaitGroup
	for _, master := range masters {
		queries.Go(func() {
			if count, err := strconv.ParseFloat(master.InfoMap(ctx, "stats").Item("Stats", "evicted_keys"), 64); err == nil {
				metrics <- prometheus.MustNewConstMetric(evictedDesc, prometheus.CounterValue, count, s.getServerName(master))
			}
		})
	}
	queries.Wait()
}

// getServerName returns the address of master, or its name under Sentinel.
func (s *Store) getServerName(master *redis.Client) string {
	if s.options.masterName != "" {
		return s.options.masterName
	}
	return master.Options().Addr
}
