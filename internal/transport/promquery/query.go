package promquery

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"strconv"
	"time"
)

// Result is the decoded result of one query.
type Result struct {
	Series []Series
	// Warning is the first annotation of the PromQL engine, if any.
	Warning string
}

// Series is a label set and its float samples, oldest first.
type Series struct {
	Labels  map[string]string
	Samples []Sample
	// HasHistograms is set if the series has native histogram samples, which are not decoded.
	HasHistograms bool
}

// Sample is one value of a series.
type Sample struct {
	TimeMs int64
	Value  float64
}

// Limits bound the memory of a Result.
type Limits struct {
	MaxSeries, MaxSamples int
}

// LimitError means that a result exceeds one of its Limits.
type LimitError struct {
	Limit int
	// Unit is "series" or "samples".
	Unit string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the result has more than %d %s", e.Limit, e.Unit)
}

// QueryInstant evaluates expr at one time, with no retry. A range selector gives its raw samples.
func (c *Client) QueryInstant(ctx context.Context, expr string, at time.Time, limits Limits) (Result, error) {
	form := newQueryForm(expr)
	form.Set("time", formatSeconds(at.UnixMilli()))
	return c.runQuery(ctx, "api/v1/query", form, limits)
}

// QueryRange evaluates expr at each step of r, in one request and with no retry.
func (c *Client) QueryRange(ctx context.Context, expr string, r Range, limits Limits) (Result, error) {
	return c.runQuery(ctx, "api/v1/query_range", newRangeForm(expr, r), limits)
}

func newQueryForm(expr string) url.Values {
	// By default Thanos and VictoriaMetrics answer with the data of whichever stores they can reach.
	return url.Values{"query": {expr}, "partial_response": {"false"}, "deny_partial_response": {"1"}}
}

func newRangeForm(expr string, r Range) url.Values {
	form := newQueryForm(expr)
	form.Set("start", formatSeconds(r.Start.UnixMilli()))
	form.Set("end", formatSeconds(r.End.UnixMilli()))
	form.Set("step", formatSeconds(r.Step.Milliseconds()))
	return form
}

func formatSeconds(ms int64) string {
	return strconv.FormatFloat(float64(ms)/1000, 'f', -1, 64)
}

func (c *Client) runQuery(ctx context.Context, path string, form url.Values, limits Limits) (Result, error) {
	body, err := c.sendRequest(ctx, path, form)
	if err != nil {
		return Result{}, c.wrapError(err)
	}
	defer body.Close()
	result, err := decodeResult(body, limits)
	return result, c.wrapError(err)
}

func decodeResult(body io.Reader, limits Limits) (Result, error) {
	data := struct {
		Result resultDecoder `json:"result"`
	}{resultDecoder{limits: limits}}
	warning, err := decodeResponse(body, &data)
	if err != nil {
		return Result{}, err
	}
	return Result{Series: data.Result.series, Warning: warning}, nil
}

// resultDecoder decodes a matrix, a vector or a scalar, and stops at the first series beyond a limit.
type resultDecoder struct {
	limits Limits
	series []Series
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (d *resultDecoder) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	switch token, err := decoder.ReadToken(); {
	case err != nil, token.Kind() == 'n':
		return err
	case token.Kind() != '[':
		return errors.New("the result is not an array")
	}
	if decoder.PeekKind() == '0' {
		sample, err := readSampleElements(decoder)
		d.series = []Series{{Samples: []Sample{sample}}}
		return err
	}
	for sampleCount := 0; decoder.PeekKind() != ']'; {
		var element struct {
			Metric     map[string]string `json:"metric"`
			Value      *Sample           `json:"value"`
			Values     []Sample          `json:"values"`
			Histogram  jsontext.Value    `json:"histogram"`
			Histograms jsontext.Value    `json:"histograms"`
		}
		if err := json.UnmarshalDecode(decoder, &element); err != nil {
			return err
		}
		if element.Value != nil {
			element.Values = append(element.Values, *element.Value)
		}
		switch sampleCount += len(element.Values); {
		case len(d.series) >= d.limits.MaxSeries:
			return &LimitError{d.limits.MaxSeries, "series"}
		case sampleCount > d.limits.MaxSamples:
			return &LimitError{d.limits.MaxSamples, "samples"}
		}
		hasHistograms := element.Histogram.Kind() == '[' || element.Histograms.Kind() == '['
		d.series = append(d.series, Series{Labels: element.Metric, Samples: element.Values, HasHistograms: hasHistograms})
	}
	_, err := decoder.ReadToken()
	return err
}

var errMalformedSample = errors.New(`a sample is not [time, "value"]`)

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *Sample) UnmarshalJSONFrom(decoder *jsontext.Decoder) (err error) {
	if _, err := readTokenOfKind(decoder, '['); err != nil {
		return err
	}
	*s, err = readSampleElements(decoder)
	return err
}

// readSampleElements reads what follows the opening bracket of a sample.
func readSampleElements(decoder *jsontext.Decoder) (Sample, error) {
	var numbers [2]float64
	for i, kind := range [...]jsontext.Kind{'0', '"'} {
		token, err := readTokenOfKind(decoder, kind)
		if err != nil {
			return Sample{}, err
		}
		if numbers[i], err = strconv.ParseFloat(token.String(), 64); err != nil {
			return Sample{}, errMalformedSample
		}
	}
	_, err := readTokenOfKind(decoder, ']')
	return Sample{TimeMs: int64(math.Round(numbers[0] * 1000)), Value: numbers[1]}, err
}

func readTokenOfKind(decoder *jsontext.Decoder, kind jsontext.Kind) (jsontext.Token, error) {
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != kind {
		err = errMalformedSample
	}
	return token, err
}
