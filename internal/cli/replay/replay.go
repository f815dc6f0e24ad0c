// Package replay evaluates rows, with the detector in this process or through a service.
package replay

import (
	"context"
	"slices"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/series"
)

// Source delivers rows in batches that are not empty, as seriesfile.Read does.
type Source func(emit func([]seriesfile.Row) error) error

// Series is a series with its key after admission. drop-labels may merge several input series into one.
type Series struct {
	Key series.Key
	// Index counts series from 0, in the order of their first results.
	Index int
	Rule  *series.Rule
}

// Result is a row with its verdict.
type Result struct {
	Series *Series
	TimeMs int64
	Value  float64
	series.Verdict
	// Maintenance is the effect of the windows that cover the row. A service does not report it.
	Maintenance series.Maintenance
}

const (
	// batchesInFlight lets evaluation and output run concurrently.
	batchesInFlight = 2
	// readAhead is how many of the source's batches may wait: enough to fill maxRows.
	readAhead = 128
	// Rows that are waiting are evaluated together, up to rowsPerSeries for each series that the input has shown.
	// Fewer would decode a series for each row, and more would fall out of the cache.
	rowsPerSeries    = 16
	minRows, maxRows = 4096, 128 << 10
)

// Evaluator fills in one result for each row.
type Evaluator func(results []Result, rows []seriesfile.Row) error

// Run evaluates the source's rows, and passes the results to sink in order. Sink must not keep the slice.
// Run returns as soon as ctx ends, even if the source is waiting for input.
func Run(ctx context.Context, source Source, evaluate Evaluator, sink func([]Result) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read := make(chan []seriesfile.Row, readAhead)
	evaluated, freeBuffers := make(chan []Result, batchesInFlight), make(chan []Result, batchesInFlight)
	for range batchesInFlight {
		freeBuffers <- nil
	}
	var sourceErr, evaluateErr error
	go func() {
		defer close(read)
		sourceErr = source(func(rows []seriesfile.Row) error {
			select {
			case read <- rows:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	go func() {
		defer close(evaluated)
		var rows []seriesfile.Row
		var seriesCount int
		for batch := range read {
			rows, seriesCount = append(rows, batch...), max(seriesCount, batch[len(batch)-1].Series.Index+1)
			if len(read) > 0 && len(rows) < min(max(rowsPerSeries*seriesCount, minRows), maxRows) {
				continue
			}
			var results []Result
			select {
			case results = <-freeBuffers:
				results = slices.Grow(results[:0], len(rows))[:len(rows)]
				evaluateErr, rows = evaluate(results, rows), rows[:0]
			case <-ctx.Done():
				evaluateErr = ctx.Err()
			}
			if evaluateErr != nil {
				return
			}
			evaluated <- results
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case results, more := <-evaluated:
			if !more && evaluateErr != nil {
				return evaluateErr
			} else if !more {
				return sourceErr
			}
			if err := sink(results); err != nil {
				return err
			}
			freeBuffers <- results
		}
	}
}
