package incident

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// Incident is a set of episodes that belong together.
type Incident struct {
	// OpenedMs is the time of the point that opened it.
	OpenedMs int64
	// Members are in order of onset. At least one is a trigger.
	Members []Episode
}

// Summary is what an incident's members add up to. It is stored as it is, so its fields have fixed sizes.
type Summary struct {
	// StartMs is the earliest onset, and EndMs the last point of a trigger.
	StartMs, OpenedMs, EndMs int64
	// TimeoutMs is the time, on the points' clock, from which no point can extend the incident.
	TimeoutMs int64
	// StaleMs is the wall-clock time at which the last anomalous trigger counts as no longer reporting.
	// CooldownMs is the one at which the last recovered trigger has been normal for its window.
	StaleMs, CooldownMs int64

	MemberCount, AlertCount, ResourceCount uint32
}

// Summarize adds up the members.
func (in *Incident) Summarize() Summary {
	s := Summary{StartMs: in.Members[0].OnsetMs, OpenedMs: in.OpenedMs, MemberCount: uint32(len(in.Members))}
	resources := map[string]struct{}{}
	for i := range in.Members {
		member := &in.Members[i]
		resources[member.Key.Resource] = struct{}{}
		if member.HasAlert() {
			s.AlertCount++
		}
		if !member.IsTrigger {
			continue
		}
		timeoutMs := member.getTimeoutMs()
		s.EndMs, s.TimeoutMs = max(s.EndMs, member.LastMs), max(s.TimeoutMs, member.LastMs+timeoutMs)
		if member.IsRecovered {
			s.CooldownMs = max(s.CooldownMs, member.ArrivalMs+timeoutMs)
		} else {
			s.StaleMs = max(s.StaleMs, member.ArrivalMs+timeoutMs)
		}
	}
	s.ResourceCount = uint32(len(resources))
	return s
}

// IsOpen reports whether a trigger is anomalous, or recovered less than its window ago. watermarkMs is the time of
// the fleet's latest point. It cannot end an anomalous trigger, whose sender may be lagging behind the others.
func (s *Summary) IsOpen(nowMs, watermarkMs int64) bool {
	return nowMs < s.StaleMs || nowMs < s.CooldownMs && watermarkMs < s.TimeoutMs
}

// FindAllIncidents returns the timeline's incidents, in order of opening.
func (t *Timeline) FindAllIncidents() []*Incident {
	return t.FindIncidents(0, math.MaxInt64, nil)
}

// FindIncidents returns the incidents that open from firstHour to lastHour, in order of opening. The LookbackHours
// before give the background rates. It extends the triggers of frozen incidents, which gain no members.
func (t *Timeline) FindIncidents(firstHour, lastHour int64, frozen []*Incident) []*Incident {
	episodes, heartbeats := t.collect(firstHour, lastHour)
	for _, in := range frozen {
		in.extendTriggers(episodes)
	}
	episodes = copyByOnset(slices.DeleteFunc(appendPointers(nil, episodes), func(e *Episode) bool { return e.IsTrigger || !e.isAnomalous() }))

	g := newGrouper(t, episodes)
	g.processEvents(listEvents(episodes, heartbeats, firstHour*HourMs))
	return g.buildIncidents()
}

// extendTriggers merges in the episodes that continue a trigger, and sets their IsTrigger. They are in the order of compareParts.
func (in *Incident) extendTriggers(episodes []Episode) {
	for i := range in.Members {
		member := &in.Members[i]
		if !member.IsTrigger {
			continue
		}
		first := sort.Search(len(episodes), func(j int) bool { return episodes[j].Hash >= member.Hash })
		for j := first; j < len(episodes) && member.isContinuedBy(&episodes[j]); j++ {
			if episodes[j].LastMs >= member.OnsetMs {
				member.merge(&episodes[j])
				episodes[j].IsTrigger = true
			}
		}
	}
}

// MatchIncidents returns, for each incident of an earlier computation, the index of the incident in current
// that has its earliest surviving trigger, or -1.
func MatchIncidents(previous, current []*Incident) []int {
	type trigger struct {
		*Episode
		incidentIndex int
	}
	triggersByHash := map[uint64][]trigger{}
	for index, in := range current {
		for i := range in.Members {
			if member := &in.Members[i]; member.IsTrigger {
				triggersByHash[member.Hash] = append(triggersByHash[member.Hash], trigger{member, index})
			}
		}
	}
	indexes := slices.Repeat([]int{-1}, len(previous))
	for index, in := range previous {
		for i := 0; i < len(in.Members) && indexes[index] < 0; i++ {
			member := &in.Members[i]
			for _, candidate := range triggersByHash[member.Hash] {
				if member.IsTrigger && candidate.OnsetMs <= member.LastMs && member.OnsetMs <= candidate.LastMs {
					indexes[index] = candidate.incidentIndex
					break
				}
			}
		}
	}
	return indexes
}

type eventType uint8

const (
	heartbeatEvent eventType = iota
	onsetEvent
	alertEvent
)

type event struct {
	timeMs    int64
	eventType eventType
	episode   *Episode
}

// listEvents returns the events from fromMs on, in order of time. The onset or alert of an episode that
// began earlier is left out, because the partitions do not have its true time. An alert that must be notified never is.
func listEvents(episodes []Episode, heartbeats []*Episode, fromMs int64) []event {
	events := make([]event, 0, len(episodes)+len(heartbeats))
	for _, heartbeat := range heartbeats {
		events = append(events, event{heartbeat.OnsetMs, heartbeatEvent, heartbeat})
	}
	for i := range episodes {
		e := &episodes[i]
		if e.OnsetMs >= fromMs {
			events = append(events, event{e.OnsetMs, onsetEvent, e})
		}
		if e.HasAlert() && (e.Notifies || e.OnsetMs >= fromMs || e.AlertMs >= fromMs+e.GetWindowMs()) {
			events = append(events, event{e.AlertMs, alertEvent, e})
		}
	}
	slices.SortFunc(events, func(a, b event) int {
		if a.timeMs != b.timeMs {
			return cmp.Compare(a.timeMs, b.timeMs)
		}
		return cmp.Or(cmp.Compare(a.eventType, b.eventType), cmp.Compare(a.episode.Hash, b.episode.Hash))
	})
	return events
}
