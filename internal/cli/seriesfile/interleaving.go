package seriesfile

import (
	"fmt"

	"github.com/anomalyd/anomalyd/internal/series"
)

// interleaving detects that the rows of one Series belong to several, which differ in an unused column.
type interleaving struct {
	rowCount       int
	lastMs, stepMs int64
	// Of the rows whose unused cells differ from the previous row's, collisions have no later time,
	// and alternations have an irregular step. Recurrences are the alternations back to firstHash.
	collisionCount, alternationCount, recurrenceCount int
	lastHash, firstHash                               uint64
}

// checkSingleSeries observes a row in delivery order, and fails if its series is several interleaved ones.
func checkSingleSeries(row *pendingRow) error {
	if row.TimeMs == series.Missing {
		return nil
	}
	state := &row.Series.interleaving
	if state.observeRow(row); row.unusedHash == 0 || !state.isInterleaved() {
		return nil
	}
	var names []string
	for _, index := range row.Series.table.unused {
		names = append(names, row.Series.table.name(index))
	}
	return fmt.Errorf("line %d: the rows seem to be of several series, which differ in %s: "+
		"pass --label-column for each column that identifies a series, or else --ignore-column", row.position, formatNames(names))
}

func (s *interleaving) observeRow(row *pendingRow) {
	differs := row.unusedHash != 0 && s.lastHash != 0 && row.unusedHash != s.lastHash
	switch s.rowCount++; {
	case s.rowCount == 1:
		s.lastMs, s.lastHash, s.firstHash = row.TimeMs, row.unusedHash, row.unusedHash
	case row.TimeMs > s.lastMs:
		if differs && row.TimeMs-s.lastMs != s.stepMs {
			if s.alternationCount++; row.unusedHash == s.firstHash {
				s.recurrenceCount++
			}
		}
		s.lastMs, s.stepMs, s.lastHash = row.TimeMs, row.TimeMs-s.lastMs, row.unusedHash
	case differs:
		s.collisionCount++
	}
}

// isInterleaved reports whether times collide more often than occasional duplicates would,
// or nearly all rows alternate at irregular steps.
func (s *interleaving) isInterleaved() bool {
	const maxCollisionRatio, maxCollisions, maxAlternationRatio, minRecurrences = 0.1, 100, 0.9, 10
	return s.collisionCount > maxCollisions || float64(s.collisionCount) > maxCollisionRatio*float64(s.rowCount) ||
		s.recurrenceCount >= minRecurrences && float64(s.alternationCount) > maxAlternationRatio*float64(s.rowCount)
}
