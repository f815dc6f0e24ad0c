package ingest

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// Errors of a request as a whole. A retry cannot succeed.
var (
	ErrMalformed   error = &clientError{codes.InvalidArgument, "malformed request"}
	ErrTooLarge    error = &clientError{codes.ResourceExhausted, "request too large"}
	ErrUnsupported error = &clientError{codes.Unimplemented, "unsupported request"}
)

// clientError carries its own status code through the transports' error mapping.
type clientError struct {
	code    codes.Code
	message string
}

func (e *clientError) Error() string              { return e.message }
func (e *clientError) GRPCStatus() *status.Status { return status.New(e.code, e.message) }

// Pipeline passes one protocol's batches to the engine, and counts their outcomes.
type Pipeline struct {
	engine            *engine.Engine
	store             kv.Store
	metadata          MetadataResolver
	received          prometheus.Counter
	requests, skipped *prometheus.CounterVec
}

// How a request ended, as the result label of anomalyd_ingest_requests_total.
const (
	resultAccepted = "accepted"
	resultPartial  = "partial"
	resultRejected = "rejected"
	resultFailed   = "failed"
)

// New returns the pipeline of a protocol, whose name labels its metrics.
func New(e *engine.Engine, store kv.Store, protocol string, registry prometheus.Registerer) *Pipeline {
	factory := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"protocol": protocol}, registry))
	p := &Pipeline{
		engine: e, store: store,
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "anomalyd_ingest_requests_total",
			Help: "Remote write and OTLP requests: accepted, partial (some points rejected), rejected whole, or failed on this side.",
		}, []string{"result"}),
		received: factory.NewCounter(prometheus.CounterOpts{
			Name: "anomalyd_ingest_samples_total",
			Help: "Samples and histograms in the remote write and OTLP requests that were accepted, in whole or in part.",
		}),
		skipped: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "anomalyd_ingest_skipped_total",
			Help: "Those of them that never became a point, by reason.",
		}, []string{"reason"}),
	}
	for _, result := range []string{resultAccepted, resultPartial, resultRejected, resultFailed} {
		p.requests.WithLabelValues(result)
	}
	return p
}

// Begin resets a batch for a request.
func (p *Pipeline) Begin(ctx context.Context, b *Batch) {
	b.Reset(Backend{
		Evaluate: func(points []series.Point, verdicts []series.Verdict) error {
			if err := p.metadata.Resolve(ctx, p.engine, points); err != nil {
				return err
			}
			return p.engine.Evaluate(ctx, points, verdicts)
		},
		EndSeries: func(markers []series.Point) error {
			if err := p.metadata.Resolve(ctx, p.engine, markers); err != nil {
				return err
			}
			return p.engine.EndSeries(ctx, markers)
		},
		Streams: NewStreamStore(ctx, p.store, p.engine.GetRules()),
	})
}

// Finish calls Batch.Finish and updates the metrics.
func (p *Pipeline) Finish(b *Batch) (Report, error) {
	report, err := b.Finish()
	result := resultAccepted
	switch {
	case IsClientError(err):
		result = resultRejected
	case err != nil:
		result = resultFailed
	case report.Rejected.Total() > 0:
		result = resultPartial
	}
	p.requests.WithLabelValues(result).Inc()
	if err == nil {
		p.received.Add(float64(b.received.Total()))
		for reason, count := range report.Skipped {
			p.skipped.WithLabelValues(string(reason)).Add(float64(count))
		}
	}
	return report, err
}

// IsClientError reports whether the request would fail in the same way if it were sent again.
func IsClientError(err error) bool {
	_, is := errors.AsType[*clientError](err)
	return is
}
