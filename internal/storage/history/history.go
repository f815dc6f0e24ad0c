// Package history keeps what a series' chart needs in a few hundred bytes: values, bands, anomalies
// and alerts, by the minute for the last hour and downsampled for up to two weeks.
//
// It is stored in two byte strings. The tail is small and is rewritten for every point. The archive is
// rewritten when the tail is flushed into it. docs/format-history.md has both layouts.
package history

import (
	"errors"
	"fmt"
	"math"

	"github.com/anomalyd/anomalyd/internal/series"
)

// ErrCorrupt is wrapped by every error about bytes that this package cannot have written.
var ErrCorrupt = errors.New("chart history is corrupt")

// The first byte of a tail and of an archive. Version 1 has no detail records, and is only read.
const (
	version1 = 1
	version  = 2
)

// Slot aggregates the points from StartMs to just before StartMs+WidthMs.
type Slot struct {
	StartMs, WidthMs int64
	Min, Max, Mean   float64
	// Band spans the bands of the slot's points, or is NaN if none had one. On a side that a point
	// breached, it is that point's bound, so an anomalous slot reaches outside it.
	series.Band
	// Anomaly and Alert are set if they were for any of the slot's points.
	Anomaly, Alert bool
}

// Read returns the whole history, oldest first. Slots never overlap, and the time between two that
// do not touch had no points.
func Read(archive []byte, t *Tail) ([]Slot, error) {
	archivedDetails, archivedBlocks, err := splitArchive(archive)
	if err != nil {
		return nil, err
	}
	var line timeline
	if err := errors.Join(line.addBlocks(archivedBlocks, archivedDetails), line.addBlocks(t.blocks(), t.details())); err != nil {
		return nil, err
	}
	if t.age > 0 {
		open := newTimedCell(t.open, t.resolution)
		open.detail = t.detail
		line.addCell(open)
	}
	return line.buildSlots(), nil
}

// splitArchive returns an archive's detail records and its blocks.
func splitArchive(archive []byte) (details, blocks []byte, err error) {
	if len(archive) == 0 {
		return nil, nil, nil
	}
	switch archiveVersion := archive[0] &^ evictedBit; {
	case archiveVersion == version1:
		return nil, archive[1:], nil
	case archiveVersion != version || len(archive) < 2 || len(archive) < 2+int(archive[1]) || archive[1] > maxDetailsBytes:
		return nil, nil, fmt.Errorf("%w: archive of %d bytes, version %d", ErrCorrupt, len(archive), archiveVersion)
	}
	end := 2 + int(archive[1])
	return archive[2:end], archive[end:], nil
}

// timeline is cells of different widths in order of time.
type timeline []timedCell

type timedCell struct {
	cell
	startMs, endMs int64
	detail         detail
}

func newTimedCell(c cell, r resolution) timedCell {
	return timedCell{cell: c, startMs: c.index * r.widthMs(), endMs: (c.index + 1) * r.widthMs()}
}

// addBlocks appends the cells of encoded blocks. The detail records belong to the last of them, one each.
func (l *timeline) addBlocks(blocks, details []byte) (err error) {
	var (
		coder blockCoder
		buf   [maxBlockCells]cell
		added []timedCell
	)
	for len(blocks) > 0 {
		var b block
		if b, blocks, err = splitBlock(blocks); err != nil {
			return err
		}
		cells, err := coder.decode(buf[:0], b)
		if err != nil {
			return err
		}
		for _, c := range cells {
			added = append(added, newTimedCell(c, b.resolution))
		}
	}
	firstDetailed := len(added) - countRecords(details)
	for i, c := range added {
		if i >= firstDetailed {
			size := getRecordSize(details)
			c.detail, details = decodeRecord(details[:size]), details[size:]
		}
		l.addCell(c)
	}
	return nil
}

// addCell appends a cell. Where the width changes, a wide cell may contain narrow ones, and is merged with them.
func (l *timeline) addCell(next timedCell) {
	for len(*l) > 0 && (*l)[len(*l)-1].endMs > next.startMs {
		last := (*l)[len(*l)-1]
		*l = (*l)[:len(*l)-1]
		share := float64(next.endMs-next.startMs) / float64(next.endMs-next.startMs+last.endMs-last.startMs)
		last.mergeCell(&next.cell, share)
		next = timedCell{cell: last.cell, startMs: min(last.startMs, next.startMs), endMs: max(last.endMs, next.endMs)}
	}
	*l = append(*l, next)
}

func (l timeline) buildSlots() []Slot {
	var cells []timedCell
	for _, c := range l {
		c.separateAnomalyFromBound()
		cells = c.appendSubSlots(cells)
	}
	slots := make([]Slot, len(cells))
	for i, c := range cells {
		if i > 0 && c.flags&bridged != 0 {
			c.startMs = max(cells[i-1].endMs, c.startMs-(c.endMs-c.startMs))
		}
		band := series.Band{Expected: min(max(c.expected, c.lower), c.upper), Lower: c.lower, Upper: c.upper}
		if c.flags&banded == 0 {
			band = series.Band{Expected: math.NaN(), Lower: math.NaN(), Upper: math.NaN()}
		}
		slots[i] = Slot{
			StartMs: c.startMs, WidthMs: c.endMs - c.startMs,
			Min: c.min, Max: c.max, Mean: min(max(c.mean, c.min), c.max), Band: band,
			Anomaly: c.flags&(above|below) != 0, Alert: c.flags&alerting != 0,
		}
	}
	return slots
}

// separateAnomalyFromBound moves an anomalous extreme that rounding put on its bound just outside it.
func (c *cell) separateAnomalyFromBound() {
	if c.flags&above != 0 && c.max <= c.upper {
		c.max = math.Nextafter(c.upper, math.MaxFloat64)
	}
	if c.flags&below != 0 && c.min >= c.lower {
		c.min = math.Nextafter(c.lower, -math.MaxFloat64)
	}
}
