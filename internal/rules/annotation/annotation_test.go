package annotation

import (
	"testing"
	"time"
)

func TestExpand(t *testing.T) {
	data := &Data{Labels: map[string]string{"job": "<shop>"}, Resource: "web-1", Value: 1500, Upper: 0.25, ExternalURL: "http://localhost/a"}
	for text, expected := range map[string]string{
		"plain": "plain",
		"{{ $labels.job }}{{ $labels.absent }}{{ $externalLabels.absent }} on {{ .Resource }}": "<shop> on web-1",
		"{{ $value | humanize }} > {{ $upper | humanizePercentage }}":                          "1.5k > 25%",
		"{{ $externalURL }} {{ pathPrefix }} {{ now }}":                                        "http://localhost/a /a 60",
	} {
		if err := Validate("summary", text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
		if actual, err := Expand("summary", text, data, time.Unix(60, 0)); err != nil || actual != expected {
			t.Errorf("%s: actual %q, %v; expected %q", text, actual, err, expected)
		}
	}
}
