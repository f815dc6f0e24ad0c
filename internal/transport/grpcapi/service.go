// Package grpcapi translates anomalyd.v1.AnomalyService to the engine, over gRPC and as JSON over HTTP.
package grpcapi

import (
	"math"
	"slices"

	"google.golang.org/grpc"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// Service is the whole API, in parts that each translate for one package.
type Service struct {
	SeriesService
	AlertService
	IncidentService
	QueryService
	RankingService
	unimplemented
}

// unimplemented is embedded one level deeper, where the parts' methods shadow its own.
type unimplemented struct {
	pb.UnimplementedAnomalyServiceServer
}

// Register adds the service to a server that was made with ServerCodec.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	// The two calls that carry points skip the generated types; see wire.go.
	description := pb.AnomalyService_ServiceDesc
	description.Methods, description.Streams = slices.Clone(description.Methods), slices.Clone(description.Streams)
	unary := slices.IndexFunc(description.Methods, func(m grpc.MethodDesc) bool { return m.MethodName == "Evaluate" })
	stream := slices.IndexFunc(description.Streams, func(s grpc.StreamDesc) bool { return s.StreamName == "EvaluateStream" })
	description.Methods[unary].Handler, description.Streams[stream].Handler = s.handleEvaluate, s.handleEvaluateStream
	server.RegisterService(&description, s)
}

// newOptionalNumber leaves unset a number that does not apply, or a bound that is open.
func newOptionalNumber(number float64) *float64 {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return nil
	}
	return &number
}
