package main

import (
	"fmt"
	"io"

	"github.com/anomalyd/anomalyd/internal/detect"
)

// ablations each switch one stage off through its parameters.
var ablations = []struct {
	name  string
	apply func(*detect.Parameters)
}{
	{"nothing", func(*detect.Parameters) {}},
	{"seasons", func(p *detect.Parameters) { p.Forecast.MinSeasonGain = 1e9 }},
	{"short-term levels", func(p *detect.Parameters) { p.Forecast.FastRate, p.Forecast.MediumRate = 0, 0 }},
	{"spread by slot", func(p *detect.Parameters) { p.Forecast.SpreadExponent = 0 }},
	{"volatility", func(p *detect.Parameters) { p.VolatilityExponent = 0 }},
	{"range floors", func(p *detect.Parameters) { p.RangeFloor, p.ShiftRangeFloor = 0, 0 }},
	{"shift detector", func(p *detect.Parameters) { p.ShiftMultiplier = 100 }},
	{"collapse detector", func(p *detect.Parameters) { p.CollapseFraction = 0 }},
	{"noise detector", func(p *detect.Parameters) { p.NoiseFloor, p.NoiseMultiplier = p.NoiseFloor/100, p.NoiseMultiplier*100 }},
	{"drift detector", func(p *detect.Parameters) { p.DriftMultiplier = 1e9 }},
	{"flatline detector", func(p *detect.Parameters) { p.FlatlinePoints = 1e9 }},
	{"habit and flap suppression", func(p *detect.Parameters) { p.HabitCount, p.FlapMinutes = 1e9, 0 }},
}

func reportAblations(out io.Writer, sets []dataSet) {
	fmt.Fprint(out, "without, on the training series: event F1 of anomaly, of alert, NAB")
	for _, set := range sets {
		fmt.Fprintf(out, "\t%s", set.name)
	}
	for _, ablation := range ablations {
		parameters := detect.DefaultParameters()
		ablation.apply(&parameters)
		fmt.Fprintf(out, "\n  %s", ablation.name)
		for _, set := range sets {
			replays := replayAll(set.training, parameters, nil)
			fmt.Fprintf(out, "\t%.3f %.3f %.1f", computeMeanF1(replays), computeMeanAlertF1(replays), standard.best(replays))
		}
	}
	fmt.Fprintln(out)
}

// foldCount is the number of folds, into which whole series go in turn.
const foldCount = 3

// listCandidates returns a grid over the parameters that move event F1 most.
func listCandidates() (candidates []detect.Parameters) {
	for _, point := range []float64{0.85, 1, 1.15} {
		for _, shift := range []float64{0.75, 1, 1.3} {
			for _, floor := range []float64{0.5, 1, 2} {
				p := detect.DefaultParameters()
				p.PointMultiplier, p.ShiftMultiplier, p.RangeFloor = p.PointMultiplier*point, p.ShiftMultiplier*shift, p.RangeFloor*floor
				candidates = append(candidates, p)
			}
		}
	}
	return candidates
}

// reportCrossValidation scores each fold of the training series with the candidate that is best on the other folds of all sets.
func reportCrossValidation(out io.Writer, sets []dataSet) {
	// scores has the event F1 by candidate, set and series; it is negative for a series without events.
	var scores [][][]float64
	for _, candidate := range listCandidates() {
		bySet := make([][]float64, len(sets))
		for k, set := range sets {
			for _, r := range replayAll(set.training, candidate, nil) {
				score := -1.0
				if countAlerts([]replay{r}).events > 0 {
					score = computeMeanF1([]replay{r})
				}
				bySet[k] = append(bySet[k], score)
			}
		}
		scores = append(scores, bySet)
	}
	selectScores := func(bySeries []float64, fold int, isInFold bool) (selected []float64) {
		for i, score := range bySeries {
			if score >= 0 && (i%foldCount == fold) == isInFold {
				selected = append(selected, score)
			}
		}
		return selected
	}
	validated := make([][]float64, len(sets))
	for fold := range foldCount {
		best, bestScore := 0, -1.0
		for candidate, bySet := range scores {
			var score float64
			for _, bySeries := range bySet {
				score += computeMean(selectScores(bySeries, fold, false))
			}
			if score > bestScore {
				best, bestScore = candidate, score
			}
		}
		for k := range sets {
			validated[k] = append(validated[k], selectScores(scores[best][k], fold, true)...)
		}
	}
	fmt.Fprintf(out, "cross-validated over %d candidates, on the training series\tevent F1 of anomaly\n", len(scores))
	for k, set := range sets {
		fmt.Fprintf(out, "  %s\t%.3f\n", set.name, computeMean(validated[k]))
	}
}
