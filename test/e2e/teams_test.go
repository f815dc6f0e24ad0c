package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestAnInvalidTeamFileKeepsItsLastValidVersionOnEveryPod(t *testing.T) {
	t.Parallel()
	directory, configPath := t.TempDir(), filepath.Join(t.TempDir(), "anomalyd.yaml")
	writeFile := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeTeam := func(name, sensitivity string) {
		writeFile(filepath.Join(directory, name+".yaml"), fmt.Sprintf("scope: {resource: %s}\nrules: [{sensitivity: %s}]", name, sensitivity))
	}
	writeFile(configPath, "rules-directory: "+directory)
	writeTeam("shop", "2")
	writeTeam("db", "3")
	args := []string{"--redis-url", testenv.StartRedis(t).URL, "--config", configPath}
	runningPod := testenv.StartPod(t, args...)
	for _, resource := range []string{"shop", "db"} {
		point := &pb.Point{Resource: resource, Metric: "load", TimestampMs: new(time.Now().UnixMilli()), Value: new(1.0)}
		if _, err := pb.NewAnomalyServiceClient(runningPod.Dial()).Evaluate(t.Context(), &pb.EvaluateRequest{Points: []*pb.Point{point}}); err != nil {
			t.Fatal(err)
		}
	}

	writeTeam("shop", "invalid")
	writeTeam("db", "4")
	for _, pod := range []*testenv.Pod{runningPod, testenv.StartPod(t, args...)} {
		api := pb.NewAnomalyServiceClient(pod.Dial())
		testenv.WaitUntil(t, "the teams' rules", func() error {
			for resource, expected := range map[string]float64{"shop": 2, "db": 4} {
				reply, err := api.GetSeries(t.Context(), &pb.GetSeriesRequest{Resource: resource, Metric: "load"})
				if actual := reply.GetRule().GetSensitivity(); err != nil || actual != expected {
					return fmt.Errorf("%s has sensitivity %g, expected %g: %w", resource, actual, expected, err)
				}
			}
			if pod.SumMetric("anomalyd_config_last_reload_successful") != 0 || !strings.Contains(pod.Output(), "shop.yaml: line 2") {
				return fmt.Errorf("the invalid file is not reported:\n%s", pod.Output())
			}
			return nil
		})
	}
	if output, err := exec.Command(testenv.BuildBinary(t), "check-config", configPath).CombinedOutput(); err == nil || !strings.Contains(string(output), "shop.yaml: line 2") {
		t.Errorf("check-config: %v\n%s", err, output)
	}
}
