package grpcapi

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

func BenchmarkDecodeRequest(b *testing.B) {
	request := new(pb.EvaluateRequest)
	for i := range 500 {
		request.Points = append(request.Points, &pb.Point{
			Resource: fmt.Sprint("host-", i/50), Metric: fmt.Sprint("metric_", i%50), Labels: map[string]string{"job": "node", "device": "eth0"},
			TimestampMs: new(int64(1_800_000_000_000)), Value: new(float64(i)),
		})
	}
	data, err := proto.Marshal(request)
	batch := wireBatch{request: data}
	for err == nil && b.Loop() {
		err = batch.decodeRequest()
	}
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(request.Points)), "ns/point")
}
