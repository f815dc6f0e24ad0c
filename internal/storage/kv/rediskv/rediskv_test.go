package rediskv_test

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var someField = kv.Field{Name: "f", Value: []byte("value")}

func TestRedisURLErrorsOmitThePassword(t *testing.T) {
	for _, url := range []string{
		"redis://:hunter2%zz@host", "redis://:hunter2/x@host", "redis://u:12/hunter2@host", "redis://:1#hunter2@host",
		"hunter2:x@host:6379", "redis://:hunter2@host/notadb", "redis://:hunter2@host?bad=1", "localhost:6379",
		"redis://host?sentinel_password=hunter2%zz", "redis://host?sentinel_password=hunter2&bad=1",
	} {
		if _, err := rediskv.Open(url, "n"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestRedisPassword(t *testing.T) {
	server := testenv.StartRedis(t, "--requirepass", "p@ss word")
	must(t, kv.Put(t.Context(), openRedis(t, "redis://:p%40ss%20word@"+server.Address, "n"), "k", time.Hour, someField))
	if err := openRedis(t, "redis://:wrong@"+server.Address, "n").Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "WRONGPASS") {
		t.Errorf("with a wrong password: %v", err)
	}
}

func TestRedisMayStartLaterAndLoseItsScripts(t *testing.T) {
	server := testenv.StartRedis(t)
	server.Kill()
	s := openRedis(t, server.URL, "n")
	var refused *net.OpError
	if _, err := kv.Get(t.Context(), s, "k", "f"); !errors.Is(err, kv.ErrUnavailable) || !errors.As(err, &refused) {
		t.Fatalf("with Redis down: %v", err)
	}
	server.Restart()
	testenv.WaitUntil(t, "a connection", func() error { return s.Ping(t.Context()) })
	for range 2 {
		if applied, err := kv.Swap(t.Context(), s, "k", time.Hour, kv.Absent, someField); !applied {
			t.Fatalf("not applied: %v", err)
		}
		must(t, server.Client.ScriptFlush(t.Context()).Err())
	}
}

func TestFullRedisRefusesWritesButNotDeletes(t *testing.T) {
	server := testenv.StartRedis(t)
	s := openRedis(t, server.URL, "n")
	must(t, kv.Put(t.Context(), s, "k", time.Hour, someField))
	must(t, server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	if err := kv.Put(t.Context(), s, "k", time.Hour, someField); !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("write: %v", err)
	}
	must(t, kv.Put(t.Context(), s, "k", 0, kv.Field{Name: "f"}))
	if keys := server.Client.DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("%d keys are left", keys)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openRedis(t *testing.T, url, namespace string) *rediskv.Store {
	store, err := rediskv.Open(url, namespace)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func TestRecurringGuardsArePackedAndReleasedRevisionsCleared(t *testing.T) {
	server := testenv.StartRedis(t)
	store, tokens := openRedis(t, server.URL, "n"), make([]kv.Token, 10)
	for round := range 40 {
		if round == 39 { // as release 0.1.0 writes it
			must(t, server.Client.HSet(t.Context(), "n:k", "~revision", "12345678").Err())
		}
		write := kv.Write{Key: "k", TTL: time.Hour, IsRecurring: true}
		for i, expected := range tokens {
			tokens[i] = kv.NewToken()
			write.Changes = append(write.Changes, kv.Change{Expect: expected, Fields: []kv.Field{{Name: string(rune('a' + i)), Value: tokens[i].Append(nil)}}})
		}
		must(t, store.Write(t.Context(), []kv.Write{write}))
		if fields := server.Client.HGetAll(t.Context(), "n:k").Val(); round == 38 && fields["~packs"] != "1" || fields["~revision"] != "" {
			t.Errorf("round %d: the key has %q", round, fields)
		}
	}
}
