package seriesstore

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
)

// sampledSeries is enough for a mean within a few percent, and quick for Redis.
const sampledSeries = 20_000

// SampleMemory returns the Redis memory of some series, picked by the order of a scan, and how many they are.
func SampleMemory(ctx context.Context, redis *rediskv.Store) (bytes int64, count int, err error) {
	err = redis.Keys(ctx, func(key string, _ time.Duration) error {
		if !holdsSeries(key) {
			return nil
		}
		scans := []kv.Scan{{Key: key, Prefix: hotPrefix, NamesOnly: true}}
		if err := redis.Scan(ctx, scans); err != nil {
			return err
		}
		used, err := redis.GetMemoryUsage(ctx, key)
		if bytes, count = bytes+used, count+len(scans[0].Fields); err == nil && count >= sampledSeries {
			return errStop
		}
		return err
	})
	return bytes, count, ignoreStop(err)
}
