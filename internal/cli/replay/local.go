package replay

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/inherit"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// maxDecoded is how many series stay decoded. A decoded one is many times the size of its encoding.
	maxDecoded = 2048
	// rowsPerWorker is about 1 ms of work, which amortizes the start of a goroutine.
	rowsPerWorker = 2048
	endOfChain    = -1
)

// NewLocalEvaluator returns an Evaluator that applies the rules and the detector as the service would, with no store.
func NewLocalEvaluator(set *rules.Set, now func() time.Time) Evaluator {
	e := &localEvaluator{rules: set, byKey: map[series.Key]*seriesState{}, donorsByGroup: map[series.Key][]*seriesState{}, workers: make([]worker, runtime.GOMAXPROCS(0))}
	return func(results []Result, rows []seriesfile.Row) error {
		e.nowMs = now().UnixMilli()
		for len(rows) > 0 {
			// A new series inherits from the state that all earlier rows leave, so a batch is split before it.
			if err := e.inheritModel(&rows[0]); err != nil {
				return err
			}
			e.results, e.rows = results, rows
			count := e.linkRows()
			if err := e.evaluateChains(); err != nil {
				return err
			}
			results, rows = results[count:], rows[count:]
		}
		return nil
	}
}

// localEvaluator evaluates a batch series by series, so that each is decoded once, on several goroutines.
type localEvaluator struct {
	rules   *rules.Set
	inputs  []input // by the index of the input's series
	byKey   map[series.Key]*seriesState
	workers []worker
	// donorsByGroup holds the mature series whose rule sets inherit-model.
	donorsByGroup map[series.Key][]*seriesState

	// The current batch.
	rows        []seriesfile.Row
	results     []Result
	nowMs       int64
	batchSeries []*seriesState
	next        []int32 // by row: the next of its series
}

// input is one of the input's series, after admission.
type input struct {
	*seriesState
	source uint32
	kind   series.Kind
	// status and reason are set if the rules rejected it.
	status series.Status
	reason series.Reason
}

func (in *input) newPoint(row *seriesfile.Row) series.Point {
	return series.Point{Key: in.Key, Sample: series.Sample{TimeMs: row.TimeMs, Value: row.Value, Count: row.Count, Source: in.source, Kind: in.kind}}
}

// seriesState is a series with its detector state.
type seriesState struct {
	Series
	state       *detect.Series // or nil, if it is kept encoded
	hot, cold   []byte
	first, last int32 // its rows in the current batch

	canInherit bool // until its first valid row
	isDonor    bool
	candidate  inherit.Candidate // kept current only under inherit-model
}

type worker struct {
	state   detect.Series
	encoded []byte
}

// linkRows links each series' rows, up to the next that may inherit a model, and returns their count.
func (e *localEvaluator) linkRows() int {
	e.batchSeries, e.next = e.batchSeries[:0], e.next[:0]
	for i := range int32(len(e.rows)) {
		t := e.admit(e.rows[i].Series)
		if t.canInherit && e.isAdmitted(&e.rows[i]) {
			break
		}
		if e.next = append(e.next, endOfChain); t.first == endOfChain {
			t.first, e.batchSeries = i, append(e.batchSeries, t)
		} else {
			e.next[t.last] = i
		}
		t.last = i
	}
	return len(e.next)
}

func (e *localEvaluator) admit(s *seriesfile.Series) *seriesState {
	for len(e.inputs) <= s.Index {
		e.inputs = append(e.inputs, input{})
	}
	in := &e.inputs[s.Index]
	if in.seriesState != nil {
		return in.seriesState
	}
	point := series.Point{Key: s.Key, Sample: series.Sample{Kind: s.Kind}}
	rule, status, reason := e.rules.AdmitKey(&point, new([]byte))
	*in = input{e.byKey[point.Key], point.Source, point.Kind, status, reason}
	if in.seriesState == nil {
		if rule == nil {
			rule = e.rules.GetRule(point.Key)
		}
		in.seriesState = &seriesState{Series: Series{Key: point.Key, Index: len(e.byKey), Rule: rule}, first: endOfChain, canInherit: len(rule.InheritIgnoring) > 0}
		if e.byKey[point.Key] = in.seriesState; in.Index < maxDecoded {
			in.state = new(detect.Series)
			in.state.Reset()
		}
	}
	return in.seriesState
}

func (e *localEvaluator) evaluateChains() error {
	var group errgroup.Group
	count := min(len(e.workers), len(e.batchSeries), len(e.next)/rowsPerWorker+1)
	for w := range count {
		group.Go(func() error {
			for _, t := range e.batchSeries[w*len(e.batchSeries)/count : (w+1)*len(e.batchSeries)/count] {
				if err := e.evaluateChain(t, &e.workers[w]); err != nil {
					return fmt.Errorf("%s: %w", t.Key, err)
				}
				t.first = endOfChain
			}
			return nil
		})
	}
	err := group.Wait()
	e.registerDonors()
	return err
}

func (e *localEvaluator) evaluateChain(t *seriesState, w *worker) error {
	state, hasCold := t.state, true
	if state == nil {
		if state, hasCold = &w.state, t.hot == nil; hasCold {
			state.Reset()
		} else if err := state.DecodeHot(t.hot); err != nil {
			return err
		}
	}
	var changed bool
	for i := t.first; i != endOfChain; i = e.next[i] {
		row, result := &e.rows[i], &e.results[i]
		in := &e.inputs[row.Series.Index]
		*result = Result{Series: &t.Series, TimeMs: row.TimeMs, Value: row.Value}
		point := in.newPoint(row)
		if in.reason != "" {
			result.Verdict = series.NewEmptyVerdict(in.status, in.reason)
			continue
		}
		if reason := e.rules.AdmitSample(&point, e.nowMs); reason != "" {
			result.Verdict = series.NewEmptyVerdict(series.StatusInvalid, reason)
			continue
		}
		result.Maintenance = point.Maintenance
		if !hasCold && state.NeedsCold(&point.Sample, t.Rule) {
			if err := state.DecodeCold(t.cold); err != nil {
				return err
			}
			hasCold = true
		}
		changed = state.EvaluatePoint(&point.Sample, t.Rule, &result.Verdict) || changed
	}
	if changed && t.state == nil {
		w.encodeState(t)
	}
	if len(t.Rule.InheritIgnoring) > 0 {
		t.candidate = inherit.NewCandidate(state)
	}
	return nil
}

// encodeState stores the worker's state in the series.
func (w *worker) encodeState(t *seriesState) {
	w.encoded = w.state.AppendHot(w.encoded[:0])
	t.hot = append(t.hot[:0], w.encoded...)
	if w.state.IsColdChanged() {
		w.encoded = w.state.AppendCold(w.encoded[:0])
		t.cold = append(t.cold[:0], w.encoded...)
	}
}
