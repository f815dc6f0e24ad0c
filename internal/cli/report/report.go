// Package report formats results as CSV, JSON Lines, a summary or a chart.
package report

import (
	"errors"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
)

// Report takes results in order, and is then closed.
type Report interface {
	Add(results []replay.Result) error
	Close() error
}

// All is several reports of the same results.
type All []Report

// Add gives the results to each report.
func (all All) Add(results []replay.Result) error {
	for _, report := range all {
		if err := report.Add(results); err != nil {
			return err
		}
	}
	return nil
}

// Finish closes the reports, unless outcome means that the input was read only in part, and returns it.
func (all All) Finish(outcome error) error {
	if seriesfile.ReadToEnd(outcome) {
		for _, report := range all {
			outcome = errors.Join(outcome, report.Close())
		}
	}
	return outcome
}
