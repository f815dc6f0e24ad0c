package main

import "github.com/anomalyd/anomalyd/internal/detect"

// maxLabels is how many labels the simulated user gives one series.
const maxLabels = 10

// newFeedbackObserver simulates a user who labels each false flag and each missed event once it is over.
func newFeedbackObserver() rowObserver {
	// The episode runs from the first row that is flagged or labelled until lateRows rows have been neither.
	var labelCount, firstRow, quietRows int
	var isFlagged, isLabelled bool
	return func(state *detect.Series, r *replay, row int) {
		if r.anomalies[row] || r.labels[row] {
			if !isFlagged && !isLabelled {
				firstRow = row
			}
			isFlagged, isLabelled, quietRows = isFlagged || r.anomalies[row], isLabelled || r.labels[row], 0
			return
		}
		if quietRows++; quietRows != lateRows+1 {
			return
		}
		if isFlagged != isLabelled && labelCount < maxLabels && firstRow >= len(r.labels)*warmUpPercent/100 {
			labelCount++
			_, _ = state.AddFeedback(detect.Feedback{TimeMs: r.timesMs[firstRow], IsMissed: isLabelled}) // maxLabels is under the limit
		}
		isFlagged, isLabelled = false, false
	}
}
