package history

import (
	"errors"
	"slices"
)

const (
	// MaxArchiveBytes bounds an archive. A mature one stays just under it.
	MaxArchiveBytes = 456
	// evictCellCount is how many slots an archive evicts at a time: a day's, at the last resolution.
	evictCellCount = 4
	// evictedBit is set beside the version once an archive has evicted slots: it has no room for older ones.
	evictedBit = 0x80
	// smallBlockCells is the size under which a flushed block is joined to the next, to save a header.
	smallBlockCells = 6
)

// Flusher is the scratch space for flushing tails. Its zero value is ready.
type Flusher struct {
	blocks []block
	arena  []byte // the blocks written during this flush
	cells  []cell
	source []cell // the cells of the block that is being rewritten
	coder  blockCoder
	// details is the detail records of the last cells in blocks.
	details []byte
	// evicted is the archive's evictedBit.
	evicted bool
}

// Flush moves the tail's closed slots into the archive, which is empty for a new series, and appends
// the result to dst. The tail changes, and must be stored with the new archive. After an error,
// flush into an empty archive: that empties the tail even if the fault was its own.
func (f *Flusher) Flush(dst, archive []byte, t *Tail) ([]byte, error) {
	err := f.load(archive, t)
	if err == nil {
		dst, err = f.finish(dst, t.lastMs)
	}
	if err == nil || len(archive) == 0 {
		t.clearClosedSlots()
	}
	return dst, err
}

// Backfill is Flush that also takes in an imported history, for the time before the live one begins.
// Doing it again with the same import changes nothing.
func (f *Flusher) Backfill(dst, archive []byte, t *Tail, importedArchive []byte, imported *Tail) ([]byte, error) {
	if t.age == 0 {
		*t = *imported
		return f.Flush(dst, importedArchive, t)
	}
	var older Flusher
	if err := errors.Join(f.load(archive, t), older.load(importedArchive, imported)); err != nil {
		return dst, err
	}
	if imported.age > 0 && !f.evicted {
		older.replace(len(older.blocks), len(older.blocks), imported.resolution, []cell{imported.open})
		beginMs := t.open.index * t.resolution.widthMs()
		for _, b := range f.blocks {
			beginMs = min(beginMs, b.startMs())
		}
		if err := older.truncateAt(beginMs); err != nil {
			return dst, err
		}
		f.blocks = slices.Insert(f.blocks, 0, older.blocks...)
	}
	dst, err := f.finish(dst, t.lastMs)
	if err == nil {
		t.clearClosedSlots()
	}
	return dst, err
}

// load lists the blocks of an archive and of its tail.
func (f *Flusher) load(archive []byte, t *Tail) error {
	f.blocks, f.arena = f.blocks[:0], f.arena[:0]
	details, archived, err := splitArchive(archive)
	if err != nil {
		return err
	}
	f.evicted = len(archive) > 0 && archive[0]&evictedBit != 0
	tailCellCount := 0
	for part, rest := range [][]byte{archived, t.blocks()} {
		for fromTail := part == 1; len(rest) > 0; {
			var b block
			if b, rest, err = splitBlock(rest); err != nil {
				return err
			}
			f.blocks = append(f.blocks, b)
			if fromTail {
				tailCellCount += b.count()
			}
			if i := len(f.blocks) - 1; fromTail && i > 0 && f.blocks[i-1].resolution == b.resolution && f.blocks[i-1].count() < smallBlockCells {
				if err := f.rewrite(i, b.resolution); err != nil {
					return err
				}
			}
		}
	}
	if countRecords(t.details()) < tailCellCount { // a cell without a record separates the two runs
		details = nil
	}
	f.details = keepLastRecords(append(append(f.details[:0], details...), t.details()...), maxDetailRecords)
	return nil
}

// truncateAt drops the slots that start at or after a time.
func (f *Flusher) truncateAt(timeMs int64) error {
	f.blocks = slices.DeleteFunc(f.blocks, func(b block) bool { return b.startMs() >= timeMs })
	if len(f.blocks) == 0 {
		return nil
	}
	i := len(f.blocks) - 1
	r := f.blocks[i].resolution
	cells, err := f.coder.decode(nil, f.blocks[i])
	if err != nil {
		return err
	}
	f.replace(i, i+1, r, slices.DeleteFunc(cells, func(c cell) bool { return c.index*r.widthMs() >= timeMs }))
	return nil
}

// finish downsamples and evicts slots until the blocks are within their ages and the budget, and appends them as an archive.
func (f *Flusher) finish(dst []byte, nowMs int64) (_ []byte, err error) {
	for err == nil && len(f.blocks) > 0 {
		i, due := f.selectBlockToShrink(nowMs)
		if !due {
			break
		}
		if r := f.blocks[i].resolution; r < maxDownsampled {
			err = f.rewrite(i, r+1)
		} else {
			err = f.evictOldest()
		}
	}
	if err != nil || len(f.blocks) == 0 && !f.evicted {
		return dst, err
	}
	header := byte(version)
	if f.evicted {
		header |= evictedBit
	}
	f.dropOrphanedDetails()
	dst = append(append(dst, header, byte(len(f.details))), f.details...)
	for i := range f.blocks {
		dst = append(dst, f.blocks[i].bytes...)
	}
	return dst, nil
}

// selectBlockToShrink returns the block with the highest ratio of age to retention, and whether it must shrink.
// A flat block loses nothing by downsampling, so it is due at its retention whatever the budget,
// as is one that can only be evicted.
func (f *Flusher) selectBlockToShrink(nowMs int64) (chosen int, due bool) {
	maxAgeRatio := 0.0
	for i := range f.blocks {
		b := &f.blocks[i]
		var ageMs int64 // of its oldest slot if that is to be evicted, else of its newest
		if b.resolution >= maxDownsampled {
			ageMs = nowMs - b.startMs() - evictCellCount*b.resolution.widthMs()
		} else if i+1 < len(f.blocks) {
			ageMs = nowMs - f.blocks[i+1].startMs()
		}
		if ageMs < hour && b.resolution >= minuteResolution {
			continue // the hour view needs it
		}
		ageRatio := float64(ageMs) / float64(resolutions[b.resolution].retentionMs)
		if ageRatio > 1 && (b.isFlat() && b.resolution < maxDownsampled || b.resolution >= maxDownsampled && i == 0) {
			return i, true
		}
		if ageRatio > maxAgeRatio {
			chosen, maxAgeRatio = i, ageRatio
		}
	}
	return chosen, f.size() > MaxArchiveBytes
}

// dropOrphanedDetails drops the records of cells that were downsampled or evicted.
func (f *Flusher) dropOrphanedDetails() {
	cellCount := 0
	for i := len(f.blocks) - 1; i >= 0 && f.blocks[i].resolution == detailResolution; i-- {
		cellCount += f.blocks[i].count()
	}
	if cellCount < maxDetailRecords {
		f.details = keepLastRecords(f.details, cellCount)
	}
}

func (f *Flusher) size() int {
	size := 2 + len(f.details)
	for i := range f.blocks {
		size += len(f.blocks[i].bytes)
	}
	return size
}

// evictOldest drops the oldest slots, with the parts of them that later blocks hold.
func (f *Flusher) evictOldest() (err error) {
	endMs := f.blocks[0].startMs() + evictCellCount*f.blocks[0].resolution.widthMs()
	for len(f.blocks) > 0 && f.blocks[0].startMs() < endMs {
		r := f.blocks[0].resolution
		if f.cells, err = f.coder.decode(f.cells[:0], f.blocks[0]); err != nil {
			return err
		}
		f.replace(0, 1, r, slices.DeleteFunc(f.cells, func(c cell) bool { return c.index*r.widthMs() < endMs }))
	}
	f.evicted = true
	return nil
}

// rewrite gives block i a width no less than its own, and joins it to the block before if that has
// the same width and some room.
func (f *Flusher) rewrite(i int, to resolution) (err error) {
	from := i
	if i > 0 && f.blocks[i-1].resolution == to && f.blocks[i-1].count() < maxBlockCells {
		from--
	}
	if f.source, err = f.coder.decode(f.source[:0], f.blocks[i]); err != nil {
		return err
	}
	ratio := to.widthMs() / f.blocks[i].resolution.widthMs()
	f.cells = f.cells[:0]
	if from < i {
		if f.joinInPlace(from, ratio) {
			return nil
		}
		if f.cells, err = f.coder.decode(f.cells[:0], f.blocks[from]); err != nil {
			return err
		}
	}
	f.cells = appendDownsampled(f.cells, f.source, ratio)
	f.replace(from, i+1, to, f.cells)
	return nil
}

// joinInPlace replaces blocks i and i+1 by block i extended with f.source, and reports whether it could.
// Only the last cell of block i is decoded, since the first of f.source may belong to it.
func (f *Flusher) joinInPlace(i int, ratio int64) bool {
	b, appender := f.blocks[i], blockAppender{coder: &f.coder}
	if b.count() < smallBlockCells || !appender.seekRow(b, b.count()-1) {
		return false
	}
	f.cells = appendDownsampled(append(f.cells, appender.peekCell()), f.source, ratio)
	start := len(f.arena)
	arena, ok := appender.appendCells(f.arena, f.cells)
	if ok {
		f.arena = arena
		f.blocks[i], _, _ = splitBlock(arena[start:])
		f.blocks = slices.Delete(f.blocks, i+1, i+2)
	}
	return ok
}

// appendDownsampled appends the source cells at ratio times their width. The first may merge into the last of dst.
func appendDownsampled(dst, source []cell, ratio int64) []cell {
	mergedCount := int64(0) // source cells in the last of dst; 0 while that is not from source
	for _, c := range source {
		index, offset := c.index/ratio, c.index%ratio
		if len(dst) > 0 && index <= dst[len(dst)-1].index {
			if mergedCount == 0 {
				mergedCount = max(offset, 1)
			}
			mergedCount++
			dst[len(dst)-1].mergeCell(&c, 1/float64(mergedCount))
			continue
		}
		if c.index = index; ratio > 1 {
			c.flags &^= bridged
		}
		dst, mergedCount = append(dst, c), 1
	}
	return dst
}

// replace encodes the cells as the replacement of blocks[from:to].
func (f *Flusher) replace(from, to int, r resolution, cells []cell) {
	f.blocks = slices.Delete(f.blocks, from, to)
	for part := range slices.Chunk(cells, maxBlockCells) {
		start := len(f.arena)
		f.arena = f.coder.encode(f.arena, r, part)
		b, _, _ := splitBlock(f.arena[start:])
		f.blocks = slices.Insert(f.blocks, from, b)
		from++
	}
}
