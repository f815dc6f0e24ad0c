package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func requirePointIsLearned(t *testing.T, pod *testenv.Pod) {
	t.Helper()
	point := &pb.Point{Resource: "r", Metric: "m", TimestampMs: new(time.Now().UnixMilli()), Value: new(1.0)}
	response, err := pb.NewAnomalyServiceClient(pod.Dial()).Evaluate(t.Context(), &pb.EvaluateRequest{Points: []*pb.Point{point}})
	if err != nil || response.Verdicts[0].Status != "learning" {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestRedisOverMutualTLS(t *testing.T) {
	t.Parallel()
	server, client, address := newAccessIdentity(t), newAccessIdentity(t), testenv.FindFreeAddress(t)
	serverCert, clientCert := testenv.WriteFile(t, "cert", server.certPEM), testenv.WriteFile(t, "cert", client.certPEM)
	_, port, _ := net.SplitHostPort(address)
	testenv.StartRedis(t, "--tls-port", port, "--tls-cert-file", serverCert, "--tls-key-file", testenv.WriteFile(t, "key", server.keyPEM),
		"--tls-ca-cert-file", clientCert, "--requirepass", "secret")
	url := "rediss://:secret@" + address

	runExpecting(t, false, "unknown authority", "state", "export", "--redis-url", url)
	runExpecting(t, false, "store unavailable", "state", "export", "--redis-url", url, "--redis-tls-ca-file", serverCert)
	runExpecting(t, false, "need a rediss:// URL", "state", "export", "--redis-url", "redis://"+address, "--redis-tls-ca-file", serverCert)
	requirePointIsLearned(t, testenv.StartPod(t, "--redis-url", url, "--redis-tls-ca-file", serverCert,
		"--redis-tls-cert-file", clientCert, "--redis-tls-key-file", testenv.WriteFile(t, "key", client.keyPEM)))
}

func TestShippedRedisACLIsSufficient(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile(filepath.Join(testenv.GetRoot(), "deploy", "redis", "users.acl"))
	if err != nil {
		t.Fatal(err)
	}
	_, rules, _ := strings.Cut(string(content), "user anomalyd")
	cluster := testenv.StartCluster(t, false, append([]string{"--user", "anomalyd"}, strings.Fields(rules)...)...)
	url := "redis://anomalyd:CHANGE-THIS-PASSWORD@" + cluster.Masters[0].Address
	pod := testenv.StartPod(t, "--redis-url", url)
	requirePointIsLearned(t, pod)
	testenv.WaitUntil(t, "a sweep", func() error {
		if count := pod.SumMetric("anomalyd_series"); count != 1 || !strings.Contains(pod.Output(), "INFO is not permitted") {
			return fmt.Errorf("%v series are counted, and the log is %s", count, pod.Output())
		}
		return nil
	})
	backup := filepath.Join(t.TempDir(), "backup")
	runExpecting(t, true, "exported 1 series", "state", "export", "--redis-url", url, backup)
	runExpecting(t, true, "imported 1 series", "state", "import", "--overwrite", "--redis-url", url, backup)
	runExpecting(t, true, "MEMORY USAGE of 1 series", "capacity", "--series", "1000", "--redis-url", url)
	for _, master := range cluster.Masters {
		denials, err := master.Client.ACLLog(t.Context(), 100).Result()
		if err != nil {
			t.Fatal(err)
		}
		for _, denial := range denials {
			if denial.Object != "info" {
				t.Errorf("the ACL denied %s %s", denial.Reason, denial.Object)
			}
		}
	}
}
