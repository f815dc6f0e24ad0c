package seriesstore_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestImportFindsSeriesThatWereRecreatedInOtherKeys(t *testing.T) {
	for overwrite, expectedMinute := range map[bool]int{true: 7, false: 2} {
		store, keys := kvtest.OpenTemporary(t), generateKeys("wide", 3000)
		records := newCachingRecords(store, 1<<20)
		sendPoints(t, records, 7, keys)
		var backup bytes.Buffer
		_, err := seriesstore.Export(t.Context(), store, &backup)
		requireNoError(t, err)
		flushStore(t, store, func(string) bool { return true })
		slices.Reverse(keys)
		sendPoints(t, records, 1, keys)
		sendPoints(t, records, 2, keys)

		transfer, err := seriesstore.Import(t.Context(), &backup, store, overwrite)
		requireNoError(t, err)
		listed, _, err := records.ListKeys(t.Context(), seriesstore.Filter{}, "", 10_000)
		requireNoError(t, err)
		editor, _ := sendPoints(t, records, 8, keys)
		if minutes := slices.Compact(editor.previousMinutes); len(listed) != len(keys) || transfer.Series+transfer.Kept != len(keys) || !slices.Equal(minutes, []int{expectedMinute}) {
			t.Errorf("overwrite %v: %+v; %d series are listed, at minutes %v", overwrite, transfer, len(listed), minutes)
		}
	}
}

func TestPodsShareMaxSeries(t *testing.T) {
	t.Parallel()
	const maxSeries = 3000
	store, limits := kvtest.OpenRedis(t, testenv.StartRedis(t).URL), seriesstore.DefaultLimits()
	limits.MaxSeries = maxSeries
	var createdCount atomic.Int64
	var pods sync.WaitGroup
	for pod := range 3 {
		pods.Go(func() {
			records := seriesstore.New(store, limits)
			for resource := range 10 {
				stats, err := runEditor(records, time.Now().UnixMilli(), &pointEditor{minute: 1}, generateKeys(fmt.Sprint(pod, "-", resource), maxSeries/10))
				if createdCount.Add(int64(stats.Created)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	pods.Wait()
	records := seriesstore.New(store, limits)
	counts := runSweep(t, records)
	if editor, _ := sendPoints(t, records, 1, generateKeys("late", 100)); counts.Series != int(createdCount.Load()) || counts.Series > maxSeries || counts.Series < maxSeries*99/100 || editor.refusedCount < 70 {
		t.Errorf("%d series were created and %d counted; then %d of 100 were refused", createdCount.Load(), counts.Series, editor.refusedCount)
	}
}

// Redis's LRU clock counts whole seconds, so this test has to wait.
func TestEvictionTakesDeadSeriesFirst(t *testing.T) {
	t.Parallel()
	const resourceCount, seriesPerResource = 100, 50
	server := testenv.StartRedis(t, "--maxmemory-policy", "volatile-lru", "--maxmemory-samples", "64")
	store := kvtest.OpenRedis(t, server.URL)
	records := seriesstore.New(store, seriesstore.DefaultLimits())
	sendToAll := func(prefix string, minute int, arrival time.Time) {
		for i := range resourceCount {
			_, err := runEditor(records, arrival.UnixMilli(), &pointEditor{minute: minute}, generateKeys(fmt.Sprint(prefix, i), seriesPerResource))
			requireNoError(t, err)
		}
	}
	countKeys := func(pattern string) int { return len(server.Client.Keys(t.Context(), "anomalyd:"+pattern).Val()) }
	sendToAll("dead", 1, time.Now().Add(-time.Hour))
	sendToAll("live", 1, time.Now().Add(-time.Hour))
	runSweep(t, records)
	time.Sleep(3500 * time.Millisecond)
	sendToAll("live", 2, time.Now())
	sendPoints(t, records, 1, generateKeys("live0", seriesPerResource+1))
	if counts := runSweep(t, records); counts.Series != 2*resourceCount*seriesPerResource+1 || counts.Resources != 2*resourceCount {
		t.Errorf("the sweep counted %+v", counts)
	}

	indexCount := countKeys("index:*")
	var usedBytes int64
	_, err := fmt.Sscan(server.Client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"), &usedBytes)
	requireNoError(t, err)
	deadBytes := resourceCount * server.Client.MemoryUsage(t.Context(), "anomalyd:series:dead0", 0).Val()
	requireNoError(t, server.Client.ConfigSet(t.Context(), "maxmemory", fmt.Sprint(usedBytes-deadBytes/4)).Err())
	testenv.WaitUntil(t, "evictions", func() error {
		if count := countKeys("series:*"); count > 2*resourceCount-10 {
			return fmt.Errorf("%d keys are left", count)
		}
		return nil
	})
	requireNoError(t, server.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	if live, index := countKeys("series:live*"), countKeys("index:*"); live != resourceCount || index != indexCount {
		t.Errorf("%d of %d live keys and %d of %d index keys are left", live, resourceCount, index, indexCount)
	}
	listed, _, err := records.ListResources(t.Context(), "", "", 1000)
	requireNoError(t, err)
	if counts := runSweep(t, records); counts.Resources != countKeys("series:*") || len(listed) != 2*resourceCount {
		t.Errorf("after evictions the sweep counted %+v; %d resources were listed before it", counts, len(listed))
	}
}
