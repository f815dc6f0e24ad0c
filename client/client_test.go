package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// mockService lets a test script failures in virtual time.
type mockService struct {
	anomalydv1.UnimplementedAnomalyServiceServer
	onEvaluate func(points []*anomalydv1.Point) error
	onWatch    func(*anomalydv1.WatchAlertsRequest, anomalydv1.AnomalyService_WatchAlertsServer) error
	// lastConnection is the client's end of the newest connection.
	lastConnection atomic.Pointer[lossyConn]
}

func (m *mockService) Evaluate(_ context.Context, request *anomalydv1.EvaluateRequest) (*anomalydv1.EvaluateResponse, error) {
	response := &anomalydv1.EvaluateResponse{}
	for _, point := range request.Points {
		response.Verdicts = append(response.Verdicts, &Verdict{Value: point.GetValue(), Status: "learning"})
	}
	return response, m.onEvaluate(request.Points)
}

func (*mockService) ListAlerts(context.Context, *anomalydv1.ListAlertsRequest) (*anomalydv1.ListAlertsResponse, error) {
	return &anomalydv1.ListAlertsResponse{}, nil
}

func (m *mockService) WatchAlerts(request *anomalydv1.WatchAlertsRequest, stream anomalydv1.AnomalyService_WatchAlertsServer) error {
	return m.onWatch(request, stream)
}

// lossyConn discards writes once isDropping is set, as a network partition does.
type lossyConn struct {
	net.Conn
	isDropping atomic.Bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if c.isDropping.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func startMock(t *testing.T, mock *mockService) *Client {
	listener := bufconn.Listen(1 << 20)
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}))
	anomalydv1.RegisterAnomalyServiceServer(server, mock)
	go func() { _ = server.Serve(listener) }()
	client, err := New("passthrough:///mock", Options{DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		connection, err := listener.DialContext(ctx)
		mock.lastConnection.Store(&lossyConn{Conn: connection})
		return mock.lastConnection.Load(), err
	})}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = client.Close()
		server.Stop()
	})
	return client
}

var discardLogger = slog.New(slog.DiscardHandler)

func TestSenderKeepsOrderThroughAnOutageLongerThanTheRetryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pointCount = 3*maxRequestPoints + 1
		var expected, received, answered []float64
		var requestCount int
		outageEnd := time.Now().Add(2 * defaultRetryTimeout)
		client := startMock(t, &mockService{onEvaluate: func(points []*anomalydv1.Point) error {
			if requestCount == 1 && time.Now().Before(outageEnd) {
				return status.Error(codes.Unavailable, "the store is down")
			}
			requestCount++
			for _, point := range points {
				received = append(received, point.GetValue())
			}
			return nil
		}})
		sender := client.NewSender(SenderOptions{QueueSize: 10, Logger: discardLogger, OnVerdict: func(point Point, verdict *Verdict) {
			if point.Labels["index"] == fmt.Sprint(verdict.Value) {
				answered = append(answered, verdict.Value)
			}
		}})
		labels := map[string]string{} // reused, as a collector would
		for i := range pointCount {
			expected, labels["index"] = append(expected, float64(i)), fmt.Sprint(i)
			if err := sender.Add(t.Context(), Point{Resource: "r", Metric: "m", Labels: labels, Value: float64(i)}); err != nil {
				t.Fatal(err)
			}
		}
		if err := sender.Close(t.Context()); err != nil || !slices.Equal(received, expected) || !slices.Equal(answered, expected) || requestCount != 4 {
			t.Errorf("%d points received and %d answered in %d requests, error %v", len(received), len(answered), requestCount, err)
		}
		if err := sender.Add(t.Context(), Point{}); !errors.Is(err, ErrClosed) {
			t.Errorf("Add after Close returned %v", err)
		}
	})
}

func TestSenderSendsAPartialBatchAfterMaxDelayOrOnFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(chan time.Time, 2)
		sender := startMock(t, &mockService{onEvaluate: func([]*anomalydv1.Point) error { sent <- time.Now(); return nil }}).NewSender(SenderOptions{})
		start := time.Now()
		if err := errors.Join(sender.Add(t.Context(), Point{}), sender.Flush(t.Context())); err != nil || len(sent) != 1 || !start.Equal(<-sent) {
			t.Errorf("Flush did not send at once: %v", err)
		}
		err := sender.Add(t.Context(), Point{})
		if delay := (<-sent).Sub(start); errors.Join(err, sender.Close(t.Context())) != nil || delay != defaultMaxDelay {
			t.Errorf("sent after %v, expected %v", delay, defaultMaxDelay)
		}
	})
}

func TestSenderReportsUnsentPoints(t *testing.T) {
	for code, expected := range map[codes.Code]codes.Code{codes.Unauthenticated: codes.Unauthenticated, codes.Unavailable: codes.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			client := startMock(t, &mockService{onEvaluate: func([]*anomalydv1.Point) error { return status.Error(code, "failed") }})
			sender := client.NewSender(SenderOptions{Logger: discardLogger})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			addErr, flushErr, closeErr := sender.Add(ctx, Point{}), sender.Flush(ctx), sender.Close(ctx)
			if addErr != nil || flushErr == nil || status.Code(closeErr) != expected || !strings.Contains(closeErr.Error(), "1 points unsent") {
				t.Errorf("%v: Add: %v; Flush: %v; Close: %v", code, addErr, flushErr, closeErr)
			}
		})
	}
}

func TestAMalformedPointDoesNotFailItsBatch(t *testing.T) {
	client := startMock(t, &mockService{onEvaluate: func([]*anomalydv1.Point) error { return nil }})
	verdicts, err := client.Evaluate(t.Context(), []Point{{Value: 1}, {Metric: "\xff", Value: 2}, {Resource: strings.Repeat("r", 40<<20), Value: 3}, {Value: 4}})
	var actual string
	for _, verdict := range verdicts {
		actual += fmt.Sprint(verdict.Value, " ", verdict.Status, "; ")
	}
	if err != nil || actual != "1 learning; 2 invalid; 3 invalid; 4 learning; " {
		t.Errorf("verdicts %s error %v", actual, err)
	}
}

func TestWatchAlertsResumesAfterADeadConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cursorMs = 5000
		mock := &mockService{}
		mock.onWatch = func(request *anomalydv1.WatchAlertsRequest, stream anomalydv1.AnomalyService_WatchAlertsServer) error {
			send := func(id string, isResolved bool) error {
				return stream.Send(&AlertEvent{Alert: &anomalydv1.Alert{Id: id}, Resolved: isResolved, ResumeSinceMs: cursorMs})
			}
			if request.GetResolvedSinceMs() == cursorMs {
				err := errors.Join(send("ended", true), send("brief", true), send("lasting", false), send("new", false))
				return errors.Join(err, status.Error(codes.OutOfRange, "the history was trimmed"))
			}
			err := errors.Join(send("lasting", false), send("ended", false), send("ended", true))
			time.Sleep(time.Hour) // an idle connection must survive the pings
			mock.lastConnection.Load().isDropping.Store(true)
			<-stream.Context().Done()
			return err
		}
		start := time.Now()
		var events []string
		for event, err := range startMock(t, mock).WatchAlerts(t.Context()) {
			if err != nil {
				events = append(events, status.Code(err).String())
			} else {
				events = append(events, fmt.Sprint(event.Alert.Id, " ", event.Resolved))
			}
		}
		const expected = "lasting false, ended false, ended true, brief false, brief true, new false, OutOfRange"
		delay := time.Since(start) - time.Hour
		if actual := strings.Join(events, ", "); actual != expected || delay < 0 || delay > keepaliveInterval+keepaliveTimeout+time.Second {
			t.Errorf("events %q, %v after the partition", actual, delay)
		}
	})
}
