package history

import (
	"encoding/binary"
	"math"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// A tail is full when its closed slots exceed softClosedBytes and it has taken flushPoints
	// since the last flush, or when they exceed hardClosedBytes.
	softClosedBytes = 40
	flushPoints     = 60
	hardClosedBytes = 272
	// maxBlocksBytes bounds the blocks of a tail: those of one that is not yet full, and one more.
	maxBlocksBytes = hardClosedBytes + 1 + binary.MaxVarintLen64 + maxBlockBytes
	// MaxTailBytes bounds an encoded tail.
	MaxTailBytes = maxHeadBytes + maxDetailsBytes + maxBlocksBytes

	// trimDetailsBytes is the size under which records before the last hour are not worth finding and dropping.
	trimDetailsBytes = 24

	// tailBlockCells is small because the last block is rewritten whenever a slot closes.
	tailBlockCells = 8

	// A series has a slot for each point up to perPointSlotCount points. A step under a minute
	// then has the next width up to steadyStatePointCount points.
	perPointSlotCount     = 120
	steadyStatePointCount = math.MaxUint8
)

// Tail is the newest part of a history. Its zero value is that of a new series, and it may be copied.
type Tail struct {
	open       cell // the slot in progress
	detail     detail
	lastMs     int64
	resolution resolution // the open slot's width
	step       resolution // follows the time between points
	// numberBytes is how many high bytes of each float64 in open are kept.
	numberBytes uint8
	// Counts of points, which saturate at 255: ever, since the last flush, and in the open slot.
	age, unflushedCount, openPointCount uint8

	// closed holds the blocks, and after them the detail records.
	blocksLength, detailsLength int
	closed                      [maxBlocksBytes + maxDetailsBytes]byte
}

// blocks returns the slots closed since the last flush.
func (t *Tail) blocks() []byte { return t.closed[:t.blocksLength] }

// details returns the detail records of the last cells in blocks.
func (t *Tail) details() []byte { return t.closed[t.blocksLength:][:t.detailsLength] }

// Reset makes t the tail of a new series.
func (t *Tail) Reset() {
	t.open, t.detail, t.lastMs = cell{}, detail{}, 0
	t.resolution, t.step, t.numberBytes, t.age, t.openPointCount = 0, 0, 0, 0, 0
	t.clearClosedSlots()
}

func (t *Tail) clearClosedSlots() {
	t.blocksLength, t.detailsLength, t.unflushedCount = 0, 0, 0
}

// IsFull reports whether the tail should be flushed before a point at this time is added.
func (t *Tail) IsFull(timeMs int64) bool {
	size := t.blocksLength + t.detailsLength
	if size > hardClosedBytes {
		return t.closesSlot(timeMs)
	}
	// Just after a slot has closed, so that the flush takes that slot too.
	return size > softClosedBytes && t.unflushedCount >= flushPoints && t.openPointCount == 1 && timeMs > t.lastMs
}

func (t *Tail) closesSlot(timeMs int64) bool {
	return timeMs >= (t.open.index+1)*t.resolution.widthMs()
}

// Add records a point that was taken. A point with no observed value, or out of order, is ignored.
func (t *Tail) Add(timeMs int64, v *series.Verdict) {
	if math.IsNaN(v.Observed) || timeMs < t.lastMs || timeMs > maxTimeMs {
		return
	}
	gapMs, previousStep := timeMs-t.lastMs, t.step
	switch t.age {
	case 0:
		t.open.index = timeMs / t.resolution.widthMs()
	case 1: // The second point gives the step, and so the width of the first slot.
		t.step = findResolution(gapMs)
		t.resolution, previousStep = t.step, t.step
		t.open.index = t.lastMs / t.resolution.widthMs()
	default:
		t.step = t.step.moveToward(gapMs)
	}
	var point cell
	point.setPoint(v)
	if t.age > 0 && !t.closesSlot(timeMs) {
		previousMin, previousMax := t.open.min, t.open.max
		if (t.open.flags^point.flags)&banded != 0 {
			t.detail = detail{} // it cannot tell which points had a band
		}
		t.open.mergeCell(&point, 1/(float64(t.openPointCount)+1))
		t.numberBytes = max(t.numberBytes, point.getNumberBytes(t.step))
		t.open.roundNumbers(t.numberBytes)
		t.detail.rescale(previousMin, previousMax, &t.open)
	} else {
		t.openSlot(timeMs, &point, min(t.step, previousStep)) // one long gap is an outage, not a new step
	}
	t.detail.addPoint(timeMs-t.open.index*detailSlotMs, gapMs, &point, &t.open)
	t.lastMs = timeMs
	t.age, t.unflushedCount, t.openPointCount = incrementSaturating(t.age), incrementSaturating(t.unflushedCount), incrementSaturating(t.openPointCount)
}

func incrementSaturating(n uint8) uint8 { return max(n, n+1) }

// openSlot closes the slot in progress, if any, and starts the next with a point.
func (t *Tail) openSlot(timeMs int64, point *cell, step resolution) {
	closedEndMs := (t.open.index + 1) * t.resolution.widthMs()
	if t.age > 0 {
		t.closeSlot()
		// A wider slot starts at its boundary, or it would contain the narrow ones before it.
		if next := t.getTargetResolution(step); next != t.resolution && timeMs-timeMs%next.widthMs() >= closedEndMs {
			t.resolution = next
		}
	}
	width := t.resolution.widthMs()
	t.open, t.detail, t.numberBytes = *point, detail{}, point.getNumberBytes(t.step)
	t.open.index, t.openPointCount = timeMs/width, 0
	t.open.roundNumbers(t.numberBytes)
	if t.open.index*width > closedEndMs && timeMs-t.lastMs < width+width/2 {
		t.open.flags |= bridged
	}
	if t.resolution == detailResolution && step < detailResolution {
		t.detail.start(step)
	}
}

func (t *Tail) getTargetResolution(step resolution) resolution {
	switch {
	case t.age < perPointSlotCount:
		return step
	case t.age < steadyStatePointCount && step < minuteResolution:
		return step + 1
	}
	return resolutions[step].steadyState
}

// closeSlot moves the open slot into the last block, or a new one. The slot is lost if the blocks
// are corrupt, which Flush and Read report, or if the tail was left full.
func (t *Tail) closeSlot() {
	var detailsBuffer [maxDetailsBytes + maxRecordBytes]byte
	details := append(detailsBuffer[:0], t.details()...)
	if t.blocksLength > hardClosedBytes {
		return
	}
	cellCount, err := t.appendOpenCell()
	if err != nil {
		return
	}
	if t.resolution != detailResolution {
		details = nil
	} else if details = t.detail.appendRecord(details); cellCount > maxDetailRecords && len(details) > trimDetailsBytes || len(details) > maxDetailsBytes {
		details = keepLastRecords(details, maxDetailRecords)
	}
	t.detailsLength = copy(t.closed[t.blocksLength:], details)
}

// appendOpenCell adds the open slot to the blocks, overwriting the details, and returns their number of cells.
func (t *Tail) appendOpenCell() (cellCount int, err error) {
	var (
		coder blockCoder
		last  block
	)
	for rest := t.blocks(); len(rest) > 0; cellCount += last.count() {
		if last, rest, err = splitBlock(rest); err != nil {
			return 0, err
		}
	}
	if last.bytes == nil || last.resolution != t.resolution || last.count() >= tailBlockCells {
		t.blocksLength = len(coder.encode(t.blocks(), t.resolution, []cell{t.open}))
		return cellCount + 1, nil
	}
	kept := t.closed[:t.blocksLength-len(last.bytes)]
	// The Golomb orders of a block of one row do not suit further rows.
	if appender := (blockAppender{coder: &coder}); last.count() > 1 && appender.seekRow(last, last.count()) {
		if extended, ok := appender.appendCells(kept, []cell{t.open}); ok {
			t.blocksLength = len(extended)
			return cellCount + 1, nil
		}
	}
	cells, err := coder.decode(make([]cell, 0, tailBlockCells), last)
	if err != nil || cells[len(cells)-1].index >= t.open.index {
		return 0, ErrCorrupt
	}
	t.blocksLength = len(coder.encode(kept, t.resolution, append(cells, t.open)))
	return cellCount + 1, nil
}
