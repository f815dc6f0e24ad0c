package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestCommandsAuthenticate(t *testing.T) {
	t.Parallel()
	const secret = "a-token-that-is-long-enough-0123"
	dir, address, id := t.TempDir(), testenv.FindFreeAddress(t), newAccessIdentity(t)
	cert, key, tokens := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "tokens")
	accessFile(t, cert, id.certPEM)
	accessFile(t, key, id.keyPEM)
	accessFile(t, tokens, "# readers\r\n"+secret+"\r\n")
	testenv.Start(t, testenv.BuildBinary(t), "serve", "--grpc-listen", address, "--http-listen", testenv.FindFreeAddress(t),
		"--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert, "--read-token-file", tokens, "--write-token", secret+"w")
	mutualTLS := []string{"--ca-file", cert, "--client-cert", cert, "--client-key", key}
	for _, c := range []struct {
		flags    []string
		expected string
	}{
		{slices.Concat(mutualTLS, []string{"--token-file", tokens}), "No series were found."},
		{slices.Concat(mutualTLS, []string{"--token", secret + "x"}), "ANOMALYD_TOKEN"},
		{[]string{"--tls", "--token", secret}, "certificate signed by unknown authority"},
		{nil, "--tls"},
	} {
		testenv.WaitUntil(t, c.expected, func() error {
			output, _ := exec.Command(testenv.BuildBinary(t), append([]string{"series", "--server", address}, c.flags...)...).CombinedOutput()
			if !strings.Contains(string(output), c.expected) || strings.Contains(string(output), secret) {
				return fmt.Errorf("series printed %s", output)
			}
			return nil
		})
	}
}

func TestAlertWatchResumesAfterARestart(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "anomalyd.yaml")
	accessFile(t, config, "rules: [{hard-limit: {above: 1}}]")
	args := []string{"--config", config, "--redis-url", testenv.StartRedis(t).URL}
	pod := testenv.StartPod(t, args...)
	// A second pod evaluates the points while the watch is disconnected.
	other := pb.NewAnomalyServiceClient(testenv.StartPod(t, args...).Dial())
	timestamp := time.Now().Add(-time.Hour)
	sendPoints := func(resource string, value float64, count int) {
		var points []*pb.Point
		for range count {
			timestamp = timestamp.Add(time.Minute)
			points = append(points, &pb.Point{Resource: resource, Metric: "m", TimestampMs: new(timestamp.UnixMilli()), Value: &value})
		}
		if _, err := other.Evaluate(t.Context(), &pb.EvaluateRequest{Points: points}); err != nil {
			t.Fatal(err)
		}
	}
	sendPoints("lasting", 2, 1)
	sendPoints("ending", 2, 1)
	watch := testenv.Start(t, testenv.BuildBinary(t), "alerts", "--watch", "--server", pod.GRPCAddress)
	waitForEventsOnce := func(lines ...string) {
		testenv.WaitUntil(t, "the events", func() error {
			if output := watch.Output(); slices.ContainsFunc(lines, func(line string) bool { return strings.Count(output, line) != 1 }) {
				return fmt.Errorf("it printed %q", output)
			}
			return nil
		})
	}
	waitForEventsOnce("opened   lasting", "opened   ending")
	pod.Stop()
	sendPoints("ending", 0, 20)
	sendPoints("meanwhile", 2, 1)
	pod.Restart()
	waitForEventsOnce("opened   lasting", "opened   ending", "resolved ending m: hard limit, cleared", "opened   meanwhile")
	if code := watch.Stop(); code != 130 {
		t.Errorf("exit %d after a signal", code)
	}
}
