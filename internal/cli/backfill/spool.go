package backfill

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// spoolBytes is the memory limit of a part. A part of a selector stays below it.
	spoolBytes = 32 << 20
	// minExtentBytes for each series raises that limit, so that the extents grow more slowly than the rows.
	minExtentBytes = 512
	// sampleBytes is a time, a value and a count.
	sampleBytes = 3 * 8
)

// spool groups rows by series, in a temporary file above spoolBytes. A history is complete only at the end of the input.
type spool struct {
	byKey         map[series.Key]*history
	histories     []*history
	bufferedBytes int
	file          *os.File
	fileBytes     int64
}

type history struct {
	key     series.Key
	isMean  bool
	extents []extent
	buffer  []byte // follows the extents
}

type extent struct{ offset, size int64 }

type sample struct {
	timeMs       int64
	value, count float64
}

func (s *spool) addRows(rows []seriesfile.Row) error {
	var last *seriesfile.Series
	var h *history
	for _, row := range rows {
		if row.TimeMs == series.Missing || math.IsNaN(row.Value) {
			continue
		}
		if row.Series != last {
			if last, h = row.Series, s.byKey[row.Series.Key]; h == nil {
				h = &history{key: last.Key, isMean: last.Kind == series.KindMean}
				s.byKey[h.key], s.histories = h, append(s.histories, h)
			}
		}
		for _, word := range [...]uint64{uint64(row.TimeMs), math.Float64bits(row.Value), math.Float64bits(row.Count)} {
			h.buffer = binary.NativeEndian.AppendUint64(h.buffer, word)
		}
		s.bufferedBytes += sampleBytes
	}
	if s.bufferedBytes < max(spoolBytes, minExtentBytes*len(s.histories)) {
		return nil
	}
	if err := s.spillToFile(); err != nil {
		return fmt.Errorf("sorting the rows by series; TMPDIR names the directory of its temporary file: %w", err)
	}
	return nil
}

func (s *spool) spillToFile() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "anomalyd-backfill"); err != nil {
			return err
		}
		// An unlinked file is freed when the process exits, even after a crash.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for _, h := range s.histories {
		if len(h.buffer) == 0 {
			continue
		}
		if _, err := s.file.Write(h.buffer); err != nil {
			return err
		}
		h.extents = append(h.extents, extent{s.fileBytes, int64(len(h.buffer))})
		s.fileBytes, h.buffer = s.fileBytes+int64(len(h.buffer)), nil
	}
	s.bufferedBytes = 0
	return nil
}

// readSamples returns a history in the order of its rows. It is safe for concurrent use.
func (s *spool) readSamples(h *history) (samples []sample, err error) {
	decode := func(encoded []byte) {
		samples = slices.Grow(samples, len(encoded)/sampleBytes)
		for b := range slices.Chunk(encoded, sampleBytes) {
			word := binary.NativeEndian.Uint64
			samples = append(samples, sample{int64(word(b)), math.Float64frombits(word(b[8:])), math.Float64frombits(word(b[16:]))})
		}
	}
	for _, e := range h.extents {
		encoded := make([]byte, e.size)
		if _, err := s.file.ReadAt(encoded, e.offset); err != nil {
			return nil, err
		}
		decode(encoded)
	}
	decode(h.buffer)
	return samples, nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}
