package ranking

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv/released"
	"github.com/anomalyd/anomalyd/internal/topk"
)

type failer interface {
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

// flakyStore counts calls, and can lose a write or only its reply.
type flakyStore struct {
	kv.Store
	loseWrite, loseReply func() bool
	reads, writes, scans int
}

func (s *flakyStore) Read(ctx context.Context, reads []kv.Read) error {
	s.reads++
	return s.Store.Read(ctx, reads)
}

func (s *flakyStore) Scan(ctx context.Context, scans []kv.Scan) error {
	s.scans++
	return s.Store.Scan(ctx, scans)
}

func (s *flakyStore) Write(ctx context.Context, writes []kv.Write) error {
	if s.writes++; s.loseWrite != nil && s.loseWrite() {
		return kv.ErrUnavailable
	}
	err := s.Store.Write(ctx, writes)
	if s.loseReply != nil && s.loseReply() {
		return kv.ErrUnavailable
	}
	return err
}

// fleet runs pods on one store, in virtual time.
type fleet struct {
	t     failer
	store *flakyStore
	pods  []*Leaderboard
	now   time.Time

	hasSecondLeader func() bool
}

func newFleet(t failer, pods int) *fleet {
	embedded, err := boltkv.OpenTemporary()
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { embedded.Close() })
	f := &fleet{t: t, store: &flakyStore{Store: embedded}, now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)}
	for range pods {
		f.pods = append(f.pods, f.newPod())
	}
	return f
}

// newPod returns a pod that leads while it is first in f.pods, or whenever f.hasSecondLeader says so.
func (f *fleet) newPod() *Leaderboard {
	pod := New(f.store, slog.New(slog.DiscardHandler))
	pod.isLeader = func() bool { return f.pods[0] == pod || f.hasSecondLeader != nil && f.hasSecondLeader() }
	return pod
}

func (f *fleet) advanceTicks(times int) {
	for range times {
		f.now = f.now.Add(tickInterval)
		for _, pod := range f.pods {
			if err := pod.runStep(f.t.Context(), f.now); err != nil && !errors.Is(err, kv.ErrUnavailable) {
				f.t.Fatalf("runStep: %v", err)
			}
		}
	}
}

func (f *fleet) wait(d time.Duration) {
	f.now = f.now.Add(d - tickInterval)
	f.advanceTicks(1)
}

func (f *fleet) top(pod int, q Query) []topk.Item {
	items, err := f.pods[pod].GetTop(f.t.Context(), q)
	if err != nil {
		f.t.Fatalf("top: %v", err)
	}
	return items
}

// expect checks every pod's list, written like "a=2 b=1".
func (f *fleet) expect(by Measure, w Window, expected string) {
	for pod := range f.pods {
		if got := formatItems(f.top(pod, Query{by, w, MaxK})); got != expected {
			f.t.Fatalf("pod %d, %s in %s: got %q, expected %q", pod, by, w, got, expected)
		}
	}
}

func (f *fleet) fields() []kv.Field {
	scans := []kv.Scan{{Key: storeKey}}
	if err := f.store.Scan(f.t.Context(), scans); err != nil {
		f.t.Fatalf("scan: %v", err)
	}
	return scans[0].Fields
}

func formatItems(items []topk.Item) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprintf("%s=%d", item.Key, item.Count)
	}
	return strings.Join(words, " ")
}

func newAnomalousTally(resource string, n uint32) []engine.Tally {
	return []engine.Tally{{Resource: resource, Points: n, Anomalies: n}}
}

func TestEachMeasureIsSummedOverPods(t *testing.T) {
	f := newFleet(t, 3)
	f.pods[0].AddTallies([]engine.Tally{{Resource: "a", Points: 10, Anomalies: 1}, {Resource: "quiet", Points: 50}, {Resource: "resent"}})
	f.pods[1].AddTallies([]engine.Tally{{Resource: "b", Points: 5, Anomalies: 3, Alerts: 1}})
	f.pods[2].AddTallies([]engine.Tally{{Resource: "a", Points: 10, Anomalies: 4, Alerts: 1}})
	f.advanceTicks(2)
	f.expect(Anomalies, Hour, "a=5 b=3")
	f.expect(Alerts, Day, "a=1 b=1")
	f.expect(Points, FiveMinutes, "quiet=50 a=20 b=5")
}

func TestCountsLeaveEachWindowWithinASlice(t *testing.T) {
	for w := range Window(windowCount) {
		f := newFleet(t, 2)
		f.pods[1].AddTallies(newAnomalousTally("old", 7))
		f.advanceTicks(4)
		f.wait(windows[w].length - 5*tickInterval)
		f.pods[0].AddTallies(newAnomalousTally("new", 1))
		f.advanceTicks(2)
		f.expect(Anomalies, w, "old=7 new=1")
		f.wait(windows[w].slice)
		f.expect(Anomalies, w, "new=1")
	}
}

func TestCountsAreExactWhilePodsAndWritesFail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, counts := newFleet(t, 3), map[string]uint32{}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		sometimes := func() bool { return random.IntN(5) == 0 }
		f.store.loseWrite, f.store.loseReply, f.hasSecondLeader = sometimes, sometimes, sometimes
		pods := rapid.IntRange(0, len(f.pods)-1)
		t.Repeat(map[string]func(*rapid.T){
			"count": func(t *rapid.T) {
				resource, n := rapid.SampledFrom([]string{"a", "b", "c:1", "ü"}).Draw(t, "resource"), rapid.Uint32Range(1, 300).Draw(t, "n")
				f.pods[pods.Draw(t, "pod")].AddTallies(newAnomalousTally(resource, n))
				counts[resource] += n
			},
			"tick": func(*rapid.T) { f.advanceTicks(1) },
			"wait": func(t *rapid.T) { f.wait(time.Duration(rapid.IntRange(1, 100).Draw(t, "seconds")) * time.Second) },
			"replace": func(t *rapid.T) {
				pod, killed := pods.Draw(t, "pod"), rapid.Bool().Draw(t, "killed")
				for !f.pods[pod].outbox.empty() || !killed {
					if f.pods[pod].flush(t.Context(), f.now) == nil {
						break
					}
				}
				f.pods[pod] = f.newPod()
			},
			"": func(t *rapid.T) {
				for _, item := range f.top(pods.Draw(t, "asked"), Query{Anomalies, Day, MaxK}) {
					if item.Count > counts[item.Key] {
						t.Fatalf("%s has %d of %d", item.Key, item.Count, counts[item.Key])
					}
				}
			},
		})
		f.store.loseWrite, f.store.loseReply = nil, nil
		f.advanceTicks(5)
		var expected []topk.Item
		for resource, count := range counts {
			expected = append(expected, topk.Item{Key: resource, Count: count})
		}
		slices.SortFunc(expected, topk.Compare)
		f.expect(Anomalies, Day, formatItems(expected))
	})
}

func TestAnotherPodLeadsAfterTheLeaderCrashes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0)
		ctx, stop := context.WithCancel(t.Context())
		var pods sync.WaitGroup
		defer pods.Wait()
		defer stop()
		crashTime := time.Now().Add(2 * tickInterval)
		leader := New(&crashingStore{f.store.Store, crashTime}, slog.New(slog.DiscardHandler))
		follower := New(f.store.Store, slog.New(slog.DiscardHandler))
		leader.AddTallies(newAnomalousTally("a", 1))
		pods.Go(func() { leader.Run(ctx) })
		synctest.Wait()
		pods.Go(func() { follower.Run(ctx) })
		time.Sleep(time.Until(crashTime))
		follower.AddTallies(newAnomalousTally("a", 2))
		time.Sleep(leaseTerm + 2*tickInterval)
		if items, err := follower.getPublished(ctx, Query{Anomalies, Hour, MaxK}); formatItems(items) != "a=3" || leader.isLeader() {
			t.Errorf("the list is %v, %v", items, err)
		}
	})
}

// crashingStore fails all writes from crashTime on.
type crashingStore struct {
	kv.Store
	crashTime time.Time
}

func (s *crashingStore) Write(ctx context.Context, writes []kv.Write) error {
	if !time.Now().Before(s.crashTime) {
		return kv.ErrUnavailable
	}
	return s.Store.Write(ctx, writes)
}

func TestReleasedRankingsKeepTheirCounts(t *testing.T) {
	f := newFleet(t, 1)
	var recording struct {
		CapturedMs int64 `json:"capturedMs"`
	}
	_, err := seriesstore.Import(t.Context(), released.OpenExport(t), f.store, false)
	if err := errors.Join(err, json.Unmarshal(released.ReadFile(t, "export.json"), &recording)); err != nil {
		t.Fatal(err)
	}
	f.now = time.UnixMilli(recording.CapturedMs)
	f.pods[0].AddTallies(newAnomalousTally("wide", 5))
	f.wait(time.Minute)
	f.expect(Points, Day, "web-1=30243 db-1=20162 wide=1105 GET /users/{id} 100%=1")
}

func TestNewerFormatIsNeitherReadNorModified(t *testing.T) {
	f := newFleet(t, 1)
	if err := kv.Put(t.Context(), f.store, storeKey, 0, kv.Field{Name: versionField, Value: envelope.Append(nil, formatVersion+1, nil)}); err != nil {
		t.Fatal(err)
	}
	f.pods[0].AddTallies(newAnomalousTally("a", 1))
	_, queryErr := f.pods[0].GetTop(t.Context(), Query{Anomalies, Hour, 1})
	if stepErr := f.pods[0].runStep(t.Context(), f.now); !errors.Is(stepErr, errNewerFormat) || !errors.Is(queryErr, errNewerFormat) || len(f.fields()) != 1 {
		t.Errorf("runStep: %v; query: %v; %d fields", stepErr, queryErr, len(f.fields()))
	}
}

func TestAPodSeesItsOwnCountsAtOnceAndOnce(t *testing.T) {
	f := newFleet(t, 2)
	f.pods[0].AddTallies(newAnomalousTally("other", 1))
	f.advanceTicks(1)
	// Queries race with posts and aggregates, so they go around the store's counters.
	for _, pod := range f.pods {
		pod.store, pod.aggregator.store = f.store.Store, f.store.Store
	}
	ctx, stop := context.WithCancel(t.Context())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for ctx.Err() == nil {
			f.advanceTicks(1)
		}
	})
	defer ticking.Wait()
	defer stop()
	for n := uint32(1); n <= 2000; n++ {
		f.pods[1].AddTallies(newAnomalousTally("mine", 2))
		if got := f.top(1, Query{Anomalies, Day, 1})[0]; got != (topk.Item{Key: "mine", Count: 2 * n}) {
			t.Fatalf("after %d: %v", 2*n, got)
		}
	}
}

// The thin resource never stands out on one pod, nor in one slice of the hour.
func TestThinlySpreadNoiseIsFoundInALargeFleet(t *testing.T) {
	const pods, rounds, burstsPerPod = 8, 100, 150
	f := newFleet(t, pods)
	for round := range rounds {
		for i, pod := range f.pods {
			for burst := range burstsPerPod {
				pod.AddTallies(newAnomalousTally(fmt.Sprintf("burst-%d-%d-%d", round, i, burst), 10))
			}
			pod.AddTallies(newAnomalousTally("thin", 1))
		}
		f.wait(30 * time.Second)
	}
	f.advanceTicks(2)
	f.pods[0] = f.newPod() // which must find it in the stored slices too
	f.pods[1].AddTallies(newAnomalousTally("last", 1))
	f.advanceTicks(4)
	if got := f.top(0, Query{Anomalies, Hour, 1})[0]; got.Key != "thin" || got.Count < pods*rounds*8/10 {
		t.Errorf("top is %v, expected thin with nearly %d", got, pods*rounds)
	}
}

func TestNewResourceRanksFirstInAFullSketch(t *testing.T) {
	f := newFleet(t, 1)
	crowd := make([]engine.Tally, 30_000)
	for i := range crowd {
		crowd[i] = engine.Tally{Resource: fmt.Sprint("host-", i), Points: 100_000}
	}
	f.pods[0].AddTallies(crowd)
	f.advanceTicks(1)
	f.wait(time.Minute)
	for range 300 {
		f.pods[0].AddTallies(slices.Repeat([]engine.Tally{{Resource: "late", Points: 50}}, 10))
		f.advanceTicks(1)
	}
	if got := f.top(0, Query{Points, Day, 1})[0]; got != (topk.Item{Key: "late", Count: 150_000}) {
		t.Errorf("top is %v", got)
	}
}

func TestAnIdleFleetOnlyReads(t *testing.T) {
	f := newFleet(t, 3)
	f.pods[0].AddTallies(newAnomalousTally("a", 1))
	f.advanceTicks(2)
	before := *f.store
	f.advanceTicks(100)
	if got := *f.store; got.reads-before.reads != 300 || got.writes != before.writes || got.scans != before.scans {
		t.Errorf("calls went from %+v to %+v", before, got)
	}
}

func TestRestartsDoNotGrowTheKey(t *testing.T) {
	f := newFleet(t, 1)
	for range 2 * 24 * 6 {
		f.pods[0] = f.newPod()
		f.pods[0].AddTallies(newAnomalousTally("a", 1))
		f.advanceTicks(3)
		f.wait(10*time.Minute - 3*tickInterval)
	}
	f.expect(Anomalies, Day, "a=144")
	size := 0
	for _, field := range f.fields() {
		size += len(field.Name) + len(field.Value)
	}
	if size > 4000 {
		t.Errorf("%d bytes in %d fields", size, len(f.fields()))
	}
}

func TestAWrongClockDoesNotFreezeTheWindows(t *testing.T) {
	f := newFleet(t, 1)
	f.now = f.now.AddDate(1, 0, 0)
	f.pods[0].AddTallies(newAnomalousTally("future", 1))
	f.advanceTicks(1)
	f.now = f.now.AddDate(-1, 0, 0)
	f.pods[0].AddTallies(newAnomalousTally("now", 1))
	f.advanceTicks(1)
	f.expect(Anomalies, FiveMinutes, "now=1")
	f.wait(6 * time.Minute)
	f.expect(Anomalies, FiveMinutes, "")
}

func TestRankingsRecoverFromDamageAndEviction(t *testing.T) {
	for _, decodeErr := range [][]byte{nil, {0xff}, []byte("a value that is far too long to be a head or a sender")} {
		f := newFleet(t, 2)
		for range 3 {
			f.pods[1].AddTallies(newAnomalousTally("before", 1))
			f.wait(time.Minute)
		}
		fields := f.fields()
		for i := range fields {
			fields[i].Value = decodeErr
		}
		if err := kv.Put(t.Context(), f.store, storeKey, 0, fields...); err != nil {
			t.Fatal(err)
		}
		f.pods[1].AddTallies(newAnomalousTally("after", 1))
		f.advanceTicks(4)
		f.expect(Anomalies, Hour, "after=1")
	}
}

func TestPendingTalliesAreBounded(t *testing.T) {
	pod := newFleet(t, 1).pods[0]
	batch := newAnomalousTally(strings.Repeat("x", 1000), 1)
	for range 2 * maxPendingBytes / 1000 {
		pod.AddTallies(batch)
	}
	if len(pod.outbox.pending) > maxPendingBytes+2000 || pod.outbox.dropped == 0 {
		t.Errorf("%d bytes pending, %d dropped", len(pod.outbox.pending), pod.outbox.dropped)
	}
}

func TestParseQuery(t *testing.T) {
	for _, c := range []struct {
		k          uint32
		by, window string
		expected   Query
	}{
		{0, "", "", Query{Anomalies, Hour, 10}},
		{3, "points", "24h", Query{Points, Day, 3}},
		{1 << 31, "alerts", "300s", Query{Alerts, FiveMinutes, MaxK}},
		{1, "noise", "", Query{}},
		{1, "", "2h", Query{}},
		{1, "", "soon", Query{}},
	} {
		if got, err := ParseQuery(c.k, c.by, c.window); got != c.expected || errors.Is(err, engine.ErrInvalid) != (c.expected == Query{}) {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func FuzzPost(f *testing.F) {
	f.Add(post{1, appendTally(nil, "web-1", counts{1, 2, 300})}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		for resource, c := range tallies(decodePost(b).tallies) {
			for again, d := range tallies(appendTally(nil, resource, c)) {
				if again != resource || c != d {
					t.Fatalf("%q %v came back as %q %v", resource, c, again, d)
				}
			}
		}
	})
}

func fleetTallies(resources int) []engine.Tally {
	batch := make([]engine.Tally, resources)
	for i := range batch {
		batch[i] = engine.Tally{Resource: fmt.Sprintf("checkout-7d9f8b6c5-%05d", i), Points: 50, Anomalies: uint32(i % 10 / 9)}
	}
	return batch
}

func BenchmarkCount(b *testing.B) {
	f, batch := newFleet(b, 1), fleetTallies(500)
	for i := 0; b.Loop(); i++ {
		if f.pods[0].AddTallies(batch); i%100 == 0 {
			f.pods[0].outbox.seal(0)
			f.pods[0].outbox.sealed = post{}
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(batch)), "ns/resource")
}

// BenchmarkTick is a second's work for the aggregating pod, embedded store included, after a day in which
// each resource reported once a minute.
func BenchmarkTick(b *testing.B) {
	for _, resources := range []int{60, 1020, 100_020} {
		b.Run(fmt.Sprint(resources), func(b *testing.B) {
			f, all := newFleet(b, 1), fleetTallies(resources)
			for minutes := 0; minutes < 25*60; {
				f.pods[0].AddTallies(all)
				runStep := 5
				if minutes < 23*60 {
					runStep = 60
				}
				f.wait(time.Duration(runStep) * time.Minute)
				minutes += runStep
			}
			for i := 0; b.Loop(); i++ {
				f.pods[0].AddTallies(all[i%60*resources/60:][:resources/60])
				f.advanceTicks(1)
			}
			size := 0
			for _, field := range f.fields() {
				size += len(field.Name) + len(field.Value)
			}
			b.ReportMetric(float64(size), "stored-bytes")
		})
	}
}
