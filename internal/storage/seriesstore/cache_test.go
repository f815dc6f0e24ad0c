package seriesstore_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func newCachingRecords(store kv.Store, cacheBytes int64) *seriesstore.Records {
	limits := seriesstore.DefaultLimits()
	limits.CacheBytes = cacheBytes
	return seriesstore.New(store, limits)
}

// It runs on Redis, which packs the series of a write.
func TestEditorAlwaysEndsOnTheStoredRecord(t *testing.T) {
	server := testenv.StartRedis(t)
	store, runCount, total := kvtest.OpenRedis(t, server.URL), 0, seriesstore.Stats{}
	rapid.Check(t, func(t *rapid.T) {
		runCount++
		keys := generateKeys(fmt.Sprint("r", runCount), 8)
		pods := []*seriesstore.Records{newCachingRecords(store, 1<<20), newCachingRecords(store, 1<<20)}
		lastMinutes, minute := map[series.Key]int{}, 1
		for range 40 {
			if rapid.IntRange(0, 30).Draw(t, "evict") == 17 {
				requireNoError(t, server.Client.Del(t.Context(), "anomalyd:series:"+keys[0].Resource).Err())
				clear(lastMinutes)
			}
			pod := pods[rapid.SampledFrom([]int{0, 0, 0, 0, 0, 1}).Draw(t, "pod")]
			subset := rapid.SampledFrom([][]series.Key{keys, keys[:4], keys[4:], keys[3:5]}).Draw(t, "series")
			minute += rapid.SampledFrom([]int{1, 1, 1, 0}).Draw(t, "step")
			editor, stats := sendPoints(t, pod, minute, subset)
			for i, key := range subset {
				if editor.previousMinutes[i] != lastMinutes[key] {
					t.Fatalf("%s was edited at minute %d, and is stored at %d", key, editor.previousMinutes[i], lastMinutes[key])
				}
				lastMinutes[key] = minute
			}
			total.CacheHits, total.CacheStale = total.CacheHits+stats.CacheHits, total.CacheStale+stats.CacheStale
		}
	})
	if total.CacheHits == 0 || total.CacheStale == 0 {
		t.Errorf("the cache was not exercised: %+v", total)
	}
}

func TestCacheSkipsReadsWithinItsSize(t *testing.T) {
	keys := generateKeys("spills", 1500)
	for cacheBytes, expected := range map[int64][2]int{1 << 20: {1500, 1500}, 100_000: {100, 1400}, 0: {0, 0}} {
		records := newCachingRecords(kvtest.OpenTemporary(t), cacheBytes)
		var stats seriesstore.Stats
		for minute := 1; minute <= 4; minute++ {
			_, stats = sendPoints(t, records, minute, keys)
		}
		if stats.CacheHits < expected[0] || stats.CacheHits > expected[1] {
			t.Errorf("%d bytes gave %d hits, expected %v", cacheBytes, stats.CacheHits, expected)
		}
	}
}

func TestCacheIsBypassedWhilePodsAlternate(t *testing.T) {
	store, keys := kvtest.OpenTemporary(t), generateKeys("r", 3)
	pods := []*seriesstore.Records{newCachingRecords(store, 1<<20), newCachingRecords(store, 1<<20)}
	for minute := 1; minute < 20; minute++ {
		if _, stats := sendPoints(t, pods[minute%2], minute, keys); stats.CacheStale > 0 {
			t.Fatalf("minute %d was evaluated twice", minute)
		}
	}
}

func TestCachedSeriesKeepsItsTTLAndIdleOnesFreeTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := seriesstore.DefaultLimits()
		limits.TTL, limits.CacheBytes = time.Hour, 100_000
		store := kvtest.OpenTemporary(t)
		records := seriesstore.New(store, limits)
		var idle, live []series.Key
		for i := range 1000 {
			idle = append(idle, generateKeys(fmt.Sprint("idle", i), 1)...)
			live = append(live, generateKeys(fmt.Sprint("live", i), 1)...)
		}
		live = live[:100]
		sendPoints(t, records, 1, idle)
		var stats seriesstore.Stats
		for minute := 1; minute <= 100; minute++ {
			time.Sleep(time.Minute)
			_, stats = sendPoints(t, records, minute, live)
		}
		time.Sleep(limits.TTL - time.Second)
		if editor, _ := sendPoints(t, records, 0, live); stats.CacheHits != len(live) || slices.Min(editor.previousMinutes) != 100 {
			t.Errorf("%d cache hits; the series are at minutes %v", stats.CacheHits, editor.previousMinutes)
		}
	})
}
