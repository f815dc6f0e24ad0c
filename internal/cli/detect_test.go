package cli

import (
	"encoding/csv"
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestDetectSortsAFileWhoseTailIsOlder(t *testing.T) {
	const rowCount, tailCount = 150_000, 15_000 // the ordered head is longer than the reader's probe
	file := []byte("timestamp,value\n")
	for i := range rowCount {
		file = fmt.Appendf(file, "%d,%d\n", 1_700_000_000+(i+tailCount)%rowCount, i%7)
	}
	path := testenv.WriteFile(t, "tail.csv", string(file))
	readOutput(t, "", []string{"detect", path}, "points     150,000")
	rows := readOutput(t, "", []string{"detect", "-o", "csv", path}, "labels\n1700000000,")
	if count := strings.Count(rows, "\n"); count != rowCount+1 || strings.Contains(rows, ",late,") {
		t.Errorf("%d lines, expected %d and no late row", count, rowCount+1)
	}
	if _, stderr, code := runCommand(t, string(file), "detect"); code != exitFailure || !strings.Contains(stderr, "--order time") {
		t.Errorf("a pipe gave exit %d: %s", code, stderr)
	}
}

func TestCompareConfigListsAlertsGainedAndLost(t *testing.T) {
	// Too few rows for a band, so only the hard limits alert. Both limits see the 30, the new one earlier.
	input := "timestamp,resource,value\n"
	for resource, values := range map[string][]int{"gains": {0, 15}, "loses": {0, 0, -5}, "keeps": {0, 15, 30}} {
		for i, value := range values {
			input += fmt.Sprintf("%d,%s,%d\n", 1767607200+60*i, resource, value)
		}
	}
	current := testenv.WriteFile(t, "new.yaml", "rules: [{hard-limit: {above: 10}}]")
	baseline := testenv.WriteFile(t, "old.yaml", "state-ttl: 1d\nrules: [{hard-limit: {above: 20, below: -1}}]")
	args := []string{"detect", "--config", current, "--compare-config", baseline}
	readOutput(t, input, args, "2 alerts under --config and 2 under --compare-config: 1 gained, 1 lost.",
		"Opened earlier, by up to 1m: 1 alert.", "gained  2026-01-05 10:01:00", "lost    2026-01-05 10:02:00")
	readOutput(t, input, []string{"detect", "--config", current, "--compare-config", current}, "0 gained, 0 lost")

	rows, err := csv.NewReader(strings.NewReader(readOutput(t, input, append(args, "-o", "csv")))).ReadAll()
	const expected = "[[gained 1767607260  hard limit 15    gains value ] [lost 1767607320  hard limit -5    loses value ]]"
	if err != nil || fmt.Sprint(rows[1:]) != expected {
		t.Errorf("CSV rows %v, error %v", rows, err)
	}
	line, _, _ := strings.Cut(readOutput(t, input, append(args, "-o", "json")), "\n")
	var object map[string]any
	if err := json.Unmarshal([]byte(line), &object); err != nil || object["change"] != "gained" || object["resource"] != "gains" || object["observed"] != 15.0 {
		t.Errorf("JSON line %s, error %v", line, err)
	}
}
