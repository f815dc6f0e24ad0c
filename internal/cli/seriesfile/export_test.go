package seriesfile

import (
	"strings"
	"testing"
)

// The expected rows abbreviate "Jan 5 10:0" as "@".
var exports = []struct {
	name, file string
	options    Options
	expected   string
}{
	{"get-metric-statistics", `{"Datapoints": [
		{"Timestamp": "2026-01-05T10:00:00Z", "Average": 1.5, "Unit": "Percent"},
		{"Timestamp": "2026-01-05T11:02:00+01:00", "Average": 3.0, "Unit": "Percent"},
		{"Timestamp": "2026-01-05T10:01:00+00:00", "Average": 2E0, "Unit": "Percent"}], "Label": "CPUUtilization"}`,
		Options{}, "CPUUtilization @0 1.5; CPUUtilization @1 2; CPUUtilization @2 3"},
	{"several statistics", `{"Label":"Latency","Datapoints":[{"Timestamp":1.7676072E9,"Sum":4,"Minimum":null,"ExtendedStatistics":{"p99.9":7}}]}`,
		Options{}, `Latency{statistic="Sum"} @0 4; Latency{statistic="p99.9"} @0 7`},
	{"a selected statistic", `{"Label":"Latency","Datapoints":[{"Timestamp":1767607200,"Sum":4,"Maximum":2}]}`,
		Options{ValueColumns: []string{"maximum"}, Resource: "a", Metric: "m"}, "a m @0 2"},
	{"several units", `{"Label":"Size","Datapoints":[{"Timestamp":1767607200,"Sum":4,"Unit":"Bytes"},{"Timestamp":1767607200,"Sum":5,"Unit":"Count"}]}`,
		Options{}, `Size{unit="Bytes"} @0 4; Size{unit="Count"} @0 5`},
	{"get-metric-data in pages, with equal labels", `{"MetricDataResults": [
		{"Id": "a", "Label": "CPU", "Timestamps": ["2026-01-05T10:02:00Z", "2026-01-05T10:01:00Z"], "Values": [3, 2], "StatusCode": "PartialData"},
		{"Id": "b", "Label": "CPU", "Timestamps": ["2026-01-05T10:01:00Z"], "Values": [9], "StatusCode": "Complete"},
		{"Id": "c", "Label": "Empty", "Timestamps": [], "Values": [], "StatusCode": "Complete"},
		{"Id": "a", "Label": "CPU", "Timestamps": ["2026-01-05T10:00:00Z"], "Values": [1], "StatusCode": "Complete"}], "Messages": []}`,
		Options{}, `CPU{id="a"} @0 1; CPU{id="b"} @1 9; CPU{id="a"} @1 2; CPU{id="a"} @2 3`},
	{"Graphite with nulls", `[{"datapoints": [[1767607999, 1767607200], [null, 1767607260], [1e9999, 1767607320]], "target": "web.requests", "tags": {"name": "web.requests"}}]`,
		Options{}, "web.requests @0 1.767607999e+09; web.requests @2 +Inf"},
	{"non-finite literals", `[{"target":"NaN","datapoints":[[NaN,1767607200],[Infinity,1767607260],[-Infinity,1767607320]]}]`,
		Options{}, "NaN @0 NaN; NaN @1 +Inf; NaN @2 -Inf"},
	{"Graphite with tags and functions", `[{"target":"disk.used;dc=a;rack=1","datapoints":[[1.0,1767607200]]},{"target":"scale(a;b=c,2)","datapoints":[[2,1767607200]]},{"target":"none","datapoints":[]}]`,
		Options{}, `disk.used{dc="a",rack="1"} @0 1; scale(a;b=c,2) @0 2`},
}

func TestCloudWatchAndGraphiteExports(t *testing.T) {
	for _, export := range exports {
		t.Run(export.name, func(t *testing.T) {
			assertRows(t, export.file, export.options, strings.ReplaceAll(export.expected, "@", "Jan 5 10:0"))
		})
	}
}

func TestIncompleteExportsGiveAWarning(t *testing.T) {
	const result = `"data":{"result":[{"metric":{},"values":[[1,"1"]]}]}`
	for file, expected := range map[string]string{
		`{"warnings":["store timed out"],` + result + `}`:                                    "store timed out",
		`{"warnings":["PromQL warning: not a counter"],` + result + `}`:                      "",
		`{"MetricDataResults":[{"Id":"m","Timestamps":[1],"Values":[1]}],"NextToken":"abc"}`: "NextToken",
	} {
		var actual string
		_, err := readRows(strings.NewReader(file), Options{Note: func(note string) { actual += note }})
		if err != nil || !strings.Contains(actual, expected) || (actual == "") != (expected == "") {
			t.Errorf("%s: warning %q, error %v", file, actual, err)
		}
	}
}
