package ranking

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// maxPendingBytes, about 400,000 tallies, bounds what a pod holds while the rankings' key cannot be written.
	maxPendingBytes = 16 << 20
	// recentPosts is how many of its posts a pod looks for when it answers. No post waits so many ticks for an aggregation.
	recentPosts = 8
)

// outbox holds a pod's tallies until the store has them.
type outbox struct {
	pod kv.Token

	mu      sync.Mutex
	pending []byte
	dropped uint64 // tallies
	// sealed is post number posts. It is sent again and again, unchanged, until the store is known to have it.
	sealed      post
	sealedToken kv.Token
	posts       uint64
}

func (o *outbox) formatSenderField() string { return fmt.Sprintf("%s%x", senderPrefix, o.pod) }

func (o *outbox) formatPostField(number uint64) string {
	return fmt.Sprintf("%s%x:%d", postPrefix, o.pod, number)
}

// seal turns the pending tallies into a post, unless the last is still unconfirmed.
func (o *outbox) seal(nowMs int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.sealed.tallies) == 0 && len(o.pending) > 0 {
		o.sealed, o.sealedToken = post{nowMs, o.pending}, kv.NewToken()
		o.pending = make([]byte, 0, len(o.pending)+len(o.pending)/4)
		o.posts++
	}
}

// send writes the sealed post, given what the pod's sender field holds. It returns the new value of
// postedField, or Absent if there was nothing to write. Only one goroutine may call seal and send.
func (o *outbox) send(ctx context.Context, s kv.Store, stored sender) (posted kv.Token, err error) {
	if len(o.sealed.tallies) == 0 {
		return kv.Absent, nil
	}
	if stored.Token != o.sealedToken { // else only the reply was lost
		changes := []kv.Change{{Expect: stored.Token, Fields: []kv.Field{
			{Name: o.formatSenderField(), Value: encode(sender{o.sealedToken, o.posts, o.sealed.timeMs})},
			{Name: o.formatPostField(o.posts), Value: o.sealed.encode()},
			{Name: postedField, Value: o.sealedToken.Append(nil)},
			formatVersionField,
		}}}
		if err := s.Write(ctx, []kv.Write{{Key: storeKey, TTL: keyTTL, Changes: changes}}); err != nil || !changes[0].Applied {
			return kv.Absent, err
		}
		posted = o.sealedToken
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sealed = post{}
	return posted, nil
}

// unsent is what an outbox held at one moment. Its bytes are never written again, so they need no copy.
type unsent struct {
	pending, sealed []byte
	posts           uint64
}

func (o *outbox) snapshot() unsent {
	o.mu.Lock()
	defer o.mu.Unlock()
	return unsent{slices.Clip(o.pending), o.sealed.tallies, o.posts}
}

func (o *outbox) empty() bool {
	left := o.snapshot()
	return len(left.pending)+len(left.sealed) == 0
}
