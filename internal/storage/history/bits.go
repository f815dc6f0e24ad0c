package history

import (
	"encoding/binary"
	"math/bits"
)

// bitBufferBytes is a power of two above maxBlockBytes. Positions wrap around in it, so the hot
// loops need no checks; their callers compare the final position with the length.
const bitBufferBytes = 256

// maxWordBits is how many bits one unaligned load or store moves.
const maxWordBits = 56

// bitBuffer is written or read from its start, lowest bit first.
type bitBuffer struct {
	bytes    [bitBufferBytes + 8]byte
	position uint   // in bits
	pending  uint64 // when writing, the bits of the unfinished byte
}

// putBits writes the low width bits of x, at most maxWordBits. The rest of x must be zero.
func (b *bitBuffer) putBits(x uint64, width uint) {
	used := b.position & 7
	word := b.pending | x<<used
	binary.LittleEndian.PutUint64(b.bytes[b.position>>3%bitBufferBytes:], word)
	b.pending = word >> ((used + width) & 56)
	b.position += width
}

func (b *bitBuffer) peekBits() uint64 {
	return binary.LittleEndian.Uint64(b.bytes[b.position>>3%bitBufferBytes:]) >> (b.position & 7)
}

func (b *bitBuffer) readBits(width uint) uint64 {
	x := b.peekBits() & (1<<(width&63) - 1)
	b.position += width
	return x
}

// putNumber writes x, below 2^55, in the exponential Golomb code of the given order.
func (b *bitBuffer) putNumber(x uint64, order uint) {
	x += 1 << (order & 63)
	width := uint(bits.Len64(x)-1) & 63
	zeros := (width - order) & 63
	marked := (x^1<<width)<<1 | 1
	if zeros+width >= maxWordBits {
		b.putBits(0, zeros)
		zeros = 0
	}
	b.putBits(marked<<zeros, zeros+width+1)
}

func (b *bitBuffer) readNumber(order uint) uint64 {
	word := b.peekBits()
	zeros := uint(bits.TrailingZeros64(word)) & 63
	width := (zeros + order) & 63
	b.position += zeros + 1
	if word = word >> zeros >> 1; zeros+width >= maxWordBits {
		word = b.peekBits()
	}
	b.position += width
	return word&(1<<width-1) + 1<<width - 1<<(order&63)
}

// readNumbers reads a number for each of the orders, which are Golomb orders plus one, or 0 to skip a column.
// Short codes come from one load.
func (b *bitBuffer) readNumbers(row *[columns]uint64, orders []uint) {
	word, used := b.peekBits(), uint(0)
	for column, order := range orders {
		if order == 0 {
			continue
		}
		zeros := uint(bits.TrailingZeros64(word))
		width := (zeros + order - 1) & 63
		if length := 2*zeros + order; used+length <= maxWordBits {
			row[column] = word>>((zeros+1)&63)&(1<<width-1) + 1<<width - 1<<((order-1)&63)
			word, used = word>>(length&63), used+length
			continue
		}
		b.position += used
		row[column] = b.readNumber(order - 1)
		word, used = b.peekBits(), 0
	}
	b.position += used
}

// putNumbers writes what readNumbers reads. Short codes go into one store.
func (b *bitBuffer) putNumbers(row *[columns]uint64, orders []uint) {
	word, used := uint64(0), uint(0)
	for column, order := range orders {
		if order == 0 {
			continue
		}
		x := row[column] + 1<<((order-1)&63)
		width := uint(bits.Len64(x)-1) & 63
		zeros := (width + 1 - order) & 63
		if length := zeros + width + 1; used+length <= maxWordBits {
			word, used = word|((x^1<<width)<<1|1)<<((zeros+used)&63), used+length
			continue
		}
		b.putBits(word, used)
		b.putNumber(row[column], order-1)
		word, used = 0, 0
	}
	b.putBits(word, used)
}

func zigzag(n int64) uint64   { return uint64(n<<1 ^ n>>63) }
func unzigzag(x uint64) int64 { return int64(x>>1) ^ -int64(x&1) }
