package seriesstore_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// consumeEvents reads and acknowledges all events, and returns their payloads by series.
func consumeEvents(t *testing.T, records *seriesstore.Records) map[string]string {
	payloads := map[string]string{}
	for {
		events, err := records.ReadEvents(t.Context(), 10)
		requireNoError(t, err)
		if len(events) == 0 {
			return payloads
		}
		for _, event := range events {
			payloads[event.Key.String()] += string(event.Payload)
		}
		requireNoError(t, records.AckEvents(t.Context(), events))
	}
}

func TestEventsArriveInCommitOrderOnACluster(t *testing.T) {
	t.Parallel()
	records := seriesstore.New(kvtest.OpenRedis(t, testenv.StartCluster(t, false).URL), seriesstore.DefaultLimits())
	keys := generateKeys("GET /{id} 100%", 3)
	for i := range 20 {
		keys = append(keys, generateKeys(fmt.Sprint("r", i), 2)...)
	}
	for i, payload := range strings.Split("abcdef", "") {
		skewedMs := time.Now().UnixMilli() - int64(i%2)*60_000
		_, err := runEditor(records, skewedMs, &pointEditor{minute: 1 + i, payload: payload}, keys)
		requireNoError(t, err)
	}
	payloads := consumeEvents(t, records)
	for _, key := range keys {
		if payloads[key.String()] != "abcdef" {
			t.Errorf("%s has the events %q", key, payloads[key.String()])
		}
	}
}

func TestEventExistsOnlyWithItsStateAndSurvivesLosingItsPointer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, keys := &faultyStore{Store: kvtest.OpenTemporary(t)}, generateKeys("r", 1)
		records := seriesstore.New(store, seriesstore.DefaultLimits())
		isOutboxKey := func(key string) bool { return strings.HasPrefix(key, "outbox:") }

		store.failWrite = func(write kv.Write) bool { return write.Key == "series:r" }
		if _, err := runEditor(records, time.Now().UnixMilli(), &pointEditor{minute: 1, payload: "failed"}, keys); err == nil {
			t.Fatal("the write did not fail")
		}
		store.failWrite = nil
		time.Sleep(2 * time.Minute)
		if payloads := consumeEvents(t, records); len(payloads) > 0 {
			t.Errorf("a failed write left the events %v", payloads)
		}
		flushStore(t, store, func(key string) bool {
			if isOutboxKey(key) {
				t.Errorf("%s still has a dangling pointer", key)
			}
			return false
		})

		_, err := runEditor(records, time.Now().UnixMilli(), &pointEditor{minute: 1, payload: "stored"}, keys)
		requireNoError(t, err)
		flushStore(t, store, isOutboxKey)
		runSweep(t, records)
		if payloads := consumeEvents(t, records); payloads[keys[0].String()] != "stored" {
			t.Errorf("after a sweep, the events are %v", payloads)
		}
	})
}
