package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// otlpExport has a gauge and a histogram for a host, and if asked a histogram and a gauge that are invalid.
func otlpExport(t *testing.T, host string, withInvalid bool) *collectorpb.ExportMetricsServiceRequest {
	metrics := fmt.Sprintf(`{"name":"load","gauge":{"dataPoints":[{"timeUnixNano":"%d","asDouble":1}]}},
		{"name":"latency","histogram":{"aggregationTemporality":2,"dataPoints":[{"timeUnixNano":"%[1]d","count":"2","sum":1}]}}`, time.Now().UnixNano())
	if withInvalid {
		metrics = `{"name":"timeless","histogram":{"dataPoints":[{"count":"2","sum":1}]}}, {"name":"blank","gauge":{"dataPoints":[{"timeUnixNano":"1"}]}},` + metrics
	}
	request := &collectorpb.ExportMetricsServiceRequest{}
	text := `{"resourceMetrics":[{"resource":{"attributes":[{"key":"host.name","value":{"stringValue":"` + host + `"}}]},"scopeMetrics":[{"metrics":[` + metrics + `]}]}]}`
	if err := protojson.Unmarshal([]byte(text), request); err != nil {
		t.Fatal(err)
	}
	return request
}

// otlpSender gives a reply's status as its gRPC code, and fails the test if HTTP's status disagrees.
type otlpSender func(*collectorpb.ExportMetricsServiceRequest) (*collectorpb.ExportMetricsServiceResponse, codes.Code)

func otlpOverHTTP(t *testing.T, pod *testenv.Pod, contentType string, marshal func(proto.Message) ([]byte, error), unmarshal func([]byte, proto.Message) error) otlpSender {
	return func(request *collectorpb.ExportMetricsServiceRequest) (*collectorpb.ExportMetricsServiceResponse, codes.Code) {
		message, _ := marshal(request)
		var body bytes.Buffer
		compressor := gzip.NewWriter(&body)
		_, _ = compressor.Write(message)
		compressor.Close()
		reply := testenv.Post(t, pod.URL+"/v1/metrics", contentType, "gzip", body.Bytes())
		response, failure := &collectorpb.ExportMetricsServiceResponse{}, &statuspb.Status{}
		var into proto.Message = response
		if reply.Status != http.StatusOK {
			into = failure
		}
		err := unmarshal(reply.Body, into)
		code := codes.Code(failure.Code)
		if err != nil || reply.Header.Get("Content-Type") != contentType || reply.Status != map[codes.Code]int{codes.OK: 200, codes.Unavailable: 503}[code] {
			t.Errorf("%s: %d %v %q, %v", contentType, reply.Status, reply.Header, reply.Body, err)
		}
		return response, code
	}
}

func TestOTLPStatuses(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	pod := testenv.StartPod(t, "--redis-url", redis.URL)
	client := collectorpb.NewMetricsServiceClient(pod.Dial())
	senders := map[string]otlpSender{
		"protobuf": otlpOverHTTP(t, pod, "application/x-protobuf", proto.Marshal, proto.Unmarshal),
		"json":     otlpOverHTTP(t, pod, "application/json", protojson.Marshal, protojson.Unmarshal),
		"grpc": func(request *collectorpb.ExportMetricsServiceRequest) (*collectorpb.ExportMetricsServiceResponse, codes.Code) {
			response, err := client.Export(t.Context(), request, grpc.UseCompressor(grpcgzip.Name))
			return response, status.Code(err)
		},
	}
	for name, send := range senders {
		response, code := send(otlpExport(t, name, true))
		if partial := response.GetPartialSuccess(); code != codes.OK || partial.GetRejectedDataPoints() != 2 || !strings.Contains(partial.GetErrorMessage(), "timestamp is missing") {
			t.Errorf("%s, partly invalid: %v %v", name, code, response)
		}
		listed := prometheusGet(t, pod.URL+"/v1/series?resource="+name)
		for _, metric := range []string{`"load"`, `"latency_count"`, `"latency_mean"`} {
			if !strings.Contains(listed, metric) {
				t.Errorf("%s: no %s in %s", name, metric, listed)
			}
		}
		again := otlpExport(t, name, false)
		for _, request := range []*collectorpb.ExportMetricsServiceRequest{again, again, {}} {
			if response, code := send(request); code != codes.OK || response.PartialSuccess != nil {
				t.Errorf("%s, sound: %v %v", name, code, response)
			}
		}
	}

	for _, c := range []struct {
		contentType, encoding, body string
		status                      int
	}{
		{"application/json; charset=utf-8", "", `{"newField":1}`, 200},
		{"application/json", "", `{"resourceMetrics":[`, 400},
		{"application/x-protobuf", "", "\x0a\x7f", 400},
		{"application/x-protobuf", "gzip", "plain", 400},
		{"application/x-protobuf", "br", "", 415},
		{"text/plain", "", "", 415},
	} {
		if reply := testenv.Post(t, pod.URL+"/v1/metrics", c.contentType, c.encoding, []byte(c.body)); reply.Status != c.status {
			t.Errorf("%v: %d %s", c, reply.Status, reply.Body)
		}
	}
	malformed := &collectorpb.ExportMetricsServiceRequest{}
	malformed.ProtoReflect().SetUnknown([]byte("\x0a\x7f"))
	if _, code := senders["grpc"](malformed); code != codes.InvalidArgument {
		t.Errorf("malformed over gRPC: %v", code)
	}

	redis.Kill()
	for name, send := range senders {
		if _, code := send(otlpExport(t, name, false)); code != codes.Unavailable {
			t.Errorf("%s, with no store: %v", name, code)
		}
	}
}
