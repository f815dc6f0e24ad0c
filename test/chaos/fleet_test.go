//go:build linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

const (
	senders, seriesPerResource = 4, 5
	// In a round, each sender sends so many batches, each with so many minutes of all its series.
	batchesPerRound, minutesPerBatch = 4, 2
	minutesPerRound                  = batchesPerRound * minutesPerBatch
	// warmUpMinutes gives every series a band before the first fault.
	warmUpMinutes   = 360
	incidentMinutes = 20

	firstPointMs = 1700000040_000
	// callTimeout is Prometheus's. retryTimeout bounds the retries of one batch.
	callTimeout, retryTimeout = 30 * time.Second, 2 * time.Minute
)

// fleet is a set of series, each with one incident, and the senders that stream them in rounds.
type fleet struct {
	*environment
	t      *testing.T
	name   string
	series int
	// expected is each series' verdict for each minute, from the undisturbed pod.
	expected [][]*pb.Verdict
	// minute is how far the series have been sent. affected are those whose verdicts may differ.
	minute   int
	affected map[int]bool

	// The shares of batches whose reply is thrown away, and that go to two pods at once.
	loseReplies, doubleSends float64
	streams                  [senders]pb.AnomalyService_EvaluateStreamClient

	compared, repeated, retries, extraAlertCount atomic.Int64
}

// newFleet replays enough for so many rounds on the undisturbed pod, and warms up the others.
func (r *environment) newFleet(t *testing.T, rounds int) *fleet {
	f := &fleet{environment: r, t: t, name: t.Name() + "/", series: getRepeatCount(60, 200), affected: map[int]bool{}}
	minutes := warmUpMinutes + rounds*minutesPerRound
	f.expected = make([][]*pb.Verdict, f.series)
	for s := range f.series {
		// Each incident falls in the rounds, and the last ones are still firing at the end.
		incident := warmUpMinutes + s*(minutes-warmUpMinutes)/f.series
		random, points := rand.New(rand.NewPCG(uint64(s), 0)), make([]*pb.Point, minutes)
		for minute := range points {
			value := 100 + 10*math.Sin(float64(minute+s)/200) + random.NormFloat64()
			if minute >= incident && minute < incident+incidentMinutes {
				value *= 3
			}
			points[minute] = f.point(s, minute, value)
		}
		reply, err := r.reference.Evaluate(t.Context(), &pb.EvaluateRequest{Points: points})
		must(t, err)
		f.expected[s] = reply.Verdicts
	}
	for sender := range senders {
		must(t, f.send(sender, 0, warmUpMinutes))
	}
	f.minute = warmUpMinutes
	f.compared.Store(0)
	return f
}

func (f *fleet) resource(s int) string { return fmt.Sprint(f.name, s/seriesPerResource) }
func formatMetric(s int) string        { return fmt.Sprint("metric-", s) }

func (f *fleet) point(s, minute int, value float64) *pb.Point {
	return &pb.Point{Resource: f.resource(s), Metric: formatMetric(s), TimestampMs: new(firstPointMs + int64(minute)*60_000), Value: &value}
}

// round sends the next minutes while the fault happens.
func (f *fleet) round(fault func()) {
	f.t.Helper()
	var sending errgroup.Group
	from := f.minute
	for sender := range senders {
		sending.Go(func() (err error) {
			for minute := from; err == nil && minute < from+minutesPerRound; minute += minutesPerBatch {
				err = f.send(sender, minute, minute+minutesPerBatch)
			}
			return err
		})
	}
	fault()
	must(f.t, sending.Wait())
	f.minute += minutesPerRound
}

func noFault() {}

// send delivers one batch as a collector would. The senders share every resource, as Prometheus's shards do.
func (f *fleet) send(sender, from, to int) error {
	var points []*pb.Point
	f.forEachPoint(sender, from, to, func(s, minute int) { points = append(points, f.point(s, minute, f.expected[s][minute].Value)) })
	var duplicate errgroup.Group
	again := rand.Float64() < f.doubleSends
	if again {
		duplicate.Go(func() error {
			reply, err := f.pickClient().Evaluate(f.t.Context(), &pb.EvaluateRequest{Points: points})
			if err != nil {
				return ignoreRetryable(err)
			}
			return f.compare(sender, from, to, reply.Verdicts, true)
		})
	}
	for deadline := time.Now().Add(retryTimeout); ; again = true {
		verdicts, err := f.deliver(sender, points)
		if err == nil {
			return errors.Join(f.compare(sender, from, to, verdicts, again), duplicate.Wait())
		}
		if ignoreRetryable(err) != nil || time.Now().After(deadline) {
			return errors.Join(err, duplicate.Wait())
		}
		f.retries.Add(1)
		time.Sleep(10 * time.Millisecond)
	}
}

func ignoreRetryable(err error) error {
	if status.Code(err) == codes.Unavailable {
		return nil
	}
	return err
}

func (f *fleet) forEachPoint(sender, from, to int, visit func(s, minute int)) {
	for minute := from; minute < to; minute++ {
		for s := range f.series {
			// Runs of 4 give each sender both packed and plain series.
			if s/4%senders == sender {
				visit(s, minute)
			}
		}
	}
}

func (f *fleet) pickClient() pb.AnomalyServiceClient {
	return f.clients[rand.IntN(len(f.clients))]
}

var errReplyLost = status.Error(codes.Unavailable, "the reply was lost")

// deliver makes one attempt. Half of the senders make calls, and the others keep a stream until it fails.
func (f *fleet) deliver(sender int, points []*pb.Point) (verdicts []*pb.Verdict, err error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), callTimeout)
	defer cancel()
	if rand.Float64() < f.loseReplies {
		// The sender gives up before, during or after the write.
		defer time.AfterFunc(rand.N(5*time.Millisecond), cancel).Stop()
		_, _ = f.pickClient().Evaluate(ctx, &pb.EvaluateRequest{Points: points})
		return nil, errReplyLost
	}
	if sender%2 == 0 {
		reply, err := f.pickClient().Evaluate(ctx, &pb.EvaluateRequest{Points: points})
		return reply.GetVerdicts(), err
	}
	if f.streams[sender] == nil {
		if f.streams[sender], err = f.pickClient().EvaluateStream(f.t.Context()); err != nil {
			return nil, err
		}
	}
	_ = f.streams[sender].Send(&pb.EvaluateStreamRequest{Points: points}) // Recv gives the status
	reply, err := f.streams[sender].Recv()
	if err != nil {
		f.streams[sender] = nil
	}
	return reply.GetVerdicts(), err
}

// compare checks a reply. Only a batch that was sent more than once may find its points already taken.
func (f *fleet) compare(sender, from, to int, verdicts []*pb.Verdict, again bool) (err error) {
	f.forEachPoint(sender, from, to, func(s, minute int) {
		got, expected := verdicts[0], f.expected[s][minute]
		verdicts = verdicts[1:]
		switch {
		case f.affected[s]:
			if got.Alert && !expected.Alert {
				f.extraAlertCount.Add(1)
			}
		case again && (got.Status == "late" || got.Status == "duplicate" && got.Anomaly == expected.Anomaly && got.Alert == expected.Alert):
			f.repeated.Add(1)
		case proto.Equal(got, expected):
			f.compared.Add(1)
		case err == nil:
			err = fmt.Errorf("series %d, minute %d:\n got %v\nwant %v", s, minute, got, expected)
		}
	})
	return err
}

func (f *fleet) ownsResource(resource string) bool {
	return strings.HasPrefix(resource, f.name)
}
