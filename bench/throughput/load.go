package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/bench/harness"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
)

const batchPoints = 500

// load is a fleet's points: one for each series in each round, resource by resource.
type load struct {
	scope               *harness.Scope
	fleet               *harness.Fleet
	series, perResource int
	batchPoints         int
	first               int // the number of the first series
	nextRound           int
	skipShare           float64 // of the points, which are left out at random
}

func newLoad(s *harness.Scope, fleet *harness.Fleet, count, perResource int) *load {
	return &load{scope: s, fleet: fleet, series: count, perResource: perResource, batchPoints: batchPoints}
}

func (l *load) key(number int) series.Key {
	return series.Key{
		Resource: fmt.Sprintf("host-%07d.example.net", number/l.perResource),
		Metric:   fmt.Sprintf("service_metric_%02d_seconds", number%l.perResource),
	}
}

// sender delivers a batch and returns the size of the reply.
type sender func(*pb.EvaluateRequest) (replyBytes int, err error)

// send runs the next rounds, one batch at a time.
func (l *load) send(rounds int, deliver sender) (points, replyBytes int) {
	all := make([]*pb.Point, l.series)
	for number := range all {
		key := l.key(l.first + number)
		all[number] = &pb.Point{Resource: key.Resource, Metric: key.Metric, TimestampMs: new(int64), Value: new(float64)}
	}
	for range rounds {
		for first := 0; first < l.series; first += l.batchPoints {
			batch := all[first:min(first+l.batchPoints, l.series)]
			for i, point := range batch {
				*point.TimestampMs, *point.Value = l.fleet.TimeMs(l.nextRound), l.fleet.Value(l.first+first+i, l.nextRound)
			}
			if l.skipShare > 0 {
				batch = slices.DeleteFunc(slices.Clone(batch), func(*pb.Point) bool { return rand.Float64() < l.skipShare })
			}
			size, err := deliver(&pb.EvaluateRequest{Points: batch})
			l.scope.Must(err)
			points, replyBytes = points+len(batch), replyBytes+size
		}
		l.nextRound++
	}
	return points, replyBytes
}

// cost is what some rounds took.
type cost struct {
	points, replyBytes  int
	server, redis, wall time.Duration
}

// sendConcurrently is send with the series shared out among senders that overlap.
func (l *load) sendConcurrently(rounds int, senders []sender) (points, replyBytes int) {
	var counting sync.Mutex
	var sending sync.WaitGroup
	for i, deliver := range senders {
		share := *l
		share.series, share.first = l.series/len(senders), i*l.series/len(senders)
		sending.Go(func() {
			sent, size := share.send(rounds, deliver)
			counting.Lock()
			defer counting.Unlock()
			points, replyBytes = points+sent, replyBytes+size
		})
	}
	sending.Wait()
	l.nextRound += rounds
	return points, replyBytes
}

func (l *load) measure(rounds int, senders []sender, serverPID int, redisPIDs ...int) cost {
	server, redis, start := l.scope.CPU(serverPID), l.scope.CPU(redisPIDs...), time.Now()
	points, replyBytes := l.sendConcurrently(rounds, senders)
	return cost{points, replyBytes, l.scope.CPU(serverPID) - server, l.scope.CPU(redisPIDs...) - redis, time.Since(start)}
}

func (c cost) perPoint(total time.Duration) float64 {
	return total.Seconds() * 1e6 / float64(c.points)
}

// getMicroseconds is the CPU per point of server and Redis together.
func (c cost) getMicroseconds() float64 {
	return c.perPoint(c.server + c.redis)
}

func (c cost) print(name string) {
	fmt.Printf("%-44s %8.2f µs a point = server %7.2f + Redis %6.2f   (%d points, %.0f a second)\n",
		name, c.getMicroseconds(), c.perPoint(c.server), c.perPoint(c.redis), c.points, float64(c.points)/c.wall.Seconds())
}

// rawCodec passes *[]byte through undecoded, and anything else as protobuf.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) ([]byte, error) {
	if raw, ok := message.(*[]byte); ok {
		return *raw, nil
	}
	return proto.Marshal(message.(proto.Message))
}

func (rawCodec) Unmarshal(data []byte, message any) error {
	*message.(*[]byte) = data
	return nil
}

func dial(s *harness.Scope, address string) *grpc.ClientConn {
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(rawCodec{}), grpc.WaitForReady(true)))
	s.Must(err)
	s.Cleanup(func() { connection.Close() })
	return connection
}

// newStreamSender opens another stream whenever the server ends one for its age.
func newStreamSender(s *harness.Scope, address string) sender {
	connection := dial(s, address)
	var stream grpc.ClientStream
	return func(request *pb.EvaluateRequest) (size int, err error) {
		for range 2 {
			if stream == nil {
				stream, err = pb.NewAnomalyServiceClient(connection).EvaluateStream(context.Background())
				s.Must(err)
			}
			var reply []byte
			_ = stream.SendMsg(request) // RecvMsg gives the status
			if err = stream.RecvMsg(&reply); err == nil {
				return len(reply), nil
			}
			stream = nil
		}
		return 0, err
	}
}

func newUnarySender(s *harness.Scope, address string) sender {
	connection := dial(s, address)
	return func(request *pb.EvaluateRequest) (int, error) {
		var reply []byte
		err := connection.Invoke(context.Background(), pb.AnomalyService_Evaluate_FullMethodName, request, &reply)
		return len(reply), err
	}
}

func newJSONSender(url string) sender {
	return func(request *pb.EvaluateRequest) (int, error) {
		body, err := protojson.Marshal(request)
		if err != nil {
			return 0, err
		}
		response, err := http.Post(url+"/v1/evaluate", "application/json", bytes.NewReader(body))
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("POST /v1/evaluate: %s", response.Status)
		}
		size, err := io.Copy(io.Discard, response.Body)
		return int(size), err
	}
}
