package rules

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// index excludes most of the matchers that do not select a key, without trying each one.
type index struct {
	size   int
	blocks []block
	labels []string // the first few names that the matchers refer to
}

const (
	// blockSize is how many matchers are tested at once: one for each bit of a word.
	blockSize = 64
	// indexedLabels exceeds the number of label names that typical rules match on.
	indexedLabels = 8
	// A family's prefix (container_network_) ends within headBytes, and its unit (_total) shows in tailBytes.
	headBytes, tailBytes = 20, 4
	// Bytes are classified by their low bits, which keeps the tables in the cache.
	byteClasses = 32
	// pastEnd is the class of the position just past a name.
	pastEnd = byteClasses
)

type block struct {
	used             uint64
	resource, metric byteFilter
	labels           [indexedLabels]byteFilter
}

// byteFilter holds, for each position at the start and the end of a name and for each class of byte, the patterns
// that this byte in this position excludes.
type byteFilter struct{ head, tail []exclusionMasks }

// exclusionMasks holds the patterns that each byte class excludes at one position.
type exclusionMasks [byteClasses + 1]uint64

func (x *index) add(m *Matcher) {
	if x.size%blockSize == 0 {
		x.blocks = append(x.blocks, block{})
	}
	b, bit := &x.blocks[len(x.blocks)-1], uint64(1)<<(x.size%blockSize)
	b.used |= bit
	// A key must match both, so at each position either one's byte is a necessary condition.
	if m.scope != nil {
		x.addPatterns(b, m.scope, bit)
	}
	x.addPatterns(b, m, bit)
	x.size++
}

func (x *index) addPatterns(b *block, m *Matcher, bit uint64) {
	b.resource.add(&m.resource, bit)
	b.metric.add(&m.metric, bit)
	for _, label := range m.labels {
		if !slices.Contains(x.labels, label.name) && len(x.labels) < indexedLabels {
			x.labels = append(x.labels, label.name)
		}
		if labelIndex := slices.Index(x.labels, label.name); labelIndex >= 0 {
			b.labels[labelIndex].add(&label.pattern, bit)
		}
	}
}

// findCandidates yields, in order, the positions of the matchers that select the key, and of a few that do not.
func (x *index) findCandidates(key *series.Key) iter.Seq[int] {
	return func(yield func(int) bool) {
		if x.size == 0 {
			return
		}
		var values [indexedLabels]string
		for i, name := range x.labels {
			values[i] = key.Labels.Get(name)
		}
		for n := range x.blocks {
			b := &x.blocks[n]
			remaining := b.resource.filterPatterns(b.metric.filterPatterns(b.used, key.Metric), key.Resource)
			for i := range x.labels {
				remaining = b.labels[i].filterPatterns(remaining, values[i])
			}
			for ; remaining != 0; remaining &= remaining - 1 {
				if !yield(n*blockSize + bits.TrailingZeros64(remaining)) {
					return
				}
			}
		}
	}
}

func (s *byteFilter) add(p *pattern, bit uint64) {
	choices := p.choices
	if choices == nil {
		choices = []pattern{*p}
	}
	head, tail := headBytes, tailBytes
	for _, c := range choices {
		head, tail = min(head, len(c.prefix)), min(tail, len(c.suffix))
	}
	s.head = requireBytes(s.head, head, choices, bit, func(c *pattern, i int) byte { return c.prefix[i] })
	s.tail = requireBytes(s.tail, tail, choices, bit, func(c *pattern, i int) byte { return c.suffix[len(c.suffix)-1-i] })
}

// requireBytes excludes the pattern at each of the first count positions, unless the byte there is that of one of the choices.
func requireBytes(positions []exclusionMasks, count int, choices []pattern, bit uint64, byteAt func(*pattern, int) byte) []exclusionMasks {
	for i := range count {
		if i == len(positions) {
			positions = append(positions, exclusionMasks{})
		}
		for class := range positions[i] {
			positions[i][class] |= bit
		}
		for c := range choices {
			positions[i][byteAt(&choices[c], i)%byteClasses] &^= bit
		}
	}
	return positions
}

// filterPatterns returns those of the patterns that the name does not exclude.
func (s *byteFilter) filterPatterns(patterns uint64, name string) uint64 {
	if len(name) < len(s.head) {
		patterns &^= s.head[len(name)][pastEnd]
	}
	for i := 0; i < min(len(name), len(s.tail)) && patterns != 0; i++ {
		patterns &^= s.tail[i][name[len(name)-1-i]%byteClasses]
	}
	for i := 0; i < min(len(name), len(s.head)) && patterns != 0; i++ {
		patterns &^= s.head[i][name[i]%byteClasses]
	}
	return patterns
}
