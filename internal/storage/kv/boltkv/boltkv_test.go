package boltkv_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
)

const keyCount = 300

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createFile(t *testing.T) (directory string, store *boltkv.Store) {
	directory = t.TempDir()
	store, err := boltkv.Open(directory)
	must(t, err)
	var writes []kv.Write
	for i := range keyCount {
		writes = append(writes, kv.Overwrite(strconv.Itoa(i), time.Hour, kv.Field{Name: "f", Value: bytes.Repeat([]byte("v"), 300)}))
	}
	must(t, store.Write(t.Context(), writes))
	return directory, store
}

func TestFileIsLockedAndPersists(t *testing.T) {
	t.Parallel()
	directory, first := createFile(t)
	if _, err := boltkv.Open(directory); err == nil || !strings.Contains(err.Error(), "in use by another process") {
		t.Errorf("second open: %v", err)
	}
	must(t, first.Close())
	second, err := boltkv.Open(directory)
	must(t, err)
	defer second.Close()
	if value, err := kv.Get(t.Context(), second, "7", "f"); len(value) != 300 {
		t.Errorf("after reopening: %q, %v", value, err)
	}
}

func TestDamagedFileIsRefusedAndNotModified(t *testing.T) {
	t.Parallel()
	directory, store := createFile(t)
	must(t, store.Close())
	path, pageBytes := filepath.Join(directory, "anomalyd.db"), os.Getpagesize()
	intact, err := os.ReadFile(path)
	must(t, err)
	// isRefused checks the error, or else that every key is there.
	isRefused := func(name string, content []byte) bool {
		must(t, os.WriteFile(path, content, 0o600))
		store, err := boltkv.Open(directory)
		if err == nil {
			defer store.Close()
			count := 0
			must(t, store.Keys(t.Context(), func(string, time.Duration) error { count++; return nil }))
			if count != keyCount {
				t.Errorf("%s: opened with %d of %d keys", name, count, keyCount)
			}
			return false
		}
		if after, _ := os.ReadFile(path); !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "state import") || !bytes.Equal(after, content) {
			t.Errorf("%s: the file was modified, or the error is incomplete: %v", name, err)
		}
		return true
	}
	for _, size := range []int{0, 1, 100, pageBytes, 2 * pageBytes, 3*pageBytes + 1, 100_000} {
		if !isRefused("truncation", intact[:size]) {
			t.Errorf("a file of %d bytes was opened", size)
		}
	}
	// Damage to a free page, or inside a value, is harmless here: records have checksums.
	random, refusedCount := rand.NewChaCha8([32]byte{}), 0
	for offset := 2 * pageBytes; offset < min(len(intact), 40*pageBytes); offset += pageBytes {
		for _, span := range [][2]int{{0, pageBytes}, {10, 12}, {12, 16}, {16, 64}} {
			damaged := slices.Clone(intact)
			_, _ = random.Read(damaged[offset+span[0] : offset+span[1]])
			if isRefused("page "+strconv.Itoa(offset/pageBytes), damaged) {
				refusedCount++
			}
		}
	}
	if refusedCount == 0 {
		t.Error("no damage was detected")
	}
}
