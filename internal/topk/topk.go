// Package topk finds the most frequent keys of a stream in fixed memory, with HeavyKeeper
// (Gong and others, USENIX ATC 2018): counters marked by a fingerprint, which other keys wear down
// with a chance that falls exponentially with the count.
//
// A key's buckets lie side by side, so an add reads one cache line, and it is counted in just one of
// them, so counts are exact until some row fills up. A count is never above the truth, unless two
// keys share both a row and a 31-bit fingerprint.
package topk

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Config is the shape of a sketch.
type Config struct {
	K     int     // keys in the list
	Width int     // rows; a key's hash picks one
	Depth int     // buckets in a row
	Decay float64 // a bucket at count c loses to a stranger with chance Decay^c
}

const (
	defaultDepth = 8 // a 64-byte cache line
	defaultDecay = 0.9
	// defaultRows times the root of k keeps recall above 0.95 on a stream as flat as Zipf 0.6.
	defaultRows = 128

	maxBuckets = 1 << 24
	maxDepth   = 64
	// decaySteps is the count from which a bucket no longer decays: 0.9^256 is 2 in 10^12.
	decaySteps = 256
)

// NewDefaultConfig returns a shape that finds the top k even in a nearly flat stream.
func NewDefaultConfig(k int) Config {
	return Config{K: k, Width: int(defaultRows * math.Sqrt(float64(k))), Depth: defaultDepth, Decay: defaultDecay}
}

// Item is a key and its count.
type Item struct {
	Key   string
	Count uint32
}

// Compare orders items as a list does: highest count first, then by key.
func Compare(a, b Item) int {
	if a.Count != b.Count {
		return cmp.Compare(b.Count, a.Count)
	}
	return strings.Compare(a.Key, b.Key)
}

// bucket is empty while its count is zero.
type bucket struct {
	mark  uint32 // the fingerprint, and listedBit
	count uint32 // stops at its maximum
}

// listedBit marks a bucket whose key is in the list. Such a bucket does not decay.
const listedBit = 1

// Sketch counts keys and lists the top K. It is deterministic, and not safe for concurrent use.
type Sketch struct {
	config  Config
	buckets []bucket
	list    []entry // a heap; see list.go
	random  uint64
	chances [decaySteps]uint16 // Decay^c, in 65,536ths
}

// New returns an empty sketch.
func New(c Config) (*Sketch, error) {
	if c.Width < 1 || c.Depth < 1 || c.Depth > maxDepth || c.Width > maxBuckets/c.Depth ||
		c.K < 1 || c.K > c.Width*c.Depth || !(c.Decay > 0 && c.Decay <= 1) {
		return nil, fmt.Errorf("top-k shape %+v: expected depth from 1 to %d, k from 1 to width×depth, at most %d buckets, and decay above 0 and at most 1",
			c, maxDepth, maxBuckets)
	}
	s := &Sketch{config: c, buckets: make([]bucket, c.Width*c.Depth), list: make([]entry, 0, c.K)}
	chance := float64(math.MaxUint16)
	for i := range s.chances {
		s.chances[i], chance = uint16(chance), chance*c.Decay
	}
	return s, nil
}

// Reset empties the sketch.
func (s *Sketch) Reset() {
	clear(s.buckets)
	clear(s.list)
	s.list, s.random = s.list[:0], 0
}

// locate returns where a key's row starts, and its fingerprint.
func (s *Sketch) locate(key string) (start int, fingerprint uint32) {
	hash := xxhash.Sum64String(key)
	return int(hash>>32*uint64(s.config.Width)>>32) * s.config.Depth, uint32(hash) &^ listedBit
}

func (s *Sketch) row(start int) []bucket { return s.buckets[start : start+s.config.Depth] }

// find returns the place in a row of the bucket with a fingerprint, or -1.
// Which bucket wins here and in minEntry cannot be predicted. Inlined, both would branch on it, because
// the compiler makes no conditional move whose result is an address; that costs a third of an add.
//
//go:noinline
func find(row []bucket, fingerprint uint32) int {
	found := -1
	for i, b := range row {
		if b.mark&^listedBit == fingerprint {
			found = i
		}
	}
	return found
}

// minEntry returns the place in a row of the lowest count that is not listed, or -1.
//
//go:noinline
func minEntry(row []bucket) int {
	const listedRank = 1 << 63
	least := uint64(listedRank)
	for i, b := range row {
		least = min(least, uint64(b.mark)<<63|uint64(b.count)<<8|uint64(i))
	}
	if least >= listedRank {
		return -1
	}
	return int(uint8(least))
}

// Add counts a key weight times. If the key thereby enters a full list, it returns the item expelled.
// The sketch keeps no reference to key.
func (s *Sketch) Add(key string, weight uint32) (expelled Item, ok bool) {
	start, fingerprint := s.locate(key)
	row := s.row(start)
	i := find(row, fingerprint)
	if i < 0 {
		if i = minEntry(row); i < 0 || weight == 0 || !s.decayCounter(&row[i], weight) {
			return Item{}, false
		}
		row[i] = bucket{mark: fingerprint}
	}
	row[i].count = saturatingSum(row[i].count, weight)
	if !s.isListCandidate(row[i]) {
		return Item{}, false
	}
	return s.offer(key, start+i)
}

// Raise tells the sketch that a key's count is at least item.Count, and gives it a bucket if it has none.
// With a count of zero it only supplies the name of a key that was merged in without one.
func (s *Sketch) Raise(item Item) {
	start, fingerprint := s.locate(item.Key)
	row := s.row(start)
	i := find(row, fingerprint)
	if i < 0 {
		if i = minEntry(row); i < 0 || item.Count == 0 {
			return
		}
		row[i] = bucket{mark: fingerprint}
	}
	row[i].count = max(row[i].count, item.Count)
	if s.isListCandidate(row[i]) {
		s.offer(item.Key, start+i)
	}
}

// decayCounter lets a stranger attack a bucket, and reports whether that emptied it. The count is measured
// in the stranger's weights, so a stream behaves alike at any scale: otherwise a few heavy adds would
// make a bucket immortal, and shut out a far heavier key that comes later.
func (s *Sketch) decayCounter(b *bucket, weight uint32) bool {
	steps := b.count
	if weight > 1 {
		steps /= weight
	}
	// A linear congruential generator with Knuth's constants; its top bits are good.
	s.random = s.random*6364136223846793005 + 1442695040888963407
	if steps >= decaySteps || uint16(s.random>>48) > s.chances[steps] {
		return false
	}
	b.count -= min(b.count, weight)
	return b.count == 0
}

func saturatingSum(a, b uint32) uint32 {
	return uint32(min(uint64(a)+uint64(b), math.MaxUint32))
}

// Count returns the count of any key, listed or not: zero if the sketch has lost it.
func (s *Sketch) Count(key string) uint32 {
	start, fingerprint := s.locate(key)
	if i := find(s.row(start), fingerprint); i >= 0 {
		return s.buckets[start+i].count
	}
	return 0
}

// List returns the top K, highest first.
func (s *Sketch) List() []Item {
	items := make([]Item, len(s.list))
	for i, e := range s.list {
		items[i] = Item{e.key, s.buckets[e.bucket].count}
	}
	slices.SortFunc(items, Compare)
	return items
}

// Merge adds the counts of another sketch with the same width and depth. A key that neither lists
// keeps its summed count, and can enter the list when it is next added. A key that other lists
// always gets a bucket, so that over many merges it can overtake those that came first.
func (s *Sketch) Merge(other *Sketch) error {
	if s.config.Width != other.config.Width || s.config.Depth != other.config.Depth {
		return fmt.Errorf("cannot merge a top-k sketch of shape %+v into one of %+v", other.config, s.config)
	}
	for start := 0; start < len(s.buckets); start += s.config.Depth {
		mergeRow(s.row(start), other.row(start))
	}
	for _, e := range other.list {
		s.Raise(Item{e.key, other.buckets[e.bucket].count})
	}
	return nil
}

// mergeRow sums the counts that both rows have, and only then lets the rest compete for buckets.
func mergeRow(row, other []bucket) {
	var strangers uint64 // a bit for each place in other
	for j, b := range other {
		if b.count == 0 {
			continue
		}
		if i := find(row, b.mark&^listedBit); i >= 0 {
			row[i].count = saturatingSum(row[i].count, b.count)
		} else {
			strangers |= 1 << j
		}
	}
	for j := 0; strangers>>j != 0; j++ {
		if strangers>>j&1 == 0 {
			continue
		}
		if i := minEntry(row); i >= 0 && row[i].count < other[j].count {
			row[i] = bucket{other[j].mark &^ listedBit, other[j].count}
		}
	}
}

// Empty reports whether the sketch has counted nothing.
func (s *Sketch) Empty() bool { return len(s.list) == 0 }
