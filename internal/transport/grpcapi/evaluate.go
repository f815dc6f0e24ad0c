package grpcapi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// handleEvaluate is the handler of Evaluate.
func (s *SeriesService) handleEvaluate(server any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	batch := batchPool.Get().(*wireBatch)
	if err := decode(batch); err != nil {
		return nil, err
	}
	handle := func(ctx context.Context, _ any) (any, error) { return batch, s.evaluateBatch(ctx, batch) }
	if intercept == nil {
		return handle(ctx, batch)
	}
	return intercept(ctx, batch, &grpc.UnaryServerInfo{Server: server, FullMethod: pb.AnomalyService_Evaluate_FullMethodName}, handle)
}

// handleEvaluateStream is the handler of EvaluateStream. When the stream's context ends, as it does
// at shutdown, it answers the current batch and returns the context's cause.
func (s *SeriesService) handleEvaluateStream(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	var batchLock sync.Mutex
	handleNextBatch := func() error {
		var receiver wireReceiver // so that an idle stream holds no batch
		if err := stream.RecvMsg(&receiver); err != nil {
			return err
		}
		batchLock.Lock()
		defer batchLock.Unlock()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := s.evaluateBatch(context.WithoutCancel(ctx), receiver.batch); err != nil {
			return err
		}
		return stream.SendMsg(receiver.batch)
	}
	// Only the handler's return interrupts RecvMsg, so the loop has its own goroutine.
	streamErrors := make(chan error, 1)
	go func() {
		defer func() {
			if panicValue := recover(); panicValue != nil { // no interceptor covers this goroutine
				slog.Error("stream panicked", "panic", panicValue, "stack", string(debug.Stack()))
				streamErrors <- status.Error(codes.Internal, "internal error")
			}
		}()
		for {
			if err := handleNextBatch(); err != nil {
				streamErrors <- err
				return
			}
		}
	}()
	select {
	case err := <-streamErrors:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return ConvertToStatus(err)
	case <-ctx.Done():
		batchLock.Lock()
		defer batchLock.Unlock()
		return ConvertToStatus(context.Cause(ctx))
	}
}

func (s *SeriesService) evaluateBatch(ctx context.Context, batch *wireBatch) error {
	if batch.decodeErr != nil {
		return ConvertToStatus(batch.decodeErr)
	}
	batch.verdicts = slices.Grow(batch.verdicts[:0], len(batch.points))[:len(batch.points)]
	return ConvertToStatus(s.Engine.Evaluate(ctx, batch.points, batch.verdicts))
}
