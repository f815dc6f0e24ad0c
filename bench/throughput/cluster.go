package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/anomalyd/anomalyd/bench/harness"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// roundsPerTurn is how many rounds one binary takes before the other, so that both see the same machine load.
const roundsPerTurn = 10

// clusterBenchmark compares binaries, each on a 3-node cluster of its own.
type clusterBenchmark struct {
	fleet *harness.Fleet
	// binaries has this checkout's first, and then the baseline if there is one.
	binaries                []*trainedBinary
	seriesCount, roundCount int
}

// deployment is one binary's pods and cluster, filled with mature series.
type deployment struct {
	*load
	binary  *trainedBinary
	cluster *testenv.Cluster
	pods    []*testenv.Pod
	total   cost
}

type clusterOptions struct {
	dataDirectory, baselineBinary, scenario string
	isShort                                 bool
}

func compareOnCluster(s *harness.Scope, options clusterOptions) {
	// 120 rounds are one period of the cold writes, so that they have their true share.
	b := &clusterBenchmark{seriesCount: 20_000, roundCount: 120}
	shapeCount := harness.DefaultShapeCount
	if options.isShort {
		b.seriesCount, shapeCount = 5000, 31
	}
	b.fleet = harness.NewFleetOfShapes(s, options.dataDirectory, shapeCount)
	b.binaries = append(b.binaries, trainBinary(s, b.fleet, "this build", testenv.BuildBinary(s)))
	if options.baselineBinary != "" {
		b.binaries = append(b.binaries, trainBinary(s, b.fleet, "baseline", options.baselineBinary))
	}
	var wide, reference cost
	for _, scenario := range []struct {
		name    string
		isShort bool
		run     func(*harness.Scope)
	}{
		{"wide", true, func(s *harness.Scope) { wide = b.compareStreams(s, streamLoad{50, 1, b.roundCount, 0}) }},
		{"narrow", true, func(s *harness.Scope) { b.compareStreams(s, streamLoad{1, 1, b.roundCount, 0}) }},
		{"remote-write", true, b.compareRemoteWrite},
		// These defeat the cache, and the packs.
		{"wide-random", false, func(s *harness.Scope) { b.compareStreams(s, streamLoad{50, 3, b.roundCount, 0}) }},
		{"narrow-random", false, func(s *harness.Scope) { b.compareStreams(s, streamLoad{1, 3, b.roundCount, 0}) }},
		{"wide-varying", false, func(s *harness.Scope) { b.compareStreams(s, streamLoad{50, 1, b.roundCount, 0.1}) }},
		{"reference", true, func(s *harness.Scope) {
			fmt.Println()
			reference = measureReference(newLoad(s, b.fleet, 2500, 50), testenv.StartCluster(s, false).Masters...)
			reference.print("reference design")
		}},
	} {
		if options.scenario == scenario.name || options.scenario == "" && (scenario.isShort || !options.isShort) {
			s.Run(scenario.run)
		}
	}
	if wide.points > 0 && reference.points > 0 {
		fmt.Printf("speedup=%.1f\n", reference.getMicroseconds()/wide.getMicroseconds())
	}
}

func (b *clusterBenchmark) startDeployments(s *harness.Scope, perResource, podCount int) (deployments []*deployment) {
	for _, binary := range b.binaries {
		d := &deployment{load: newLoad(s, b.fleet, b.seriesCount, perResource), binary: binary, cluster: testenv.StartCluster(s, false)}
		binary.fillStore(d.load, d.cluster.URL)
		for range podCount {
			d.pods = append(d.pods, testenv.StartPodBinary(s, binary.path, "--redis-url", d.cluster.URL))
		}
		deployments = append(deployments, d)
	}
	return deployments
}

type streamLoad struct {
	perResource, podCount, roundCount int
	skipShare                         float64
}

// compareStreams sends batches of 500 over gRPC, each to a random pod, and returns this build's cost.
func (b *clusterBenchmark) compareStreams(s *harness.Scope, l streamLoad) cost {
	deployments := b.startDeployments(s, l.perResource, l.podCount)
	senders := make([]sender, len(deployments))
	for i, d := range deployments {
		var streams []sender
		for _, pod := range d.pods {
			streams = append(streams, newStreamSender(s, pod.GRPCAddress))
		}
		senders[i] = func(request *pb.EvaluateRequest) (int, error) { return streams[rand.N(len(streams))](request) }
		d.skipShare = l.skipShare
		d.send(warmUpRounds, senders[i])
	}
	for range l.roundCount / roundsPerTurn {
		for i, d := range deployments {
			stop := d.startMeasuring()
			pointCount, _ := d.send(roundsPerTurn, senders[i])
			if scoredCount := stop(); scoredCount != pointCount {
				s.Fatalf("%s scored %d of %d points", d.binary.name, scoredCount, pointCount)
			}
		}
	}
	printComparison(fmt.Sprintf("gRPC: metrics a resource %d, pods %d, points left out %.0f%%", l.perResource, l.podCount, 100*l.skipShare), deployments)
	return deployments[0].total
}

// startMeasuring returns a function that adds the CPU time and the scored points since now to d.total.
func (d *deployment) startMeasuring() (stop func() (scoredCount int)) {
	scoredBefore, before := d.sumMetric("anomalyd_points_total", "scored"), d.readCPU()
	return func() int {
		after := d.readCPU()
		scoredCount := int(d.sumMetric("anomalyd_points_total", "scored") - scoredBefore)
		d.total.points += scoredCount
		d.total.server, d.total.redis = d.total.server+after.server-before.server, d.total.redis+after.redis-before.redis
		return scoredCount
	}
}

func (d *deployment) readCPU() (used cost) {
	for _, pod := range d.pods {
		used.server += d.scope.CPU(pod.PID())
	}
	used.redis = d.scope.CPU(listPIDs(d.cluster.Masters)...)
	return used
}

func (d *deployment) sumMetric(name string, labelValues ...string) (sum float64) {
	for _, pod := range d.pods {
		sum += pod.SumMetric(name, labelValues...)
	}
	return sum
}

// measureDataBytes deletes all keys, and returns the memory that Redis frees.
func (d *deployment) measureDataBytes() int {
	usedBytes := sumUsedMemory(d.scope, d.cluster.Masters...)
	for _, master := range d.cluster.Masters {
		d.scope.Must(master.Client.Do(context.Background(), "flushall", "sync").Err())
	}
	return usedBytes - sumUsedMemory(d.scope, d.cluster.Masters...)
}

// printComparison stops the pods.
func printComparison(title string, deployments []*deployment) {
	fmt.Printf("\n%s\n", title)
	for _, d := range deployments {
		pointCount := d.sumMetric("anomalyd_points_total")
		anomalyShare := d.sumMetric("anomalyd_anomalies_total") / pointCount
		cacheShare := d.sumMetric("anomalyd_state_cache_writes_total", "hit") / pointCount
		for _, pod := range d.pods {
			pod.Stop()
		}
		fmt.Printf("  %-10s %6.2f µs a point = pod %5.2f + Redis %5.2f; %d bytes a series; %d points, %.1f%% anomalous, %.0f%% cached\n",
			d.binary.name, d.total.getMicroseconds(), d.total.perPoint(d.total.server), d.total.perPoint(d.total.redis),
			d.measureDataBytes()/d.series, d.total.points, 100*anomalyShare, 100*cacheShare)
	}
	if len(deployments) > 1 {
		fmt.Printf("  baseline / this build = %.2f\n", deployments[1].total.getMicroseconds()/deployments[0].total.getMicroseconds())
	}
}

func listPIDs(servers []*testenv.Redis) (pids []int) {
	for _, server := range servers {
		pids = append(pids, server.PID())
	}
	return pids
}

func sumUsedMemory(s *harness.Scope, servers ...*testenv.Redis) (bytes int) {
	for _, server := range servers {
		info := server.Client.InfoMap(context.Background(), "memory")
		s.Must(info.Err())
		var usedBytes int
		_, err := fmt.Sscan(info.Item("Memory", "used_memory"), &usedBytes)
		s.Must(err)
		bytes += usedBytes
	}
	return bytes
}
