package engine

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

const (
	// MaxBatchPoints is what adapters allow in one request.
	MaxBatchPoints = 100_000
	// pointsPerWrite splits a larger batch, to bound its memory and how long it holds the store.
	pointsPerWrite = 10_000
	none           = -1
)

// reasonUnwritten marks, for the hooks, the points of a failed batch that may not have been stored.
const reasonUnwritten series.Reason = "the store failed"

// Evaluate scores the points in order and learns from them, filling in one verdict for each.
// It may rewrite the points as the rules say, and keeps no reference to them. After an error
// the verdicts are undefined; some points may have been stored, and sending all again is safe.
func (e *Engine) Evaluate(ctx context.Context, points []series.Point, verdicts []series.Verdict) error {
	start := time.Now()
	err := e.merger.evaluate(ctx, points, verdicts)
	e.metrics.batchSeconds.Observe(time.Since(start).Seconds())
	return err
}

func (e *Engine) runBatch(ctx context.Context, points []series.Point, verdicts []series.Verdict) (err error) {
	run := e.evaluations.Get().(*evaluation)
	run.arena = run.arena[:0]
	for from := 0; from < len(points) && err == nil; from += pointsPerWrite {
		to := min(from+pointsPerWrite, len(points))
		err = run.evaluate(ctx, points[from:to], verdicts[from:to])
	}
	run.outcome.Points, run.outcome.Verdicts = nil, nil
	if len(run.arena) > 0 {
		run.arena = make([]byte, 0, len(run.arena)) // the caller's points refer to the old one
	}
	e.evaluations.Put(run)
	return err
}

// evaluation is the work on one batch, and the memory that is reused for the next.
type evaluation struct {
	engine  *Engine
	batch   *seriesstore.Batch
	outcome Outcome
	arena   []byte // labels that a rule rewrote

	work  []seriesWork // by slot
	steps []pointStep  // by point

	trace                  alertTrace
	updates, stagedUpdates []AlertUpdate
	episodes               episodeRecorder
}

// seriesWork is one series' part of a batch.
type seriesWork struct {
	first, last int32 // points
	update      int32 // index in updates from the last Edit, or none
}

type pointStep struct {
	rule *series.Rule
	slot int32 // or none, if the point goes no further
	next int32 // the series' next point, or none
}

func (run *evaluation) evaluate(ctx context.Context, points []series.Point, verdicts []series.Verdict) error {
	run.outcome = Outcome{ArrivalMs: time.Now().UnixMilli(), Points: points, Verdicts: verdicts, Tallies: run.outcome.Tallies[:0]}
	run.admitPoints()
	hooks := &run.engine.Hooks
	var err error
	if hooks.Maintenance != nil {
		err = hooks.Maintenance(ctx, points)
	}
	if err == nil {
		run.episodes.reset(hooks.LogEpisodes, run.outcome.ArrivalMs)
		err = run.runWithInheritance(ctx, &run.engine.activation)
	}
	if err == nil {
		err = run.episodes.flush(ctx)
	}
	if err != nil {
		run.outcome.StoreFailed = ctx.Err() == nil
		for i, step := range run.steps {
			if step.slot == none || !run.batch.IsWritten(int(step.slot)) {
				verdicts[i] = series.NewEmptyVerdict(series.StatusRefused, reasonUnwritten)
			}
		}
	}
	run.observeCommits()
	run.countPoints()
	run.engine.metrics.observe(&run.outcome, run.batch.Stats)
	for _, hook := range hooks.AfterWrite {
		hook(&run.outcome)
	}
	return err
}

// admitPoints checks each point, finds its rule, and chains it to the others of its series.
func (run *evaluation) admitPoints() {
	set, points, nowMs := run.engine.GetRules(), run.outcome.Points, run.outcome.ArrivalMs
	run.batch.Reset(nowMs)
	run.work, run.steps, run.updates = run.work[:0], run.steps[:0], run.updates[:0]
	for i := range int32(len(points)) {
		points[i].ArrivalMs = nowMs
		rule, status, reason := set.Admit(&points[i], nowMs, &run.arena)
		if rule == nil {
			run.outcome.Verdicts[i] = series.NewEmptyVerdict(status, reason)
			run.steps = append(run.steps, pointStep{slot: none})
			continue
		}
		slot := run.batch.Add(points[i].Key)
		run.steps = append(run.steps, pointStep{rule: rule, slot: int32(slot), next: none})
		if slot == len(run.work) {
			run.work = append(run.work, seriesWork{first: i, last: i, update: none})
		} else {
			work := &run.work[slot]
			run.steps[work.last].next, work.last = i, i
		}
	}
}

// Edit implements seriesstore.Editor: it evaluates the series' points.
func (run *evaluation) Edit(slot int, record *seriesstore.Record) seriesstore.Step {
	work, step, hasLatePoint := &run.work[slot], seriesstore.Keep, false
	run.trace.reset(&record.Detector)
	run.episodes.beginSeries(slot, record)
	for i := work.first; i != none; i = run.steps[i].next {
		point, rule, verdict := &run.outcome.Points[i], run.steps[i].rule, &run.outcome.Verdicts[i]
		needsCold := record.NeedsCold(&point.Sample, rule)
		if needsCold && !record.HasCold() {
			return seriesstore.LoadCold
		}
		if record.EvaluatePoint(&point.Sample, rule, needsCold, verdict) {
			if step = seriesstore.Save; run.trace.isFiring || verdict.Alert {
				run.trace.addPoint(&record.Detector, &point.Sample, verdict)
			}
		}
		hasLatePoint = hasLatePoint || verdict.Status == series.StatusLate
		run.episodes.addPoint(point, rule, verdict)
	}

	work.update = none
	rule := run.steps[work.last].rule
	if run.engine.Hooks.Alerts == nil || !run.trace.isFiring && len(run.trace.points) == 0 && rule.SilenceAfter == 0 {
		return step
	}
	if hasLatePoint {
		step = seriesstore.Save // updates only the arrival time, so that the series is neither silent nor stale
	}
	if step == seriesstore.Save {
		work.update = int32(len(run.updates))
		run.updates = append(run.updates, AlertUpdate{Key: run.outcome.Points[work.first].Key, Rule: rule, PreviousArrivalMs: record.ArrivedMs, ArrivalMs: run.outcome.ArrivalMs})
		run.emitAlertEvent(&run.updates[work.update], record)
	}
	return step
}

// Refuse implements seriesstore.Editor.
func (run *evaluation) Refuse(slot int, reason series.Reason) {
	for i := run.work[slot].first; i != none; i = run.steps[i].next {
		run.outcome.Verdicts[i] = series.NewEmptyVerdict(series.StatusRefused, reason)
	}
}

// BeforeWrite implements seriesstore.Editor.
func (run *evaluation) BeforeWrite(ctx context.Context, slots []int) error {
	if err := run.episodes.flush(ctx); err != nil {
		return err
	}
	return run.observeBeforeWrite(ctx, slots)
}

func (run *evaluation) countPoints() {
	outcome := &run.outcome
	var tally *Tally
	for i := range outcome.Verdicts {
		verdict := &outcome.Verdicts[i]
		if !verdict.Status.IsAccepted() {
			continue
		}
		if resource := outcome.Points[i].Key.Resource; tally == nil || tally.Resource != resource {
			outcome.Tallies = append(outcome.Tallies, Tally{Resource: resource})
			tally = &outcome.Tallies[len(outcome.Tallies)-1]
		}
		tally.Points++
		if verdict.Anomaly {
			tally.Anomalies++
		}
		if verdict.Opened {
			tally.Alerts++
		}
	}
}
