package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/auth"
)

type panickingService struct {
	pb.UnimplementedAnomalyServiceServer
}

func (panickingService) Evaluate(context.Context, *pb.EvaluateRequest) (*pb.EvaluateResponse, error) {
	panic("a fault")
}

func (panickingService) EvaluateStream(stream pb.AnomalyService_EvaluateStreamServer) error {
	_, _ = stream.Recv()
	panic("a fault")
}

// WatchAlerts reports the caller's address, and then waits.
func (panickingService) WatchAlerts(_ *pb.WatchAlertsRequest, stream pb.AnomalyService_WatchAlertsServer) error {
	caller, _ := peer.FromContext(stream.Context())
	_ = stream.Send(&pb.WatchAlertsResponse{Alert: &pb.Alert{Resource: caller.Addr.String()}})
	<-stream.Context().Done()
	return context.Cause(stream.Context())
}

func startServer(t *testing.T, credentials auth.Config, age time.Duration) (*Server, pb.AnomalyServiceClient, string) {
	registry := prometheus.NewRegistry()
	guard, err := auth.New(credentials, registry)
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(Config{
		GRPCAddress: testenv.FindFreeAddress(t), HTTPAddress: "127.0.0.1:0", Guard: guard, MaxConnectionAge: age,
		Ping: func(context.Context) error { return nil }, Registry: registry,
	})
	if err != nil {
		t.Fatal(err)
	}
	pb.RegisterAnomalyServiceServer(s.GRPC, panickingService{})
	s.HTTP.HandleFunc("POST /faulty", func(http.ResponseWriter, *http.Request) { panic("a fault") })
	ended := make(chan error)
	go func() { ended <- s.Run(t.Context()) }()
	url, _ := s.URL(t.Context())
	connection, err := grpc.NewClient(s.config.GRPCAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(connection.Close(), <-ended); err != nil {
			t.Error(err)
		}
	})
	return s, pb.NewAnomalyServiceClient(connection), url
}

func sendPost(ctx context.Context, t *testing.T, url, token string) int {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("{}"))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestAPanicEndsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	s, client, url := startServer(t, auth.Config{}, time.Hour)
	_, unaryErr := client.Evaluate(t.Context(), &pb.EvaluateRequest{})
	stream, _ := client.EvaluateStream(t.Context())
	_ = stream.Send(&pb.EvaluateStreamRequest{})
	_, streamErr := stream.Recv()
	actual := fmt.Sprint(status.Code(unaryErr), status.Code(streamErr), sendPost(t.Context(), t, url+"/v1/evaluate", ""), sendPost(t.Context(), t, url+"/faulty", ""), testutil.ToFloat64(s.panics))
	if expected := "Internal Internal 500 500 4"; actual != expected {
		t.Errorf("got %s, want %s", actual, expected)
	}
}

func TestANewRouteIsForAdministratorsAlone(t *testing.T) {
	t.Parallel()
	_, _, url := startServer(t, auth.Config{Tokens: map[auth.Role][]string{auth.Write: {"both"}, auth.Read: {"both"}, auth.Admin: {"admin"}}}, time.Hour)
	for token, expected := range map[string]int{"": 401, "both": 403, "admin": 500} {
		if actual := sendPost(t.Context(), t, url+"/faulty", token); actual != expected {
			t.Errorf("%q: got %d, want %d", token, actual, expected)
		}
	}
}

func TestOTLPIsRefusedInItsOwnEncoding(t *testing.T) {
	t.Parallel()
	_, _, url := startServer(t, auth.Config{Tokens: map[auth.Role][]string{auth.Write: {"secret"}}}, time.Hour)
	for contentType, decode := range map[string]func([]byte, proto.Message) error{"application/x-protobuf": proto.Unmarshal, "application/json": protojson.Unmarshal} {
		response, err := http.Post(url+"/v1/metrics", contentType, nil)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		refusal := status.New(codes.OK, "").Proto()
		if decode(body, refusal) != nil || codes.Code(refusal.Code) != codes.Unauthenticated || response.Header.Get("Content-Type") != contentType {
			t.Errorf("%s was refused with %q", contentType, body)
		}
	}
}

// A Kubernetes Service picks a pod for each connection, so only a new one can reach a new pod.
func TestBusyClientsReconnect(t *testing.T) {
	t.Parallel()
	_, client, url := startServer(t, auth.Config{}, 500*time.Millisecond)
	addresses := map[string]bool{}
	testenv.WaitUntil(t, "a stream on a new connection", func() error {
		stream, err := client.WatchAlerts(t.Context(), &pb.WatchAlertsRequest{})
		if err != nil {
			return err
		}
		if first, err := stream.Recv(); err == nil {
			addresses[first.Alert.Resource] = true
		}
		if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			t.Fatalf("an old stream ended with %v", err)
		}
		return checkSeveralAddresses(addresses)
	})
	clear(addresses)
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { addresses[info.Conn.LocalAddr().String()] = true },
	})
	testenv.WaitUntil(t, "a request on a new connection", func() error {
		sendPost(ctx, t, url+"/v1/series/accept", "")
		return checkSeveralAddresses(addresses)
	})
}

func checkSeveralAddresses(addresses map[string]bool) error {
	if len(addresses) < 2 {
		return fmt.Errorf("only %v", addresses)
	}
	return nil
}
