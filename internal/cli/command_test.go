package cli

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// runCommand runs a command in this process.
func runCommand(t *testing.T, stdin string, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = Run(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), code
}

// readOutput returns what a command prints, which must succeed and have each of expectedTexts in it.
func readOutput(t *testing.T, stdin string, args []string, expectedTexts ...string) string {
	t.Helper()
	stdout, stderr, code := runCommand(t, stdin, args...)
	if code != 0 {
		t.Fatalf("%v: exit %d: %s", args, code, stderr)
	}
	for _, expected := range expectedTexts {
		if !strings.Contains(stdout, expected) {
			t.Errorf("%v: no %q in\n%.2000s", args, expected, stdout)
		}
	}
	return stdout
}

func writeTempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// dailyWave is a file with days of 5-minute points up to end, the last few of which are a spike if asked.
func dailyWave(days int, end time.Time, spike bool) string {
	var file strings.Builder
	file.WriteString("timestamp,value\n")
	rng := rand.New(rand.NewPCG(1, 2))
	for remaining := days*288 - 1; remaining >= 0; remaining-- {
		seconds := end.Unix() - int64(remaining)*300
		value := 100 + 50*math.Sin(float64(seconds)*2*math.Pi/86400) + rng.NormFloat64()
		if spike && remaining < 4 {
			value += 5000
		}
		fmt.Fprintf(&file, "%d,%.3f\n", seconds, value)
	}
	return file.String()
}

var someMonday = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func TestDetect(t *testing.T) {
	wave := dailyWave(6, someMonday, true)
	path, plot := writeTempFile(t, "wave.csv", wave), filepath.Join(t.TempDir(), "wave.svg")
	readOutput(t, "", []string{"detect", path, "--plot", plot}, "points     1,728", "still firing")
	if svg, err := os.ReadFile(plot); err != nil || !strings.Contains(string(svg), `class="opened"`) {
		t.Errorf("the plot shows no alert: %v", err)
	}
	rows := readOutput(t, "", []string{"detect", "-o", "csv", path}, ",true,")
	if piped := readOutput(t, wave, []string{"detect", "-o", "csv", "-"}); piped != rows || strings.Count(rows, "\n") != strings.Count(wave, "\n") {
		t.Error("a file and a pipe must give the same rows, one for each of the input's")
	}
	// A flag overrides the file's rule, which still applies otherwise.
	config := writeTempFile(t, "anomalyd.yaml", "state-ttl: 1d\nrules:\n- {name: mine, direction: up, threshold: {above: 130}}")
	readOutput(t, wave, []string{"detect", "--config", config, "--min", "-40"}, "mine + flags", "gating saved")
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		args     string
		code     int
		expected string
	}{
		{"detect --direction sideways", exitUsage, `--direction: "sideways" is not one of up, down, both`},
		{"detect --min 2 --max 1", exitUsage, "must be less than max"},
		{"detect --plot data.csv", exitUsage, "must end in .svg"},
		{"detect --query up", exitUsage, "--query needs --prometheus"},
		{"detect missing.csv", exitFailure, "no such file"},
		{"detect --outptu csv", exitUsage, `did you mean "--output"`},
		{"detect --config " + writeTempFile(t, "a.yaml", "state-tll: 1d"), exitUsage, `did you mean "state-ttl"`},
		{"check-config " + writeTempFile(t, "a.yaml", "\nmax-series: lots"), exitFailure, "line 2: max-series"},
		{"detect --plot nowhere/a.svg", exitUsage, "--plot: stat nowhere"},
		{"check-config " + writeTempFile(t, "a.yaml", "http-listen: 8080"), exitFailure, `"8080" is not HOST:PORT`},
		{"check-config " + writeTempFile(t, "a.yaml", "alertmanager-url: localhost:9093"), exitFailure, "must begin with http://"},
		{"check-config " + writeTempFile(t, "a.yaml", "redis-url: localhost:6379"), exitFailure, "must begin with redis://"},
		{"check-config " + writeTempFile(t, "a.yaml", "write-back-url: http://me:12/3@localhost"), exitFailure, "percent-encoded"},
		{"check-config " + writeTempFile(t, "a.yaml", "rules: [{notify: true}]\nread-token-file: /only/in/the/pod"), 0, "sent nowhere"},
		{"send --server " + testenv.FindFreeAddress(t), exitFailure, "pass --resource"},
		{"top --server " + testenv.FindFreeAddress(t), exitFailure, "is unavailable"},
	} {
		if _, stderr, code := runCommand(t, "time,value\n1,1\n", strings.Fields(c.args)...); code != c.code || !strings.Contains(stderr, c.expected) {
			t.Errorf("%s: exit %d: %s", c.args, code, stderr)
		}
	}
}

func TestAMistypedVariableIsRejected(t *testing.T) {
	check := []string{"check-config", writeTempFile(t, "a.yaml", "rules: []")}
	for _, unrelated := range []string{"TOKEN", "VERSION", "IMAGE", "HOME", "PORT", "REDIS_PORT", "REDIS_PASSWORD", "SERVICE_HOST"} {
		t.Setenv("ANOMALYD_"+unrelated, "x")
	}
	readOutput(t, "", check, "is valid")
	t.Setenv("ANOMALYD_REDIS_URI", "redis://:hunter2@localhost")
	if _, stderr, code := runCommand(t, "", check...); code == 0 || !strings.Contains(stderr, "did you mean ANOMALYD_REDIS_URL?") || strings.Contains(stderr, "hunter2") {
		t.Errorf("exit %d: %s", code, stderr)
	}
}

func TestExampleConfiguration(t *testing.T) {
	t.Setenv("ANOMALYD_CONFIG", filepath.Join(testenv.GetRoot(), "examples", "anomalyd.yaml"))
	readOutput(t, "", []string{"check-config", "--resource", "shop-1", "--metric", "orders_total", "--label", "pod=a"},
		"is valid", "shop-1 orders_total is taken as a counter", "Europe/Berlin", "severity")
}

func TestClientsOfAService(t *testing.T) {
	t.Setenv("ANOMALYD_SERVER", testenv.StartPod(t).GRPCAddress)
	readOutput(t, "", []string{"alerts"}, "No alerts are firing.")
	wave, name := dailyWave(6, time.Now(), true), []string{"--resource", "web-1", "--metric", "cpu", "-o", "csv"}
	if readOutput(t, wave, append([]string{"send"}, name...)) != readOutput(t, wave, append([]string{"detect"}, name...)) {
		t.Error("send and detect give different verdicts")
	}
	readOutput(t, "", []string{"series", "CPU"}, "web-1", "alert: ")
	readOutput(t, "", []string{"series", "--resource", "web-2", "-o", "json"}, "[]")
	for _, command := range []string{"alerts", "top"} {
		testenv.WaitUntil(t, command+" lists the resource", func() error {
			if stdout, stderr, _ := runCommand(t, "", command); !strings.Contains(stdout, "web-1") {
				return fmt.Errorf("it printed %s%s", stdout, stderr)
			}
			return nil
		})
	}
}
