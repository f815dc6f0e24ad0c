// Package promquery is a client of the Prometheus query API, which Thanos, Mimir and VictoriaMetrics also serve.
package promquery

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/cenkalti/backoff/v5"

	"github.com/anomalyd/anomalyd/internal/units"
)

const (
	// requestTimeout exceeds Prometheus's default query timeout of 2 minutes.
	requestTimeout = 5 * time.Minute
	// maxAttempts retries a busy or restarting server for about 4 seconds.
	maxAttempts = 5
	// maxErrorBodyBytes is read of an error response, and maxErrorBytes of its message is reported.
	maxErrorBodyBytes = 256 << 10
	maxErrorBytes     = 500
)

// lenientJSON accepts the invalid UTF-8 that some servers store in label values.
var lenientJSON = jsontext.AllowInvalidUTF8(true)

// Client queries one server. It is safe for concurrent use.
type Client struct {
	baseURL *url.URL
	header  http.Header
	http    http.Client
}

// NewClient returns a client for the server at address, which may contain a user and a password.
// Every request has header. A nil transport selects http.DefaultTransport.
func NewClient(address string, header http.Header, transport http.RoundTripper) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	baseURL, err := units.ParseURL(address)
	if err != nil {
		return nil, err
	}
	// Accept the URL of an API endpoint or of the web UI.
	baseURL.Path, _, _ = strings.Cut(baseURL.Path, "/api/v1/query")
	for _, suffix := range []string{"/", "/api/v1", "/graph", "/query"} {
		baseURL.Path = strings.TrimSuffix(baseURL.Path, suffix)
	}
	return &Client{baseURL: baseURL, header: header, http: http.Client{
		Transport: transport,
		Timeout:   requestTimeout,
		// A redirect would turn the POST into a GET with no query, and could send credentials to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// StatusError is a response whose HTTP status is not 200.
type StatusError struct {
	Code int
	// Message is the server's error text in full.
	Message string
}

func (e *StatusError) Error() string {
	status := fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code))
	if e.Message == "" {
		return status
	}
	return status + ": " + truncateMessage(e.Message)
}

// truncateMessage keeps both ends of a long message: VictoriaMetrics quotes the query before the cause.
// It replaces control characters, because the result is printed to terminals.
func truncateMessage(message string) string {
	if len(message) > maxErrorBytes {
		message = message[:maxErrorBytes/2] + " … " + message[len(message)-maxErrorBytes/2:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)
}

// sendRequest returns the body of a 200 response. A request with a form is a POST, which has no length limit.
func (c *Client) sendRequest(ctx context.Context, path string, form url.Values) (io.ReadCloser, error) {
	method := http.MethodPost
	if form == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL.JoinPath(path).String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.header)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Queries are idempotent. This unsent header lets net/http retry one on a connection that the server had closed.
	request.Header["Idempotency-Key"] = nil
	response, err := c.http.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, readStatusError(response)
}

func readStatusError(response *http.Response) *StatusError {
	statusErr := &StatusError{Code: response.StatusCode}
	var body struct {
		Error string `json:"error"`
	}
	if json.UnmarshalRead(io.LimitReader(response.Body, maxErrorBodyBytes), &body, lenientJSON) == nil && body.Error != "" {
		statusErr.Message = body.Error
	} else if location, err := response.Location(); err == nil {
		statusErr.Message = fmt.Sprintf("it redirects to %s://%s%s", location.Scheme, location.Host, location.EscapedPath())
	} else if response.StatusCode == http.StatusNotFound {
		statusErr.Message = "is that the address of a Prometheus, with its path prefix if it has one?"
	}
	return statusErr
}

// sendWithRetries retries after a network error, and after a status for which isRetryable is true.
func (c *Client) sendWithRetries(ctx context.Context, path string, form url.Values, isRetryable func(code int) bool) (io.ReadCloser, error) {
	return backoff.Retry(ctx, func() (io.ReadCloser, error) {
		body, err := c.sendRequest(ctx, path, form)
		if statusErr, ok := errors.AsType[*StatusError](err); ok && !isRetryable(statusErr.Code) {
			return nil, backoff.Permanent(err)
		}
		return body, err
	}, backoff.WithMaxTries(maxAttempts))
}

func isTransientStatus(code int) bool {
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
}

// wrapError names the server, without its credentials.
func (c *Client) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("querying %s%s: %w", c.baseURL.Host, c.baseURL.Path, err)
}
