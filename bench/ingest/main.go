// Command ingest measures the CPU that a point costs by each protocol, Redis included, beside the
// native stream. docs/prometheus.md has the method and the figures.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// warmUpRounds let each series select its source, and pools and buffers reach their size.
const warmUpRounds = 10

// protocolRun is one protocol, with a pod and a Redis of its own, so that all see the same series and values.
type protocolRun struct {
	name      string
	connect   func(*harness.Scope, *testenv.Pod) sender
	writeBack bool

	pod   *testenv.Pod
	redis *testenv.Redis
	send  sender
}

func main() {
	data := flag.String("data", "", "folder of CSV files to take the series' shapes from; without it they are generated")
	count := flag.Int("series", 20_000, "number of series")
	batch := flag.Int("batch", 2000, "points in a request")
	rounds := flag.Int("rounds", 30, "points measured for each series")
	flag.Parse()
	protocolRuns := []*protocolRun{
		{name: "native stream", connect: nativeStream},
		{name: "remote write 1.0", connect: remoteWrite(1)},
		{name: "remote write 2.0", connect: remoteWrite(2)},
		{name: "OTLP/gRPC, gzip", connect: otlpGRPC},
		{name: "OTLP/HTTP protobuf, gzip", connect: otlpHTTP(false)},
		{name: "OTLP/HTTP JSON, gzip", connect: otlpHTTP(true)},
		{name: "remote write 1.0, all written back", connect: remoteWrite(1), writeBack: true},
	}
	harness.Run(func(s *harness.Scope) { compare(s, harness.NewFleet(s, *data), protocolRuns, *count, *batch, *rounds) })
}

func compare(s *harness.Scope, fleet *harness.Fleet, protocolRuns []*protocolRun, count, batch, rounds int) {
	for _, c := range protocolRuns {
		c.start(s, fleet, count)
	}
	points := make([]point, count)
	for number := range points {
		points[number].target, points[number].seriesName = describe(number)
	}
	// The protocols alternate, so that a load spike on the machine affects all equally.
	play := func(from, to int) {
		for round := from; round < to; round++ {
			for number := range points {
				points[number].timeMs, points[number].value = fleet.TimeMs(round), fleet.Value(number, round)
			}
			for _, c := range protocolRuns {
				for first := 0; first < count; first += batch {
					c.send(points[first:min(first+batch, count)])
				}
			}
		}
	}
	play(0, warmUpRounds)
	var before []usage
	for _, c := range protocolRuns {
		before = append(before, c.usage(s))
	}
	play(warmUpRounds, warmUpRounds+rounds)

	fmt.Printf("%d series, %d points in a request, %d points each\n", count, batch, count*rounds)
	var native float64
	for i, c := range protocolRuns {
		after := c.usage(s)
		// Any other status, or any dropped result, is less work.
		if scored := int(after.scored - before[i].scored); scored != count*rounds || c.pod.SumMetric("anomalyd_write_back_points_total", "dropped") > 0 {
			s.Fatalf("%s: %d of %d points were scored, or results were dropped", c.name, scored, count*rounds)
		}
		micros := func(total time.Duration) float64 { return total.Seconds() * 1e6 / float64(count*rounds) }
		server, redis := micros(after.server-before[i].server), micros(after.redis-before[i].redis)
		if i == 0 {
			native = server + redis
		}
		fmt.Printf("%-36s %6.2f µs a point = server %6.2f + Redis %5.2f   %.2f times native\n", c.name, server+redis, server, redis, (server+redis)/native)
	}
}

func (c *protocolRun) start(s *harness.Scope, fleet *harness.Fleet, count int) {
	c.redis = testenv.StartRedis(s)
	fleet.FillRedis(s, c.redis.URL, count, key)
	flags := []string{"--redis-url", c.redis.URL}
	if c.writeBack {
		sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
		s.Cleanup(sink.Close)
		flags = append(flags, "--write-back-url", sink.URL)
	}
	c.pod = testenv.StartPod(s, flags...)
	c.send = c.connect(s, c.pod)
}

type usage struct {
	server, redis time.Duration
	scored        float64
}

func (c *protocolRun) usage(s *harness.Scope) usage {
	return usage{s.CPU(c.pod.PID()), s.CPU(c.redis.PID()), c.pod.SumMetric("anomalyd_points_total", "scored")}
}
