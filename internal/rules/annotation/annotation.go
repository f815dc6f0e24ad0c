// Package annotation validates and expands the templates of alert-annotations with Prometheus's template engine.
package annotation

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/template"
)

// Data is the input of a template. Each field is also a variable: $labels, $value, $externalURL and so on.
type Data struct {
	// Labels are the labels that Alertmanager receives.
	Labels                   map[string]string
	Resource, Metric, Reason string
	// The observed value and its band. A number that is unknown is NaN.
	Value, Expected, Lower, Upper float64
	// ExternalURL is the address of the service's web page.
	ExternalURL string
	// ExternalLabels is always empty. It lets templates that were written for Prometheus expand.
	ExternalLabels map[string]string
}

const variables = "{{$labels := .Labels}}{{$resource := .Resource}}{{$metric := .Metric}}{{$reason := .Reason}}" +
	"{{$value := .Value}}{{$expected := .Expected}}{{$lower := .Lower}}{{$upper := .Upper}}" +
	"{{$externalURL := .ExternalURL}}{{$externalLabels := .ExternalLabels}}"

var errQueryUnsupported = errors.New("the query function is not supported")

// Expand executes the template text of the annotation name. The template function now returns now.
func Expand(name, text string, data *Data, now time.Time) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	return newExpander(name, text, data, now).Expand()
}

// Validate returns an error for a template that no Data can make valid.
func Validate(name, text string) error {
	expander := newExpander(name, text, &Data{}, time.Time{})
	if err := expander.ParseTest(); err != nil {
		return err
	}
	// Other execution errors depend on the data: humanize fails on an empty label value, for example.
	_, err := expander.Expand()
	if err != nil && (errors.Is(err, errQueryUnsupported) || strings.Contains(err.Error(), "can't evaluate field")) {
		return errors.Unwrap(err)
	}
	return nil
}

func newExpander(name, text string, data *Data, now time.Time) *template.Expander {
	externalURL, err := url.Parse(data.ExternalURL)
	if err != nil {
		externalURL = &url.URL{}
	}
	rejectQuery := func(context.Context, string, time.Time) (promql.Vector, error) { return nil, errQueryUnsupported }
	return template.NewTemplateExpander(context.Background(), variables+text, name, data, model.Time(now.UnixMilli()), rejectQuery, externalURL, nil)
}
