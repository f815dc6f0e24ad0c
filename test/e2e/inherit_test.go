package e2e

import (
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	inheritConfig = "rules: [{inherit-model: {ignoring: [resource, pod]}}]"
	// The rollout begins at this minute of the data, at 10:00 UTC on the third day.
	rolloutMinute, rolloutEndMinute = 58 * 60, 60 * 60
	rolloutStartSeconds             = 1767571200
)

// rolloutRow is one CSV line of generateRollout.
type rolloutRow struct {
	minute   int
	resource string
	line     string
}

// generateRollout simulates one service whose three pods are replaced, one every 3 minutes. A new pod runs beside
// its predecessor for 2 minutes, which redistributes the traffic, and has a higher latency for its first 2 points.
// The fault is "slow" (3 times the latency), "failing" (20% errors) or "healthy", and is also the service's name.
func generateRollout(fault string, seed uint64) (rows []rolloutRow) {
	rng, totals := rand.New(rand.NewPCG(seed, 1)), map[string]float64{}
	for minute := range rolloutEndMinute {
		ages := map[string]int{} // in minutes, by pod
		for replica := range 3 {
			birth := rolloutMinute + 3*replica
			if minute < birth+2 {
				ages[fmt.Sprint("old-", replica)] = minute + 100
			}
			if minute >= birth {
				ages[fmt.Sprint("new-", replica)] = minute - birth
			}
		}
		traffic := 300 + 150*math.Sin(2*math.Pi*float64(minute)/1440)
		for _, pod := range slices.Sorted(maps.Keys(ages)) {
			latency, errorRatio := 0.2+0.01*rng.NormFloat64(), math.Abs(0.002+0.001*rng.NormFloat64())
			if ages[pod] < 2 {
				latency *= 2 - 0.5*float64(ages[pod])
			}
			if isNew := strings.HasPrefix(pod, "new"); isNew && fault == "slow" {
				latency *= 3
			} else if isNew && fault == "failing" {
				errorRatio += 0.2
			}
			totals[pod] += math.Round(60 * traffic / float64(len(ages)) * (1 + 0.03*rng.NormFloat64()))
			resource := fault + "-" + pod
			rows = append(rows, rolloutRow{minute, resource, fmt.Sprintf("%d,%s,%s,%s,%.4f,%.5f,%.0f\n",
				rolloutStartSeconds+60*minute, resource, fault, pod, latency, errorRatio, totals[pod])})
		}
	}
	return rows
}

// runRolloutCommand pipes the rows to the binary, and returns the CSV records that it prints.
func runRolloutCommand(t *testing.T, rows []rolloutRow, args ...string) [][]string {
	t.Helper()
	var input, stderr strings.Builder
	input.WriteString("timestamp,resource,service,pod,latency,error_ratio,requests_total\n")
	for _, row := range rows {
		input.WriteString(row.line)
	}
	command := exec.Command(testenv.BuildBinary(t), append(args, "--output", "csv")...)
	command.Stdin, command.Stderr = strings.NewReader(input.String()), &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v: %s", args, err, &stderr)
	}
	records, err := csv.NewReader(strings.NewReader(string(output))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return records[1:]
}

// checkRollout requires an alert within five points on each faulty series of a new pod, and none on any other.
func checkRollout(t *testing.T, records [][]string) {
	t.Helper()
	const timeColumn, statusColumn, alertColumn, resourceColumn, metricColumn = 0, 3, 10, 13, 14
	pointCounts, firstAlerts := map[string]int{}, map[string]int{}
	for _, record := range records {
		name := record[resourceColumn] + " " + record[metricColumn]
		if seconds, _ := strconv.Atoi(record[timeColumn]); seconds < rolloutStartSeconds+60*rolloutMinute {
			continue
		}
		if pointCounts[name]++; record[alertColumn] == "true" && firstAlerts[name] == 0 {
			firstAlerts[name] = pointCounts[name]
		}
		// A counter has no rate at its first point.
		if pointCounts[name] == 3 && record[statusColumn] != "scored" {
			t.Errorf("%s: point 3 is %s, expected scored", name, record[statusColumn])
		}
	}
	if len(pointCounts) != 3*6*3 {
		t.Fatalf("%d series, expected 3 services with 6 pods and 3 metrics each", len(pointCounts))
	}
	for name := range pointCounts {
		isFaulty := strings.HasPrefix(name, "slow-new") && strings.HasSuffix(name, "latency") || strings.HasPrefix(name, "failing-new") && strings.HasSuffix(name, "error_ratio")
		if first := firstAlerts[name]; isFaulty && (first == 0 || first > 5) || !isFaulty && first != 0 {
			t.Errorf("%s: first alert at point %d of the rollout (0 is none); faulty: %t", name, first, isFaulty)
		}
	}
}

func TestInheritedModelsSeparateBadRolloutsFromHealthyOnes(t *testing.T) {
	t.Parallel()
	config := testenv.WriteFile(t, "anomalyd.yaml", inheritConfig)
	rows := slices.Concat(generateRollout("healthy", 1), generateRollout("slow", 2), generateRollout("failing", 3))
	slices.SortStableFunc(rows, func(a, b rolloutRow) int { return a.minute - b.minute })
	split := slices.IndexFunc(rows, func(row rolloutRow) bool { return row.minute == rolloutMinute })
	history, rollout := rows[:split], rows[split:]

	t.Run("detect, with the new pods listed first", func(t *testing.T) {
		bySeries := slices.Clone(rows)
		slices.SortStableFunc(bySeries, func(a, b rolloutRow) int { return strings.Compare(a.resource, b.resource) })
		checkRollout(t, runRolloutCommand(t, bySeries, "detect", "--config", config))
	})
	t.Run("history on one pod and the rollout on another", func(t *testing.T) {
		args := []string{"--config", config, "--redis-url", testenv.StartRedis(t).URL}
		runRolloutCommand(t, history, "send", "--server", testenv.StartPod(t, args...).GRPCAddress)
		checkRollout(t, runRolloutCommand(t, rollout, "send", "--server", testenv.StartPod(t, args...).GRPCAddress))
	})
	t.Run("the rule is added just before the rollout", func(t *testing.T) {
		redisURL := testenv.StartRedis(t).URL
		runRolloutCommand(t, history, "send", "--server", testenv.StartPod(t, "--redis-url", redisURL).GRPCAddress)
		checkRollout(t, runRolloutCommand(t, rollout, "send", "--server", testenv.StartPod(t, "--config", config, "--redis-url", redisURL).GRPCAddress))
	})
}
