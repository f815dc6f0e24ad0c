package model

import (
	"fmt"
	"unsafe"

	"github.com/anomalyd/anomalyd/internal/compress"
	"github.com/anomalyd/anomalyd/internal/model/period"
)

// GetHotBytes returns the memory of the hot part, which is its stored form.
func (h *Hot) GetHotBytes() []byte { return compress.Bytes(h)[:unsafe.Offsetof(h.end)] }

// CheckHot returns an error if a decoded hot part has an index out of range.
func (h *Hot) CheckHot() error {
	if b := &h.block; int(b.cellIndex) >= len(cellMinutes) || b.cellCount > maxCells || b.openCell >= max(b.cellCount, 1) {
		return fmt.Errorf("block has openCell=%d, cellCount=%d, cellIndex=%d", b.openCell, b.cellCount, b.cellIndex)
	}
	return nil
}

// getFixedParts returns the memory of the cold part, less its arrays.
func (c *cold) getFixedParts() [9][]byte {
	return [...][]byte{
		c.day.runs[:], c.cycle.runs[:maxCycleSlots/runsPerByte], c.week.runs[:maxWeekSlots/runsPerByte],
		compress.Bytes(&c.coldState), compress.Bytes(&c.day.profileState), compress.Bytes(&c.cycle.profileState),
		compress.Bytes(&c.week.weekState), compress.Bytes(&c.search.searchState), compress.Bytes(&c.events),
	}
}

func (c *cold) getArrays() [6]compress.Array {
	day, cycle := c.day.slotCount, c.cycle.slotCount
	return [...]compress.Array{
		{Values: c.day.means[:day]}, {Values: c.day.spreads[:day]}, {Values: c.cycle.means[:cycle]}, {Values: c.cycle.spreads[:cycle]},
		{Values: c.week.deviations[:c.week.slotCount]}, {Values: c.search.history[:c.search.binCount]},
	}
}

// AppendCold appends the cold part.
func (m *Model) AppendCold(dst []byte) []byte {
	for _, part := range m.cold.getFixedParts() {
		dst = compress.AppendSparse(dst, part)
	}
	arrays := m.cold.getArrays()
	return m.packer.Append(dst, arrays[:])
}

// DecodeCold restores the cold part. After an error it is undefined.
func (m *Model) DecodeCold(b []byte) error {
	c := &m.cold
	for _, part := range c.getFixedParts() {
		rest, ok := compress.CutSparse(part, b)
		if !ok {
			return fmt.Errorf("%d remaining bytes do not hold a field of %d bytes", len(b), len(part))
		}
		b = rest
	}
	day, cycle, week := c.day.slotCount, c.cycle.slotCount, c.week.slotCount
	switch {
	case day == 0 || day > maxDaySlots || week == 0 || week > maxWeekSlots || cycle > maxCycleSlots || cycle > 0 && c.phase.periodMs == 0:
		return fmt.Errorf("slot counts are day=%d, week=%d, cycle=%d, with periodMs=%d", day, week, cycle, c.phase.periodMs)
	case uint32(c.day.open.index) >= day || uint32(c.week.open.index) >= week || uint32(c.cycle.open.index) >= max(cycle, 1):
		return fmt.Errorf("open slots are day=%d, week=%d, cycle=%d", c.day.open.index, c.week.open.index, c.cycle.open.index)
	case !c.clock.isValid():
		return fmt.Errorf("clock has offsetSeconds=%d, shiftSeconds=%d", c.clock.offsetSeconds, c.clock.shiftSeconds)
	case c.search.binCount >= period.MaxHistory || c.search.isCoarse > 1:
		return fmt.Errorf("search has binCount=%d, isCoarse=%d", c.search.binCount, c.search.isCoarse)
	}
	arrays := c.getArrays()
	return m.packer.Decode(b, arrays[:])
}

// GetRawColdSize returns the size of the cold part in bytes, with its arrays as plain float16.
func (m *Model) GetRawColdSize() (size int) {
	for _, part := range m.cold.getFixedParts() {
		size += len(part)
	}
	for _, array := range m.cold.getArrays() {
		size += 2 * len(array.Values)
	}
	return size
}
