package main

import (
	"context"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// warmUpRounds pass before anything is measured, so that pools, caches and packs are in their steady state.
const warmUpRounds = 8

// service is anomalyd on one Redis, filled with a load's mature series.
type service struct {
	*load
	redis  *testenv.Redis
	pod    *testenv.Pod
	stream sender
}

func startService(l *load) *service {
	redis := testenv.StartRedis(l.scope)
	l.fleet.FillRedis(l.scope, redis.URL, l.series, l.key)
	pod := testenv.StartPod(l.scope, "--redis-url", redis.URL)
	s := &service{l, redis, pod, newStreamSender(l.scope, pod.GRPCAddress)}
	l.send(warmUpRounds, s.stream)
	return s
}

// measure checks that every point was scored, since any other status is less work.
func (s *service) measure(rounds int, senders ...sender) cost {
	scored := func() float64 { return s.pod.SumMetric("anomalyd_points_total", "scored") }
	before := scored()
	measured := s.load.measure(rounds, senders, s.pod.PID(), s.redis.PID())
	if got := int(scored() - before); got != measured.points {
		s.scope.Fatalf("%d of %d points were scored", got, measured.points)
	}
	return measured
}

// measureFieldBytes returns the mean size of the hot and the cold fields of some resources.
func (s *service) measureFieldBytes() (hot, cold int) {
	sums, counts := map[byte]int{}, map[byte]int{}
	store, err := rediskv.Open(s.redis.URL, "anomalyd")
	s.scope.Must(err)
	defer store.Close()
	for number := 0; number < min(s.series, 2000); number += s.perResource {
		scans := []kv.Scan{{Key: "series:" + s.key(number).Resource}}
		s.scope.Must(store.Scan(context.Background(), scans))
		for _, field := range scans[0].Fields {
			sums[field.Name[0]] += len(field.Value)
			counts[field.Name[0]]++
		}
	}
	return sums['h'] / counts['h'], sums['c'] / counts['c']
}
