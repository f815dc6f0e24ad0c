package seriesstore

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	cacheShardCount = 64
	// cacheIdleMs is how long an unused series stays cached. It covers series that report every 15 minutes.
	cacheIdleMs = 16 * 60_000
	// cacheEvictionIntervalMs is how often a shard looks for unused series.
	cacheEvictionIntervalMs = 60_000
	// The heap bytes of a cachedKey with its map entry, and of a cachedSeries without its hot field.
	cachedKeyBytes, cachedSeriesBytes = 96, 64
	// A key is served from the cache once that many consecutive reads have matched it. With points balanced
	// at random over 2 pods, the second figure wastes the evaluation of 3% of the points.
	initialConfirmations, confirmationsAfterMismatch = 1, 4
	// maxRenewalInterval bounds how long a pod writes a cached key without renewing its TTL.
	maxRenewalInterval = time.Hour
)

// hotCache keeps the hot fields that this pod wrote last, so that a batch can skip its read. The write's token
// check detects a stale entry, so no result depends on the cache. When full it admits nothing until entries
// go idle: series report in cycles, for which LRU would never hit.
type hotCache struct {
	maxBytes  int64
	usedBytes atomic.Int64
	shards    [cacheShardCount]cacheShard
}

type cacheShard struct {
	mutex          sync.Mutex
	keys           map[uint64]*cachedKey // by part.hash
	lastEvictionMs int64
}

// cachedKey is the cached series of one key of the store.
type cachedKey struct {
	series []cachedSeries // sorted by id
	// pendingConfirmations is how many more reads must match the cache before it is used.
	pendingConfirmations uint8
	sealed               bool
	renewedMs, usedMs    int64
}

type cachedSeries struct {
	id     series.ID
	hot    []byte
	usedMs int64
	// setHash identifies the series that it was last written with.
	setHash uint64
}

// findSeries is a binary search. slices.BinarySearchFunc would copy each element that it compares.
func (k *cachedKey) findSeries(id series.ID) (index int, found bool) {
	index = sort.Search(len(k.series), func(i int) bool { return k.series[i].id >= id })
	return index, index < len(k.series) && k.series[index].id == id
}

func (c *hotCache) lockShard(keyHash uint64) *cacheShard {
	shard := &c.shards[keyHash%cacheShardCount]
	shard.mutex.Lock()
	return shard
}

// reserveBytes reports whether the cache has room for size more bytes, and counts them if so.
func (c *hotCache) reserveBytes(size int) bool {
	if c.usedBytes.Load()+int64(size) > c.maxBytes {
		return false
	}
	c.usedBytes.Add(int64(size))
	return true
}

// getOrCreateKey returns nil if the cache is full. shard must be locked.
func (c *hotCache) getOrCreateKey(shard *cacheShard, keyHash uint64, nowMs int64) *cachedKey {
	if nowMs-shard.lastEvictionMs > cacheEvictionIntervalMs {
		shard.lastEvictionMs = nowMs
		c.evictIdle(shard, nowMs-cacheIdleMs)
	}
	key := shard.keys[keyHash]
	if key == nil && c.reserveBytes(cachedKeyBytes) {
		if shard.keys == nil {
			shard.keys = map[uint64]*cachedKey{}
		}
		key = &cachedKey{pendingConfirmations: initialConfirmations}
		shard.keys[keyHash] = key
	}
	if key != nil {
		key.usedMs = nowMs
	}
	return key
}

func (c *hotCache) evictIdle(shard *cacheShard, oldestMs int64) {
	freedBytes := 0
	for keyHash, key := range shard.keys {
		key.series = slices.DeleteFunc(key.series, func(s cachedSeries) bool {
			if s.usedMs < oldestMs {
				freedBytes += cachedSeriesBytes + cap(s.hot)
			}
			return s.usedMs < oldestMs
		})
		if len(key.series) == 0 && key.usedMs < oldestMs {
			freedBytes += cachedKeyBytes
			delete(shard.keys, keyHash)
		} else if len(key.series) < cap(key.series)/2 {
			key.series = slices.Clone(key.series)
		}
	}
	c.usedBytes.Add(-int64(freedBytes))
}

// putSeries caches hot. An empty hot invalidates the series.
func (c *hotCache) putSeries(key *cachedKey, id series.ID, hot []byte, setHash uint64, nowMs int64) {
	index, found := key.findSeries(id)
	if !found {
		if len(hot) == 0 || !c.reserveBytes(cachedSeriesBytes+len(hot)) {
			return
		}
		key.series = slices.Insert(key.series, index, cachedSeries{id: id, hot: make([]byte, len(hot))})
	}
	cached := &key.series[index]
	if growth := len(hot) - cap(cached.hot); growth > 0 {
		const spareBytes = 16 // a hot field grows by a few bytes at a time
		if c.reserveBytes(growth + spareBytes) {
			cached.hot = make([]byte, 0, len(hot)+spareBytes)
		} else {
			c.usedBytes.Add(-int64(cap(cached.hot))) // so that the other series can grow
			cached.hot, hot = nil, nil
		}
	}
	cached.hot, cached.setHash, cached.usedMs = append(cached.hot[:0], hot...), setHash, nowMs
}
