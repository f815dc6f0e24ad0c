package querying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

const (
	// maxPageSamples bounds one response to 16 MB once it is decoded. Pages are sized for half of it.
	maxPageSamples = 1_000_000
	// initialPageSteps is the size of the first range query, before its cost is known.
	initialPageSteps = 500
)

var (
	// unknownHistogramFunction matches the error of VictoriaMetrics, and of Prometheus before 2.40.
	unknownHistogramFunction = regexp.MustCompile(`(unknown|unsupported) func[a-z ]*"histogram_count"`)
	// nativeHistogramLine matches the lines of an expression that are omitted for those servers.
	nativeHistogramLine = regexp.MustCompile(`(?m)^.*# native$`)
	// counterDerivative matches the functions that turn a counter into a gauge.
	counterDerivative = regexp.MustCompile(`(rate|increase|delta|deriv)\s*\(`)
)

// result is a response whose label sets have been mapped to keys.
type result struct {
	series  []resultSeries
	warning string
}

// seriesID distinguishes the replicas of an HA pair, which share a key.
type seriesID struct {
	key    series.Key
	source uint32
}

type resultSeries struct {
	seriesID
	kind series.Kind
	// samples are finite, and oldest first.
	samples []promquery.Sample
}

func (s *resultSeries) newSample(sample promquery.Sample) series.Sample {
	return series.Sample{TimeMs: sample.TimeMs, Value: sample.Value, Source: s.source, Kind: s.kind}
}

// fetchResult evaluates the query from startMs to endMs, both included. The caller holds a request slot.
func (w *worker) fetchResult(ctx context.Context, startMs, endMs, stepMs int64) (result, error) {
	classicOnly, expr := w.classicOnly.Load(), w.query.Expr
	if classicOnly {
		expr = nativeHistogramLine.ReplaceAllString(expr, "")
	}
	response, err := w.sendQuery(ctx, expr, startMs, endMs, stepMs)
	if statusErr, ok := errors.AsType[*promquery.StatusError](err); ok && !classicOnly && unknownHistogramFunction.MatchString(statusErr.Message) {
		w.classicOnly.Store(true)
		return w.fetchResult(ctx, startMs, endMs, stepMs)
	}
	if limitErr, ok := errors.AsType[*promquery.LimitError](err); ok && limitErr.Unit == "series" {
		return result{}, fmt.Errorf("%w: aggregate it further, or raise the query's max-series", limitErr)
	}
	if err != nil {
		return result{}, err
	}
	return w.mapResult(response)
}

func (w *worker) sendQuery(ctx context.Context, expr string, startMs, endMs, stepMs int64) (promquery.Result, error) {
	config := &w.scheduler.config
	ctx, cancel := context.WithTimeoutCause(ctx, config.Timeout, fmt.Errorf("no response within the query-timeout of %s", config.Timeout))
	defer cancel()
	limits := promquery.Limits{MaxSeries: w.maxSeries, MaxSamples: max(maxPageSamples, w.maxSeries)}
	if startMs != endMs {
		r := promquery.Range{Start: time.UnixMilli(startMs), End: time.UnixMilli(endMs), Step: time.Duration(stepMs) * time.Millisecond}
		response, err := config.Client.QueryRange(ctx, expr, r, limits)
		for i := range response.Series {
			// A caching frontend may extend the range to multiples of the step.
			response.Series[i].Samples = slices.DeleteFunc(response.Series[i].Samples, func(s promquery.Sample) bool {
				return s.TimeMs < startMs || s.TimeMs > endMs
			})
		}
		return response, err
	}
	response, err := config.Client.QueryInstant(ctx, expr, time.UnixMilli(endMs), limits)
	for _, s := range response.Series {
		if len(s.Samples) == 1 {
			s.Samples[0].TimeMs = endMs // VictoriaMetrics may report the earlier time at which it evaluated
		}
	}
	return response, err
}

func (w *worker) mapResult(response promquery.Result) (result, error) {
	mapped := result{series: make([]resultSeries, 0, len(response.Series))}
	seen := make(map[seriesID]bool, len(response.Series))
	var discardedCount int
	var firstReason series.Reason
	defaultKind := series.KindGauge
	if strings.HasSuffix(w.query.Name, "_total") && !counterDerivative.MatchString(w.query.Expr) {
		defaultKind = series.GuessKind(w.query.Name)
	}
	for _, s := range response.Series {
		if s.HasHistograms {
			return result{}, errors.New("the result is a native histogram: apply histogram_quantile() or histogram_count()")
		}
		kind := defaultKind
		if name := s.Labels[promlabels.NameLabel]; name != "" {
			kind = cmp.Or(promlabels.ParseKind(s.Labels[promlabels.TypeLabel]), series.GuessKind(name))
		}
		key, source, reason := w.mapping.MapKey(listLabels(s.Labels, w.query.Name), new([]byte))
		if reason == "" && !w.query.Scope.Matches(key) {
			reason = "outside the team's scope"
		}
		id := seriesID{key, source}
		switch {
		case reason != "":
			discardedCount, firstReason = discardedCount+1, cmp.Or(firstReason, reason)
			continue
		case seen[id]:
			return result{}, fmt.Errorf("two result series differ only in their metric name, and would both be %s", key)
		}
		seen[id] = true
		// 0/0 and the quantile of no observations are NaN, which means that there is no value.
		samples := slices.DeleteFunc(s.Samples, func(s promquery.Sample) bool { return math.IsNaN(s.Value) || math.IsInf(s.Value, 0) })
		mapped.series = append(mapped.series, resultSeries{id, kind, samples})
	}
	if mapped.warning = response.Warning; discardedCount > 0 {
		mapped.warning = fmt.Sprintf("%d result series were discarded: %s", discardedCount, firstReason)
	}
	return mapped, nil
}

// listLabels returns labelSet with metric as its name.
func listLabels(labelSet map[string]string, metric string) []series.Label {
	labels := append(make([]series.Label, 0, len(labelSet)+2), series.Label{Name: promlabels.NameLabel, Value: metric})
	for name, value := range labelSet {
		if name != promlabels.NameLabel && value != "" {
			labels = append(labels, series.Label{Name: name, Value: value})
		}
	}
	return labels
}

// pageSizer adapts the steps of consecutive range queries to the server's limits and timeout:
// it halves them after a failure, and otherwise grows them. The zero value is ready to use.
type pageSizer struct {
	stepCount int64
	hasFailed bool
}

func (p *pageSizer) getStepCount(seriesCount int) int64 {
	limit := max(maxPageSamples/2/max(seriesCount, 1), 1)
	p.stepCount = min(cmp.Or(p.stepCount, initialPageSteps), int64(limit), promquery.MaxPageSteps)
	return p.stepCount
}

// recordSuccess doubles the size until the first failure, and then adds an eighth.
func (p *pageSizer) recordSuccess() {
	if p.hasFailed {
		p.stepCount += p.stepCount/8 + 1
	} else {
		p.stepCount *= 2
	}
}

func (p *pageSizer) recordFailure(stepCount int64) {
	p.stepCount, p.hasFailed = max(stepCount/2, 1), true
}
