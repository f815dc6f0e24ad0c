package compress

import (
	"math/bits"
	"slices"
)

// sparseGroup is the bytes that one byte of flags describes.
const sparseGroup = 8

// AppendSparse appends b without its zeros: each group of bytes becomes a bit for each that is not zero, and then those.
func AppendSparse(dst, b []byte) []byte {
	for group := range slices.Chunk(b, sparseGroup) {
		flags := len(dst)
		dst = append(dst, 0)
		for i, x := range group {
			if x != 0 {
				dst[flags] |= 1 << i
				dst = append(dst, x)
			}
		}
	}
	return dst
}

// CutSparse fills dst from what AppendSparse made of as many bytes, and returns what follows that, if b is long enough.
func CutSparse(dst, b []byte) (rest []byte, ok bool) {
	clear(dst)
	for group := range slices.Chunk(dst, sparseGroup) {
		if len(b) == 0 || bits.Len8(b[0]) > len(group) || bits.OnesCount8(b[0]) >= len(b) {
			return nil, false
		}
		flags := b[0]
		for b = b[1:]; flags != 0; flags &= flags - 1 {
			group[bits.TrailingZeros8(flags)], b = b[0], b[1:]
		}
	}
	return b, true
}
