package memlimit

import (
	"context"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
)

const (
	// MaxHeaderBytes fits a query that names a series with the longest labels, escaped.
	MaxHeaderBytes = 64 << 10
	// callsPerConnection makes a client queue any more on its own side.
	callsPerConnection = 256
	// streamWindow is how far a client may send ahead of the message that is being read.
	streamWindow = 256 << 10
	// connectionWindow only has to cover the network's delay: gRPC reopens it as bytes arrive.
	connectionWindow = 8 << 20
	// unaryReceivers is how many of a connection's calls take in their request at once. Without it,
	// many large requests would arrive side by side and fill the memory before any was whole.
	unaryReceivers = 4
	// maxGeneratedBytes bounds a request that is not a batch. The longest history takes 20 bytes a point at most.
	maxGeneratedBytes = 10 << 20
)

var errGeneratedTooLarge = status.Errorf(codes.ResourceExhausted, "a request of this call holds at most %d MiB", maxGeneratedBytes>>20)

// GRPCListener counts the listener's connections, and their bytes.
func (l *Limiter) GRPCListener(inner net.Listener) net.Listener {
	return listener{inner, l, true}
}

// GRPCOptions are for a server that runs on GRPCListener, with its handlers passed through Unary and Stream.
func GRPCOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxConcurrentStreams(callsPerConnection), grpc.MaxHeaderListSize(MaxHeaderBytes),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.StatsHandler(payloadCounter{}),
	}
}

func getGRPCConn(ctx context.Context) *conn {
	caller, _ := peer.FromContext(ctx)
	return caller.LocalAddr.(localAddr).conn
}

// payloadCounter updates a connection's byte counts as messages are decoded and queued.
type payloadCounter struct{}

func (payloadCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (payloadCounter) HandleConn(context.Context, stats.ConnStats)                       {}
func (payloadCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }

func (payloadCounter) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		// More than the headers, frames and TLS records around a message, so that they never add up.
		const fixedFraming, framingShare = 2048, 64
		c := getGRPCConn(ctx)
		c.adjustCount(&c.received, -(event.WireLength + event.WireLength/framingShare + fixedFraming))
	case *stats.OutPayload:
		c := getGRPCConn(ctx)
		c.holdBytes(&c.unsent, event.WireLength)
	}
}

// admission wraps a request, to reserve working memory between its arrival and its decoding.
type admission struct {
	ctx       context.Context
	conn      *conn
	request   any
	work      int64
	rejection error
}

// UnmarshalWire stores a rejection instead of returning it, because gRPC would turn it into INTERNAL.
func (a *admission) UnmarshalWire(data mem.BufferSlice) error {
	inPlace, isInPlace := a.request.(grpcapi.WireUnmarshaler)
	work := estimateBatchWork(data.Len(), inPlaceGrowth)
	if !isInPlace {
		if data.Len() > maxGeneratedBytes {
			a.rejection = errGeneratedTooLarge
			return nil
		}
		work = baseWork + int64(data.Len())*generatedGrowth
	}
	// A message that came uncompressed counts twice while it waits, which errs on the safe side.
	if a.work, a.rejection = a.conn.limiter.startWork(a.ctx, work, a.conn, data.Len()); a.rejection != nil {
		return nil //nolint:nilerr // receive returns it
	}
	if isInPlace {
		return inPlace.UnmarshalWire(data)
	}
	return encoding.GetCodecV2(proto.Name).Unmarshal(data, a.request)
}

func (a *admission) receive(request any, decode func(any) error) error {
	a.request = request
	if err := decode(a); err != nil {
		return err
	}
	return a.rejection
}

// Unary puts a call under the limits.
func (l *Limiter) Unary(handle grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		a := &admission{ctx: ctx, conn: getGRPCConn(ctx)}
		defer func() { l.endWork(a.work) }()
		return handle(service, ctx, func(request any) error {
			slots := a.conn.unarySlots
			if !slots.TryAcquire(1) {
				if err := l.acquireSemaphore(ctx, slots, 1); err != nil {
					return err
				}
			}
			defer slots.Release(1)
			return a.receive(request, decode)
		}, intercept)
	}
}

// Stream is the interceptor that puts a stream under the limits. Each message of a client stream has working memory until it is answered.
func (l *Limiter) Stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	defer l.streams.Add(-1)
	if l.streams.Add(1) > int64(l.maxConnections) {
		return l.recordRefusal(limitStreams)
	}
	s := &limitedStream{ServerStream: stream, conn: getGRPCConn(stream.Context()), keepsWork: info.IsClientStream}
	defer func() {
		s.mu.Lock()
		s.keepsWork = false // a RecvMsg may outlive the handler
		s.mu.Unlock()
		s.swapWork(0)
	}()
	return handle(service, s)
}

type limitedStream struct {
	grpc.ServerStream
	conn *conn

	mu        sync.Mutex
	work      int64
	keepsWork bool
}

// swapWork releases the current working memory, whose size it returns, and keeps next.
func (s *limitedStream) swapWork(next int64) (ended int64) {
	s.mu.Lock()
	if ended = next; s.keepsWork || next == 0 {
		ended, s.work = s.work, next
	}
	s.mu.Unlock()
	s.conn.limiter.endWork(ended)
	return ended
}

func (s *limitedStream) RecvMsg(request any) error {
	a := &admission{ctx: s.Context(), conn: s.conn}
	defer func() { s.swapWork(a.work) }()
	return a.receive(request, s.ServerStream.RecvMsg)
}

// SendMsg blocks on a slow reader, with the reply encoded, so it trades working memory for held bytes.
func (s *limitedStream) SendMsg(reply any) error {
	const workPerReplyByte = 4
	const blockingBacklog = 64 << 10 // gRPC's write quota
	ended := s.swapWork(0)
	if s.conn.getUnsentBytes() >= blockingBacklog {
		bytes := int(ended / workPerReplyByte)
		s.conn.holdBytes(&s.conn.buffered, bytes)
		defer s.conn.adjustCount(&s.conn.buffered, -bytes)
	}
	return s.ServerStream.SendMsg(reply)
}
