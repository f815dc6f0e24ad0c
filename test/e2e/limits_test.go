package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/server"
)

const limitsOTLPExport = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"

func encodeGzip(plain string) string {
	var gzipHeaders bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&gzipHeaders, gzip.BestSpeed)
	_, _ = writer.Write([]byte(plain))
	writer.Close()
	return gzipHeaders.String()
}

// newRawMessage is a request with the given bytes.
func newRawMessage(wire []byte) *emptypb.Empty {
	message := &emptypb.Empty{}
	message.ProtoReflect().SetUnknown(wire)
	return message
}

// newPaddingMessage is a request that has nothing but a field that nobody knows.
func newPaddingMessage(size int) *emptypb.Empty {
	return newRawMessage(protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, size)))
}

func readPodMetric(t *testing.T, pod *testenv.Pod, name string) float64 {
	t.Helper()
	_, body := accessRequest(t, http.DefaultClient, "GET", pod.URL+"/metrics", "")
	_, rest, _ := strings.Cut(body, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

// startSmallPod has the least memory that a pod plans for.
func startSmallPod(t *testing.T, flags ...string) *testenv.Pod {
	testenv.BuildBinary(t)
	t.Setenv("GOMEMLIMIT", "384MiB")
	return testenv.StartPod(t, flags...)
}

// checkPodAfterLoad checks that the pod stayed inside a 512 MiB container, gave everything back, and serves.
func checkPodAfterLoad(t *testing.T, pod *testenv.Pod) {
	t.Helper()
	if process, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pod.PID())); err == nil {
		peakKiB, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(process))[1])
		if t.Logf("peak resident memory: %d MiB", peakKiB>>10); peakKiB > 512<<10 {
			t.Error("that is too much")
		}
	}
	testenv.WaitUntil(t, "the limits to be free", func() error {
		for _, limit := range []string{"work_bytes", "held_bytes", "streams"} {
			if used := readPodMetric(t, pod, `anomalyd_limit_used{limit="`+limit+`"}`); used > 0 {
				return fmt.Errorf("%s: %v in use", limit, used)
			}
		}
		return nil
	})
	if code, body := accessRequest(t, http.DefaultClient, "POST", pod.URL+"/v1/evaluate", accessBatch); code != http.StatusOK {
		t.Errorf("afterwards: %d %s", code, body)
	}
}

func TestSmallBodiesThatExpandAreRefused(t *testing.T) {
	pod := startSmallPod(t)
	const maxBodyBytes = server.MaxMessageBytes - 100
	tooLong := strings.Repeat(" ", server.MaxMessageBytes+1)
	gzipHeaders := []string{"Content-Encoding", "gzip", "Content-Type", "application/json"}
	zstdHeaders := []string{"Content-Encoding", "zstd", "Content-Type", "application/json"}
	encodeZstd := func(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }
	for name, c := range map[string]struct {
		path, body string
		headers    []string
		expected   int
		text       string
	}{
		"gzip":               {"/v1/evaluate", encodeGzip(accessBatch), gzipHeaders, 200, "verdicts"},
		"broken gzip":        {"/v1/evaluate", encodeGzip(accessBatch)[:40], gzipHeaders, 400, "gzip"},
		"zstd":               {"/v1/evaluate", encodeZstd(accessBatch), zstdHeaders, 200, "verdicts"},
		"zstd, transcoded":   {"/v1/series/import", encodeZstd(`{"values":[1]}`), zstdHeaders, 400, "0 timestamps"},
		"truncated zstd":     {"/v1/evaluate", encodeZstd(accessBatch)[:40], zstdHeaders, 400, "not valid zstd"},
		"long zstd":          {"/v1/evaluate", encodeZstd(tooLong), zstdHeaders, 413, "32 MiB"},
		"unknown encoding":   {"/v1/evaluate", accessBatch, []string{"Content-Encoding", "br"}, 415, "use gzip, zstd"},
		"long JSON":          {"/v1/evaluate", encodeGzip(tooLong), gzipHeaders, 413, "32 MiB"},
		"long OTLP":          {"/v1/metrics", encodeGzip(tooLong), gzipHeaders, 413, "32 MiB"},
		"long remote write":  {"/api/v1/write", string(snappy.Encode(nil, []byte(tooLong))), []string{"Content-Encoding", "snappy"}, 413, ""},
		"empty points":       {"/v1/evaluate", encodeGzip(`{"points":[{}` + strings.Repeat(",{}", maxBodyBytes/3) + "]}"), gzipHeaders, 413, "objects"},
		"a point too many":   {"/v1/evaluate", `{"points":[{}` + strings.Repeat(",{}", 100_000) + "]}", nil, 400, "100000 points"},
		"braces in a string": {"/v1/evaluate", `{"points":[{"metric":"\"` + strings.Repeat("{", 600_000) + `"}]}`, nil, 200, "invalid"},
		"zeros":              {"/v1/series/import", encodeGzip(`{"values":[0` + strings.Repeat(",0", maxBodyBytes/2) + "]}"), gzipHeaders, 413, "values"},
	} {
		if code, body := accessRequest(t, http.DefaultClient, "POST", pod.URL+c.path, c.body, c.headers...); code != c.expected || !strings.Contains(body, c.text) {
			t.Errorf("%s: got %d %.200s, expected %d and %q", name, code, body, c.expected, c.text)
		}
	}

	connection := pod.Dial()
	for name, c := range map[string]struct {
		method   string
		request  *emptypb.Empty
		expected codes.Code
	}{
		"long batch":      {pb.AnomalyService_Evaluate_FullMethodName, newPaddingMessage(server.MaxMessageBytes), codes.ResourceExhausted},
		"empty points":    {pb.AnomalyService_Evaluate_FullMethodName, newRawMessage(bytes.Repeat([]byte{1<<3 | 2, 0}, maxBodyBytes/2)), codes.InvalidArgument},
		"empty resources": {limitsOTLPExport, newRawMessage(bytes.Repeat([]byte{1<<3 | 2, 0}, maxBodyBytes/2)), codes.OK},
		"zeros":           {pb.AnomalyService_ImportHistory_FullMethodName, newRawMessage(bytes.Repeat([]byte{4 << 3, 0}, maxBodyBytes/2)), codes.ResourceExhausted},
	} {
		if err := connection.Invoke(t.Context(), c.method, c.request, &emptypb.Empty{}, grpc.UseCompressor(grpcgzip.Name)); status.Code(err) != c.expected {
			t.Errorf("%s: got %v, expected %v", name, err, c.expected)
		}
	}
	connection.Close()
	checkPodAfterLoad(t, pod)
}

func TestOverloadIsRetryableAndBounded(t *testing.T) {
	pod := startSmallPod(t)
	// Each way in is offered more than the pod's whole memory at once.
	const senders, size = 40, 12 << 20
	request := newPaddingMessage(size)
	plain := string(request.ProtoReflect().GetUnknown())
	shared, remoteWrite := pod.Dial(), string(snappy.Encode(nil, []byte(plain)))
	var own []*grpc.ClientConn
	for range senders {
		own = append(own, pod.Dial())
	}
	call := func(connection *grpc.ClientConn, method string, options ...grpc.CallOption) string {
		return status.Code(connection.Invoke(t.Context(), method, request, &emptypb.Empty{}, options...)).String()
	}
	post := func(path, body, encoding string) string {
		code, _ := accessRequest(t, http.DefaultClient, "POST", pod.URL+path, body, "Content-Type", "application/x-protobuf", "Content-Encoding", encoding)
		// A connection that is closed to make room is retried too.
		return map[int]string{200: "OK", 204: "OK", 503: "Unavailable", 0: "Unavailable"}[code]
	}
	for transport, send := range map[string]func(int) string{
		"one gRPC connection": func(int) string { return call(shared, pb.AnomalyService_Evaluate_FullMethodName) },
		"many streams":        func(i int) string { return call(own[i], pb.AnomalyService_EvaluateStream_FullMethodName) },
		"gzip over gRPC":      func(i int) string { return call(own[i], limitsOTLPExport, grpc.UseCompressor(grpcgzip.Name)) },
		"OTLP over HTTP":      func(int) string { return post("/v1/metrics", plain, "identity") },
		"remote write":        func(int) string { return post("/api/v1/write", remoteWrite, "snappy") },
	} {
		// On a busy machine a whole wave can be turned away, as slow, so the senders try again.
		testenv.WaitUntil(t, transport, func() error {
			outcomes := make([]string, senders)
			var sending sync.WaitGroup
			for i := range outcomes {
				sending.Go(func() { outcomes[i] = send(i) })
			}
			sending.Wait()
			counts := map[string]int{}
			for _, outcome := range outcomes {
				counts[outcome]++
			}
			if t.Log(transport, counts); counts["OK"]+counts["Unavailable"] != senders {
				t.Fatalf("%s: want each request served, or told to try again", transport)
			}
			if counts["OK"] == 0 {
				return errors.New("none was served")
			}
			return nil
		})
	}
	for _, connection := range append(own, shared) {
		connection.Close()
	}
	checkPodAfterLoad(t, pod)
}

func TestSlowClientsAreDisconnected(t *testing.T) {
	pod := startSmallPod(t)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	// Each of these batches has a reply of 3 MB or more, which is never read.
	batch := &pb.EvaluateStreamRequest{Points: make([]*pb.Point, 100_000)}
	for range 50 {
		connection := pod.Dial(grpc.WithStaticStreamWindowSize(64 << 10))
		context.AfterFunc(ctx, func() { connection.Close() })
		if stream, err := pb.NewAnomalyServiceClient(connection).EvaluateStream(ctx); err == nil {
			_ = stream.Send(batch)
			_, _ = stream.Header()
		}
	}
	if readPodMetric(t, pod, `anomalyd_overload_disconnects_total{limit="held_bytes"}`) == 0 {
		t.Error("no slow reader was disconnected")
	}
	// These bodies never end.
	for range 20 {
		connection, err := net.Dial("tcp", pod.HTTPAddress)
		if err != nil {
			t.Fatal(err)
		}
		context.AfterFunc(ctx, func() { connection.Close() })
		fmt.Fprintf(connection, "POST /v1/evaluate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", 9<<20, make([]byte, 8<<20))
	}

	if code, body := accessRequest(t, http.DefaultClient, "POST", pod.URL+"/v1/evaluate", accessBatch); code != http.StatusOK {
		t.Errorf("a small request: %d %s", code, body)
	}
	testenv.WaitUntil(t, "a large request to get in", func() error {
		if code, body := accessRequest(t, http.DefaultClient, "POST", pod.URL+"/v1/evaluate", accessBatch+strings.Repeat(" ", 8<<20)); code != http.StatusOK {
			return fmt.Errorf("%d %s", code, body)
		}
		return nil
	})
	leave()
	checkPodAfterLoad(t, pod)
}

func TestIdleConnectionsCannotKeepProbesOut(t *testing.T) {
	pod := startSmallPod(t)
	capacity := readPodMetric(t, pod, `anomalyd_limit_capacity{limit="connections"}`)
	for range int(capacity) + 10 {
		connection, err := net.Dial("tcp", pod.HTTPAddress)
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
	}
	if code, body := accessRequest(t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "GET", pod.URL+"/healthz", ""); code != http.StatusOK {
		t.Errorf("the probe: %d %s", code, body)
	}
	if used := readPodMetric(t, pod, `anomalyd_limit_used{limit="connections"}`); used > capacity {
		t.Errorf("%v connections, of %v", used, capacity)
	}
}
