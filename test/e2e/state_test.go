package e2e

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// runExpecting runs the binary, and checks whether it succeeds and that its output has the text.
func runExpecting(t *testing.T, succeeds bool, text string, args ...string) []byte {
	t.Helper()
	output, err := exec.Command(testenv.BuildBinary(t), args...).CombinedOutput()
	if (err == nil) != succeeds || !strings.Contains(string(output), text) {
		t.Fatalf("%v: %v, and no %q in:\n%s", args, err, text, output)
	}
	return output
}

func TestStateMovesBetweenStores(t *testing.T) {
	t.Parallel()
	shape := testenv.Shape(0, 400)
	round := func(minute, spilled int) (points []*pb.Point) {
		for i := range 20 + spilled {
			points = append(points, &pb.Point{
				Resource: fmt.Sprint("host-", min(i/10, 2)), Metric: "cpu", Labels: map[string]string{"core": fmt.Sprint(i)},
				TimestampMs: new(1700000000_000 + int64(minute)*60_000), Value: &shape[minute],
			})
		}
		return points
	}
	first, second, dir := t.TempDir(), t.TempDir(), t.TempDir()
	pod := testenv.StartPod(t, "--data-dir", first)
	history := round(0, 1100)
	for minute := 1; minute < 300; minute++ {
		history = append(history, round(minute, 0)...)
	}
	if _, err := streamBatch(streamTo(t, pod), history); err != nil {
		t.Fatal(err)
	}
	runExpecting(t, false, "in use by another process", "state", "export", "--data-dir", first)
	pod.Stop()

	cluster, backup := testenv.StartCluster(t, false), filepath.Join(dir, "backup")
	runExpecting(t, false, "no such file", "state", "export", "--data-dir", filepath.Join(dir, "typo"))
	runExpecting(t, true, "exported 1120 series", "state", "export", "--data-dir", first, backup)
	runExpecting(t, true, "imported 1120 series", "state", "import", "--redis-url", cluster.URL, backup)
	runExpecting(t, true, "exported 1120 series", "state", "export", "--redis-url", cluster.URL, backup)
	runExpecting(t, true, "imported 1120 series", "state", "import", "--data-dir", second, backup)
	runExpecting(t, true, "MEMORY USAGE of 1,120 series", "capacity", "--series", "1000", "--redis-url", cluster.URL)
	var shown struct {
		Series []struct{ Model map[string]any }
	}
	if err := json.Unmarshal(runExpecting(t, true, `"core": "19"`, "state", "show", "host-1", "--redis-url", cluster.URL), &shown, json.MatchCaseInsensitiveNames(true)); err != nil || len(shown.Series) != 10 || len(shown.Series[0].Model) == 0 {
		t.Errorf("shown: %+v, %v", shown, err)
	}

	var next []*pb.Point
	for minute := 300; minute < 400; minute++ {
		next = append(next, round(minute, 0)...)
	}
	next = append(next, round(0, 1100)...)
	var answers []*pb.EvaluateResponse
	for _, flags := range [][]string{{"--data-dir", first}, {"--data-dir", second}, {"--redis-url", cluster.URL}} {
		pod = testenv.StartPod(t, flags...)
		verdicts, err := streamBatch(streamTo(t, pod), next)
		if answers = append(answers, &pb.EvaluateResponse{Verdicts: verdicts}); err != nil || !proto.Equal(answers[0], answers[len(answers)-1]) {
			t.Errorf("%v goes on differently: %v", flags, err)
		}
	}
	testenv.WaitUntil(t, "a warning about Redis's settings", func() error {
		if log := pod.Output(); !strings.Contains(log, "maxmemory is not set") || !strings.Contains(log, "neither save nor appendonly") {
			return fmt.Errorf("the log is %q", log)
		}
		return nil
	})
	runExpecting(t, true, "own state for 1120 more", "state", "import", "--redis-url", cluster.URL, backup)
	runExpecting(t, true, "imported 1120 series", "state", "import", "--overwrite", "--redis-url", cluster.URL, backup)

	whole, _ := os.ReadFile(backup)
	if err := os.WriteFile(backup, whole[:len(whole)/2], 0o600); err != nil {
		t.Fatal(err)
	}
	runExpecting(t, false, "cut short", "state", "import", "--redis-url", cluster.URL, backup)
}
