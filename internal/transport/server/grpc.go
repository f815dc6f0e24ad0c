package server

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/transport/memlimit"
)

const (
	// An idle client is pinged after keepaliveInterval, so that one whose node died releases its memory.
	keepaliveInterval = time.Minute
	// minClientPingInterval is below the 10 s that gRPC clients allow themselves.
	minClientPingInterval = 5 * time.Second
	// lastCallGrace lets the last calls of an aged connection finish.
	lastCallGrace = time.Minute
)

var (
	errDraining = status.Error(codes.Unavailable, "this pod is shutting down: reconnect, and send unanswered batches again")
	errMaxAge   = status.Error(codes.Unavailable, "this stream has reached its age: open another, and send unanswered batches again")
	errPanic    = status.Error(codes.Internal, "a fault in anomalyd ended this request; the log has the details")
)

func (s *Server) setUpGRPC() {
	common := []grpc.ServerOption{grpcapi.ServerCodec(), grpc.MaxRecvMsgSize(MaxMessageBytes), grpc.InTapHandle(s.config.Guard.CheckCall)}
	native := slices.Concat(common, memlimit.GRPCOptions(), []grpc.ServerOption{
		grpc.ChainStreamInterceptor(s.endStreams, s.limiter.Stream),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minClientPingInterval, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time:             keepaliveInterval,
			MaxConnectionAge: s.config.MaxConnectionAge, MaxConnectionAgeGrace: 2*s.config.MaxConnectionAge + lastCallGrace,
		}),
	})
	if tlsConfig := s.config.Guard.TLS(); tlsConfig != nil {
		native = append(native, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	s.native, s.transcoded, s.GRPC = grpc.NewServer(native...), grpc.NewServer(common...), registrar{s}
	// A health check skips the queue, so that an overloaded pod is not restarted as dead.
	grpc_health_v1.RegisterHealthServer(s.native, knownServices{s.health})
	reflection.Register(s.native)
}

// registrar wraps handlers, because an interceptor sees a unary call only after it has been decoded.
type registrar struct{ *Server }

func (r registrar) RegisterService(description *grpc.ServiceDesc, service any) {
	recovering, limited := *description, *description
	recovering.Methods, recovering.Streams = slices.Clone(description.Methods), nil
	limited.Methods = slices.Clone(description.Methods)
	for i, method := range description.Methods {
		recovering.Methods[i].Handler = func(service any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (_ any, err error) {
			defer r.recoverPanic(method.MethodName, &err)
			return method.Handler(service, ctx, decode, intercept)
		}
		limited.Methods[i].Handler = r.limiter.Unary(recovering.Methods[i].Handler)
	}
	r.native.RegisterService(&limited, service)
	r.transcoded.RegisterService(&recovering, service)
}

// recoverPanic, when deferred, turns a panic into the request's error.
func (s *Server) recoverPanic(request string, err *error) {
	if cause := recover(); cause != nil {
		s.panics.Inc()
		slog.Error("panic", "request", request, "cause", cause, "stack", string(debug.Stack()))
		*err = errPanic
	}
}

// endStreams ends a stream's context at shutdown, or when it is old. Handlers return the context's cause.
func (s *Server) endStreams(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer s.recoverPanic(info.FullMethod, &err)
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.draining, func() { cancel(errDraining) })()
	// gRPC retires a connection within 10% of its age. A stream outlives that, so the next one is on a new connection.
	age := time.Duration(float64(s.config.MaxConnectionAge) * (1.15 + 0.2*rand.Float64()))
	defer time.AfterFunc(age, func() { cancel(errMaxAge) }).Stop()
	return handle(service, streamWithContext{stream, ctx})
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
