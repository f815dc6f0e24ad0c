package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	defaultMaxDelay  = 100 * time.Millisecond
	defaultQueueSize = 10_000
)

// ErrClosed is returned by a Sender after Close.
var ErrClosed = errors.New("the sender is closed")

// SenderOptions configure a Sender. The zero value gives the defaults.
type SenderOptions struct {
	// OnVerdict, if set, is called for each point in order, on the sender's goroutine.
	// It delays the next batch, and must not call the Sender's methods.
	OnVerdict func(Point, *Verdict)
	// MaxDelay is how long a point waits for its batch to fill. The default is 100 ms.
	MaxDelay time.Duration
	// QueueSize is the number of queued points at which Add blocks. The default is 10,000.
	QueueSize int
	// Logger gets warnings about long outages, and about invalid or refused points. The default is slog.Default().
	Logger *slog.Logger
}

// Sender sends points in the background, in the order of the calls to Add. It keeps one batch in flight, and resends
// it for as long as the service is unavailable. Any other error, such as a wrong token, stops the sender, and its
// methods then return that error. It is safe for concurrent use.
type Sender struct {
	client  *Client
	options SenderOptions

	queueMutex sync.RWMutex // held for writing to close the queue
	isClosed   bool
	queue      chan queueItem

	cancel  context.CancelFunc
	stopped chan struct{}
	err     error // set before stopped is closed

	rejectionLog rate.Sometimes
}

// queueItem is a point or, if flushed is set, a request to send the points before it.
type queueItem struct {
	point   Point
	flushed chan struct{}
}

// NewSender starts a sender. Call its Close to send the last points and stop its goroutine.
func (c *Client) NewSender(options SenderOptions) *Sender {
	options.MaxDelay, options.Logger = cmp.Or(options.MaxDelay, defaultMaxDelay), cmp.Or(options.Logger, slog.Default())
	if options.QueueSize <= 0 {
		options.QueueSize = defaultQueueSize
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Sender{
		client: c, options: options, queue: make(chan queueItem, options.QueueSize),
		cancel: cancel, stopped: make(chan struct{}), rejectionLog: rate.Sometimes{Interval: time.Minute},
	}
	go func() {
		defer close(s.stopped)
		defer cancel()
		s.err = s.sendQueue(ctx)
	}()
	return s
}

// Add queues a copy of the point. It blocks while the queue is full, until ctx ends.
func (s *Sender) Add(ctx context.Context, point Point) error {
	if point.Labels = maps.Clone(point.Labels); point.Time.IsZero() {
		point.Time = time.Now()
	}
	return s.enqueueItem(ctx, queueItem{point: point})
}

// Flush returns once every point added before the call has its verdict.
func (s *Sender) Flush(ctx context.Context) error {
	flushed := make(chan struct{})
	if err := s.enqueueItem(ctx, queueItem{flushed: flushed}); err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-s.stopped:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close sends the queued points and stops the sender. If ctx ends first, it discards them and returns an error.
func (s *Sender) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.cancel)()
	s.queueMutex.Lock()
	if !s.isClosed {
		s.isClosed = true
		close(s.queue)
	}
	s.queueMutex.Unlock()
	<-s.stopped
	return s.err
}

func (s *Sender) enqueueItem(ctx context.Context, item queueItem) error {
	s.queueMutex.RLock()
	defer s.queueMutex.RUnlock()
	if s.isClosed {
		return ErrClosed
	}
	select { // the next select chooses at random, and could queue a point that nothing will send
	case <-s.stopped:
		return s.err
	default:
	}
	select {
	case s.queue <- item:
		return nil
	case <-s.stopped:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendQueue runs until the queue is closed and empty, or a batch fails.
func (s *Sender) sendQueue(ctx context.Context) error {
	var batch []Point
	var timeout <-chan time.Time // nil while the batch is empty
	for isOpen := true; isOpen; {
		var item queueItem
		select {
		case item, isOpen = <-s.queue:
			if isOpen && item.flushed == nil {
				if batch = append(batch, item.point); len(batch) == 1 {
					timeout = time.After(s.options.MaxDelay)
				}
				if len(batch) < maxRequestPoints {
					continue
				}
			}
		case <-timeout:
		}
		if err := s.sendBatch(ctx, batch); err != nil {
			return fmt.Errorf("the sender stopped with up to %d points unsent: %w", len(batch)+len(s.queue), err)
		}
		if batch, timeout = batch[:0], nil; item.flushed != nil {
			close(item.flushed)
		}
	}
	return nil
}

func (s *Sender) sendBatch(ctx context.Context, batch []Point) error {
	verdicts, err := s.client.Evaluate(ctx, batch)
	for status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded {
		s.options.Logger.Warn("anomalyd is unavailable; resending", "queued_points", len(batch)+len(s.queue), "error", err)
		if err = waitFor(ctx, maxRetryDelay); err == nil {
			verdicts, err = s.client.Evaluate(ctx, batch)
		}
	}
	for i, verdict := range verdicts {
		if verdict.Status == "invalid" || verdict.Status == "refused" {
			s.rejectionLog.Do(func() {
				s.options.Logger.Warn("anomalyd rejected a point", "resource", batch[i].Resource, "metric", batch[i].Metric, "reason", verdict.Reason)
			})
		}
		if s.options.OnVerdict != nil {
			s.options.OnVerdict(batch[i], verdict)
		}
	}
	return err
}
