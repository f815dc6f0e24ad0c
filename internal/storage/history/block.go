package history

import (
	"encoding/binary"
	"fmt"
)

const (
	// maxBlockCells balances a block's header, about 11 bytes, against the time to rewrite it.
	maxBlockCells = 24
	// maxBlockBytes bounds a block's body. Real blocks take a third of it.
	maxBlockBytes = 240

	countBits     = 5
	exponentOrder = 3 // Golomb orders of the grid's two numbers
	mantissaOrder = 1
	orderBits     = 3
)

// block is a run of cells of one width on one grid, still encoded.
type block struct {
	bytes      []byte // all of it
	body       []byte
	resolution resolution
	first      int64 // the index of its first cell
}

func (b block) startMs() int64 { return b.first * b.resolution.widthMs() }
func (b block) count() int     { return int(b.body[0] & (1<<countBits - 1)) }

// isFlat reports whether the block has several slots that hardly differ, going by how few bits they take.
func (b block) isFlat() bool {
	const headerBytes = 9
	return b.count() >= smallBlockCells && len(b.body) <= headerBytes+b.count()/2
}

// splitBlock splits off the first block of a non-empty run of them.
func splitBlock(blocks []byte) (b block, rest []byte, err error) {
	position, n := binary.Uvarint(blocks[1:])
	end := 1 + n + int(blocks[0])
	b.resolution, b.first = resolution(position&15), int64(position>>4)
	if n <= 0 || blocks[0] == 0 || blocks[0] > maxBlockBytes || end > len(blocks) || b.resolution > maxResolution || b.first > maxTimeMs {
		return block{}, nil, fmt.Errorf("%w: bad block header with %d bytes left", ErrCorrupt, len(blocks))
	}
	b.bytes, b.body = blocks[:end], blocks[1+n:end]
	return b, blocks[end:], nil
}

// The columns of a cell: small numbers from which its six can be rebuilt.
const (
	meanColumn     = iota // mean, less expected or else the mean before
	maxColumn             // max less mean
	minColumn             // mean less min
	expectedColumn        // the change in expected
	upperColumn           // the change in upper less expected
	lowerColumn           // the change in expected less lower
	columns

	unbandedColumns = expectedColumn
)

func countColumns(f flags) int {
	if f&banded == 0 {
		return unbandedColumns
	}
	return columns
}
