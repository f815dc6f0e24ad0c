package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/inherit"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// rulesActivation is the arrival time of the first batch that this process evaluated under a rule set.
type rulesActivation struct {
	set     *rules.Set
	sinceMs int64
}

// activationClock tracks the current rulesActivation. Its zero value is ready for use.
type activationClock struct {
	current atomic.Pointer[rulesActivation]
}

func (c *activationClock) getActivationMs(set *rules.Set, nowMs int64) int64 {
	activation := c.current.Load()
	if activation == nil || activation.set != set {
		activation = &rulesActivation{set, nowMs}
		c.current.Store(activation)
	}
	return activation.sinceMs
}

// inheritingEditor is an evaluation in passes. The first evaluates the existing series and defers the
// new ones. Later passes run only if there are any, and evaluate those from their donors' models.
type inheritingEditor struct {
	*evaluation
	activationMs int64
	deferred     map[int]*newSeries // by slot
	isLaterPass  bool
	entries      []seriesstore.DonorEntry // due in the donor index
	donor        *detect.Series           // decoding buffer
}

// newSeries is a series that waits for its donor, which is nil if its group has none.
type newSeries struct {
	group   series.Key
	birthMs int64
	donor   *encodedDonor
}

// runWithInheritance runs the admitted batch, and applies inherit-model if a rule sets it.
func (run *evaluation) runWithInheritance(ctx context.Context, clock *activationClock) error {
	set := run.engine.GetRules()
	if !set.HasInheritance() {
		return run.batch.Run(ctx, run)
	}
	editor := &inheritingEditor{evaluation: run, activationMs: clock.getActivationMs(set, run.outcome.ArrivalMs)}
	if err := editor.runPass(ctx); err != nil || len(editor.deferred) == 0 {
		return err
	}
	editor.isLaterPass, editor.donor = true, new(detect.Series)
	for _, wave := range splitWaves(editor.deferred) {
		if editor.deferred = wave; len(wave) == 0 {
			continue
		}
		if err := run.engine.loadDonors(ctx, wave); err != nil {
			return err
		}
		if err := editor.runPass(ctx); err != nil {
			return err
		}
	}
	return nil
}

// splitWaves separates the series that start first in their group from the others, because a batch that
// replays history may hold the whole life of a donor. Series that start within minDonorLead are simultaneous.
func splitWaves(deferred map[int]*newSeries) [2]map[int]*newSeries {
	const minDonorLead = time.Minute
	firstBirthMs := map[series.Key]int64{}
	for _, s := range deferred {
		if firstMs, exists := firstBirthMs[s.group]; !exists || s.birthMs < firstMs {
			firstBirthMs[s.group] = s.birthMs
		}
	}
	waves := [2]map[int]*newSeries{{}, {}}
	for slot, s := range deferred {
		if s.birthMs-firstBirthMs[s.group] < minDonorLead.Milliseconds() {
			waves[0][slot] = s
		} else {
			waves[1][slot] = s
		}
	}
	return waves
}

func (e *inheritingEditor) runPass(ctx context.Context) error {
	e.entries = e.entries[:0]
	if err := e.batch.Run(ctx, e); err != nil || len(e.entries) == 0 {
		return err
	}
	return e.engine.records.WriteDonors(ctx, e.entries)
}

// Edit implements seriesstore.Editor.
func (e *inheritingEditor) Edit(slot int, record *seriesstore.Record) seriesstore.Step {
	first := e.work[slot].first
	point, rule, isNew := &e.outcome.Points[first], e.steps[first].rule, record.Condition != seriesstore.Valid
	switch {
	case e.isLaterPass && e.deferred[slot] == nil:
		return seriesstore.Keep
	case len(rule.InheritIgnoring) == 0:
		return e.evaluation.Edit(slot, record)
	case isNew && !e.isLaterPass:
		if e.deferred == nil {
			e.deferred = map[int]*newSeries{}
		}
		group, _ := inherit.SplitKey(point.Key, rule.InheritIgnoring)
		e.deferred[slot] = &newSeries{group: group, birthMs: point.TimeMs}
		return seriesstore.Keep
	}

	wasLearning := record.Detector.IsLearning()
	previousMs, _, _ := record.Detector.GetLastPoint()
	isRuleNew := !isNew && record.ArrivedMs < e.activationMs
	if isNew && e.deferred[slot].donor.decode(e.donor) && inherit.CopyModel(&record.Detector, e.donor, rule) {
		wasLearning, previousMs = false, point.TimeMs
	}
	step := e.evaluation.Edit(slot, record)
	if step == seriesstore.Save && !record.Detector.IsLearning() && (wasLearning || isRuleNew || isDonorRefreshDue(point.Key, previousMs, &record.Detector)) {
		e.entries = append(e.entries, newDonorEntry(point.Key, rule))
	}
	return step
}

// isDonorRefreshDue is true once per refresh interval for a series with no alert, at an offset that depends on its metric.
func isDonorRefreshDue(key series.Key, previousMs int64, state *detect.Series) bool {
	intervalMs := seriesstore.DonorRefreshInterval.Milliseconds()
	offsetMs := int64(xxhash.Sum64String(key.Metric)>>1) % intervalMs
	lastMs, _, verdict := state.GetLastPoint()
	return (previousMs+offsetMs)/intervalMs != (lastMs+offsetMs)/intervalMs && !verdict.Alert
}

func newDonorEntry(key series.Key, rule *series.Rule) seriesstore.DonorEntry {
	group, member := inherit.SplitKey(key, rule.InheritIgnoring)
	return seriesstore.DonorEntry{Group: group, Member: member}
}
