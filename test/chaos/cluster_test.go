//go:build linux

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// clusterEnvironment is three pods on three masters with replicas.
type clusterEnvironment struct {
	*environment
	*testenv.Cluster
}

func TestFaultsOnACluster(t *testing.T) {
	if testing.Short() {
		t.Skip("starts many servers")
	}
	t.Parallel()
	// The long timeout keeps a busy machine from causing failovers of its own.
	cluster := testenv.StartCluster(t, true, "--cluster-node-timeout", "120000", "--cluster-require-full-coverage", "no")
	c := &clusterEnvironment{newEnvironment(t, 3, "--redis-url", cluster.URL), cluster}
	t.Run("PodsAndReplies", c.killPodsAndLoseReplies)
	t.Run("Resharding", c.reshard)
	t.Run("Outages", c.injectRedisOutages)
	t.Run("Damage", c.damageRecords)
	t.Run("Failover", c.failOver)
}

func (c *clusterEnvironment) nodes() []*testenv.Redis {
	return slices.Concat(c.Masters, c.Replicas)
}

func runCommand(t *testing.T, node *testenv.Redis, args ...any) any {
	t.Helper()
	reply, err := node.Client.Do(t.Context(), args...).Result()
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return reply
}

func (c *clusterEnvironment) configure(t *testing.T, name, value string) {
	for _, node := range c.nodes() {
		runCommand(t, node, "config", "set", name, value)
	}
}

func formatRedisKey(resource string) string { return "anomalyd:series:" + resource }

// findShard returns the index of the master that has the resource.
func (c *clusterEnvironment) findShard(t *testing.T, resource string) int {
	return slices.IndexFunc(c.Masters, func(master *testenv.Redis) bool {
		return master.Client.Exists(t.Context(), formatRedisKey(resource)).Val() == 1
	})
}

// sleepUntilMidBatch waits for a moment at which batches are likely to be in flight.
func sleepUntilMidBatch() { time.Sleep(rand.N(8 * time.Millisecond)) }

func (c *clusterEnvironment) killPodsAndLoseReplies(t *testing.T) {
	kills, stops := getRepeatCount(9, 100), getRepeatCount(3, 15)
	f := c.newFleet(t, 2*kills+stops)
	f.loseReplies, f.doubleSends = 0.1, 0.2
	for kill := range kills {
		f.round(func() {
			sleepUntilMidBatch()
			c.pods[kill%len(c.pods)].Restart()
		})
		f.round(func() { // Redis's replies are lost too
			for _, master := range c.Masters {
				sleepUntilMidBatch()
				runCommand(t, master, "client", "kill", "type", "normal")
			}
		})
	}
	for stop := range stops {
		f.round(func() {
			pod := c.pods[stop%len(c.pods)]
			if sleepUntilMidBatch(); pod.Stop() != 0 {
				t.Error("a pod that was asked to stop failed")
			}
			pod.Restart()
		})
	}
	f.finish()
}

// reshard moves the slots of live resources as redis-cli does, with a round of traffic in each state.
func (c *clusterEnvironment) reshard(t *testing.T) {
	const roundsPerMove = 4
	moves := getRepeatCount(3, 40)
	f := c.newFleet(t, moves*roundsPerMove)
	for move := range moves {
		resource := f.resource(move * seriesPerResource)
		shard := c.findShard(t, resource)
		source, target := c.Masters[shard], c.Masters[(shard+1)%len(c.Masters)]
		slot, targetID := runCommand(t, source, "cluster", "keyslot", formatRedisKey(resource)), runCommand(t, target, "cluster", "myid")
		host, port, _ := net.SplitHostPort(target.Address)
		f.round(func() {
			runCommand(t, target, "cluster", "setslot", slot, "importing", runCommand(t, source, "cluster", "myid"))
			runCommand(t, source, "cluster", "setslot", slot, "migrating", targetID)
		})
		f.round(func() {
			sleepUntilMidBatch()
			runCommand(t, source, append([]any{"migrate", host, port, "", 0, 60_000, "keys"}, runCommand(t, source, "cluster", "getkeysinslot", slot, 1000).([]any)...)...)
		})
		f.round(func() {
			sleepUntilMidBatch()
			runCommand(t, target, "script", "flush")
			runCommand(t, source, "script", "flush")
		})
		f.round(func() {
			for _, master := range append([]*testenv.Redis{target, source}, c.Masters...) {
				runCommand(t, master, "cluster", "setslot", slot, "node", targetID)
			}
		})
	}
	f.finish()
}

func (c *clusterEnvironment) injectRedisOutages(t *testing.T) {
	f := c.newFleet(t, 6)
	signal := func(signal syscall.Signal) {
		for _, node := range c.nodes() {
			node.Signal(signal)
		}
	}
	f.round(func() {
		sleepUntilMidBatch()
		signal(syscall.SIGSTOP)
		c.expectRetryable(t, "stalled")
		signal(syscall.SIGCONT)
	})
	f.round(noFault)
	f.round(func() {
		c.configure(t, "maxmemory", "1")
		c.expectRetryable(t, "out of memory")
		c.configure(t, "maxmemory", "0")
	})
	f.round(noFault)
	f.round(func() {
		for _, master := range c.Masters {
			runCommand(t, master, "config", "set", "save", "3600 1")
			master.Stop()
		}
		c.expectRetryable(t, "down")
		testenv.WaitUntil(t, "readiness to fail", func() error { return checkContains(c.pods[0].Output(), "the store does not answer") })
		for _, master := range c.Masters {
			master.Restart()
		}
	})
	f.finish()
	testenv.WaitUntil(t, "the log to tell of the recovery", func() error {
		log := c.pods[0].Output()
		return checkContains(log[strings.LastIndex(log, "the store does not answer"):], "the store answers")
	})
}

func checkContains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("no %q in %.2000q", part, text)
	}
	return nil
}

// expectRetryable checks that every pod lives, and tells a sender to try again.
func (r *environment) expectRetryable(t *testing.T, outage string) {
	// The OpenTelemetry Collector waits 5 s.
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(getRepeatCount(60, 5))*time.Second)
	defer cancel()
	start := time.Now()
	var requests sync.WaitGroup
	for i, pod := range r.pods {
		requests.Go(func() {
			point := &pb.Point{Resource: "probe", Metric: outage, TimestampMs: new(int64(firstPointMs)), Value: new(1.0)}
			if _, err := r.clients[i].Evaluate(ctx, &pb.EvaluateRequest{Points: []*pb.Point{point}}); status.Code(err) != codes.Unavailable {
				t.Errorf("%s: gRPC returned %v", outage, err)
			}
		})
		requests.Go(func() {
			batch := fmt.Sprintf(`{"points":[{"resource":"probe","metric":%q,"timestampMs":%d,"value":1}]}`, outage, firstPointMs)
			if code, body := fetch(ctx, pod.URL+"/v1/evaluate", batch); code != http.StatusServiceUnavailable {
				t.Errorf("%s: JSON returned %d %s", outage, code, body)
			}
		})
		if code, _ := fetch(ctx, pod.URL+"/healthz", ""); code != http.StatusOK {
			t.Errorf("%s: liveness returned %d", outage, code)
		}
	}
	requests.Wait()
	t.Logf("%s: every pod answered within %v", outage, time.Since(start).Round(time.Millisecond))
}
