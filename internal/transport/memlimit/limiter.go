// Package memlimit bounds a pod's memory, whatever its clients send and however slowly they read.
//
// A request's bytes are first held, on its connection's account, while they arrive. It then queues
// for working memory, which is reserved for the worst that so many bytes can decode to.
// Its reply is held again until the client has read it.
package memlimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// MaxMessageBytes bounds a request, after decompression.
	MaxMessageBytes = 32 << 20
	// queueTimeout is how long a request queues before it is rejected: long enough to absorb
	// a burst, and short enough to answer within the OpenTelemetry Collector's 5 s.
	queueTimeout = 2 * time.Second

	// The shares of the pod's memory. The rest is for caches, and for the garbage collector to work in.
	workShare, heldShare = 4, 4
	// memoryPerConnection allows for buffers and goroutines of about a third of this.
	memoryPerConnection = 256 << 10
	// minMemory leaves room for the largest message.
	minMemory = 384 << 20
)

// Working memory, in bytes.
const (
	// baseWork covers a query and its page of results.
	baseWork = 1 << 20
	// A point takes 2 bytes at least, and 350 with its verdict and its reply. A batch has 100,000 at most.
	pointWorkPerByte, maxPointWork = 175, 35 << 20
	// What a byte of message becomes: in our own decoders, which refer to it, and in generated types.
	inPlaceGrowth, generatedGrowth = 4, 16
)

func estimateBatchWork(messageBytes, growth int) int64 {
	size := int64(messageBytes)
	return baseWork + min(size*pointWorkPerByte, maxPointWork) + size*int64(growth)
}

// ErrOverloaded is the answer to a request that exceeds the capacity.
var ErrOverloaded = status.Error(codes.Unavailable, "this pod is overloaded: send the request again shortly")

// Limiter is one pod's budget, shared by all its protocols.
type Limiter struct {
	maxWork, maxHeld int64
	maxConnections   int

	work                   *semaphore.Weighted
	working, held, streams atomic.Int64

	mu          sync.Mutex
	connections map[*conn]struct{}

	refused, closed *prometheus.CounterVec
}

// New returns the limits for a pod with so many bytes of memory.
func New(memory int64, registry prometheus.Registerer) *Limiter {
	memory = max(memory, minMemory)
	factory := promauto.With(registry)
	counters := func(name, help string, limits ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"limit"})
		for _, limit := range limits {
			vector.WithLabelValues(limit)
		}
		return vector
	}
	l := &Limiter{
		maxWork: memory / workShare, maxHeld: memory / heldShare, maxConnections: int(memory / memoryPerConnection),
		connections: map[*conn]struct{}{},
		refused:     counters("anomalyd_overload_refusals_total", "Requests told to try again, by the limit that was reached.", limitWork, limitHeld, limitStreams),
		closed:      counters("anomalyd_overload_disconnects_total", "Connections closed to make room, by the limit that was reached.", limitHeld, limitConnections),
	}
	l.work = semaphore.NewWeighted(l.maxWork)
	usage := func(limit string, used func() int64, capacity int64) {
		labels := prometheus.Labels{"limit": limit}
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "anomalyd_limit_used", Help: "How much of a limit is in use.", ConstLabels: labels},
			func() float64 { return float64(used()) })
		factory.NewGauge(prometheus.GaugeOpts{Name: "anomalyd_limit_capacity", Help: "The size of a limit.", ConstLabels: labels}).Set(float64(capacity))
	}
	usage(limitWork, l.working.Load, l.maxWork)
	usage(limitHeld, l.held.Load, l.maxHeld)
	usage(limitStreams, l.streams.Load, int64(l.maxConnections))
	usage(limitConnections, func() int64 { return int64(len(l.listConnections())) }, int64(l.maxConnections))
	return l
}

// The values of the metrics' label.
const (
	limitWork        = "work_bytes"
	limitHeld        = "held_bytes"
	limitStreams     = "streams"
	limitConnections = "connections"
)

func (l *Limiter) recordRefusal(limit string) error {
	l.refused.WithLabelValues(limit).Inc()
	return ErrOverloaded
}

// startWork reserves working memory, first come first served, and returns how much to pass to endWork.
// A request that could need more than there is runs alone. While it waits, c holds its waitingBytes.
func (l *Limiter) startWork(ctx context.Context, work int64, c *conn, waitingBytes int) (int64, error) {
	work = min(work, l.maxWork)
	if !l.work.TryAcquire(work) {
		if err := c.tryHoldBytes(waitingBytes); err != nil {
			return 0, err
		}
		defer c.adjustCount(&c.buffered, -waitingBytes)
		if err := l.acquireSemaphore(ctx, l.work, work); err != nil {
			return 0, err
		}
	}
	l.working.Add(work)
	return work, nil
}

func (l *Limiter) acquireSemaphore(ctx context.Context, slots *semaphore.Weighted, weight int64) error {
	waiting, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	switch {
	case slots.Acquire(waiting, weight) == nil:
		return nil
	case ctx.Err() != nil:
		return status.Error(codes.Unavailable, context.Cause(ctx).Error())
	default:
		return l.recordRefusal(limitWork)
	}
}

func (l *Limiter) endWork(work int64) {
	if work > 0 {
		l.working.Add(-work)
		l.work.Release(work)
	}
}
