package promquery

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ErrPartialResponse means that the server answered with the data of only some of its stores.
var ErrPartialResponse = errors.New("the response may be incomplete")

// envelope is the JSON object around every API response.
type envelope struct {
	Status   string   `json:"status"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings"`
	// IsPartial is set by a VictoriaMetrics cluster.
	IsPartial bool `json:"isPartial"`
}

// decodeResponse decodes the "data" member into data, and returns the first PromQL warning.
func decodeResponse(body io.Reader, data any) (warning string, err error) {
	response := struct {
		envelope
		Data any `json:"data"`
	}{Data: data}
	if err := json.UnmarshalRead(body, &response, lenientJSON); err != nil {
		return "", explainDecodeError(err)
	}
	return response.checkComplete()
}

func explainDecodeError(err error) error {
	if limitErr, ok := errors.AsType[*LimitError](err); ok {
		return limitErr
	}
	return fmt.Errorf("the response is not that of a Prometheus API: %w", err)
}

// checkComplete separates two uses of "warnings". The PromQL engine prefixes its annotations, which
// describe the stored data and recur on a retry. Any other warning reports a store that failed.
func (e *envelope) checkComplete() (warning string, err error) {
	switch {
	case e.Status != "success":
		return "", fmt.Errorf("the response has status %q: %s", truncateMessage(e.Status), truncateMessage(e.Error))
	case e.IsPartial:
		return "", fmt.Errorf("%w: isPartial is set", ErrPartialResponse)
	}
	for _, text := range e.Warnings {
		switch {
		case strings.HasPrefix(text, "PromQL info:"):
		case strings.HasPrefix(text, "PromQL warning:"), strings.HasSuffix(text, "annotations omitted"):
			warning = cmp.Or(warning, truncateMessage(text))
		default:
			return "", fmt.Errorf("%w: %s", ErrPartialResponse, truncateMessage(text))
		}
	}
	return warning, nil
}
