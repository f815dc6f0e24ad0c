// Package kvtest opens stores for tests, and holds the conformance suite of kv.Store.
package kvtest

import (
	"testing"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
)

// OpenTemporary returns an empty embedded store that is closed when the test ends. It works under synctest.
func OpenTemporary(t testing.TB) kv.Store {
	t.Helper()
	store, err := boltkv.OpenTemporary()
	return closeOnCleanup(t, store, err)
}

// OpenRedis returns the store at url, in the default namespace. It is closed when the test ends.
func OpenRedis(t testing.TB, url string) kv.Store {
	t.Helper()
	store, err := rediskv.Open(url, "anomalyd")
	return closeOnCleanup(t, store, err)
}

func closeOnCleanup(t testing.TB, store kv.Store, err error) kv.Store {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() }) // a test may have closed it already
	return store
}
