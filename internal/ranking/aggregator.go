package ranking

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// senderTTL is how long an inactive pod's sender field stays: far longer than a write can be in flight.
const senderTTL = time.Hour

// aggregator merges every pod's posts into the lists. Only the leader does, since it keeps the counts in memory.
// The write is conditional, so two overlapping leaders count nothing twice.
type aggregator struct {
	pod   kv.Token
	store kv.Store
	log   *slog.Logger

	windowSet *windowSet
	token     kv.Token // of the head that windowSet matches
}

// hasWork reports whether there are new posts, or counts have left a window.
func (h head) hasWork(posted kv.Token, nowMs int64) bool {
	return posted != h.Posted || h.Token != kv.Absent && nowMs >= h.DueMs
}

// aggregate counts all posts, expires old counts and publishes the lists.
// It returns the new head's token, or that of h if another pod wrote first.
func (f *aggregator) aggregate(ctx context.Context, h head, posted kv.Token, nowMs int64) (kv.Token, error) {
	l := f.windowSet
	if h.Token != f.token {
		l = nil
	}
	f.windowSet = nil // until the write is known to have been applied
	scans := []kv.Scan{{Key: storeKey, Prefix: postPrefix}}
	if l == nil {
		scans = append(scans, kv.Scan{Key: storeKey})
	}
	sweep := l == nil || Day.sliceAt(nowMs) != Day.sliceAt(h.TimeMs)
	if sweep {
		scans = append(scans, kv.Scan{Key: storeKey, Prefix: senderPrefix})
	}
	if err := f.store.Scan(ctx, scans); err != nil {
		return h.Token, err
	}
	if l == nil {
		l = loadWindowSet(h.TimeMs, scans[1].Fields)
	}

	posts := make([]post, len(scans[0].Fields))
	for i, field := range scans[0].Fields {
		posts[i], l.writes[field.Name] = decodePost(field.Value), nil
	}
	slices.SortFunc(posts, func(a, b post) int { return cmp.Compare(a.timeMs, b.timeMs) })
	for _, p := range posts {
		// A post counts from when it was made, but no sender's clock may move the windowSet back or ahead.
		l.advance(min(max(p.timeMs, l.timeMs), nowMs))
		l.add(p.tallies)
	}
	l.advance(nowMs)
	if l.decodeErr != nil {
		f.log.Warn("corrupt counts were omitted from the rankings", "error", l.decodeErr)
		l.decodeErr = nil
	}

	token := kv.NewToken()
	guard := kv.Field{Name: headField, Value: encode(head{token, f.pod, posted, l.timeMs, l.dueMs()})}
	changes := []kv.Change{{Expect: h.Token, Fields: l.takeWrites([]kv.Field{guard, formatVersionField})}}
	if sweep {
		changes = append(changes, deleteInactiveSenders(scans[len(scans)-1].Fields, nowMs)...)
	}
	if err := f.store.Write(ctx, []kv.Write{{Key: storeKey, TTL: keyTTL, Changes: changes}}); err != nil || !changes[0].Applied {
		return h.Token, err
	}
	f.windowSet, f.token = l, token
	return token, nil
}

// deleteInactiveSenders returns the changes that delete the sender fields of pods that have not posted for senderTTL.
func deleteInactiveSenders(senders []kv.Field, nowMs int64) (changes []kv.Change) {
	for _, field := range senders {
		if s := decode[sender](field.Value); nowMs-s.TimeMs > senderTTL.Milliseconds() {
			changes = append(changes, kv.Change{Expect: s.Token, Fields: []kv.Field{{Name: field.Name}}})
		}
	}
	return changes
}
