package seriesfile

import (
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Order selects the order in which rows are delivered.
type Order string

const (
	// OrderAuto keeps the input's order, unless the input is unordered as orderStats defines it.
	OrderAuto Order = ""
	// OrderTime buffers all rows and sorts them by time.
	OrderTime Order = "time"
	// OrderInput never buffers or sorts.
	OrderInput Order = "input"
)

const (
	// A series is unordered if more than toleratedLateRows, and more than one row in rowsPerLateRow, are
	// older than an earlier row. Fewer are swaps and resends, which a service would also see.
	toleratedLateRows, rowsPerLateRow = 2, 20
	// An input is newest first if its series step backward this many times as often as forward.
	backwardPerForward = 10
	// maxStartLag is how far a series' first row may be behind the newest row, under Options.NeedsGlobalOrder.
	maxStartLag = time.Minute
)

// UnorderedError is returned after all rows were delivered, if the input turned out to be unordered
// only after streaming had begun.
type UnorderedError struct{ LateCount int }

func (e *UnorderedError) Error() string {
	return fmt.Sprintf("the input is not in time order (late rows: %d), and its first rows were already replayed: "+
		"pass --order time to sort it, or --order input to accept that", e.LateCount)
}

// orderStats measures how far a sequence of rows is from time order.
type orderStats struct {
	lateCount, forwardCount, backwardCount int
	unorderedSeriesCount                   int
	// hasLaggingSeries is set if a series starts more than maxStartLag before the newest row so far.
	hasLaggingSeries bool
	hasRows          bool
	maxMs            int64
}

// seriesOrder is the per-series state of orderStats.
type seriesOrder struct {
	rowCount, lateCount int
	// stepMs is the last positive difference between consecutive rows.
	previousMs, maxMs, stepMs int64
}

func (o *seriesOrder) isUnordered() bool {
	return exceedsLateLimit(o.lateCount, o.rowCount)
}

func exceedsLateLimit(lateCount, rowCount int) bool {
	return lateCount > toleratedLateRows && lateCount*rowsPerLateRow > rowCount
}

// observeRow converts the row's time from the zone's wall clock if necessary, and counts it.
func (s *orderStats) observeRow(row *pendingRow, zone *time.Location) {
	if row.TimeMs == series.Missing {
		return
	}
	o := &row.Series.order
	if row.wallMs != series.Missing && zone != time.UTC {
		row.TimeMs = convertWallClock(row.wallMs, zone, o)
	}
	if o.isUnordered() {
		s.unorderedSeriesCount--
	}
	switch {
	case o.rowCount == 0:
		o.maxMs = row.TimeMs
		s.hasLaggingSeries = s.hasLaggingSeries || s.hasRows && row.TimeMs < s.maxMs-maxStartLag.Milliseconds()
	case row.TimeMs > o.previousMs:
		s.forwardCount, o.stepMs = s.forwardCount+1, row.TimeMs-o.previousMs
	case row.TimeMs < o.previousMs:
		s.backwardCount++
	}
	if row.TimeMs < o.maxMs {
		s.lateCount, o.lateCount = s.lateCount+1, o.lateCount+1
	}
	o.rowCount, o.previousMs, o.maxMs = o.rowCount+1, row.TimeMs, max(o.maxMs, row.TimeMs)
	if !s.hasRows || row.TimeMs > s.maxMs {
		s.hasRows, s.maxMs = true, row.TimeMs
	}
	if o.isUnordered() {
		s.unorderedSeriesCount++
	}
}

func (s *orderStats) isNewestFirst() bool {
	return s.backwardCount > 0 && s.backwardCount >= s.forwardCount*backwardPerForward
}

// convertWallClock returns the Unix time of a wall-clock time. When daylight saving time ends, a wall-clock
// time occurs twice: the result is then the one nearer to the series' previous time plus its step.
func convertWallClock(wallMs int64, zone *time.Location, o *seriesOrder) int64 {
	const dayMs = 24 * 60 * 60 * 1000
	getOffsetMs := func(timeMs int64) int64 {
		_, seconds := time.UnixMilli(timeMs).In(zone).Zone()
		return int64(seconds) * 1000
	}
	first, second := wallMs-getOffsetMs(wallMs-dayMs), wallMs-getOffsetMs(wallMs+dayMs)
	switch expectedMs := o.previousMs + o.stepMs; {
	case first == second, second+getOffsetMs(second) != wallMs:
		return first
	case first+getOffsetMs(first) != wallMs, o.rowCount > 0 && expectedMs-first > second-expectedMs:
		return second
	}
	return first
}
