package incident

import (
	"math"
	"slices"
	"sort"
)

const (
	// minBurstSize is the least number of simultaneous onsets that opens an incident without an alert.
	minBurstSize = 3
	// burstSurprisal is how improbable, in nats, their number must be under the group's background rate.
	burstSurprisal = 5.5
	// An event counts towards a burst if its score is at least severeScore, or both noveltyShare of PriorScore
	// and recurrenceFactor times RecurringScore. The latter excludes a daily job that the model has not learned yet.
	noveltyShare     = 1.0 / 3
	recurrenceFactor = 1.5
	severeScore      = 10
	// loneAlertFactor is the multiple of max(1, PriorScore) at which one alert opens an incident by itself.
	loneAlertFactor = 20
	// linkSurprisal is how improbable a coincidence of triggers on several resources must be to join them: p = 0.05.
	linkSurprisal = 3
	// minWidespreadScopes is the number of conflicting scopes from which simultaneous faults count as one.
	minWidespreadScopes = 3
	// MaxJoinMs is how long after a resource's last trigger its next one joins the same incident.
	// Without the limit, one alert that fires for days would absorb every later fault of its resource.
	MaxJoinMs = HourMs
	// tickMs is the resolution at which events are evaluated together.
	tickMs = 1000
)

// cluster is an incident under construction, and a node of a disjoint-set forest.
type cluster struct {
	parent   *cluster
	openedMs int64
	scope    groupKey
	// isWidespread is set once the cluster spans conflicting scopes. Its scope is then zero.
	isWidespread bool
	// isFleetQuiet is set if less than one onset was expected in the fleet during the window in which it opened.
	isFleetQuiet bool
	// spreadingUntilMs is one window after the last resource joined, and lastWindowEndMs one after the last trigger.
	spreadingUntilMs, lastWindowEndMs int64
	triggers                          []*Episode
}

func (c *cluster) findRoot() *cluster {
	for c.parent != nil {
		if c.parent.parent != nil {
			c.parent = c.parent.parent
		}
		c = c.parent
	}
	return c
}

// counter has the events of one type that a group had in the last window.
type counter struct {
	counterKey
	events []event
}

// membership ties a resource to a cluster.
type membership struct {
	cluster                      *cluster
	lastTriggerMs, lastTimeoutMs int64
}

// arrival records that a resource joined a cluster.
type arrival struct {
	scope   groupKey
	untilMs int64
}

// grouper processes events in order of time, and decides from past events only.
type grouper struct {
	timeline   *Timeline
	episodes   []Episode // in order of onset
	background *background
	nowMs      int64

	counters    map[counterKey]*counter
	memberships map[string]*membership // by resource
	clusters    []*cluster
	// spreading and arrivals cover the last window.
	spreading []*cluster
	arrivals  []arrival
	// newest is the trigger with which a resource last arrived in this tick, or nil.
	newest *Episode
}

func newGrouper(t *Timeline, episodes []Episode) *grouper {
	return &grouper{timeline: t, episodes: episodes, counters: map[counterKey]*counter{}, memberships: map[string]*membership{}}
}

func (g *grouper) processEvents(events []event) {
	for len(events) > 0 {
		count := 1
		for count < len(events) && events[count].timeMs/tickMs == events[0].timeMs/tickMs {
			count++
		}
		g.processTick(events[:count])
		events = events[count:]
	}
}

func (g *grouper) processTick(events []event) {
	g.nowMs, g.newest = events[len(events)-1].timeMs, nil
	if hour := g.nowMs / HourMs; g.background == nil || g.background.hour != hour {
		g.background = newBackground(g.timeline, hour)
	}
	var modified [3][]*counter // of resources, of scopes and of the fleet
	var buffer [3]groupKey
	for _, event := range events {
		e := event.episode
		if event.eventType == heartbeatEvent {
			g.background.addHeartbeat(e)
			continue
		}
		score := e.OnsetScore
		if event.eventType == alertEvent {
			if score = e.AlertScore; e.Notifies || score >= loneAlertFactor*max(1, e.PriorScore) || g.findMembership(e) != nil {
				g.addTrigger(e)
			}
		}
		if score < min(max(noveltyShare*e.PriorScore, recurrenceFactor*e.RecurringScore), severeScore) {
			continue
		}
		for level, group := range getGroups(&e.Key, &buffer) {
			if group == (groupKey{}) {
				level = len(modified) - 1
			}
			c := g.getCounter(counterKey{group, event.eventType})
			if count := len(c.events); count == 0 || c.events[count-1].timeMs < events[0].timeMs {
				modified[level] = append(modified[level], c)
			}
			c.events = append(c.events, event)
		}
	}
	for _, counters := range modified {
		for _, c := range counters {
			g.detectBurst(c)
		}
	}
	if g.newest != nil {
		g.linkClusters()
	}
}

func (g *grouper) getCounter(key counterKey) *counter {
	c := g.counters[key]
	if c == nil {
		c = &counter{counterKey: key}
		g.counters[key] = c
	}
	return c
}

// detectBurst makes triggers of a counter's recent events if there are significantly more than the background rate explains.
// The onsets of triggers do not count, so that a burst in one resource does not make one of the fleet's noise.
func (g *grouper) detectBurst(c *counter) {
	c.events = slices.DeleteFunc(c.events, func(e event) bool {
		return e.eventType == onsetEvent && e.episode.IsTrigger || g.nowMs >= e.timeMs+e.episode.GetWindowMs()
	})
	if len(c.events) < 2 || c.eventType == onsetEvent && len(c.events) < minBurstSize {
		return
	}
	// The oldest event has the longest window, if steps differ.
	expectedCount := g.background.expectCount(c.counterKey, c.events[0].episode)
	// A Bonferroni correction, for the number of groups of this size that the fleet can have.
	fleetSize, _ := g.background.estimateSize(groupKey{})
	groupSize, _ := g.background.estimateSize(c.group)
	if computeSurprisal(len(c.events), expectedCount) >= burstSurprisal+math.Log(max(1, fleetSize/max(groupSize, minGroupSize))) {
		for _, e := range c.events {
			g.addTrigger(e.episode)
		}
	}
}

// findMembership returns the membership of e's resource in a cluster that e can join, or nil.
func (g *grouper) findMembership(e *Episode) *membership {
	m := g.memberships[e.Key.Resource]
	if m == nil || g.nowMs >= m.lastTimeoutMs || g.nowMs >= m.lastTriggerMs+max(MaxJoinMs, e.GetWindowMs()) {
		return nil
	}
	return m
}

// addTrigger adds e to its resource's cluster, or to a new one.
func (g *grouper) addTrigger(e *Episode) {
	if e.IsTrigger {
		return
	}
	e.IsTrigger = true
	windowMs := e.GetWindowMs()
	state := g.findMembership(e)
	if state == nil {
		expectedCount := g.background.expectCount(counterKey{eventType: onsetEvent}, e)
		c := &cluster{openedMs: g.nowMs, scope: getScope(e.Key.Labels), isFleetQuiet: expectedCount < 1, spreadingUntilMs: g.nowMs + windowMs}
		state, g.newest = &membership{cluster: c}, e
		g.memberships[e.Key.Resource] = state
		g.clusters, g.spreading, g.arrivals = append(g.clusters, c), append(g.spreading, c), append(g.arrivals, arrival{c.scope, c.spreadingUntilMs})
	}
	state.lastTriggerMs, state.lastTimeoutMs = g.nowMs, max(state.lastTimeoutMs, e.LastMs+e.getTimeoutMs())
	root := state.cluster.findRoot()
	root.triggers, root.lastWindowEndMs = append(root.triggers, e), max(root.lastWindowEndMs, g.nowMs+windowMs)
}

// linkClusters merges the spreading clusters whose coincidence the background rate of alerts does not explain.
func (g *grouper) linkClusters() {
	g.arrivals = slices.DeleteFunc(g.arrivals, func(a arrival) bool { return g.nowMs > a.untilMs })
	g.spreading = slices.DeleteFunc(g.spreading, func(c *cluster) bool { return c.parent != nil || g.nowMs > c.spreadingUntilMs })
	arrivalCounts := map[groupKey]int{}
	for _, a := range g.arrivals {
		arrivalCounts[a.scope]++
	}
	isSignificant := func(key groupKey, arrivalCount int) bool {
		return computeSurprisal(arrivalCount-1, g.background.expectCount(counterKey{key, alertEvent}, g.newest)) >= linkSurprisal
	}

	if !isSignificant(groupKey{}, len(g.arrivals)) {
		firstByScope := map[groupKey]*cluster{}
		for _, c := range g.spreading {
			if first := firstByScope[c.scope]; first == nil {
				firstByScope[c.scope] = c
			} else if c.scope != (groupKey{}) && isSignificant(c.scope, arrivalCounts[c.scope]) {
				mergeClusters(first, c)
			}
		}
		return
	}
	var roots []*cluster
	for _, c := range g.spreading {
		index := slices.IndexFunc(roots, func(root *cluster) bool { return !root.scope.conflictsWith(c.scope) })
		switch {
		case index >= 0:
			mergeClusters(roots[index], c)
		case len(roots)+1 < minWidespreadScopes:
			roots = append(roots, c)
		default:
			for _, other := range append(roots[1:], c) {
				mergeClusters(roots[0], other)
			}
			roots = roots[:1]
		}
	}
}

// mergeClusters merges two roots. target is the older one.
func mergeClusters(target, source *cluster) {
	source.parent = target
	target.isWidespread = target.isWidespread || source.isWidespread || target.scope.conflictsWith(source.scope)
	if target.isWidespread {
		target.scope = groupKey{}
	} else if target.scope == (groupKey{}) {
		target.scope = source.scope
	}
	target.spreadingUntilMs = max(target.spreadingUntilMs, source.spreadingUntilMs)
	target.lastWindowEndMs = max(target.lastWindowEndMs, source.lastWindowEndMs)
	target.triggers, source.triggers = append(target.triggers, source.triggers...), nil
}

func (g *grouper) buildIncidents() (incidents []*Incident) {
	for _, c := range g.clusters {
		if c.parent == nil {
			incidents = append(incidents, g.buildIncident(c))
		}
	}
	return incidents
}

// buildIncident adds, to a cluster's triggers, the other episodes that began while it grew: those of its resources
// and, in a quiet fleet, those of any resource that last for 2 points and exceed their prior score.
// A fault can be weak where it begins.
func (g *grouper) buildIncident(c *cluster) *Incident {
	members, resources := c.triggers, map[string]bool{}
	for _, e := range c.triggers {
		resources[e.Key.Resource] = true
	}
	fromMs := c.openedMs - c.triggers[0].GetWindowMs()
	first := sort.Search(len(g.episodes), func(i int) bool { return g.episodes[i].OnsetMs >= fromMs })
	for i := first; i < len(g.episodes) && g.episodes[i].OnsetMs < c.lastWindowEndMs; i++ {
		e := &g.episodes[i]
		isNotable := c.isFleetQuiet && e.countPoints() >= 2 && e.Peak.Score > e.PriorScore
		if !e.IsTrigger && (resources[e.Key.Resource] || isNotable && !c.scope.conflictsWith(getScope(e.Key.Labels))) {
			members = append(members, e)
		}
	}
	return &Incident{OpenedMs: c.openedMs, Members: copyByOnset(members)}
}
