package incident

import (
	"cmp"
	"math"
	"slices"
)

const (
	// saturationWeight and trafficWeight are relative to errors and latency. Saturation stays where
	// a fault is, errors and latency spread to the callers, and traffic changes on both sides.
	saturationWeight = 1.5
	trafficWeight    = 0.5
	// clientWeight applies to the errors and latency of outgoing calls, which a fault in the callee also causes.
	clientWeight = 0.5
	// improvementWeight applies to a deviation in the harmless direction.
	improvementWeight = 0.25
	// zeroBaselineScore caps the score of a series that was constantly 0, whose band has no scale. Errors are exempt up to its square.
	zeroBaselineScore = 4
	// halvingChange is the relative deviation at which an episode counts half.
	halvingChange = 0.1
	// outlierDiscount is the share that an episode of one point loses. A longer one loses less.
	outlierDiscount = 0.25
	// corroborationWeight is the weight of a resource's other signals beside its strongest.
	corroborationWeight = 0.25
	// The fault begins at the first onset with at least leadShare of the highest magnitude.
	leadShare = 0.5
	// An onset halvingSteps after that counts half. The discount is quadratic, because a delay of 1 step
	// can be due to sampling, and stops growing at maxDelayDiscount.
	halvingSteps     = 4
	maxDelayDiscount = 3
)

// Suspect is a resource at which a fault may have begun.
type Suspect struct {
	// Score is positive. It compares the suspects of one ranking, and is not a probability.
	Score float64
	// Evidence is the resource's episode that adds most to Score.
	Evidence Episode
}

// RankSuspects ranks the resources of episodes, likeliest first, for a fault that began at startMs or later.
// The episodes are in order of onset.
func RankSuspects(episodes []Episode, startMs int64) []Suspect {
	if len(episodes) == 0 {
		return nil
	}
	magnitudes, signals := make([]float64, len(episodes)), make([]signal, len(episodes))
	for i := range episodes {
		magnitudes[i], signals[i] = computeMagnitude(&episodes[i], startMs)
	}
	leadMs, leadMagnitude := startMs, leadShare*slices.Max(magnitudes)
	for i := range episodes {
		if episodes[i].OnsetMs >= startMs && magnitudes[i] >= leadMagnitude {
			leadMs = episodes[i].OnsetMs
			break
		}
	}

	// Series of one signal, such as latency percentiles, move together, so only the strongest counts.
	type candidate struct {
		scores   [signalCount]float64
		maxScore float64
		evidence *Episode
	}
	candidates := map[string]*candidate{}
	for i := range episodes {
		e := &episodes[i]
		// Onsets are no more precise than a step, or a minute for the usual scrape intervals.
		delaySteps := float64(max(e.OnsetMs-leadMs, 0)) / float64(max(e.StepMs, e.GetWindowMs()/5))
		score := magnitudes[i] / min(1+delaySteps*delaySteps/(halvingSteps*halvingSteps), maxDelayDiscount)
		c := candidates[e.Key.Resource]
		if c == nil {
			c = &candidate{evidence: e}
			candidates[e.Key.Resource] = c
		}
		if c.scores[signals[i]] = max(c.scores[signals[i]], score); score > c.maxScore {
			c.maxScore, c.evidence = score, e
		}
	}
	suspects := make([]Suspect, 0, len(candidates))
	for _, c := range candidates {
		var sum float64
		for _, score := range c.scores {
			sum += score
		}
		suspects = append(suspects, Suspect{c.maxScore + corroborationWeight*(sum-c.maxScore), *c.evidence})
	}
	slices.SortFunc(suspects, func(a, b Suspect) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Evidence.Key.Resource, b.Evidence.Key.Resource))
	})
	return suspects
}

// computeMagnitude returns the logarithm of e's peak score relative to the series' own history, weighted by its signal.
func computeMagnitude(e *Episode, startMs int64) (float64, signal) {
	s, isImprovement := classifySignal(e)
	score := max(e.Peak.Score, 1) // an alert may have no band, or be inside it
	switch {
	case e.Peak.Expected != 0:
	case s == errorSignal && !isImprovement:
		score = min(score, zeroBaselineScore*zeroBaselineScore)
	default:
		score = min(score, zeroBaselineScore)
	}
	// Of an anomaly that preceded the fault, only the growth counts.
	baselineScore := max(1, e.PriorScore)
	if e.Peak.TimeMs < startMs {
		baselineScore = max(baselineScore, e.Peak.Score)
	} else if e.OnsetMs < startMs {
		// The score at startMs, interpolated geometrically.
		onsetScore, share := max(e.OnsetScore, 1), float64(startMs-e.OnsetMs)/float64(e.Peak.TimeMs-e.OnsetMs)
		baselineScore = max(baselineScore, onsetScore*math.Pow(score/onsetScore, share))
	}
	magnitude := math.Log1p(score/baselineScore) * (1 - outlierDiscount/e.countPoints())
	// A very stable series reaches a high score with a change too small to matter. Error ratios matter at any size.
	if deviation := e.Peak.getDeviation(); s != errorSignal && deviation > 0 {
		magnitude *= deviation / (deviation + halvingChange*max(math.Abs(e.Peak.Observed), math.Abs(e.Peak.Expected)))
	}
	switch {
	case isImprovement:
		magnitude *= improvementWeight
	case s == saturationSignal:
		magnitude *= saturationWeight
	case s == trafficSignal:
		magnitude *= trafficWeight
	case s != unknownSignal && isClientMetric(e):
		magnitude *= clientWeight
	}
	return magnitude, s
}

// RankSuspects ranks the incident's resources, likeliest first.
func (in *Incident) RankSuspects() []Suspect {
	return RankSuspects(in.Members, in.Members[0].OnsetMs)
}
