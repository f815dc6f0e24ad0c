package promquery

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// MaxPageSteps is below Prometheus's limit of 11,000 points for each series of a response.
	MaxPageSteps = 10_000
	// maxPages is 19 years at a step of 1 minute.
	maxPages = 1000
)

// Range is the times at which a query is evaluated, both ends included.
type Range struct {
	Start, End time.Time
	Step       time.Duration
}

// NewRange aligns both ends to multiples of step, so that consecutive runs read the same points.
func NewRange(start, end time.Time, step time.Duration) (Range, error) {
	if step < time.Second {
		return Range{}, errors.New("--step must be at least 1s")
	}
	r := Range{start.Truncate(step), end.Truncate(step), step}
	switch {
	case !start.Before(end):
		return r, errors.New("--start must be before --end")
	case r.CountPages() > maxPages:
		return r, fmt.Errorf("that is over %d points a series: pass a longer --step or a later --start", maxPages*MaxPageSteps)
	}
	return r, nil
}

// CountPages returns the number of requests with which ReadPages reads the range.
func (r Range) CountPages() int {
	return int(r.End.Sub(r.Start)/r.Step/MaxPageSteps) + 1
}

func (r Range) getPage(index int) Range {
	start := r.Start.Add(time.Duration(index) * MaxPageSteps * r.Step)
	return Range{start, start.Add(min(MaxPageSteps-1, r.End.Sub(start)/r.Step) * r.Step), r.Step}
}

// ReadPages passes the JSON response of each page of r to readPage, oldest first, with retries.
// A page that turns out to be partial gives ErrPartialResponse after readPage has seen it.
// It returns the first PromQL warning.
func (c *Client) ReadPages(ctx context.Context, expr string, r Range, readPage func(io.Reader) error) (warning string, err error) {
	if matchers, ok := parseSelector(expr); ok {
		// A selector repeats its last sample for 5 minutes, which would look like a counter that has stopped.
		// Prometheus 2 includes both ends of a range, so this one is 1 ms shorter than the step.
		expr = fmt.Sprintf("last_over_time(%s[%dms])", FormatSelector(matchers), r.Step.Milliseconds()-1)
	}
	for index := range r.CountPages() {
		body, err := c.sendWithRetries(ctx, "api/v1/query_range", newRangeForm(expr, r.getPage(index)), isTransientStatus)
		if err != nil {
			return "", c.wrapError(err)
		}
		pageWarning, err := readCheckedPage(body, readPage)
		body.Close()
		if err != nil {
			return "", c.wrapError(err)
		}
		warning = cmp.Or(warning, pageWarning)
	}
	return warning, nil
}

// readCheckedPage decodes the envelope while readPage consumes body, so that no page is held in memory.
func readCheckedPage(body io.Reader, readPage func(io.Reader) error) (warning string, err error) {
	pipeReader, pipeWriter := io.Pipe()
	var response envelope
	decoded := make(chan error, 1)
	go func() {
		err := json.UnmarshalRead(pipeReader, &response, lenientJSON)
		_, _ = io.Copy(io.Discard, pipeReader) // keeps the writer from blocking after a syntax error
		decoded <- err
	}()
	tee := io.TeeReader(body, pipeWriter)
	if err = readPage(tee); err == nil {
		_, err = io.Copy(io.Discard, tee)
	}
	pipeWriter.Close()
	switch decodeErr := <-decoded; {
	case err != nil:
		return "", err
	case decodeErr != nil:
		return "", explainDecodeError(decodeErr)
	}
	return response.checkComplete()
}
