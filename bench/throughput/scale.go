package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/bench/harness"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/capacity"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// cycleRounds is long enough for most series to have their cold part written.
const cycleRounds = 60

func compareInterfaces(s *harness.Scope, fleet *harness.Fleet) {
	const count = 10_000
	s.Run(func(s *harness.Scope) {
		service := startService(newLoad(s, fleet, count, 50))
		unary, json := newUnarySender(s, service.pod.GRPCAddress), newJSONSender(service.pod.URL)
		service.measure(cycleRounds, service.stream).print("stream, batches of 500")
		service.measure(cycleRounds, unary).print("unary, batches of 500")
		service.measure(cycleRounds/3, json).print("JSON, batches of 500")
		service.batchPoints = 5000
		service.measure(cycleRounds, service.stream).print("stream, batches of 5,000")
		var concurrentSenders []sender
		for range 50 {
			concurrentSenders = append(concurrentSenders, newStreamSender(s, service.pod.GRPCAddress))
		}
		service.batchPoints = 50
		service.measure(cycleRounds/3, service.stream).print("stream, batches of 50")
		service.measure(cycleRounds, concurrentSenders...).print("50 streams at once, batches of 50")
		service.batchPoints = 1
		service.measure(3, concurrentSenders...).print("50 streams at once, single points")
		service.measure(1, service.stream).print("stream, single points")
		service.measure(1, unary).print("unary, single points")
		service.measure(1, json).print("JSON, single points")
	})
	s.Run(func(s *harness.Scope) {
		l, dir := newLoad(s, fleet, count, 50), s.TempDir()
		embedded, err := boltkv.Open(dir)
		s.Must(err)
		fleet.Fill(s, embedded, count, l.key)
		s.Must(embedded.Close())
		pod := testenv.StartPod(s, "--data-dir", dir)
		l.measure(cycleRounds, []sender{newStreamSender(s, pod.GRPCAddress)}, pod.PID()).print("embedded store, batches of 500")
	})
}

func measureMemory(s *harness.Scope, fleet *harness.Fleet) {
	const count = 20_000
	for _, settings := range []struct {
		name string
		args []string
	}{
		{"stock", nil},
		{"redis.conf", []string{"--include", filepath.Join(testenv.GetRoot(), "deploy", "redis", "redis.conf")}},
		{"all in listpacks", []string{"--hash-max-listpack-entries", "512", "--hash-max-listpack-value", "4096"}},
	} {
		for _, perResource := range []int{50, 10, 1} {
			s.Run(func(s *harness.Scope) {
				l, redis := newLoad(s, fleet, count, perResource), testenv.StartRedis(s, settings.args...)
				empty := sumUsedMemory(s, redis)
				fleet.FillRedis(s, redis.URL, count, l.key)
				pod := testenv.StartPod(s, "--redis-url", redis.URL)
				spent := l.measure(cycleRounds, []sender{newStreamSender(s, pod.GRPCAddress)}, pod.PID(), redis.PID())
				pod.Stop()
				estimate := capacity.Fleet{Series: count, SeriesPerResource: perResource, NameBytes: len(l.key(0).Metric), Interval: time.Minute}.Estimate(0)
				fmt.Printf("%-17s %2d metrics a resource: %4d bytes a series, Redis %5.2f µs a point; `capacity` says %.0f bytes\n",
					settings.name, perResource, (sumUsedMemory(s, redis)-empty)/count, spent.perPoint(spent.redis), estimate.BytesPerSeries)
			})
		}
	}
}

func compareFleetSizes(s *harness.Scope, fleet *harness.Fleet) {
	var micros []float64
	for _, count := range []int{100_000, 1_000_000} {
		s.Run(func(s *harness.Scope) {
			service := startService(newLoad(s, fleet, count, 50))
			spent := service.measure(cycleRounds/2, service.stream)
			spent.print(fmt.Sprintf("%d series, pod at %.0f MB", count, service.pod.SumMetric("process_resident_memory_bytes")/1e6))
			micros = append(micros, spent.getMicroseconds())
		})
	}
	fmt.Printf("ratio=%.2f\n", micros[1]/micros[0])
}

func measureLatency(s *harness.Scope, fleet *harness.Fleet) {
	const count, topRounds = 100_000, 10
	var pause time.Duration // between batches, at half of the top load
	s.Run(func(s *harness.Scope) {
		service := startService(newLoad(s, fleet, count, 50))
		top := service.measure(topRounds, service.stream)
		pause = 2 * top.wall / time.Duration(top.points/batchPoints)
		printLatency("mature series", service.load, cycleRounds, pause, service.stream)
	})
	s.Run(func(s *harness.Scope) {
		pod := testenv.StartPod(s, "--redis-url", testenv.StartRedis(s).URL)
		printLatency("series created together", newLoad(s, fleet, count, 50), 2*cycleRounds, pause, newStreamSender(s, pod.GRPCAddress))
	})
}

// printLatency sends a batch after each pause, or as soon as the one before has been answered.
func printLatency(name string, l *load, rounds int, pause time.Duration, deliver sender) {
	var latencies []time.Duration
	l.send(rounds, func(request *pb.EvaluateRequest) (int, error) {
		start := time.Now()
		size, err := deliver(request)
		latencies = append(latencies, time.Since(start))
		time.Sleep(time.Until(start.Add(pause)))
		return size, err
	})
	slices.Sort(latencies)
	median, p99 := latencies[len(latencies)/2], latencies[len(latencies)*99/100]
	fmt.Printf("%-24s a batch every %v: median %v, p99 %v, ratio=%.2f\n", name, pause.Round(time.Microsecond), median.Round(time.Microsecond), p99.Round(time.Microsecond), float64(p99)/float64(median))
}
