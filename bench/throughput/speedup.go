package main

import (
	"context"
	"fmt"
	"sort"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/bench/reference"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	speedupSeries = 20_000
	// speedupRounds is four hours. Cold writes and refits are spread over the series, so each has its true share.
	speedupRounds = 240
	// referenceBytes is the size of the reference's published model.
	referenceBytes = 11_383
)

func compareWithBaselines(s *harness.Scope, fleet *harness.Fleet) {
	var referenceCost, narrow, wide, floor, rawFloor cost
	var moved footprint
	s.Run(func(s *harness.Scope) {
		referenceCost = measureReference(newLoad(s, fleet, speedupSeries, 50), testenv.StartRedis(s))
	})
	referenceCost.print("reference")
	s.Run(func(s *harness.Scope) {
		service := startService(newLoad(s, fleet, speedupSeries, 1))
		narrow = service.measure(speedupRounds/2, service.stream)
	})
	narrow.print("anomalyd, 1 metric a resource")
	s.Run(func(s *harness.Scope) {
		service := startService(newLoad(s, fleet, speedupSeries, 50))
		written := -service.pod.SumMetric("anomalyd_state_bytes_total", "stored")
		wide = service.measure(speedupRounds, service.stream)
		written += service.pod.SumMetric("anomalyd_state_bytes_total", "stored")
		hot, cold := service.measureFieldBytes()
		moved = footprint{hot, cold, wide.replyBytes / wide.points, written / float64(hot+cold) / float64(wide.points)}
	})
	wide.print("anomalyd, 50 metrics a resource")
	s.Run(func(s *harness.Scope) { floor = measureFloor(newLoad(s, fleet, speedupSeries, 50), floorKind, moved) })
	floor.print("floor")
	s.Run(func(s *harness.Scope) {
		rawFloor = measureFloor(newLoad(s, fleet, speedupSeries, 50), rawFloorKind, moved)
	})
	rawFloor.print("floor with no protobuf work")

	fmt.Printf("a point moves %d hot bytes and a reply of %d; one in %.0f moves %d cold bytes\n", moved.HotBytes, moved.ReplyBytes, 1/moved.ColdShare, moved.ColdBytes)
	fmt.Printf("over_floor=%.2f\nover_floor_with_no_protobuf_work=%.2f\n", wide.getMicroseconds()/floor.getMicroseconds(), wide.getMicroseconds()/rawFloor.getMicroseconds())
	fmt.Printf("speedup_with_1_metric=%.1f\nspeedup=%.1f\n", referenceCost.getMicroseconds()/narrow.getMicroseconds(), referenceCost.getMicroseconds()/wide.getMicroseconds())
}

// measureReference runs one round: its cost does not change from one to the next.
func measureReference(l *load, servers ...*testenv.Redis) cost {
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: listAddresses(servers)})
	defer client.Close()
	var codec reference.Codec
	model := func(number, minutes int) []byte {
		values := make([]float64, minutes)
		for i := range values {
			values[i] = l.fleet.Value(number, i-minutes)
		}
		text, err := reference.NewModel(codec.Encode(values), l.fleet.TimeMs(-1), harness.StepMs)
		l.scope.Must(err)
		return text
	}
	// All models hold the same span: the one that makes them the published size on average.
	const sampled = 200
	minutes := sort.Search(harness.HistoryMinutes, func(minutes int) bool {
		total := 0
		for number := range sampled {
			total += len(model(number, minutes))
		}
		return total >= sampled*referenceBytes
	})
	for number := range l.series {
		key := l.key(number)
		l.scope.Must(client.Set(context.Background(), key.Resource+":"+key.Metric, model(number, minutes), stateTTL).Err())
	}
	fmt.Printf("a reference model holds %d values, and takes %d bytes of Redis\n", minutes, sumUsedMemory(l.scope, servers...)/l.series)
	return measureBaseline(l, &baseline{Kind: referenceKind}, 1, 1, servers...)
}

func measureFloor(l *load, kind baselineKind, moved footprint) cost {
	return measureBaseline(l, &baseline{Kind: kind, footprint: moved}, warmUpRounds, speedupRounds, testenv.StartRedis(l.scope))
}

func measureBaseline(l *load, b *baseline, warmUp, rounds int, servers ...*testenv.Redis) cost {
	b.RedisAddresses = listAddresses(servers)
	server := b.start(l.scope)
	stream := newStreamSender(l.scope, b.Address)
	l.send(warmUp, stream)
	return l.measure(rounds, []sender{stream}, server.PID(), listPIDs(servers)...)
}

func listAddresses(servers []*testenv.Redis) (addresses []string) {
	for _, server := range servers {
		addresses = append(addresses, server.Address)
	}
	return addresses
}
