package main

import (
	"context"
	"math"
	"os"
	"runtime"
	"slices"
	"time"

	aegis "github.com/go-kratos/aegis/topk"
	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/topk"
)

const (
	decay = 0.9
	// rounds is how often a sketch is timed; the quickest counts.
	rounds = 3
	pods   = 8
)

type result struct {
	listed []string
	cpu    time.Duration // for the whole stream
	bytes  int
}

// measure times fill, and weighs on the heap what it returns.
func measure[T any](s *harness.Scope, fill func() T) (filled T, r result) {
	liveBytes := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only moves pooled memory aside
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	r.cpu = math.MaxInt64
	for range rounds {
		filled = *new(T)
		before, start := liveBytes(), s.CPU(os.Getpid())
		filled = fill()
		r.cpu = min(r.cpu, s.CPU(os.Getpid())-start)
		r.bytes = liveBytes() - before
	}
	return filled, r
}

// ours deals the stream out to some sketches in turn, and merges them through their bytes if there are several.
func ours(s *harness.Scope, keys []string, config topk.Config, parts int) result {
	newSketch := func() *topk.Sketch {
		sketch, err := topk.New(config)
		s.Must(err)
		return sketch
	}
	dealt := make([][]string, parts)
	for i, key := range keys {
		dealt[i%parts] = append(dealt[i%parts], key)
	}
	sketch, r := measure(s, func() *topk.Sketch {
		var total *topk.Sketch
		for _, share := range dealt {
			part := newSketch()
			for _, key := range share {
				part.Add(key, 1)
			}
			if total == nil {
				total = part
				continue
			}
			s.Must(part.Decode(part.Append(nil)))
			s.Must(total.Merge(part))
		}
		return total
	})
	runtime.KeepAlive(dealt)
	for _, item := range sketch.List() {
		r.listed = append(r.listed, item.Key)
	}
	return r
}

// kratos runs aegis at the size that RedisBloom suggests: width k ln k, depth ln k and at least 5.
func kratos(s *harness.Scope, keys []string, k int) result {
	log := math.Log(float64(k))
	sketch, r := measure(s, func() aegis.Topk {
		sketch := aegis.NewHeavyKeeper(uint32(k), uint32(math.Ceil(float64(k)*log)), uint32(max(5, math.Ceil(log))), decay, 0)
		for _, key := range keys {
			sketch.Add(key, 1)
		}
		return sketch
	})
	for _, item := range sketch.List() {
		r.listed = append(r.listed, item.Key)
	}
	return r
}

// sortedSet counts every key with a pipelined ZINCRBY. Its time is the server's alone.
func sortedSet(s *harness.Scope, server *testenv.Redis, keys []string) result {
	const name, pipelined = "counts", 1000
	ctx, client := context.Background(), server.Client
	s.Must(client.Del(ctx, name).Err())
	start := s.CPU(server.PID())
	for batch := range slices.Chunk(keys, pipelined) {
		_, err := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
			for _, key := range batch {
				pipeline.ZIncrBy(ctx, name, 1, key)
			}
			return nil
		})
		s.Must(err)
	}
	cpu := s.CPU(server.PID()) - start
	bytes, err := client.MemoryUsage(ctx, name, 0).Result()
	s.Must(err)
	listed, err := client.ZRangeArgs(ctx, redis.ZRangeArgs{Key: name, Start: 0, Stop: -1, Rev: true}).Result()
	s.Must(err)
	return result{listed, cpu, int(bytes)}
}
