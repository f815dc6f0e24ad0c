package engine

import (
	"context"
	"slices"

	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// EpisodeLog stores a batch's parts of episodes as the entry with this id, replacing any earlier one. An error fails the batch.
type EpisodeLog func(ctx context.Context, id kv.Token, parts []incident.Episode) error

// episodeRecorder writes a batch's parts of episodes ahead of the series' state, so that no crash loses one.
// If a series is evaluated again after a conflict, it corrects the entry.
type episodeRecorder struct {
	log       EpisodeLog
	arrivalMs int64
	id        kv.Token // Absent until the entry is first written
	isDirty   bool
	// partsBySlot has the result of each series' last evaluation, if it is not empty.
	partsBySlot map[int][]incident.Episode

	// The series that is being evaluated.
	slot   int
	cursor incident.Cursor
	parts  []incident.Episode
}

// reset starts a batch. log may be nil.
func (r *episodeRecorder) reset(log EpisodeLog, arrivalMs int64) {
	*r = episodeRecorder{log: log, arrivalMs: arrivalMs}
}

// beginSeries discards the result of the slot's previous evaluation. It precedes the slot's addPoint calls.
func (r *episodeRecorder) beginSeries(slot int, record *seriesstore.Record) {
	if r.log == nil {
		return
	}
	if r.partsBySlot[slot] != nil {
		delete(r.partsBySlot, slot)
		r.isDirty = true
	}
	timeMs, _, verdict := record.Detector.GetLastPoint()
	r.slot, r.cursor, r.parts = slot, incident.NewCursor(timeMs, &verdict), nil
}

func (r *episodeRecorder) addPoint(point *series.Point, rule *series.Rule, verdict *series.Verdict) {
	if r.log == nil {
		return
	}
	if r.parts = r.cursor.Advance(r.parts, point, rule, verdict, r.arrivalMs); r.parts != nil {
		if r.partsBySlot == nil {
			r.partsBySlot = map[int][]incident.Episode{}
		}
		r.partsBySlot[r.slot], r.isDirty = r.parts, true
	}
}

// flush writes the entry if it has changed. It is called before each commit, and after the last.
func (r *episodeRecorder) flush(ctx context.Context) error {
	if !r.isDirty || r.id == kv.Absent && len(r.partsBySlot) == 0 {
		return nil
	}
	if r.id == kv.Absent {
		r.id = kv.NewToken()
	}
	parts := slices.Grow([]incident.Episode(nil), len(r.partsBySlot))
	for _, seriesParts := range r.partsBySlot {
		parts = append(parts, seriesParts...)
	}
	r.isDirty = false
	return r.log(ctx, r.id, parts)
}
