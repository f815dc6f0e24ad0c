package report

import (
	"encoding/csv"
	"encoding/json/v2"
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/series"
)

func results(resource string, values ...float64) []replay.Result {
	rule := series.DefaultRule()
	s := &replay.Series{Key: series.Key{Resource: resource, Metric: "m"}, Rule: &rule}
	all := make([]replay.Result, len(values))
	for i, value := range values {
		all[i] = replay.Result{Series: s, TimeMs: int64(i) * 60_000, Value: value, Verdict: series.Verdict{
			Status: series.StatusScored, Observed: value, Band: series.Band{Expected: value, Lower: value, Upper: value}, Progress: 1, Periods: series.Periods{3600, 86400},
		}}
	}
	return all
}

func finish(t interface{ Fatal(...any) }, report Report, results []replay.Result) {
	if all := (All{report}); all.Finish(all.Add(results)) != nil {
		t.Fatal("the report failed")
	}
}

func TestRowsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, value := "a"+rapid.String().Draw(t, "name"), rapid.Float64().Draw(t, "value")
		var table, lines strings.Builder
		finish(t, NewCSV(&table), results(name, value))
		finish(t, NewJSON(&lines), results(name, value))
		var summary strings.Builder
		finish(t, NewSummary(&summary), results(name, value))
		if output := table.String() + lines.String() + summary.String(); strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && r != '\t' && unicode.IsControl(r) }) {
			t.Fatalf("a control character in %q", output)
		}
		rows, err := csv.NewReader(strings.NewReader(table.String())).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		if actual, _ := strconv.ParseFloat(rows[1][4], 64); actual != value || rows[1][12] != "3600 86400" || rows[1][13] != name && (rows[1][13] != EscapeText(name) || !strings.ContainsFunc(name, isTerminalControl)) {
			t.Fatalf("CSV: %q", rows[1])
		}
		var object struct {
			Resource string
			Upper    float64
			Periods  []int
		}
		if err := json.Unmarshal([]byte(lines.String()), &object, json.MatchCaseInsensitiveNames(true)); err != nil || object.Resource != name || object.Upper != value || len(object.Periods) != 2 {
			t.Fatalf("JSON: %s, %v", lines.String(), err)
		}
	})
}

func TestNamesAreEscaped(t *testing.T) {
	for name, expected := range map[string]string{"=1+1": "'=1+1", "@a": "'@a", "-1": "'-1", "  +1": "'  +1", "\t=1": "\"'\t=1\"", "\x1b]0;a\a\x00": `"\x1b]0;a\a\x00"`, "a;=1": `"a;=1"`, "web-1": "web-1"} {
		if actual := csvText(name); actual != expected {
			t.Errorf("%q became %s", name, actual)
		}
	}
	var out strings.Builder
	finish(t, NewSummary(&out), results("a\x1b[2J\nb", 1))
	if !strings.HasPrefix(out.String(), `a\x1b[2J\nb m`) {
		t.Errorf("the summary is %q", out.String())
	}
}

func TestSummary(t *testing.T) {
	// Three runs breach the threshold: one gated, one that alerts at once, and one that alerts later.
	all := results("web-1", 1, 9, 9, 1, 9, 9, 1, 9, 9, math.NaN())
	all[0].Series.Rule.Threshold.Max = 5
	for _, i := range []int{1, 2, 7} {
		all[i].Gated = true
	}
	for _, i := range []int{4, 5, 8} {
		all[i].Alert, all[i].Anomaly, all[i].Reason = true, true, "spike"
	}
	all[9].Verdict = series.NewEmptyVerdict(series.StatusInvalid, "value is missing")
	var out strings.Builder
	finish(t, NewSummary(&out), all)
	const expected = `web-1 m
  points     9, from 1970-01-01 00:00:00 to 1970-01-01 00:08:00 UTC
  left out   1 invalid: value is missing
  periods    every 1h, daily
  anomalies  3 points outside the band
  threshold  gating saved 1 of the 3 alerts that the threshold alone would have raised
  alerts     2
    OPENED               LASTED            REASON  OBSERVED  EXPECTED  BAND
    1970-01-01 00:04:00  2m                spike   9         9         9 to 9
    1970-01-01 00:08:00  0s, still firing  spike   9         9         9 to 9
`
	if out.String() != expected {
		t.Errorf("got\n%s", out.String())
	}
}

func TestPlotIsSmallValidSVG(t *testing.T) {
	long := make([]float64, 100_000)
	for _, values := range [][]float64{{5}, {0, 0}, {-math.MaxFloat64, math.MaxFloat64}, {0, 5e-324}, {1e18, 1e18 + 128}, long} {
		all := results("<script>\x00&", values...)
		center := &all[len(all)/2]
		center.Anomaly, center.Score, center.Alert, center.Opened = true, 2, true, true
		path := filepath.Join(t.TempDir(), "plot.svg")
		finish(t, NewPlot(path), all)
		svg, _ := os.ReadFile(path)
		var image struct {
			Circles []struct{} `xml:"g>circle"`
			Texts   []string   `xml:"g>text"`
		}
		err := xml.Unmarshal(svg, &image)
		if text := string(svg); err != nil || len(svg) > 100_000 || strings.Contains(text, "NaN") || strings.Contains(text, "Inf") ||
			len(image.Circles) != 2 || !strings.Contains(strings.Join(image.Texts, ""), `<script>\x00& m`) { // one circle is the legend's
			t.Errorf("%d values from %g: %d bytes, %d circles, %v", len(values), values[0], len(svg), len(image.Circles), err)
		}
	}
}
