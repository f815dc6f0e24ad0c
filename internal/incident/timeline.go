package incident

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// LookbackHours is the history that background rates and a series' prior scores come from.
	LookbackHours = 24
	// MaxHourEpisodes bounds a partition. Past it, the episodes with no alert and the lowest scores are dropped.
	MaxHourEpisodes = 100_000
)

// Timeline holds parts of episodes, partitioned by the hour of their last point. Its zero value is empty.
type Timeline struct {
	partitions map[int64]*partition
}

type partition struct {
	parts []Episode // merged, in the order of compareParts
	// counts and peakScores are derived from parts on first use, and are all that later hours need.
	counts     map[groupKey]groupCounts
	peakScores []seriesScore // in order of hash
}

type seriesScore struct {
	hash  uint64
	score float64
	// deviation is the distance from the expected value at the peak.
	deviation float64
	// onsetMs is 0 for a part that continues an episode of an earlier hour.
	onsetMs int64
}

// SetHour replaces a partition with the result of an earlier GetHour.
func (t *Timeline) SetHour(hour int64, parts []Episode) {
	if t.partitions == nil {
		t.partitions = map[int64]*partition{}
	}
	t.partitions[hour] = &partition{parts: parts}
}

// GetHour returns a partition's parts, which must not be modified.
func (t *Timeline) GetHour(hour int64) []Episode {
	if p := t.partitions[hour]; p != nil {
		return p.parts
	}
	return nil
}

// CompactHour frees a partition's parts. Until the next SetHour, it can serve only as the lookback of later hours.
func (t *Timeline) CompactHour(hour int64) {
	if t.partitions[hour] != nil {
		t.partitions[hour] = &partition{counts: t.getCounts(hour), peakScores: t.getPeakScores(hour)}
	}
}

// DeleteHour removes a partition.
func (t *Timeline) DeleteHour(hour int64) { delete(t.partitions, hour) }

// Add merges parts in, and returns the modified hours in ascending order.
func (t *Timeline) Add(parts []Episode) []int64 {
	partsByHour := map[int64][]*Episode{}
	for i := range parts {
		hour := parts[i].GetHour()
		partsByHour[hour] = append(partsByHour[hour], &parts[i])
	}
	hours := slices.Sorted(maps.Keys(partsByHour))
	for _, hour := range hours {
		merged := dropExcess(mergeParts(appendPointers(partsByHour[hour], t.GetHour(hour))))
		t.setPriors(hour, merged)
		t.SetHour(hour, slices.Clone(merged)) // without the spare capacity
	}
	return hours
}

func dropExcess(parts []Episode) []Episode {
	if len(parts) <= MaxHourEpisodes {
		return parts
	}
	getPriority := func(e *Episode) float64 {
		if e.IsHeartbeat || e.HasAlert() {
			return maxScore + e.Peak.Score
		}
		return e.Peak.Score
	}
	pointers := appendPointers(nil, parts)
	slices.SortFunc(pointers, func(a, b *Episode) int {
		return cmp.Or(cmp.Compare(getPriority(b), getPriority(a)), compareParts(a, b))
	})
	return mergeParts(pointers[:MaxHourEpisodes])
}

func (t *Timeline) getPeakScores(hour int64) []seriesScore {
	p := t.partitions[hour]
	if p == nil {
		return nil
	}
	if p.peakScores == nil {
		for i := range p.parts {
			if part := &p.parts[i]; part.isAnomalous() {
				entry := seriesScore{hash: part.Hash, score: part.Peak.Score, deviation: part.Peak.getDeviation()}
				if part.OnsetScore > 0 {
					entry.onsetMs = part.OnsetMs
				}
				p.peakScores = append(p.peakScores, entry)
			}
		}
	}
	return p.peakScores
}

// setPriors sets the PriorScore and RecurringScore of an hour's merged parts, by a merge join with each hour of the lookback.
func (t *Timeline) setPriors(hour int64, parts []Episode) {
	for i := range parts {
		parts[i].PriorScore, parts[i].RecurringScore = 0, 0
		if i > 0 && parts[i-1].Hash == parts[i].Hash {
			parts[i].PriorScore = max(parts[i-1].PriorScore, parts[i].Peak.rescaleScore(parts[i-1].Peak.Score, parts[i-1].Peak.getDeviation()))
		}
	}
	for age := range int64(LookbackHours) {
		earlier := t.getPeakScores(hour - 1 - age)
		for i := 0; i < len(parts) && len(earlier) > 0; i++ {
			part := &parts[i]
			for len(earlier) > 0 && earlier[0].hash < part.Hash {
				earlier = earlier[1:]
			}
			for j := 0; j < len(earlier) && earlier[j].hash == part.Hash; j++ {
				part.PriorScore = max(part.PriorScore, part.Peak.rescaleScore(earlier[j].score, earlier[j].deviation))
				if offsetMs := part.OnsetMs - dayMs - earlier[j].onsetMs; max(offsetMs, -offsetMs) < part.GetWindowMs() {
					part.RecurringScore = max(part.RecurringScore, earlier[j].score)
				}
			}
		}
	}
}

// collect returns the merged episodes and the heartbeats of the partitions from firstHour to lastHour.
func (t *Timeline) collect(firstHour, lastHour int64) (episodes []Episode, heartbeats []*Episode) {
	var parts []*Episode
	for hour, p := range t.partitions {
		for i := 0; firstHour <= hour && hour <= lastHour && i < len(p.parts); i++ {
			if part := &p.parts[i]; part.IsHeartbeat {
				heartbeats = append(heartbeats, part)
			} else {
				parts = append(parts, part)
			}
		}
	}
	return mergeParts(parts), heartbeats
}

// GetRangeHours returns the partitions that FindEpisodes reads. The hour before the range
// shows whether an episode began in the range.
func GetRangeHours(startMs, endMs int64) (firstHour, lastHour int64) {
	return startMs/HourMs - 1, endMs / HourMs
}

// FindEpisodes returns the episodes that have an anomalous point from startMs to endMs, in order of onset.
// Onsets and peaks are those within the hours of GetRangeHours.
func (t *Timeline) FindEpisodes(startMs, endMs int64) []Episode {
	episodes, _ := t.collect(GetRangeHours(startMs, endMs))
	return copyByOnset(slices.DeleteFunc(appendPointers(nil, episodes), func(e *Episode) bool {
		return !e.isAnomalous() || e.OnsetMs > endMs || e.LastMs < startMs || e.LastMs == startMs && e.IsRecovered
	}))
}

// copyByOnset returns the episodes in order of onset.
func copyByOnset(pointers []*Episode) []Episode {
	slices.SortFunc(pointers, func(a, b *Episode) int {
		return cmp.Or(cmp.Compare(a.OnsetMs, b.OnsetMs), cmp.Compare(a.Hash, b.Hash))
	})
	episodes := make([]Episode, len(pointers))
	for i, e := range pointers {
		episodes[i] = *e
	}
	return episodes
}
