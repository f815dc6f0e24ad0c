package history

import "math/bits"

// maxExcessBits is how much longer than its column's Golomb order an appended number may be.
const maxExcessBits = 4

// blockAppender adds rows to an encoded block, on the block's own grid and Golomb orders.
// That is several times faster than decoding and encoding the block.
type blockAppender struct {
	coder     *blockCoder
	block     block
	header    blockHeader
	predictor predictor
	rowCount  int // before the position
}

// seekRow positions the appender after the first rowCount rows of b, and reports whether they are valid.
func (a *blockAppender) seekRow(b block, rowCount int) bool {
	var (
		row [columns]uint64
		err error
	)
	if a.predictor, err = a.coder.readHeader(b, &a.header); err != nil {
		return false
	}
	a.block, a.rowCount = b, rowCount
	for range rowCount {
		a.coder.readRow(&a.predictor, &row, &a.header.orders)
	}
	return a.coder.bits.position <= 8*uint(len(b.body))
}

// peekCell returns the cell at the position.
func (a *blockAppender) peekCell() (c cell) {
	p, position := a.predictor, a.coder.bits.position
	a.coder.readCell(&p, &a.header, &c)
	a.coder.bits.position = position
	return c
}

// appendCells appends the block to dst, with the cells instead of any rows after the position.
// It reports false, and leaves dst unchanged, if the block's grid or orders do not suit the cells.
func (a *blockAppender) appendCells(dst []byte, cells []cell) (extended []byte, ok bool) {
	g, required := a.header.grid, fitGrid(cells)
	if a.rowCount+len(cells) > maxBlockCells || g.exponent > required.exponent+1 || g.exponent+g.mantissa < required.exponent+required.mantissa-1 {
		return dst, false
	}
	w := &a.coder.bits
	w.pending = uint64(w.bytes[w.position/8]) & (1<<(w.position%8) - 1)
	for i := range cells {
		var row [columns]uint64
		c := &cells[i]
		if !(c.upper > c.lower) || c.index < a.predictor.nextIndex { // without a band, only all cells give the grid
			return dst, false
		}
		a.predictor.fillRow(&row, c, g)
		for column, x := range row {
			if order := a.header.orders[column]; x != 0 && (order == 0 || bits.Len64(x) > int(order)+maxExcessBits) {
				return dst, false
			}
		}
		if a.coder.writeRow(&a.predictor, &row, c, &a.header.orders); w.position > 8*maxBlockBytes {
			return dst, false
		}
	}
	w.bytes[0] = w.bytes[0]>>countBits<<countBits | byte(a.rowCount+len(cells))
	return a.coder.appendBlock(dst, a.block.first, a.block.resolution), true
}
