package seriesfile

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	batchRows = 1024
	// Ordered input starts to stream after probeRows rows (7 MB), or once reads have blocked for probeTimeout in total.
	probeRows    = 128 * batchRows
	probeTimeout = time.Second
)

// pendingRow is a row that has been parsed but not delivered.
type pendingRow struct {
	Row
	position int // the line or record number
	// wallMs is the time as written if that has no zone, or else series.Missing.
	wallMs int64
	// unusedHash is the hash of the row's unused cells, or 0 if it has none.
	unusedHash uint64
}

func newPendingRow(parsed timestamp, position int) pendingRow {
	row := pendingRow{TimeMs: parsed.ms, position: position, wallMs: series.Missing}
	if parsed.isWallClock {
		row.wallMs = parsed.ms
	}
	return row
}

// sequencer buffers the first rows to find out whether the input is in time order. If so it then streams;
// otherwise it buffers all rows and sorts them.
type sequencer struct {
	options *Options
	emit    func([]Row) error // nil in a scanner
	// isSampling is set in a scanner that parses one line in sampleStride, and stops at the first step backward.
	isSampling bool

	stats       orderStats
	isStreaming bool
	mustSort    bool
	blockedFor  time.Duration
	buffer      [][]pendingRow // in blocks of batchRows, so that growth copies nothing
	bufferCount int
	batch       []Row
}

func (s *sequencer) add(row pendingRow) error {
	if row.Series.skipped {
		return nil
	}
	s.stats.observeRow(&row, s.options.Zone)
	if s.isSampling && row.TimeMs != series.Missing && row.TimeMs < s.stats.maxMs {
		return errNotMonotonic
	}
	if s.isStreaming {
		return s.deliver(&row)
	}
	if s.bufferCount%batchRows == 0 {
		s.buffer = append(s.buffer, make([]pendingRow, 0, batchRows))
	}
	s.buffer[len(s.buffer)-1] = append(s.buffer[len(s.buffer)-1], row)
	if s.bufferCount++; s.bufferCount < probeRows {
		return nil
	}
	return s.streamIfOrdered()
}

// requireSort is for a format whose rows have no defined order. It has no effect once streaming has begun.
func (s *sequencer) requireSort() {
	s.mustSort = s.mustSort || !s.isStreaming
}

func (s *sequencer) needsSort() bool {
	return s.stats.unorderedSeriesCount > 0 || s.needsSortOverall()
}

// needsSortOverall is needsSort without the test of each series.
func (s *sequencer) needsSortOverall() bool {
	return s.mustSort || s.stats.isNewestFirst() || s.options.NeedsGlobalOrder && s.stats.hasLaggingSeries
}

// handleProbeTimeout starts to stream a pipe that may never end, unless its rows are unordered as a whole.
// One unordered series does not count, because it could delay all others forever.
func (s *sequencer) handleProbeTimeout() error {
	if s.options.Reopen != nil || s.mustSort {
		return nil
	}
	if s.needsSortOverall() || exceedsLateLimit(s.stats.lateCount, s.bufferCount) {
		s.options.Note("the input is not in time order, so it is read to its end and sorted; --order input streams it")
		return nil
	}
	s.isStreaming = true
	return cmp.Or(s.deliverBuffer(s.listIndexes()), s.flush())
}

// streamIfOrdered delivers the buffer and switches to streaming, unless the input is known to need sorting.
func (s *sequencer) streamIfOrdered() error {
	if s.needsSort() {
		return nil
	}
	if s.options.Reopen != nil {
		if s.mustSort = scanForDisorder(*s.options); s.mustSort {
			return nil
		}
	}
	s.isStreaming = true
	return s.deliverBuffer(s.listIndexes())
}

// readInput reads from input. It first delivers the pending batch, because the read may block.
func (s *sequencer) readInput(input io.Reader, p []byte) (int, error) {
	if err := s.flush(); err != nil {
		return 0, err
	}
	if s.isStreaming || s.bufferCount == 0 {
		return input.Read(p)
	}
	// The callback has exclusive access to s, because this goroutine waits for it before it returns.
	result, start := make(chan error, 1), time.Now()
	timer := time.AfterFunc(probeTimeout-s.blockedFor, func() { result <- s.handleProbeTimeout() })
	n, err := input.Read(p)
	if !timer.Stop() {
		err = cmp.Or(<-result, err)
	}
	s.blockedFor += time.Since(start)
	return n, err
}

func (s *sequencer) getRow(index int) *pendingRow {
	return &s.buffer[index/batchRows][index%batchRows]
}

func (s *sequencer) listIndexes() []int {
	indexes := make([]int, s.bufferCount)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func (s *sequencer) deliverBuffer(indexes []int) error {
	for _, index := range indexes {
		if err := s.deliver(s.getRow(index)); err != nil {
			return err
		}
	}
	s.buffer, s.bufferCount = nil, 0
	return nil
}

// finish delivers the remaining rows.
func (s *sequencer) finish() error {
	indexes, isSorted := s.listIndexes(), !s.isStreaming && s.needsSort()
	if isSorted {
		s.sortByTime(indexes)
	}
	if err := cmp.Or(s.deliverBuffer(indexes), s.flush()); err != nil || isSorted || s.options.Order == OrderInput {
		return err
	}
	if s.needsSort() {
		return &UnorderedError{s.stats.lateCount}
	}
	if s.stats.lateCount > 0 {
		s.options.Note(fmt.Sprintf("late rows, older than an earlier row of their series: %d; --order time sorts them", s.stats.lateCount))
	}
	return nil
}

// sortByTime sorts the indexes of the buffered rows. Rows with equal times keep their order.
func (s *sequencer) sortByTime(indexes []int) {
	if s.stats.isNewestFirst() {
		s.reverseRecords(indexes)
		if s.stats.lateCount == 0 && !s.needsSort() {
			return
		}
	}
	type sortKey struct {
		timeMs int64
		rank   int
	}
	keys := make([]sortKey, len(indexes))
	for rank, index := range indexes {
		keys[rank] = sortKey{s.getRow(index).TimeMs, rank}
	}
	slices.SortFunc(keys, func(a, b sortKey) int { return cmp.Or(cmp.Compare(a.timeMs, b.timeMs), a.rank-b.rank) })
	for i := range keys {
		keys[i].rank = indexes[keys[i].rank]
	}
	for i, key := range keys {
		indexes[i] = key.rank
	}
}

// reverseRecords reverses the lines, keeps the values of each in column order, and observes the rows again,
// because an ambiguous wall-clock time is resolved by the row before it.
func (s *sequencer) reverseRecords(indexes []int) {
	for start, end := 0, 0; start < len(indexes); start = end {
		for ; end < len(indexes) && s.getRow(end).position == s.getRow(start).position; end++ {
			s.getRow(end).Series.order = seriesOrder{}
		}
		slices.Reverse(indexes[start:end])
	}
	slices.Reverse(indexes)
	s.stats = orderStats{}
	for _, index := range indexes {
		s.stats.observeRow(s.getRow(index), s.options.Zone)
	}
}

func (s *sequencer) deliver(row *pendingRow) error {
	if s.emit == nil {
		return nil
	}
	if err := checkSingleSeries(row); err != nil {
		return err
	}
	if s.batch == nil {
		s.batch = make([]Row, 0, batchRows)
	}
	if s.batch = append(s.batch, row.Row); len(s.batch) == batchRows {
		return s.flush()
	}
	return nil
}

func (s *sequencer) flush() error {
	batch := s.batch
	if s.batch = nil; len(batch) == 0 {
		return nil
	}
	return s.emit(batch)
}
