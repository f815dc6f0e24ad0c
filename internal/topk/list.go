package topk

import "strings"

// entry is a listed key. The list is a min-heap by count, kept lazily: an add to a listed key touches
// only its bucket, so count here may lag. It is brought up to date when the entry is at risk.
type entry struct {
	key    string
	count  uint32
	bucket uint32
}

// isListCandidate reports whether a bucket is outside the list and may belong in it.
func (s *Sketch) isListCandidate(b bucket) bool {
	return b.mark&listedBit == 0 && b.count > 0 && (len(s.list) < s.config.K || b.count > s.list[0].count)
}

// offer lists the key of an unlisted bucket, if there is room or it beats the lowest listed count.
func (s *Sketch) offer(key string, index int) (expelled Item, ok bool) {
	b := &s.buckets[index]
	if len(s.list) < s.config.K {
		b.mark |= listedBit
		s.list = append(s.list, entry{strings.Clone(key), b.count, uint32(index)})
		s.siftUp(len(s.list) - 1)
		return Item{}, false
	}
	for lowest := &s.list[0]; b.count > lowest.count; s.siftDown() {
		minBucket := &s.buckets[lowest.bucket]
		if minBucket.count > lowest.count {
			lowest.count = minBucket.count
			continue
		}
		expelled = Item{lowest.key, lowest.count}
		minBucket.mark &^= listedBit
		b.mark |= listedBit
		*lowest = entry{strings.Clone(key), b.count, uint32(index)}
		s.siftDown()
		return expelled, true
	}
	return Item{}, false
}

// siftUp and siftDown do the work of container/heap without its allocations and indirect calls.
func (s *Sketch) siftUp(i int) {
	for ; i > 0 && s.list[i].count < s.list[(i-1)/2].count; i = (i - 1) / 2 {
		s.list[i], s.list[(i-1)/2] = s.list[(i-1)/2], s.list[i]
	}
}

func (s *Sketch) siftDown() {
	list := s.list
	for i, child := 0, 1; child < len(list); i, child = child, 2*child+1 {
		if child+1 < len(list) && list[child+1].count < list[child].count {
			child++
		}
		if list[i].count <= list[child].count {
			return
		}
		list[i], list[child] = list[child], list[i]
	}
}
