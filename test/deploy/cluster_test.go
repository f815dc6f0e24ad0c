//go:build deploy && linux

package deploy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const redisPods, redisPassword = 6, "a-password"

// statefulSet does for node.sh what Kubernetes would: each start gives a pod a new address, and its old volume.
type statefulSet struct {
	t         *testing.T
	dir, port string
	starts    int
	pods      [redisPods]*testenv.Process
	ips       [redisPods]string
}

func newStatefulSet(t *testing.T) *statefulSet {
	s := &statefulSet{t: t, dir: t.TempDir()}
	_, s.port, _ = net.SplitHostPort(testenv.FindFreeAddress(t))
	writeFile(t, s.dir, "getent", "#!/bin/sh\ncat "+s.dir+`/"$2" 2>/dev/null`)
	server := testenv.FindProgram(t, "redis-server")
	t.Setenv("PATH", strings.Join([]string{s.dir, filepath.Dir(server), filepath.Dir(testenv.FindProgram(t, "redis-cli")), os.Getenv("PATH")}, ":"))
	return s
}

func (s *statefulSet) getVolumePath(ordinal int) string {
	return filepath.Join(s.dir, "data-"+strconv.Itoa(ordinal))
}

// buildScriptArgs returns the arguments of env that run node.sh in a pod.
func (s *statefulSet) buildScriptArgs(ordinal int, args ...string) []string {
	return append([]string{
		"-C", s.getVolumePath(ordinal), "POD_NAME=redis-" + strconv.Itoa(ordinal), "POD_IP=" + s.ips[ordinal], "PEER_DOMAIN=pods",
		"REDIS_PORT=" + s.port, "REDISCLI_AUTH=" + redisPassword,
		"bash", filepath.Join(testenv.GetRoot(), "deploy/k8s/overlays/redis-cluster/node.sh"),
	}, args...)
}

func (s *statefulSet) startPod(ordinal int) {
	if err := os.MkdirAll(s.getVolumePath(ordinal), 0o700); err != nil {
		s.t.Fatal(err)
	}
	s.starts++
	ip := fmt.Sprintf("127.0.1.%d", s.starts)
	s.ips[ordinal] = ip
	writeFile(s.t, s.dir, fmt.Sprintf("redis-%d.pods", ordinal), ip+" name\n")
	s.pods[ordinal] = testenv.Start(s.t, "env", s.buildScriptArgs(ordinal, "run", filepath.Join(testenv.GetRoot(), "deploy/redis/redis.conf"),
		"--bind", ip, "--bind-source-addr", ip, "--repl-diskless-sync-delay", "0")...)
}

func (s *statefulSet) runCommand(ordinal int, args ...string) string {
	output, _ := exec.Command("redis-cli", append([]string{"--no-auth-warning", "-a", redisPassword, "-h", s.ips[ordinal], "-p", s.port}, args...)...).Output()
	return string(output)
}

func (s *statefulSet) isMaster(ordinal int) bool {
	return strings.HasPrefix(s.runCommand(ordinal, "role"), "master")
}

// waitUntilHealthy waits until every pod is ready, and knows three masters, three replicas and no others, at their present addresses.
func (s *statefulSet) waitUntilHealthy() {
	s.t.Helper()
	for ordinal := range redisPods {
		testenv.WaitUntil(s.t, fmt.Sprint("pod ", ordinal), func() error {
			nodes := s.runCommand(ordinal, "cluster", "nodes")
			if strings.Count(nodes, "\n") != redisPods || strings.Count(nodes, "slave") != redisPods/2 || strings.Contains(nodes, "fail") ||
				slices.ContainsFunc(s.ips[:], func(ip string) bool { return !strings.Contains(nodes, ip+":") }) {
				return fmt.Errorf("it knows:\n%s", nodes)
			}
			return exec.Command("env", s.buildScriptArgs(ordinal, "ready")...).Run()
		})
	}
}

func (s *statefulSet) findFirstShardMaster() int {
	if s.isMaster(0) {
		return 0
	}
	return 1
}

func TestRedisClusterFormsAndRecovers(t *testing.T) {
	s := newStatefulSet(t)
	for ordinal := range redisPods {
		s.startPod(redisPods - 1 - ordinal)
	}
	s.waitUntilHealthy()

	// Every stage adds a point to each series, and checks that the earlier ones are all there.
	const resources = 60
	var minute int64
	checkPoints := func(stage string) {
		t.Helper()
		s.waitUntilHealthy()
		pod := testenv.StartPod(t, "--redis-url", "redis://:"+redisPassword+"@"+s.ips[5]+":"+s.port)
		defer pod.Kill()
		api := pb.NewAnomalyServiceClient(pod.Dial())
		minute++
		for i := range resources {
			resource := fmt.Sprint("host-", i)
			_, err := api.Evaluate(t.Context(), &pb.EvaluateRequest{Points: []*pb.Point{
				{Resource: resource, Metric: "load", TimestampMs: new(1700000000_000 + minute*60_000), Value: new(1.0)},
			}})
			reply, _ := api.GetSeries(t.Context(), &pb.GetSeriesRequest{Resource: resource, Metric: "load"})
			if points := reply.GetSeries().GetPoints(); err != nil || points != uint64(minute) {
				t.Fatalf("%s: %s has %d points of %d, and the error %v", stage, resource, points, minute, err)
			}
		}
		t.Log(stage + ": healthy, with no point lost")
	}
	checkPoints("formed")

	for ordinal := redisPods - 1; ordinal >= 0; ordinal-- {
		if err := exec.Command("env", s.buildScriptArgs(ordinal, "hand-over")...).Run(); err != nil || s.isMaster(ordinal) {
			t.Fatalf("pod %d did not hand over: %v", ordinal, err)
		}
		s.pods[ordinal].Stop()
		s.startPod(ordinal)
		s.waitUntilHealthy()
	}
	checkPoints("rolling restart")

	master := s.findFirstShardMaster()
	s.pods[master].Kill()
	s.startPod(master)
	checkPoints("a master crashed")

	master = s.findFirstShardMaster()
	s.pods[master].Kill()
	if err := os.RemoveAll(s.getVolumePath(master)); err != nil {
		t.Fatal(err)
	}
	s.startPod(master)
	checkPoints("a master lost its volume")

	for _, pod := range s.pods {
		pod.Stop()
	}
	for ordinal := range redisPods {
		s.startPod(ordinal)
	}
	checkPoints("all restarted at once")
}
