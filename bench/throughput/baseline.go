package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/VictoriaMetrics/easyproto"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/bench/reference"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/server"
)

const stateTTL = 7 * 24 * time.Hour

type baselineKind string

const (
	referenceKind baselineKind = "reference"
	// floorKind is a gRPC echo on the generated messages, as a Go service is usually written.
	floorKind baselineKind = "floor"
	// rawFloorKind only picks the names out of a request, and sends a ready-made reply.
	rawFloorKind baselineKind = "raw floor"
)

// baseline is a server that runs as a process of its own, so that its CPU time can be read.
type baseline struct {
	pb.UnimplementedAnomalyServiceServer `json:"-"`

	Kind           baselineKind
	Address        string
	RedisAddresses []string
	footprint

	redis   redis.UniversalClient
	payload []byte
	coldDue float64
}

// footprint is the bytes that anomalyd moves for a point, which the floor moves too.
type footprint struct {
	HotBytes, ColdBytes, ReplyBytes int
	ColdShare                       float64 // of the points
}

func (b *baseline) parse(text string) error {
	return json.Unmarshal([]byte(text), b)
}

func (b *baseline) start(s *harness.Scope) *testenv.Process {
	b.Address = testenv.FindFreeAddress(s)
	text, err := json.Marshal(b)
	s.Must(err)
	self, err := os.Executable()
	s.Must(err)
	return testenv.Start(s, self, "-serve", string(text))
}

func (b *baseline) serve() error {
	// The same settings as anomalyd's.
	const bufferBytes = 256 << 10
	server.RelaxTimers()
	b.redis = redis.NewUniversalClient(&redis.UniversalOptions{Addrs: b.RedisAddresses, Protocol: 2, ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes})
	b.payload = make([]byte, max(b.ColdBytes, b.ReplyBytes*batchPoints))
	var options []grpc.ServerOption
	if b.Kind == rawFloorKind {
		options = append(options, grpc.ForceServerCodec(rawCodec{}))
	}
	grpcServer := grpc.NewServer(options...)
	pb.RegisterAnomalyServiceServer(grpcServer, b)
	listener, err := net.Listen("tcp", b.Address)
	if err != nil {
		return err
	}
	return grpcServer.Serve(listener)
}

func (b *baseline) EvaluateStream(stream grpc.BidiStreamingServer[pb.EvaluateStreamRequest, pb.EvaluateStreamResponse]) (err error) {
	var codec reference.Codec
	for err == nil {
		if b.Kind == rawFloorKind {
			err = b.replyRaw(stream)
			continue
		}
		var request *pb.EvaluateStreamRequest
		if request, err = stream.Recv(); err != nil {
			break
		}
		if b.Kind == referenceKind {
			err = b.updateModels(&codec, request.Points)
		} else {
			err = b.moveBytes(len(request.Points), func(i int) (string, string) { return request.Points[i].Resource, request.Points[i].Metric })
		}
		response := &pb.EvaluateStreamResponse{Verdicts: make([]*pb.Verdict, len(request.Points))}
		for i, point := range request.Points {
			v := point.Value
			response.Verdicts[i] = &pb.Verdict{TimestampMs: *point.TimestampMs, Value: *v, Status: "scored", Observed: v, Expected: v, Lower: v, Upper: v, Score: v, Priority: v}
		}
		err = errors.Join(err, stream.Send(response))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (b *baseline) replyRaw(stream grpc.ServerStream) error {
	var request []byte
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	points := make([][]byte, 0, batchPoints)
	for field := new(easyproto.FieldContext); len(request) > 0; {
		request, _ = field.NextField(request) // the benchmark's own message
		point, _ := field.MessageData()
		points = append(points, point)
	}
	err := b.moveBytes(len(points), func(i int) (resource, metric string) {
		resource, _, _ = easyproto.GetString(points[i], 1)
		metric, _, _ = easyproto.GetString(points[i], 2)
		return resource, metric
	})
	return errors.Join(err, stream.SendMsg(new(b.payload[:b.ReplyBytes*len(points)])))
}

// moveBytes reads and writes a hash for each resource, with no condition and no look at the bytes.
func (b *baseline) moveBytes(points int, name func(i int) (resource, metric string)) error {
	ctx := context.Background()
	hot, cold := any(b.payload[:b.HotBytes]), any(b.payload[:b.ColdBytes])
	reads, writes := b.redis.Pipeline(), b.redis.Pipeline()
	var key string
	var read, write []any
	flush := func() {
		if key != "" {
			reads.Do(ctx, read...)
			writes.Do(ctx, write...)
			writes.PExpire(ctx, key, stateTTL)
		}
	}
	for i := range points {
		resource, metric := name(i)
		if resource != key {
			flush()
			key, read, write = resource, []any{"hmget", resource}, []any{"hset", resource}
		}
		field := any(metric[len(metric)-12:]) // as long as anomalyd's
		read, write = append(read, field), append(write, field, hot)
		if b.coldDue += b.ColdShare; b.coldDue >= 1 {
			b.coldDue--
			read, write = append(read, "cold"), append(write, "cold", cold)
		}
	}
	flush()
	_, readErr := reads.Exec(ctx)
	_, writeErr := writes.Exec(ctx)
	return errors.Join(readErr, writeErr)
}

// updateModels is the reference design: GET, decode, update, encode and SET, pipelined.
func (b *baseline) updateModels(codec *reference.Codec, points []*pb.Point) error {
	ctx := context.Background()
	pipeline := b.redis.Pipeline()
	for _, point := range points {
		pipeline.Get(ctx, point.Resource+":"+point.Metric)
	}
	replies, err := pipeline.Exec(ctx)
	for i := 0; err == nil && i < len(points); i++ {
		model, _ := replies[i].(*redis.StringCmd).Bytes()
		model, err = codec.Update(model, *points[i].TimestampMs, *points[i].Value)
		pipeline.Set(ctx, points[i].Resource+":"+points[i].Metric, model, stateTTL)
	}
	if err == nil {
		_, err = pipeline.Exec(ctx)
	}
	return err
}
