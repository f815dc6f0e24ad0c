// Package otlp receives OpenTelemetry metrics, over gRPC and over HTTP.
package otlp

import (
	"context"
	"net"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
)

// Receiver is the handler of POST /v1/metrics, and the gRPC MetricsService.
type Receiver struct {
	grpcPipeline, httpPipeline *ingest.Pipeline
	requests                   sync.Pool
}

// request is the memory of one request, reused for the next.
type request struct {
	decoder
	message, json []byte
}

// NewReceiver names each resource by the first of resourceAttributes that it has, or else by its
// sender's address. It leaves gzip and the bounds on a body to the server.
func NewReceiver(e *engine.Engine, store kv.Store, resourceAttributes []string, registry prometheus.Registerer) *Receiver {
	r := &Receiver{grpcPipeline: ingest.New(e, store, "otlp_grpc", registry), httpPipeline: ingest.New(e, store, "otlp_http", registry)}
	r.requests.New = func() any { return &request{decoder: decoder{resourceAttributes: resourceAttributes}} }
	return r
}

func (r *Receiver) newRequest(ctx context.Context, pipeline *ingest.Pipeline, remoteAddress string) *request {
	request := r.requests.Get().(*request)
	pipeline.Begin(ctx, &request.Batch)
	request.sender, _, _ = net.SplitHostPort(remoteAddress)
	return request
}

// submit decodes and evaluates the request, and returns the response of both transports.
func (r *request) submit(pipeline *ingest.Pipeline) (*collectorpb.ExportMetricsServiceResponse, error) {
	r.decode(r.message)
	report, err := pipeline.Finish(&r.Batch)
	response := &collectorpb.ExportMetricsServiceResponse{}
	if rejected := report.Rejected.Total(); rejected > 0 {
		response.PartialSuccess = &collectorpb.ExportMetricsPartialSuccess{RejectedDataPoints: int64(rejected), ErrorMessage: report.Message()}
	}
	return response, err
}

// Register adds the service to a server that was made with grpcapi.ServerCodec.
func (r *Receiver) Register(server grpc.ServiceRegistrar) {
	description := collectorpb.MetricsService_ServiceDesc
	description.HandlerType = (*any)(nil)
	description.Methods = []grpc.MethodDesc{{MethodName: "Export", Handler: r.export}}
	server.RegisterService(&description, r)
}

func (r *Receiver) export(server any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	var remoteAddress string
	if from, ok := peer.FromContext(ctx); ok {
		remoteAddress = from.Addr.String()
	}
	request := r.newRequest(ctx, r.grpcPipeline, remoteAddress)
	defer r.requests.Put(request)
	if err := decode(request); err != nil {
		return nil, err
	}
	handle := func(context.Context, any) (any, error) {
		response, err := request.submit(r.grpcPipeline)
		return response, grpcapi.ConvertToStatus(err)
	}
	if intercept == nil {
		return handle(ctx, request)
	}
	method := "/" + collectorpb.MetricsService_ServiceDesc.ServiceName + "/Export"
	return intercept(ctx, request, &grpc.UnaryServerInfo{Server: server, FullMethod: method}, handle)
}

// UnmarshalWire implements grpcapi.WireUnmarshaler.
func (r *request) UnmarshalWire(data mem.BufferSlice) error {
	r.message = slices.Grow(r.message[:0], data.Len())[:data.Len()]
	data.CopyTo(r.message)
	return nil
}
