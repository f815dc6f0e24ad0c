package kvtest_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func must(t interface {
	Helper()
	Fatal(...any)
}, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openRedis(t *testing.T, url, namespace string) *rediskv.Store {
	s, err := rediskv.Open(url, namespace)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestConformance(t *testing.T) {
	onRedis := func(url string) func(*testing.T) kv.Store {
		return func(t *testing.T) kv.Store { return openRedis(t, url, "[*]"+t.Name()) }
	}
	stores := map[string]func(*testing.T) kv.Store{
		"embedded": func(t *testing.T) kv.Store { return kvtest.OpenTemporary(t) },
		"redis":    onRedis(testenv.StartRedis(t).URL),
		"cluster":  onRedis(testenv.StartCluster(t, false).URL),
	}
	cases := map[string]func(*testing.T, kv.Store){
		"writes follow a model":                          checkWritesAgainstModel,
		"a stale guard in a recurring write is detected": checkStaleGuard,
		"a repeated write is applied":                    checkRepeatedWrite,
		"concurrent writers lose no update":              checkConcurrentUpdates,
		"keys expire unless renewed":                     checkExpiry,
		"scans take text literally":                      checkLiteralPrefixes,
		"large writes and scans":                         checkLargeWritesAndScans,
		"recurring writes follow a model":                checkRecurringWrites,
		"large writes are conditional":                   checkLargeConditionalWrites,
		"a closed store is an error":                     checkClosedStore,
	}
	for storeName, open := range stores {
		for name, run := range cases {
			t.Run(storeName+"/"+name, func(t *testing.T) { run(t, open(t)) })
		}
	}
}

func newGuardValue(text string) []byte {
	return append(kv.NewToken().Append(nil), text...)
}

func scanFields(t *testing.T, s kv.Store, filter kv.Scan) map[string][]byte {
	t.Helper()
	scans := []kv.Scan{filter}
	must(t, s.Scan(t.Context(), scans))
	fields := map[string][]byte{}
	for _, field := range scans[0].Fields {
		fields[field.Name] = field.Value
	}
	if len(fields) != len(scans[0].Fields) {
		t.Fatal("a field was given twice")
	}
	return fields
}

// Each step writes from a read that may be out of date, as a pod does that has lost a race.
func checkWritesAgainstModel(t *testing.T, s kv.Store) {
	guards := []string{"a", "b", "c", "d", "e", "f"}
	run := 0
	rapid.Check(t, func(r *rapid.T) {
		run++
		key, model := "key"+strconv.Itoa(run), map[string][]byte{}
		var seen []kv.Read
		for range rapid.IntRange(1, 12).Draw(r, "steps") {
			reads := []kv.Read{{Key: key, Fields: guards}}
			must(r, s.Read(t.Context(), reads))
			for g, guard := range guards {
				if !bytes.Equal(reads[0].Values[g], model[guard]) {
					r.Fatalf("%s holds %q, expected %q", guard, reads[0].Values[g], model[guard])
				}
			}
			seen = append(seen, reads[0])
			read := seen[len(seen)-1-rapid.IntRange(0, min(2, len(seen)-1)).Draw(r, "age")]
			write := kv.Write{Key: key, TTL: time.Hour, IsRecurring: true, MaxFields: rapid.SampledFrom([]int{0, 0, 0, 8}).Draw(r, "max")}
			capacity := 1 << 20
			if write.MaxFields > 0 {
				counts, err := s.Count(t.Context(), []string{key})
				must(r, err)
				if capacity = write.MaxFields - counts[0]; model[kv.SealField] != nil {
					capacity = 0
				}
			}
			var expected []bool
			for g, guard := range guards[:rapid.SampledFrom([]int{1, len(guards), len(guards)}).Draw(r, "guards")] {
				action := rapid.SampledFrom([]string{"set", "set", "set", "set", "skip", "delete", "force"}).Draw(r, guard)
				if action == "skip" {
					continue
				}
				change := kv.Change{Fields: []kv.Field{{Name: guard}, {Name: guard + "2"}}, Expect: kv.ParseToken(read.Values[g]), Always: action == "force"}
				if action != "delete" {
					change.Fields[0].Value, change.Fields[1].Value = newGuardValue(guard), newGuardValue("\x00\xff")
				}
				applies := change.Always || kv.ParseToken(model[guard]) == change.Expect
				if applies && !change.Always && change.Expect == kv.Absent {
					if applies, capacity = capacity > 0, capacity-2; !applies {
						model[kv.SealField] = []byte("1")
					}
				}
				for _, field := range change.Fields {
					if applies {
						model[field.Name] = field.Value
					}
				}
				write.Changes, expected = append(write.Changes, change), append(expected, applies)
			}
			must(r, s.Write(t.Context(), []kv.Write{write}))
			for i, change := range write.Changes {
				if change.Applied != expected[i] {
					r.Fatalf("change to %s: applied is %v", change.Fields[0].Name, change.Applied)
				}
			}
		}
		maps.DeleteFunc(model, func(_ string, value []byte) bool { return value == nil })
		if diff := cmp.Diff(model, scanFields(t, s, kv.Scan{Key: key})); diff != "" {
			r.Fatal(diff)
		}
	})
}

func checkStaleGuard(t *testing.T, s kv.Store) {
	guards := []string{"a", "b", "c", "d", "e"}
	prepare := func() kv.Write {
		reads := []kv.Read{{Key: "k", Fields: guards}}
		must(t, s.Read(t.Context(), reads))
		write := kv.Write{Key: "k", IsRecurring: true}
		for g, guard := range guards {
			write.Changes = append(write.Changes, kv.Change{Fields: []kv.Field{{Name: guard, Value: newGuardValue("")}}, Expect: kv.ParseToken(reads[0].Values[g])})
		}
		return write
	}
	for range 20 {
		must(t, s.Write(t.Context(), []kv.Write{prepare()}))
	}
	write := prepare()
	must(t, kv.Put(t.Context(), s, "k", 0, kv.Field{Name: "c", Value: newGuardValue("another pod's")}))
	must(t, s.Write(t.Context(), []kv.Write{write}))
	for _, change := range write.Changes {
		if name := change.Fields[0].Name; change.Applied == (name == "c") {
			t.Errorf("change to %s: applied is %v", name, change.Applied)
		}
	}

	var deletes []kv.Field
	for _, guard := range guards {
		deletes = append(deletes, kv.Field{Name: guard})
	}
	must(t, kv.Put(t.Context(), s, "k", 0, deletes...))
	must(t, s.Keys(t.Context(), func(key string, _ time.Duration) error { return fmt.Errorf("%s outlived its fields", key) }))
}

func checkRepeatedWrite(t *testing.T, s kv.Store) {
	expect := kv.Absent
	for _, text := range []string{"created", "changed"} {
		field := kv.Field{Name: "f", Value: newGuardValue(text)}
		for try := range 2 {
			if applied, err := kv.Swap(t.Context(), s, "k", time.Hour, expect, field); !applied {
				t.Fatalf("%s: try %d was not applied: %v", text, try, err)
			}
		}
		expect = kv.ParseToken(field.Value)
	}
}

// Writers add to overlapping fields of two keys, so that writes take both the checked and the unchecked path.
func checkConcurrentUpdates(t *testing.T, s kv.Store) {
	const writerCount, rounds, fields = 4, 60, 40
	var applied [2][writerCount + fields]atomic.Int64
	var group sync.WaitGroup
	for first := range writerCount {
		group.Go(func() {
			reads := []kv.Read{{Key: "0"}, {Key: "1"}}
			for f := range fields {
				reads[0].Fields = append(reads[0].Fields, strconv.Itoa(first+f))
			}
			reads[1].Fields = reads[0].Fields
			for range rounds {
				err := s.Read(t.Context(), reads)
				var writes []kv.Write
				for _, read := range reads {
					write := kv.Write{Key: read.Key, TTL: time.Hour, IsRecurring: true}
					for f, value := range read.Values {
						counter := newGuardValue(string(value[min(kv.TokenBytes, len(value)):]) + "|")
						write.Changes = append(write.Changes, kv.Change{Fields: []kv.Field{{Name: read.Fields[f], Value: counter}}, Expect: kv.ParseToken(value)})
					}
					writes = append(writes, write)
				}
				if err := errors.Join(err, s.Write(t.Context(), writes)); err != nil {
					t.Error(err)
					return
				}
				for k, write := range writes {
					for f, change := range write.Changes {
						if change.Applied {
							applied[k][first+f].Add(1)
						}
					}
				}
			}
		})
	}
	group.Wait()
	for k := range applied {
		stored := scanFields(t, s, kv.Scan{Key: strconv.Itoa(k)})
		for f := range writerCount + fields - 1 {
			if got, expected := len(stored[strconv.Itoa(f)])-kv.TokenBytes, int(applied[k][f].Load()); got != expected || got < rounds {
				t.Errorf("key %d, field %d: %d increments are left of %d", k, f, got, expected)
			}
		}
	}
}

func checkExpiry(t *testing.T, s kv.Store) {
	put := func(key string, ttl time.Duration, name string) {
		must(t, kv.Put(t.Context(), s, key, ttl, kv.Field{Name: name, Value: newGuardValue("")}))
	}
	put("renewed", time.Minute, "f")
	put("renewed", time.Hour, "f")
	put("renewed", 0, "f")
	put("lasting", 0, "f")
	put("brief", 20*time.Millisecond, "f")
	testenv.WaitUntil(t, "expiry", func() error {
		if value, err := kv.Get(t.Context(), s, "brief", "f"); len(value) > 0 || err != nil {
			return fmt.Errorf("still there: %w", err)
		}
		return nil
	})
	ttls := map[string]time.Duration{}
	must(t, s.Keys(t.Context(), func(key string, ttl time.Duration) error {
		ttls[key] = ttl.Round(time.Hour)
		return nil
	}))
	if diff := cmp.Diff(map[string]time.Duration{"renewed": time.Hour, "lasting": 0}, ttls); diff != "" {
		t.Error(diff)
	}
	put("brief", time.Hour, "g")
	if fields := scanFields(t, s, kv.Scan{Key: "brief"}); len(fields) != 1 {
		t.Errorf("an expired field came back: %q", fields)
	}
}

func checkLiteralPrefixes(t *testing.T, s kv.Store) {
	for _, name := range []string{"rWeb-1", "rweb*2", "r[db]", `rc:\x`, "rr", "rÜber", "xweb"} {
		must(t, kv.Put(t.Context(), s, "k", time.Hour, kv.Field{Name: name, Value: []byte("v")}))
	}
	must(t, kv.Put(t.Context(), s, "kr", time.Hour, kv.Field{Name: "web", Value: []byte("another key's")}))
	for prefix, expected := range map[string][]string{"rweb*": {"rweb*2"}, "r[d": {"r[db]"}, `rc:\`: {`rc:\x`}, "r?": nil, "*": nil, "w": nil} {
		for _, namesOnly := range []bool{false, true} {
			found := scanFields(t, s, kv.Scan{Key: "k", Prefix: prefix, NamesOnly: namesOnly})
			if diff := cmp.Diff(expected, slices.Sorted(maps.Keys(found)), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("behind %q: %s", prefix, diff)
			}
			for name, value := range found {
				if namesOnly != (len(value) == 0) {
					t.Errorf("%s holds %q with NamesOnly %v", name, value, namesOnly)
				}
			}
		}
	}
}

func checkLargeWritesAndScans(t *testing.T, s kv.Store) {
	const fields, keys = 9000, 2500 // past Lua's unpack, and past one step of each scan
	writes := []kv.Write{{Key: "large", TTL: time.Hour}}
	for i := range fields {
		writes[0].Changes = append(writes[0].Changes, kv.Change{Fields: []kv.Field{{Name: "f" + strconv.Itoa(i), Value: newGuardValue("")}}})
	}
	for i := range keys {
		writes = append(writes, kv.Write{Key: strconv.Itoa(i), TTL: time.Hour, Changes: []kv.Change{{Fields: []kv.Field{{Name: "f", Value: newGuardValue("")}}}}})
	}
	must(t, s.Write(t.Context(), writes))
	if got := len(scanFields(t, s, kv.Scan{Key: "large", Prefix: "f"})); got != fields {
		t.Errorf("scanned %d fields, expected %d", got, fields)
	}
	seen := map[string]bool{}
	must(t, s.Keys(t.Context(), func(key string, _ time.Duration) error { seen[key] = true; return nil }))
	if len(seen) != keys+1 {
		t.Errorf("listed %d keys, expected %d", len(seen), keys+1)
	}
}

func checkClosedStore(t *testing.T, s kv.Store) {
	must(t, s.Ping(t.Context()))
	must(t, s.Close())
	_, readErr := kv.Get(t.Context(), s, "k", "f")
	for _, err := range []error{readErr, s.Ping(t.Context()), kv.Put(t.Context(), s, "k", 0, kv.Field{Name: "f", Value: []byte("v")})} {
		if !errors.Is(err, kv.ErrUnavailable) {
			t.Errorf("got %v, expected ErrUnavailable", err)
		}
	}
}

func checkLargeConditionalWrites(t *testing.T, s kv.Store) {
	read := []kv.Read{{Key: "k"}}
	for i := range 4500 {
		read[0].Fields = append(read[0].Fields, strconv.Itoa(i))
	}
	for round := range 2 {
		must(t, s.Read(t.Context(), read))
		write := kv.Write{Key: "k", IsRecurring: true}
		for i, name := range read[0].Fields {
			write.Changes = append(write.Changes, kv.Change{Fields: []kv.Field{{Name: name, Value: newGuardValue("")}}, Expect: kv.ParseToken(read[0].Values[i])})
		}
		must(t, s.Write(t.Context(), []kv.Write{write}))
		if index := slices.IndexFunc(write.Changes, func(change kv.Change) bool { return !change.Applied }); index >= 0 {
			t.Errorf("round %d: change %d was not applied", round, index)
		}
	}
}

// Overlapping sets of guards make Redis create and dissolve packs.
func checkRecurringWrites(t *testing.T, s kv.Store) {
	names, runCount := strings.Fields("g0 g1 g2 g3 g4 g5 g6 g7 g8 g9"), 0
	sets := [][]string{names[:5], names[:5], names[:5], names[5:], names[5:], {"g4", "g3", "g2", "g1", "g0"}, names[3:8], names, names[2:3]}
	rapid.Check(t, func(r *rapid.T) {
		runCount++
		key, model := "key"+strconv.Itoa(runCount), map[string][]byte{}
		for range 12 {
			reads := []kv.Read{{Key: key, Fields: rapid.SampledFrom(sets).Draw(r, "set")}}
			must(r, s.Read(t.Context(), reads))
			write := kv.Write{Key: key, TTL: time.Hour, IsRecurring: true}
			staleIndex, deletedIndex := rapid.IntRange(-40, 4).Draw(r, "stale")-1, rapid.IntRange(-60, 4).Draw(r, "deleted")-1
			for i, name := range reads[0].Fields {
				if !bytes.Equal(reads[0].Values[i], model[name]) {
					r.Fatalf("%s holds %q, expected %q", name, reads[0].Values[i], model[name])
				}
				change := kv.Change{Expect: kv.ParseToken(model[name]), Fields: []kv.Field{{Name: name, Value: newGuardValue(name)}}}
				if i == deletedIndex {
					change.Fields[0].Value = nil
				} else if i%3 == 1 {
					change.Fields = append(change.Fields, kv.Field{Name: "extra" + name, Value: newGuardValue("")})
				}
				if i == staleIndex {
					change.Expect = kv.NewToken()
				} else {
					for _, field := range change.Fields {
						model[field.Name] = field.Value
					}
				}
				write.Changes = append(write.Changes, change)
			}
			// A write is replayed when its reply is lost. A replayed deletion counts as a conflict.
			for replay := range 1 + rapid.IntRange(0, 7).Draw(r, "replay")/7 {
				must(r, s.Write(t.Context(), []kv.Write{write}))
				for i, change := range write.Changes {
					if change.Applied == (i == staleIndex) && (i != deletedIndex || replay == 0) {
						r.Fatalf("change %d: applied is %v", i, change.Applied)
					}
				}
			}
		}
		maps.DeleteFunc(model, func(_ string, value []byte) bool { return value == nil })
		counts, err := s.Count(t.Context(), []string{key})
		if diff := cmp.Diff(model, scanFields(t, s, kv.Scan{Key: key})); diff != "" || err != nil || counts[0] != len(model) {
			r.Fatalf("counted %v of %d fields, %v: %s", counts, len(model), err, diff)
		}
		maps.DeleteFunc(model, func(name string, _ []byte) bool { return name[0] != 'g' })
		if diff := cmp.Diff(model, scanFields(t, s, kv.Scan{Key: key, Prefix: "g"})); diff != "" {
			r.Fatal(diff)
		}
	})
}
