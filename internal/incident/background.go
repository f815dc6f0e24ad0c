package incident

import (
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// priorOnsetRate and priorAlertRate are the episodes and alerts per point that a healthy series is
	// assumed to have. They are lower bounds of the background rates, and apply before any are measured.
	priorOnsetRate = 0.005
	priorAlertRate = 2e-6
	// minGroupSize is the least number of series that a group is assumed to have.
	minGroupSize = 20
	// heartbeatMargin is subtracted from a group's heartbeat count, so that sampling noise does not inflate a small group.
	heartbeatMargin = 2
)

// scopeLabels are the labels that say which part of a fleet a series belongs to, by precedence.
// Names are compared as Prometheus and as OpenTelemetry spell them.
var scopeLabels = [...]string{
	"namespace", "k8s_namespace_name", "k8s.namespace.name", "service_namespace", "service.namespace", "team",
	"service", "service_name", "service.name", "app", "job", "cluster", "region", "env", "environment",
}

// groupKey identifies a set of series with its own background rate: a resource, a scope or, if zero, the fleet.
type groupKey struct{ label, value string }

// resourceLabel is the groupKey.label of a resource. It is not in scopeLabels.
const resourceLabel = "resource"

// getScope returns the first of scopeLabels that labels has, or the zero key.
func getScope(labels series.Labels) (scope groupKey) {
	candidates := scopeLabels[:]
	for name, value := range labels.All() {
		if index := slices.Index(candidates, name); index >= 0 {
			scope, candidates = groupKey{name, value}, candidates[:index]
		}
	}
	return scope
}

// conflictsWith reports whether two scopes have different values of the same label.
func (k groupKey) conflictsWith(other groupKey) bool {
	return k.label == other.label && k.value != other.value
}

// getGroups returns a series' groups, smallest first, in buffer.
func getGroups(key *series.Key, buffer *[3]groupKey) []groupKey {
	*buffer = [3]groupKey{{resourceLabel, key.Resource}, getScope(key.Labels)}
	if buffer[1] == (groupKey{}) {
		return buffer[:2]
	}
	return buffer[:]
}

// groupCounts is what one group did in one hour.
type groupCounts struct {
	onsetCount, alertCount, heartbeatCount int32
	// pointRate is the sum of the heartbeats' points per millisecond.
	pointRate float64
}

func (c *groupCounts) addHeartbeat(heartbeat *Episode) {
	c.heartbeatCount++
	c.pointRate += 1 / float64(heartbeat.StepMs)
}

// getCounts returns the counts of a partition, which may be absent.
func (t *Timeline) getCounts(hour int64) map[groupKey]groupCounts {
	p := t.partitions[hour]
	if p == nil {
		return nil
	}
	if p.counts == nil {
		p.counts = map[groupKey]groupCounts{}
		var buffer [3]groupKey
		for i := range p.parts {
			part := &p.parts[i]
			if !part.IsHeartbeat && (!part.isAnomalous() || part.OnsetMs/HourMs != hour) {
				continue
			}
			for _, key := range getGroups(&part.Key, &buffer) {
				counts := p.counts[key]
				if part.IsHeartbeat {
					counts.addHeartbeat(part)
				} else if counts.onsetCount++; part.HasAlert() {
					counts.alertCount++
				}
				p.counts[key] = counts
			}
		}
	}
	return p.counts
}

// background estimates the rates of healthy groups during one hour, from the hours before it.
type background struct {
	hour int64
	// history has the lookback's counts, less those of hours in which the fleet sent nothing.
	history  []map[groupKey]groupCounts
	previous map[groupKey]groupCounts
	// current has the heartbeats of this hour so far.
	current map[groupKey]groupCounts
	medians map[groupKey]groupCounts
}

func newBackground(t *Timeline, hour int64) *background {
	b := &background{hour: hour, previous: t.getCounts(hour - 1), current: map[groupKey]groupCounts{}, medians: map[groupKey]groupCounts{}}
	hasHeartbeats := b.previous[groupKey{}].heartbeatCount > 0 // a small fleet may have no sampled series
	for age := range int64(LookbackHours) {
		if counts := t.getCounts(hour - 1 - age); !hasHeartbeats || counts[groupKey{}].heartbeatCount > 0 {
			b.history = append(b.history, counts)
		}
	}
	return b
}

func (b *background) addHeartbeat(heartbeat *Episode) {
	for _, key := range getGroups(&heartbeat.Key, new([3]groupKey)) {
		counts := b.current[key]
		counts.addHeartbeat(heartbeat)
		b.current[key] = counts
	}
}

// estimateSize returns a low estimate of a group's series, and of its points per millisecond.
func (b *background) estimateSize(key groupKey) (seriesCount, pointRate float64) {
	counts := b.previous[key]
	if current := b.current[key]; current.heartbeatCount > counts.heartbeatCount {
		counts = current
	}
	if counts.heartbeatCount <= heartbeatMargin {
		return 0, 0
	}
	seriesCount = float64(counts.heartbeatCount-heartbeatMargin) * heartbeatSampling
	return seriesCount, seriesCount * counts.pointRate / float64(counts.heartbeatCount)
}

// getMedians returns a group's median hourly counts. A mean would be raised for a day by one storm.
func (b *background) getMedians(key groupKey) groupCounts {
	medians, isCached := b.medians[key]
	if !isCached {
		var onsetBuffer, alertBuffer [LookbackHours]int32
		onsetCounts, alertCounts := onsetBuffer[:len(b.history)], alertBuffer[:len(b.history)]
		for i, counts := range b.history {
			onsetCounts[i], alertCounts[i] = counts[key].onsetCount, counts[key].alertCount
		}
		slices.Sort(onsetCounts)
		slices.Sort(alertCounts)
		middle := (len(b.history) - 1) / 2
		medians = groupCounts{onsetCount: onsetCounts[middle], alertCount: alertCounts[middle]}
		b.medians[key] = medians
	}
	return medians
}

// counterKey identifies the onsets or the alerts of a group.
type counterKey struct {
	group     groupKey
	eventType eventType
}

// expectCount returns the mean number of a healthy group's events within e's window.
func (b *background) expectCount(key counterKey, e *Episode) float64 {
	medians := b.getMedians(key.group)
	priorRate, hourlyCount := priorOnsetRate, medians.onsetCount
	if key.eventType == alertEvent {
		priorRate, hourlyCount = priorAlertRate, medians.alertCount
	}
	_, pointRate := b.estimateSize(key.group)
	pointRate = max(pointRate, minGroupSize/float64(min(e.StepMs, HourMs)))
	return max(priorRate*pointRate, float64(hourlyCount)/HourMs) * float64(e.GetWindowMs())
}

// computeSurprisal returns -ln P(X >= count) for a Poisson variable X, or 0 if count is at most its mean.
// It bounds the tail by a geometric series, which is within a few percent for the tails in use.
func computeSurprisal(count int, mean float64) float64 {
	k := float64(count)
	if k <= mean {
		return 0
	}
	logFactorial, _ := math.Lgamma(k + 1)
	return mean - k*math.Log(mean) + logFactorial + math.Log1p(-mean/(k+1))
}
