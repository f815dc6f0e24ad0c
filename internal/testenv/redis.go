package testenv

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

const clusterSlots = 16384

// Redis is a running redis-server.
type Redis struct {
	*Process
	Address string
	URL     string
	// Client talks to this server alone.
	Client *redis.Client
}

// StartRedis runs a server that saves nothing, with further settings given as its flags.
func StartRedis(t T, args ...string) *Redis {
	t.Helper()
	address := FindFreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	args = append([]string{"--bind", host, "--port", port, "--save", ""}, args...)
	r := &Redis{
		Process: Start(t, FindProgram(t, "redis-server"), args...),
		Address: address,
		URL:     "redis://" + address,
		Client:  redis.NewClient(&redis.Options{Addr: address, Protocol: 2}),
	}
	t.Cleanup(func() { r.Client.Close() })
	r.waitUntilListening()
	return r
}

// Restart runs the server again on the same port, and waits for it.
func (r *Redis) Restart() {
	r.Process.Restart()
	r.waitUntilListening()
}

func (r *Redis) waitUntilListening() {
	r.waitUntilReady(func() error {
		connection, err := net.Dial("tcp", r.Address)
		if err == nil {
			connection.Close()
		}
		return err
	})
}

// Cluster is a running Redis cluster.
type Cluster struct {
	Masters []*Redis
	// Replicas[i] follows Masters[i], if there are any.
	Replicas []*Redis
	URL      string
}

// StartCluster runs three masters, each with a replica if asked, and waits until they serve.
func StartCluster(t T, replicated bool, args ...string) *Cluster {
	t.Helper()
	const masters = 3
	ctx := context.Background()
	must := func(command redis.Cmder) {
		t.Helper()
		if err := command.Err(); err != nil {
			t.Fatalf("%v: %v", command.Args(), err)
		}
	}
	count := masters
	if replicated {
		count *= 2
	}
	var nodes []*Redis
	for i := range count {
		_, busPort, _ := net.SplitHostPort(FindFreeAddress(t))
		node := StartRedis(t, append([]string{"--cluster-enabled", "yes", "--cluster-port", busPort, "--repl-diskless-sync-delay", "0"}, args...)...)
		must(node.Client.Do(ctx, "cluster", "set-config-epoch", i+1))
		if i < masters {
			must(node.Client.ClusterAddSlotsRange(ctx, i*clusterSlots/masters, (i+1)*clusterSlots/masters-1))
		}
		host, port, _ := net.SplitHostPort(node.Address)
		for _, earlier := range nodes {
			must(earlier.Client.Do(ctx, "cluster", "meet", host, port, busPort))
		}
		nodes = append(nodes, node)
	}
	cluster := &Cluster{Masters: nodes[:masters], Replicas: nodes[masters:], URL: nodes[0].URL}
	for i, replica := range cluster.Replicas {
		masterID, _ := cluster.Masters[i].Client.Do(ctx, "cluster", "myid").Text()
		replica.waitUntilReady(func() error { return replica.Client.ClusterReplicate(ctx, masterID).Err() })
	}
	for _, replica := range cluster.Replicas {
		replica.waitUntilReady(func() error { return checkContains(replica.Client.Info(ctx, "replication"), "master_link_status:up") })
	}
	for _, node := range nodes {
		node.waitUntilReady(func() error { return checkContains(node.Client.ClusterInfo(ctx), "cluster_state:ok") })
	}
	return cluster
}

func checkContains(reply *redis.StringCmd, line string) error {
	if !strings.Contains(reply.Val(), line) {
		return fmt.Errorf("no %q in %s", line, reply)
	}
	return nil
}

// StartSentinel runs one Sentinel with a quorum of 1 that monitors master under a name, with further configuration lines.
func StartSentinel(t T, name string, master *Redis, lines ...string) *Redis {
	t.Helper()
	address := FindFreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	config := fmt.Sprintf("bind %s\nport %s\nsentinel monitor %s %s 1\nsentinel down-after-milliseconds %[3]s 1500\nsentinel failover-timeout %[3]s 3000\n%[5]s\n",
		host, port, name, strings.Replace(master.Address, ":", " ", 1), strings.Join(lines, "\n"))
	r := &Redis{Process: Start(t, FindProgram(t, "redis-server"), WriteFile(t, "sentinel.conf", config), "--sentinel"), Address: address}
	r.waitUntilListening()
	return r
}
