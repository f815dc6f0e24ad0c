package client

import (
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

const (
	// maxRequestPoints keeps a request under the service's 32 MiB, given maxPointBytes.
	maxRequestPoints = 2048
	// maxPointBytes bounds a point's encoded names. It is above the service's own limits, which are 10 KiB in total.
	maxPointBytes = 15 << 10
	// labelOverheadBytes is the maximum size of the tags and lengths of one encoded label.
	labelOverheadBytes = 9
)

// Point is one measurement. Resource, Metric and Labels identify its series.
type Point struct {
	// Resource is what is measured, such as a host or a service.
	Resource string
	Metric   string
	Labels   map[string]string
	// Time has a resolution of 1 ms. The zero value means the time of the call to Add or Evaluate.
	Time  time.Time
	Value float64
	// Kind says how Value is evaluated, unless a rule does. By default the service infers it from Metric.
	Kind Kind
}

// Kind is the type of a metric.
type Kind string

const (
	// Gauge is evaluated as it is.
	Gauge Kind = "gauge"
	// Counter is a running total, which is evaluated as a rate per second.
	Counter Kind = "counter"
)

// Verdict is the service's result for one point. Its Status says whether the point was evaluated.
// After a resend, a point that the service had already evaluated has the status "duplicate" or "late".
type Verdict = anomalydv1.Verdict

// validate returns the reason why the point would fail its whole request, or "". The service checks the rest.
func (p *Point) validate() string {
	size, isValid := len(p.Resource)+len(p.Metric)+len(p.Kind), utf8.ValidString(string(p.Kind)) && utf8.ValidString(p.Resource) && utf8.ValidString(p.Metric)
	for name, value := range p.Labels {
		size, isValid = size+len(name)+len(value)+labelOverheadBytes, isValid && utf8.ValidString(name) && utf8.ValidString(value)
	}
	switch {
	case !isValid:
		return "resource, metric, kind or a label is not valid UTF-8"
	case size > maxPointBytes:
		return fmt.Sprintf("resource, metric and labels have %d bytes, over the limit of %d", size, maxPointBytes)
	}
	return ""
}

// Evaluate sends any number of points in order, and returns one verdict for each. A malformed point gets
// the status "invalid" and affects no other. With an error, it returns the verdicts that it has received.
func (c *Client) Evaluate(ctx context.Context, points []Point) ([]*Verdict, error) {
	now, verdicts := time.Now(), make([]*Verdict, len(points))
	for start := 0; start < len(points); start += maxRequestPoints {
		end := min(start+maxRequestPoints, len(points))
		if err := c.evaluateBatch(ctx, points[start:end], verdicts[start:end], now); err != nil {
			return verdicts[:start], err
		}
	}
	return verdicts, nil
}

func (c *Client) evaluateBatch(ctx context.Context, points []Point, verdicts []*Verdict, now time.Time) error {
	request := &anomalydv1.EvaluateRequest{Points: make([]*anomalydv1.Point, 0, len(points))}
	for i := range points {
		point, timeMs := &points[i], now.UnixMilli()
		if !point.Time.IsZero() {
			timeMs = point.Time.UnixMilli()
		}
		if reason := point.validate(); reason != "" {
			verdicts[i] = &Verdict{TimestampMs: timeMs, Value: point.Value, Status: "invalid", Reason: reason}
			continue
		}
		request.Points = append(request.Points, &anomalydv1.Point{
			Resource: point.Resource, Metric: point.Metric, Labels: point.Labels, TimestampMs: &timeMs, Value: &point.Value, Kind: string(point.Kind),
		})
	}
	response, err := c.Service.Evaluate(ctx, request)
	if err != nil {
		return err
	}
	received := response.Verdicts
	if len(received) != len(request.Points) {
		return fmt.Errorf("the service returned %d verdicts for %d points", len(received), len(request.Points))
	}
	for i := range verdicts {
		if verdicts[i] == nil {
			verdicts[i], received = received[0], received[1:]
		}
	}
	return nil
}
