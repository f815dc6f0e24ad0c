package querying

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

const (
	// maxPointsRange and pointsTimeout bound the work that one view of a chart causes.
	maxPointsRange = 6 * time.Hour
	pointsTimeout  = 5 * time.Second
	// maxCandidateSeries bounds the series that have a key's labels and further ones.
	maxCandidateSeries = 100
	externalLabelsTTL  = 5 * time.Minute
)

// ReadPoints reads the observed values of one series from the server, oldest first: for a counter, its rate
// per second. The result is empty if the server has no such series.
func (s *Scheduler) ReadPoints(ctx context.Context, key series.Key, kind series.Kind, start, end time.Time) ([]series.Sample, error) {
	if !start.Before(end) || end.Sub(start) > maxPointsRange {
		return nil, fmt.Errorf("%w: the range must be positive and at most %s", engine.ErrInvalid, maxPointsRange)
	}
	if kind == series.KindMean {
		return nil, nil // derived from a native histogram, and not stored under this name
	}
	ctx, cancel := context.WithTimeout(ctx, pointsTimeout)
	defer cancel()
	var candidates result
	err := withSlot(ctx, s.requestSlots, func() (err error) {
		if w := s.findWorker(key); w != nil {
			endMs := min(alignDown(end.UnixMilli(), w.intervalMs), w.getDueMs())
			startMs := max(alignDown(start.UnixMilli()+w.intervalMs-1, w.intervalMs), endMs-(promquery.MaxPageSteps-1)*w.intervalMs)
			if startMs <= endMs {
				candidates, err = w.fetchResult(ctx, startMs, endMs, w.intervalMs)
			}
		} else {
			candidates, err = s.fetchRawSamples(ctx, key, start, end)
		}
		return err
	})
	// Of several sources, such as the replicas of an HA pair, the one with the most samples is shown.
	var longest []promquery.Sample
	for _, candidate := range candidates.series {
		if storedKey, _ := s.getStoredKey(candidate.key); storedKey == key && len(candidate.samples) > len(longest) {
			longest = candidate.samples
		}
	}
	return toObservedSamples(longest, kind == series.KindCounter || kind == series.KindLikelyCounter), err
}

// fetchRawSamples returns the stored series that have key's labels, under the keys that remote write gives them.
func (s *Scheduler) fetchRawSamples(ctx context.Context, key series.Key, start, end time.Time) (result, error) {
	external, mapping := s.getExternalLabels(ctx), s.config.Mapping
	matchers := []*labels.Matcher{{Name: promlabels.NameLabel, Value: key.Metric}}
	addMatcher := func(name, value string) {
		if external[name] != value {
			matchers = append(matchers, &labels.Matcher{Name: name, Value: value})
		}
	}
	for name, value := range key.Labels.All() {
		addMatcher(name, value)
	}
	// The key omits the first resource label if its value is the resource.
	if key.Resource != promlabels.FallbackResource &&
		!slices.ContainsFunc(mapping.ResourceLabels, func(name string) bool { return key.Labels.Get(name) == key.Resource }) {
		addMatcher(mapping.ResourceLabels[0], key.Resource)
	}
	expr := fmt.Sprintf("%s[%dms]", promquery.FormatSelector(matchers), end.Sub(start).Milliseconds())
	response, err := s.config.Client.QueryInstant(ctx, expr, end, promquery.Limits{MaxSeries: maxCandidateSeries, MaxSamples: maxPageSamples})
	var candidates result
	for _, stored := range response.Series {
		sentKey, _, _ := mapping.MapKey(promlabels.WithExternal(listLabels(stored.Labels, key.Metric), external), new([]byte))
		candidates.series = append(candidates.series, resultSeries{key: sentKey, samples: stored.Samples})
	}
	return candidates, err
}

func toObservedSamples(samples []promquery.Sample, isCounter bool) (observed []series.Sample) {
	for i, sample := range samples {
		value := sample.Value
		if isCounter {
			if i == 0 {
				continue
			}
			if previous := samples[i-1].Value; value >= previous { // otherwise the counter was reset to 0
				value -= previous
			}
			value /= float64(sample.TimeMs-samples[i-1].TimeMs) / 1000
		}
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			observed = append(observed, series.Sample{TimeMs: sample.TimeMs, Value: value})
		}
	}
	return observed
}

type externalLabelCache struct {
	mutex  sync.Mutex
	labels map[string]string
	readAt time.Time
}

// getExternalLabels keeps the previous labels if the server's configuration cannot be read.
func (s *Scheduler) getExternalLabels(ctx context.Context) map[string]string {
	cache := &s.externalLabels
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	if time.Since(cache.readAt) > externalLabelsTTL {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pointsTimeout/2)
		defer cancel()
		if config, err := s.config.Client.ReadRemoteWriteConfig(ctx); err == nil {
			cache.labels = config.Global.ExternalLabels
		}
		cache.readAt = time.Now()
	}
	return cache.labels
}
