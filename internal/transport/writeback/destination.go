package writeback

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
)

const (
	requestTimeout = 30 * time.Second
	// Retries outlast a restart of Prometheus, but a request that always fails does not block its shard permanently.
	initialRetryDelay, maxRetryDelay, retryTimeout = 100 * time.Millisecond, 5 * time.Second, 5 * time.Minute
	// splitsPerRequest finds a few bad results among maxRequestResults, and bounds the cost when all are bad.
	splitsPerRequest    = 32
	logInterval         = time.Minute
	maxLoggedReplyBytes = 300
)

// errBadSample is a 400. Prometheus then stores nothing of the request, even if only one sample is invalid.
var errBadSample = errors.New("400 Bad Request")

type metrics struct {
	points, retries *prometheus.CounterVec
	queued          *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	return metrics{
		points: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "anomalyd_write_back_points_total",
			Help: "Points whose results were sent, rejected by the destination, failed after every retry, or dropped from a full queue.",
		}, []string{"destination", "result"}),
		retries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "anomalyd_write_back_retries_total",
			Help: "Write-back requests that were sent again.",
		}, []string{"destination"}),
		queued: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "anomalyd_write_back_queued_points",
			Help: "Points whose results wait to be written back.",
		}, []string{"destination"}),
	}
}

// destination is one URL. Only its host is ever shown, since the rest may hold credentials.
type destination struct {
	url    *url.URL
	header http.Header
	client *http.Client
	queues [shardCount]*queue

	sent, rejected, failed, dropped, retries prometheus.Counter
	queued                                   prometheus.Gauge
	logLimiter                               rate.Sometimes
}

func newDestination(target *url.URL, config *Config, m metrics) *destination {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = shardCount
	points := func(result string) prometheus.Counter { return m.points.WithLabelValues(target.Host, result) }
	d := &destination{
		url: target, logLimiter: rate.Sometimes{Interval: logInterval},
		header: http.Header{
			"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"},
			"X-Prometheus-Remote-Write-Version": {"0.1.0"}, "User-Agent": {"anomalyd"},
		},
		// A redirect would take the headers elsewhere, and may turn the POST into a GET that seems to succeed.
		client: &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		sent:   points("sent"), rejected: points("rejected"), failed: points("failed"), dropped: points("dropped"),
		retries: m.retries.WithLabelValues(target.Host), queued: m.queued.WithLabelValues(target.Host),
	}
	maps.Copy(d.header, config.Header)
	for i := range d.queues {
		d.queues[i] = newQueue(config.QueueBytes / shardCount)
	}
	return d
}

func (d *destination) enqueue(shard int, results []result) {
	count := d.queues[shard].push(results)
	d.queued.Add(float64(count))
	d.dropped.Add(float64(len(results) - count))
}

// drainQueue sends a queue's results in order, until it is closed and empty or ctx ends.
func (d *destination) drainQueue(ctx context.Context, q *queue) {
	e := &encoder{}
	for results := q.pop(nil); len(results) > 0 && ctx.Err() == nil; results = q.pop(results) {
		splits := splitsPerRequest
		if results[0].isOld {
			splits = 0
		}
		d.sendResults(ctx, e, results, &splits)
		d.queued.Sub(float64(len(results)))
	}
}

// sendResults halves a request that has a bad sample, so that the others get through.
func (d *destination) sendResults(ctx context.Context, e *encoder, results []result, splitsLeft *int) {
	body := e.encodeRequest(results)
	retryPolicy := backoff.NewExponentialBackOff()
	retryPolicy.InitialInterval, retryPolicy.MaxInterval = initialRetryDelay, maxRetryDelay
	retryable, err := backoff.Retry(ctx, func() (bool, error) {
		retryable, err := d.postRequest(ctx, body)
		if err != nil && !retryable {
			err = backoff.Permanent(err)
		}
		return retryable, err
	}, backoff.WithBackOff(retryPolicy), backoff.WithMaxElapsedTime(retryTimeout), backoff.WithNotify(func(err error, _ time.Duration) {
		d.retries.Inc()
		d.logWarning("write-back will retry", err)
	}))

	switch count := float64(len(results)); {
	case err == nil:
		d.sent.Add(count)
	case retryable:
		d.failed.Add(count)
		d.logWarning("write-back failed after every retry", err)
	case errors.Is(err, errBadSample) && len(results) > 1 && *splitsLeft > 0:
		*splitsLeft--
		d.sendResults(ctx, e, results[:len(results)/2], splitsLeft)
		d.sendResults(ctx, e, results[len(results)/2:], splitsLeft)
	default:
		d.rejected.Add(count)
		d.logWarning("write-back was rejected", err)
	}
}

func (d *destination) postRequest(ctx context.Context, body []byte) (retryable bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url.String(), bytes.NewReader(body))
	if err != nil {
		return false, errors.Unwrap(err) // a url.Error quotes the URL
	}
	request.Header = d.header.Clone()
	response, err := d.client.Do(request)
	if err != nil {
		return true, errors.Unwrap(err)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(response.Body, maxLoggedReplyBytes))

	// Other replies are not shown: a proxy's page may quote the URL or the credentials.
	switch code := response.StatusCode; {
	case code/100 == 2:
		return false, nil
	case code == http.StatusBadRequest:
		return false, fmt.Errorf("%w: %s", errBadSample, bytes.TrimSpace(reply))
	case code == http.StatusNotFound:
		return false, errors.New("404 Not Found: check the URL's path, and that Prometheus runs with --web.enable-remote-write-receiver")
	default:
		return code/100 == 5 || code == http.StatusTooManyRequests, fmt.Errorf("%d %s", code, http.StatusText(code))
	}
}

func (d *destination) logWarning(message string, err error) {
	d.logLimiter.Do(func() { slog.Warn(message, "destination", d.url.Host, "error", err) })
}
