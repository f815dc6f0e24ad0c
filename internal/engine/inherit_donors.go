package engine

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/inherit"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// encodedDonor is a donor's detector state. It stays encoded because a batch may need thousands.
type encodedDonor struct {
	hot, cold []byte
}

// decode reports whether there is a donor, and state now holds it.
func (d *encodedDonor) decode(state *detect.Series) bool {
	return d != nil && d.hot != nil && state.DecodeHot(d.hot) == nil && state.DecodeCold(d.cold) == nil
}

// loadDonors sets the donor of each new series whose group has a mature member.
// The number of round trips does not depend on the number of series.
func (e *Engine) loadDonors(ctx context.Context, pending map[int]*newSeries) error {
	var groups []series.Key
	byGroup := map[series.Key][]*newSeries{}
	for _, s := range pending {
		if byGroup[s.group] == nil {
			groups = append(groups, s.group)
		}
		byGroup[s.group] = append(byGroup[s.group], s)
	}
	members, err := e.records.ReadDonors(ctx, groups)
	if err != nil {
		return err
	}
	var keys []series.Key
	for i, group := range groups {
		for j, member := range members[i] {
			members[i][j] = inherit.JoinKey(group, member)
		}
		keys = append(keys, members[i]...)
	}

	candidates := make(map[series.Key]inherit.Candidate, len(keys))
	err = e.visitRecords(ctx, keys, false, func(key series.Key, record *seriesstore.Record) {
		candidates[key] = inherit.NewCandidate(&record.Detector)
	})
	if err != nil {
		return err
	}

	donors := map[series.Key]*encodedDonor{}
	keys = keys[:0]
	for i, group := range groups {
		for _, s := range byGroup[group] {
			var best series.Key
			for _, key := range members[i] {
				if candidates[key].IsBetterThan(candidates[best], s.birthMs) {
					best = key
				}
			}
			if candidates[best].IsMature && donors[best] == nil {
				donors[best], keys = &encodedDonor{}, append(keys, best)
			}
			s.donor = donors[best]
		}
	}
	return e.visitRecords(ctx, keys, true, func(key series.Key, record *seriesstore.Record) {
		donors[key].hot, donors[key].cold = record.Detector.AppendHot(nil), record.Detector.AppendCold(nil)
	})
}

// visitRecords calls visit for each of the keys that has a valid record. It writes nothing.
func (e *Engine) visitRecords(ctx context.Context, keys []series.Key, needsCold bool, visit func(series.Key, *seriesstore.Record)) error {
	run := e.evaluations.Get().(*evaluation)
	defer e.evaluations.Put(run)
	run.batch.Reset(time.Now().UnixMilli())
	bySlot := make([]series.Key, len(keys))
	for _, key := range keys {
		bySlot[run.batch.Add(key)] = key
	}
	return run.batch.Run(ctx, &editor{edit: func(slot int, record *seriesstore.Record) seriesstore.Step {
		if record.Condition != seriesstore.Valid {
			return seriesstore.Keep
		}
		if needsCold && !record.HasCold() {
			return seriesstore.LoadCold
		}
		visit(bySlot[slot], record)
		return seriesstore.Keep
	}})
}
