package history

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// blockCoder is the scratch space for encoding and decoding blocks.
type blockCoder struct {
	bits bitBuffer
}

// encode appends a block of 1 to maxBlockCells cells, whose indexes rise.
func (bc *blockCoder) encode(dst []byte, r resolution, cells []cell) []byte {
	g := fitGrid(cells)
	if r >= coarseGridResolution && !isConstant(cells) {
		g = grid{g.exponent + 1, g.mantissa - 1}.clamped()
	}
	// Only cells of very different magnitudes overflow. On the coarsest grid, none do.
	for coarser := 1; !bc.write(cells, g); coarser *= 2 {
		g = grid{g.exponent + coarser, g.mantissa - coarser}.clamped()
	}
	return bc.appendBlock(dst, cells[0].index, r)
}

// appendBlock appends the block whose body is in the bit buffer.
func (bc *blockCoder) appendBlock(dst []byte, firstIndex int64, r resolution) []byte {
	size := (bc.bits.position + 7) / 8
	dst = binary.AppendUvarint(append(dst, byte(size)), uint64(firstIndex)<<4|uint64(r))
	return append(dst, bc.bits.bytes[:size]...)
}

// isConstant reports whether all cells hold one value.
func isConstant(cells []cell) bool {
	for i := range cells {
		if cells[i].min != cells[0].min || cells[i].max != cells[0].min {
			return false
		}
	}
	return true
}

// blockHeader is the start of a block's body, after the number of cells.
type blockHeader struct {
	grid grid
	// orders has each column's Golomb order plus one, or 0 if all of the column is zero.
	orders [columns]uint
}

// predictor is the state against which a row is coded. Its numbers are codes on the block's grid.
type predictor struct {
	level, upperWidth, lowerWidth int64
	nextIndex                     int64
	flags                         flags // of a cell that has no flags of its own
}

// write fills the bit buffer with a block's body, and reports whether it fits.
func (bc *blockCoder) write(cells []cell, g grid) bool {
	base := g.code(cells[0].mean)
	p := predictor{level: base, nextIndex: cells[0].index, flags: banded}
	var (
		rows    [maxBlockCells][columns]uint64
		lengths [columns]int
	)
	for i := range cells {
		p.fillRow(&rows[i], &cells[i], g)
		for column, x := range rows[i] {
			lengths[column] += bits.Len64(x)
		}
	}
	w := &bc.bits
	w.position, w.pending = 0, 0
	w.putBits(uint64(len(cells)), countBits)
	w.putNumber(zigzag(int64(g.exponent)), exponentOrder)
	w.putNumber(uint64(g.mantissa-minMantissa), mantissaOrder)
	w.putNumber(zigzag(base), uint(g.mantissa))
	var orders [columns]uint
	for column, length := range lengths {
		if length > 0 {
			// The best order is a little under the mean length.
			orders[column] = uint(min(max((4*length+len(cells))/(4*len(cells)), 1), 1<<orderBits-1))
		}
		w.putBits(uint64(orders[column]), orderBits)
	}
	for i := range cells {
		bc.writeRow(&p, &rows[i], &cells[i], &orders)
	}
	return w.position <= 8*maxBlockBytes
}

// fillRow sets row to the columns of c, and advances the predictor's numbers.
func (p *predictor) fillRow(row *[columns]uint64, c *cell, g grid) {
	low, high := g.code(c.min), g.code(c.max)
	mean := min(max(g.code(c.mean), low), high)
	if c.flags&banded == 0 {
		*row = [columns]uint64{meanColumn: zigzag(mean - p.level)}
		p.level = mean
	} else {
		lower, upper := g.code(c.lower), g.code(c.upper)
		expected := min(max(g.code(c.expected), lower), upper)
		// Rounding keeps order, but may put an anomaly on its bound.
		if c.flags&above != 0 {
			high = max(high, upper+1)
		}
		if c.flags&below != 0 {
			low = min(low, lower-1)
		}
		row[meanColumn] = zigzag(mean - expected)
		row[expectedColumn] = zigzag(expected - p.level)
		row[upperColumn] = zigzag(upper - expected - p.upperWidth)
		row[lowerColumn] = zigzag(expected - lower - p.lowerWidth)
		p.level, p.upperWidth, p.lowerWidth = expected, upper-expected, expected-lower
	}
	row[maxColumn], row[minColumn] = uint64(high-mean), uint64(mean-low)
}

// writeRow writes a cell's flags and columns, and advances the predictor's index and flags.
func (bc *blockCoder) writeRow(p *predictor, row *[columns]uint64, c *cell, orders *[columns]uint) {
	w := &bc.bits
	if c.index == p.nextIndex && c.flags == p.flags {
		w.putBits(0, 1)
	} else {
		w.putBits(uint64(c.flags)<<1|1, flagBits+1)
		w.putNumber(uint64(c.index-p.nextIndex), 0)
	}
	p.nextIndex, p.flags = c.index+1, c.flags&banded
	w.putNumbers(row, orders[:countColumns(c.flags)])
}

// readHeader loads a block into the bit buffer, and reads up to its first row.
func (bc *blockCoder) readHeader(b block, header *blockHeader) (predictor, error) {
	r := &bc.bits
	copy(r.bytes[:], b.body)
	r.position = countBits
	g := grid{int(unzigzag(r.readNumber(exponentOrder))), int(r.readNumber(mantissaOrder)) + minMantissa}
	if g != g.clamped() || b.count() == 0 || b.count() > maxBlockCells {
		return predictor{}, fmt.Errorf("%w: block of %d slots on grid %v", ErrCorrupt, b.count(), g)
	}
	level := unzigzag(r.readNumber(uint(g.mantissa)))
	header.grid = g
	packedOrders := uint(r.readBits(columns * orderBits))
	for column := range header.orders {
		header.orders[column] = packedOrders >> (column * orderBits) & (1<<orderBits - 1)
	}
	return predictor{level: level, nextIndex: b.first, flags: banded}, nil
}

// readRow reads the next row, advances the predictor past it, and returns its flags and the code of its mean.
func (bc *blockCoder) readRow(p *predictor, row *[columns]uint64, orders *[columns]uint) (f flags, mean int64) {
	r := &bc.bits
	if f = p.flags; r.readBits(1) != 0 {
		f = flags(r.readBits(flagBits))
		p.nextIndex += int64(min(r.readNumber(0), maxTimeMs))
	}
	p.nextIndex, p.flags = p.nextIndex+1, f&banded
	*row = [columns]uint64{}
	r.readNumbers(row, orders[:countColumns(f)])
	p.level += unzigzag(row[expectedColumn])
	p.upperWidth += unzigzag(row[upperColumn])
	p.lowerWidth += unzigzag(row[lowerColumn])
	mean = p.level + unzigzag(row[meanColumn])
	if f&banded == 0 {
		p.level = mean
	}
	return f, mean
}

// readCell reads the next row into c, which must be zero.
func (bc *blockCoder) readCell(p *predictor, header *blockHeader, c *cell) {
	var row [columns]uint64
	f, mean := bc.readRow(p, &row, &header.orders)
	g := header.grid
	if c.index, c.flags = p.nextIndex-1, f; f&banded != 0 {
		c.expected, c.lower, c.upper = g.value(p.level), g.value(p.level-p.lowerWidth), g.value(p.level+p.upperWidth)
	}
	c.min, c.max, c.mean = g.value(mean-int64(row[minColumn])), g.value(mean+int64(row[maxColumn])), g.value(mean)
}

// decode appends the cells of a block.
func (bc *blockCoder) decode(dst []cell, b block) ([]cell, error) {
	var header blockHeader
	p, err := bc.readHeader(b, &header)
	if err != nil {
		return nil, err
	}
	maxIndex := maxTimeMs / b.resolution.widthMs()
	for range b.count() {
		dst = append(dst, cell{})
		c := &dst[len(dst)-1]
		bc.readCell(&p, &header, c)
		if c.index > maxIndex || c.min > c.max || c.lower > c.upper {
			return nil, fmt.Errorf("%w: invalid slot at index %d", ErrCorrupt, c.index)
		}
	}
	if size := int(bc.bits.position+7) / 8; size != len(b.body) {
		return nil, fmt.Errorf("%w: block of %d bytes holds %d", ErrCorrupt, len(b.body), size)
	}
	return dst, nil
}
