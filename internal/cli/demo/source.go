package demo

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// historyDuration is enough to detect and validate a weekly season.
	historyDuration = 5 * week
	// The last day has the live step. Older points are as sparse as a backfill's, so that they load quickly.
	liveStep, oldStep = 15 * time.Second, 5 * time.Minute
)

// source makes one series' samples, in order of time.
type source struct {
	metric
	key      series.Key
	seed     uint64
	start    time.Time
	scripted []fault
	// Its fault in the rotation begins at rotationOffset, and repeats with rotationPeriod.
	rotationOffset, rotationPeriod time.Duration

	last, next time.Time
	total      float64 // of a counter
}

func newSources(start time.Time) []*source {
	var sources, failing []*source
	for _, m := range listMetrics() {
		s := &source{metric: m, key: m.getKey(), seed: m.getKey().Hash(), start: start}
		createdAt := start.Add(-cmp.Or(m.age, historyDuration))
		s.next = createdAt.Truncate(s.getStep(createdAt))
		s.last = s.next
		s.scripted = slices.DeleteFunc(slices.Clone(scriptedFaults), func(f fault) bool { return f.resource != m.resource || f.metric != m.name })
		if sources = append(sources, s); m.faultFactor != 0 {
			failing = append(failing, s)
		}
	}
	// Sorting by seed shuffles the series. Those with scripted faults come last, after those faults have ended.
	slices.SortFunc(failing, func(a, b *source) int {
		return cmp.Or(cmp.Compare(len(a.scripted), len(b.scripted)), cmp.Compare(a.seed, b.seed))
	})
	for i, s := range failing {
		s.rotationOffset, s.rotationPeriod = firstRotationOffset+time.Duration(i)*rotationInterval, time.Duration(len(failing))*rotationInterval
	}
	return sources
}

func (s *source) getStep(at time.Time) time.Duration {
	if s.start.Sub(at) > day {
		return cmp.Or(s.step, oldStep)
	}
	return cmp.Or(s.step, liveStep)
}

// generateSamples returns the samples after those of the last call, up to end.
func (s *source) generateSamples(end time.Time) (samples []series.Sample) {
	for ; !s.next.After(end); s.last, s.next = s.next, s.next.Add(s.getStep(s.next)) {
		value := s.baseline(s.next) * s.getFaultFactor(s.next.Sub(s.start)) * math.Exp(s.jitter*computeNoise(s.seed, s.next))
		switch {
		case strings.HasSuffix(s.name, "_total"):
			s.total += math.Round(value * s.next.Sub(s.last).Seconds())
			value = s.total
		case strings.HasSuffix(s.name, "_percent"):
			value = min(value, 100)
		}
		samples = append(samples, series.Sample{TimeMs: s.next.UnixMilli(), Value: value})
	}
	return samples
}
