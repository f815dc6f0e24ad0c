package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"slices"
	"strings"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/grpc"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/bench/harness"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// sender delivers one request, and waits for its response.
type sender func([]point)

func nativeStream(s *harness.Scope, pod *testenv.Pod) sender {
	client := pb.NewAnomalyServiceClient(pod.Dial())
	var stream pb.AnomalyService_EvaluateStreamClient
	return func(points []point) {
		request := &pb.EvaluateStreamRequest{}
		for _, p := range points {
			labels := map[string]string{}
			for _, label := range slices.Concat(p.labels, p.own) {
				labels[label.Name] = label.Value
			}
			request.Points = append(request.Points, &pb.Point{Resource: p.instance, Metric: p.metric, Labels: labels, TimestampMs: &p.timeMs, Value: &p.value})
		}
		var err error
		for range 2 { // the server ends a stream when it is old
			if stream == nil {
				stream, err = client.EvaluateStream(context.Background())
				s.Must(err)
			}
			_ = stream.Send(request) // Recv gives the status
			if _, err = stream.Recv(); err == nil {
				return
			}
			stream = nil
		}
		s.Must(err)
	}
}

func remoteWrite(version int) func(*harness.Scope, *testenv.Pod) sender {
	return func(s *harness.Scope, pod *testenv.Pod) sender {
		return func(points []point) {
			var request testenv.WriteRequest
			for _, p := range points {
				labels := slices.Concat(p.labels, p.own, []series.Label{
					{Name: "__name__", Value: p.metric}, {Name: "instance", Value: p.instance}, {Name: "prometheus_replica", Value: "prometheus-k8s-0"},
				})
				slices.SortFunc(labels, func(a, b series.Label) int { return strings.Compare(a.Name, b.Name) })
				var flat []string
				for _, label := range labels {
					flat = append(flat, label.Name, label.Value)
				}
				request.AddSample(p.timeMs, p.value, flat...)
			}
			expect(s, request.Post(s, pod.URL, version), http.StatusNoContent)
		}
	}
}

func otlpGRPC(s *harness.Scope, pod *testenv.Pod) sender {
	client := collectorpb.NewMetricsServiceClient(pod.Dial())
	return func(points []point) {
		_, err := client.Export(context.Background(), otlpRequest(points), grpc.UseCompressor(grpcgzip.Name))
		s.Must(err)
	}
}

func otlpHTTP(asJSON bool) func(*harness.Scope, *testenv.Pod) sender {
	contentType, marshal := "application/x-protobuf", proto.Marshal
	if asJSON {
		contentType, marshal = "application/json", protojson.MarshalOptions{UseEnumNumbers: true}.Marshal
	}
	return func(s *harness.Scope, pod *testenv.Pod) sender {
		return func(points []point) {
			message, err := marshal(otlpRequest(points))
			s.Must(err)
			var body bytes.Buffer
			compressor := gzip.NewWriter(&body)
			_, _ = compressor.Write(message) // Close reports a failure
			s.Must(compressor.Close())
			expect(s, testenv.Post(s, pod.URL+"/v1/metrics", contentType, "gzip", body.Bytes()), http.StatusOK)
		}
	}
}

// otlpRequest groups the points as an SDK does, and adds an SDK's resource attributes.
func otlpRequest(points []point) *collectorpb.ExportMetricsServiceRequest {
	request := &collectorpb.ExportMetricsServiceRequest{}
	var scope *metricspb.ScopeMetrics
	var gauge *metricspb.Gauge
	for i, p := range points {
		newTarget := i == 0 || p.instance != points[i-1].instance
		if newTarget {
			scope = &metricspb.ScopeMetrics{Scope: &commonpb.InstrumentationScope{Name: "go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp", Version: "0.63.0"}}
			resource := attributes(slices.Concat(p.labels, []series.Label{
				{Name: "service.instance.id", Value: p.instance}, {Name: "service.version", Value: "4.17.2"},
				{Name: "telemetry.sdk.language", Value: "go"}, {Name: "telemetry.sdk.name", Value: "opentelemetry"}, {Name: "telemetry.sdk.version", Value: "1.38.0"},
			}))
			request.ResourceMetrics = append(request.ResourceMetrics, &metricspb.ResourceMetrics{
				Resource: &resourcepb.Resource{Attributes: resource}, ScopeMetrics: []*metricspb.ScopeMetrics{scope},
			})
		}
		if newTarget || p.metric != points[i-1].metric {
			gauge = &metricspb.Gauge{}
			scope.Metrics = append(scope.Metrics, &metricspb.Metric{
				Name: p.metric, Unit: "s", Description: "Time that requests spend in this stage of the server.", Data: &metricspb.Metric_Gauge{Gauge: gauge},
			})
		}
		gauge.DataPoints = append(gauge.DataPoints, &metricspb.NumberDataPoint{
			Attributes: attributes(p.own), StartTimeUnixNano: 1e18, TimeUnixNano: uint64(p.timeMs) * 1e6, Value: &metricspb.NumberDataPoint_AsDouble{AsDouble: p.value},
		})
	}
	return request
}

func attributes(labels []series.Label) (list []*commonpb.KeyValue) {
	for _, label := range labels {
		list = append(list, &commonpb.KeyValue{Key: label.Name, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: label.Value}}})
	}
	return list
}

func expect(s *harness.Scope, reply testenv.Reply, status int) {
	if reply.Status != status {
		s.Fatalf("%d %s", reply.Status, reply.Body)
	}
}
