package topk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// ErrCorrupt is wrapped by every error about bytes that this package cannot have written.
var ErrCorrupt = errors.New("top-k bytes are corrupt")

// version is the first byte of a sketch. All numbers but the fingerprint are unsigned varints:
//
//	sketch: version, width, depth, items, then to the end a bucket for each count that is not listed
//	items:  how many, then for each its count, the length of its key, and the key
//	bucket: rows past that of the bucket before, count, fingerprint (4 bytes, little-endian)
const version = 1

// Append appends the sketch's bytes. Empty buckets take none.
func (s *Sketch) Append(dst []byte) []byte {
	dst = binary.AppendUvarint(append(dst, version), uint64(s.config.Width))
	dst = binary.AppendUvarint(dst, uint64(s.config.Depth))
	dst = AppendItems(dst, s.List())
	lastRow := 0
	for index, b := range s.buckets {
		if b.count == 0 || b.mark&listedBit != 0 {
			continue
		}
		row := index / s.config.Depth
		dst = binary.AppendUvarint(dst, uint64(row-lastRow))
		dst = binary.AppendUvarint(dst, uint64(b.count))
		dst, lastRow = binary.LittleEndian.AppendUint32(dst, b.mark), row
	}
	return dst
}

// Decode sets s to what Append wrote for a sketch of the same width and depth. After an error, s is empty.
func (s *Sketch) Decode(b []byte) error {
	s.Reset()
	r := reader{rest: b}
	if v, width, depth := r.number(), r.number(), r.number(); v != version || int(width) != s.config.Width || int(depth) != s.config.Depth {
		return fmt.Errorf("%w: version %d of %d×%d, expected version %d of %d×%d", ErrCorrupt, v, width, depth, version, s.config.Width, s.config.Depth)
	}
	for _, item := range r.items() {
		s.Raise(item)
	}
	for index := uint64(0); len(r.rest) > 0; {
		index += uint64(r.number())
		count, mark := r.number(), r.bytes(4)
		if r.failed || index >= uint64(s.config.Width) {
			r.failed = true
			break
		}
		mergeRow(s.row(int(index)*s.config.Depth), []bucket{{binary.LittleEndian.Uint32(mark), count}})
	}
	if r.failed {
		s.Reset()
		return fmt.Errorf("%w: sketch of %d bytes", ErrCorrupt, len(b))
	}
	return nil
}

// AppendItems appends a list alone.
func AppendItems(dst []byte, items []Item) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(items)))
	for _, item := range items {
		dst = binary.AppendUvarint(dst, uint64(item.Count))
		dst = append(binary.AppendUvarint(dst, uint64(len(item.Key))), item.Key...)
	}
	return dst
}

// DecodeItems reverses AppendItems. No bytes at all are an empty list.
func DecodeItems(b []byte) ([]Item, error) {
	if len(b) == 0 {
		return nil, nil
	}
	r := reader{rest: b}
	items := r.items()
	if r.failed || len(r.rest) > 0 {
		return nil, fmt.Errorf("%w: list of %d bytes", ErrCorrupt, len(b))
	}
	return items, nil
}

// reader remembers its first failure, and has nothing left after it.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() uint32 {
	x, n := binary.Uvarint(r.rest)
	if n <= 0 || x > math.MaxUint32 {
		*r = reader{failed: true}
		return 0
	}
	r.rest = r.rest[n:]
	return uint32(x)
}

func (r *reader) bytes(n uint32) (b []byte) {
	if uint64(n) > uint64(len(r.rest)) {
		*r = reader{failed: true}
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *reader) items() (items []Item) {
	for n := r.number(); n > 0 && !r.failed; n-- {
		count := r.number()
		items = append(items, Item{string(r.bytes(r.number())), count})
	}
	return items
}
