package seriesfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

func readRows(input io.Reader, options Options) (all []Row, err error) {
	options.Mapping = &promlabels.Mapping{ResourceLabels: []string{"instance"}}
	err = Read(input, options, func(rows []Row) error { all = append(all, rows...); return nil })
	return all, err
}

// formatRows gives the rows as "name day hour:minute value", leaving out the default names.
func formatRows(input io.Reader, options Options) (string, error) {
	rows, err := readRows(input, options)
	var lines []string
	for _, row := range rows {
		parsedTime := "none"
		if row.TimeMs != series.Missing {
			parsedTime = time.UnixMilli(row.TimeMs).UTC().Format("Jan 2 15:04")
		}
		name := strings.TrimPrefix(strings.TrimPrefix(row.Series.Key.String()+" ", "default "), "value ")
		lines = append(lines, fmt.Sprint(name, parsedTime, " ", row.Value))
	}
	return strings.Join(lines, "; "), err
}

func assertRows(t *testing.T, file string, options Options, expected string) {
	t.Helper()
	// A pipe may deliver the text in any pieces.
	for _, input := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
		if actual, err := formatRows(input, options); actual != expected || err != nil {
			t.Errorf("%q:\n got %s, %v\nexpected %s", file, actual, err, expected)
			return
		}
	}
}

const referenceFile = "timestamp,value\n1767607200,1234.5\n1768903260,-2\n"

func encodeUTF16(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

var equivalentFiles = []string{
	referenceFile, "\ufeff" + referenceFile, encodeUTF16(referenceFile), strings.TrimSpace(referenceFile), strings.ReplaceAll(referenceFile, "\n", "\r\n"), strings.ReplaceAll(referenceFile, "\n", "\r"),
	strings.ReplaceAll(referenceFile, ",", "\t"), strings.ReplaceAll(referenceFile, ",", " | "), strings.ReplaceAll(referenceFile, "\n", ",\n,,\n\n"), "```csv\n" + referenceFile + "```\n",
	"1767607200,1234.5\n1768903260,-2\n",
	"timestamp,value\n1767607200,１２３４．５\n1768903260,－２\n",
	"```json\n" + `[{"ts":1767607200,"value":1234.5,"note":"\",]NaN"},{"ts":1768903260,"value":-2, },` + "\n]\n```\n",
	`{"ts":1767607200,"value":1234.5,}` + "\n" + `{"ts":1768903260,"value":-2}`,
	"timestamp,value\n1768903260,-2\n1767607200,1234.5\n",
	"timestamp,value\n1767607200,1234.5\ntimestamp,value\n# a remark\n1768903260,-2\nTotal,1232.5\n",
	"CPU over time, last week\nDate,2026-01-21\n\nTime,Value\n(UTC),(%)\n1767607200000,1234.5%\n1768903260000,-2 %\n",
	"A title\nwhen,value\n2026-01-05T11:00:00+01:00,1.2345e3\n2026-01-20t10:01:00.250z,−2\n",
	"sep=;\n\"Time\";\"VALUE\"\n05.01.2026 10:00;1.234,5\n20.01.2026 10:01;-2\n",
	"timestamp,value,label\n1767607200000000000,\"1,234.5\",0\n1768903260000000,(2),1\n",
	",timestamp,value\n0,2026-01-05 10:00:00+00:00,1 234.5\n1,2026-01-20 10:01:00+00:00,2-\n",
	"Date,Time,Value\n05/01/2026,10:00,$1234.50\n20/01/2026,10:01,-$2\n",
	"time,value\n1/5/2026 10:00:00 AM,1.2345 K\n1/20/2026 10:01:00 am,-2\n",
	"time,value\n\"Jan 5, 2026 @ 10:00:00.000\",1234.5\n\"Tue, 20 Jan 2026 10:01:00 GMT\",-2\n",
	"time,value\n46027.416666667,1234.5\n46042.417361111,-2\n",
	"time,value\n20260105100000,1234.5\n20260120100100,-2\n",
	"time,value,note\n1767607200.0,1234.5 ms,\"two\nlines\"\n1.76890326e9,-0.002 s,\n",
	`{"timestamp":1767607200,"value":1234.5}` + "\n\n" + `{"Value":"-2","time":"2026-01-20T10:01:00Z"}`,
	`[{"timestampMs":"1767607200000","value":1234.5},{"timestampMs":1768903260000,"value":-2}]`,
	"{\n\"points\": [\n{\"ts\":1767607200,\"value\":1234.5},\n{\"ts\":1768903260,\"value\":-2}\n]\n}",
	`{"status":"success","data":{"resultType":"matrix","result":[{"values":[[1767607200,"1234.5"],[1768903260,"-2"]],"metric":{"instance":"default"}}]},"infos":["x"]}`,
}

func TestEquivalentEncodingsGiveTheSameRows(t *testing.T) {
	for _, file := range equivalentFiles {
		assertRows(t, file, Options{}, "Jan 5 10:00 1234.5; Jan 20 10:01 -2")
	}
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		file     string
		options  Options
		expected string
	}{
		{"time,cpu,mem,label\nT0,1,,0\nT1,2,3,1\n", Options{}, "cpu @0 1; cpu @1 2; mem @1 3"},
		{"time,cpu,mem\nT1,2,3\nT0,0,1\n", Options{}, "cpu @0 0; mem @0 1; cpu @1 2; mem @1 3"},
		{"time,cpu,mem\nT0,1,2\n", Options{ValueColumns: []string{"MEM"}, Resource: "a", Metric: "m"}, "a m @0 2"},
		{"time,web-1,web-2\nT0,1,2\n", Options{Metric: "cpu"}, "web-1 cpu @0 1; web-2 cpu @0 2"},
		{"time,host,cpu\nT0,a,1\nT0,b,2\n", Options{}, "a cpu @0 1; b cpu @0 2"},
		{"time,Resource,Metric,Pod,value\nT0,a,m,p,1\nT0,a,m,,2\n", Options{}, `a m{pod="p"} @0 1; a m @0 2`},
		{"time,shop,value\nT0,a,1\nT0,b,2\n", Options{LabelColumns: []string{"shop"}}, `value{shop="a"} @0 1; value{shop="b"} @0 2`},
		{"time,value,labels\nT0,1,\"a=b, c=d\"\nT1,2,\"{a=\"\"b\"\",c=\"\"d\"\"}\"\n", Options{}, `value{a="b",c="d"} @0 1; value{a="b",c="d"} @1 2`},
		{"Time,up{instance=\"a\", job=\"x,y\"},\"{instance=\"\"b\"\"}\"\nT0,1,2\n", Options{Metric: "m"}, `a up{job="x,y"} @0 1; b m @0 2`},
		{"time,resource,value\nT0,é,1\nT1,e\u0301,2\n", Options{}, "é value @0 1; é value @1 2"},
		{`{"time":T0,"resource":"a","metric":"m","labels":{"n":1},"value":NaN}`, Options{}, `a m{n="1"} @0 NaN`},
		{`{"time":T0,"cpu":1}` + "\n" + `{"time":T0,"mem":2}`, Options{Resource: "a", Metric: "m"}, "a m @0 1; a mem @0 2"},
		{`{"data":{"result":[{"metric":{"__name__":"up","instance":"a"},"value":[T0,"+Inf"]}]}}`, Options{}, "a up @0 +Inf"},
		{"time,up{},a_bucket{le=\"1\"}\nT0,1,2\n", Options{ExternalLabels: map[string]string{"dc": "x"}}, `prometheus up{dc="x"} @0 1`},
		{`{"data":{"result":[{"metric":{},"histograms":[[T0,{"count":"1"}]]},{"metric":{},"values":[[T0,"1"]]}]}}`, Options{Resource: "a"}, "a value @0 1"},
		{`{"data":{"result":[{"metric":{"__name__":"h"},"histograms":[[T0,{"count":"4","sum":"9","buckets":[[0,"1","2","4"]]}]]}]}}`, Options{}, "prometheus h_count @0 4; prometheus h_mean @0 9"},
		{"Time,__name__,cpu,instance,Value #A\nT0,m,0,a,1\nT0,m,1,a,2\n", Options{}, `a m{cpu="0"} @0 1; a m{cpu="1"} @0 2`},
		{"time,host,cpu,paid\nT0,1,5,7\nT0,2,6,8\n", Options{}, "1 cpu @0 5; 1 paid @0 7; 2 cpu @0 6; 2 paid @0 8"},
		{"a,T0,1\nb,T0,2\n", Options{LabelColumns: []string{"column 1"}}, `value{column 1="a"} @0 1; value{column 1="b"} @0 2`},
		{",table,_time,_value,_field,_measurement,host\n,0,T0,1,used,mem,a\n,1,T0,2,used,disk,a\n", Options{}, `a used{measurement="mem"} @0 1; a used{measurement="disk"} @0 2`},
		{" time | value\n------+------\n T0 | 1\n(1 row)\n", Options{}, "@0 1"},
		{"time,value\nT0,\n,1\nT1,#DIV/0!\nT1\n", Options{}, "@0 NaN; none 1; @1 NaN; @1 NaN"},
		{"time,value\nT0,512 MiB\nT1,1.5 GiB\n", Options{}, "@0 512; @1 1536"},
		{"time,value\nT0,\"1,234\"\nT1,\"1,5\"\n", Options{}, "@0 1.234; @1 1.5"},
		{"time,value\nT0,\"1,234\"\nT1,\"1,000,000\"\n", Options{}, "@0 1234; @1 1e+06"},
		{"time,value\nT0,\"1,234\"\n", Options{Decimal: MarkPoint}, "@0 1234"},
		{"time;value\nT0;1,234\n", Options{}, "@0 1.234"},
		{"time;value\nT0;1.234\nT1;2,5\n", Options{}, "@0 1234; @1 2.5"},
		{"time,value\n01/05/2026 10:00,1\n", Options{DateOrder: MonthFirst}, "@0 1"},
	} {
		file := strings.NewReplacer("T0", "1767607200", "T1", "1767607260").Replace(c.file)
		assertRows(t, file, c.options, strings.NewReplacer("@", "Jan 5 10:0").Replace(c.expected))
	}
}

var rejectedFiles = map[string]string{
	`{"Label":"a","Datapoints":[]}`:                                   "no rows of data",
	`{"Datapoints":[{"Timestamp":1,"Unit":"None"}]}`:                  "needs one of Average",
	`{"MetricDataResults":[{"Id":"m","Timestamps":[1],"Values":[]}]}`: "1 Timestamps but 0 Values",
	`{"MetricDataResults":[{"Id":"m","StatusCode":"Forbidden"}]}`:     "status Forbidden",
	`[{"target":"a","datapoints":[[1]]}]`:                             "it is not [value, time]",
	"":                                                                "it is empty",
	"PK\x03\x04":                                                      "save it as CSV",
	"time,value\n":                                                    "no rows of data",
	"just words\n":                                                    "--time-column",
	"time,host\n1,a\n":                                                "--value-column",
	"time,value\n\n01/02/2026,1\n":                                    `line 3: "01/02/2026" could have the day or the month first, and nothing else settles that: pass --date-order`,
	"time,value\n13/1/2026,1\n1/13/2026,1":                            "line 3: \"1/13/2026\" does not fit the order dmy",
	"time,value\n1,7\n2,\"1,234\"\n":                                  `line 3: "1,234" could have decimals or thousands, and nothing else settles that: pass --decimal`,
	"time;value\n1;1.234\n":                                           "--decimal",
	"time;value\n1;1.5\n2;2,5\n":                                      "line 3: \"2,5\" does not fit the decimal point",
	"time,value\n1,12,5\n":                                            "line 2: it has 3 cells, but the header has 2",
	"time,value\n1.76761E+12,1\n":                                     "has lost its last digits",
	"time,value\n2026-01-05 10:00 CET,1\n":                            "--timezone",
	"time,value\n1,\"2\n1767607200,3\n":                               "line 2: a quote is opened and never closed",
	"time,value\n1,5%\n2,0.05\n":                                      `line 3: "0.05" is not in the unit`,
	"time,a,a\n1,2,3\n":                                               "two columns",
	"time,shop,value\n1,a,1\n1,b,2\n":                                 `line 3: the rows seem to be of several series, which differ in "shop": pass --label-column`,
	"time,cpu,value\n1,0,1\n1,1,2\n":                                  `differ in "cpu"`,
	"time,sensorId,a,b\n1,0,1,2\n1,1,2,3\n":                           `differ in "sensorId"`,
	"a,1767607200,1\nb,1767607200,2\n":                                `differ in "column 1"`,
	"Time,Value,Value\n1,2,3\n":                                       "two columns",
	`{"time":1,"value":1,"value":2}`:                                  "two columns",
	"time,label,value\n1,a,1\n1,b,2\n":                                `differ in "label"`,
	"time,resource,value\n1,caf\xe9,1\n":                              "not UTF-8",
	`{"status":"error","error":"too many"}`:                           `Prometheus's error "too many"`,
	`{"data":{"result":[{"values":[[1,"1"]`:                           "its JSON is broken",
	`{"time":1,"value":1}` + "\n{\"time":                              "line 2: \"{\\\"time\" is not one JSON object",
}

func TestErrorsNameTheCause(t *testing.T) {
	for file, expected := range rejectedFiles {
		if actual, err := formatRows(strings.NewReader(file), Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %s, %v; expected %s", file, actual, err, expected)
		}
	}
}

func TestOnlyAnUnusedKeyColumnIsAnError(t *testing.T) {
	for name, c := range map[string]struct {
		row   func(i int) (seconds int, cell any)
		mixed bool
	}{
		"two shops, a second apart":                {func(i int) (int, any) { return i/2*60 + i%2, "ab"[i%2:][:1] }, true},
		"one sensor after another":                 {func(i int) (int, any) { return i % 500 * 60, i / 500 }, true},
		"a short series last":                      {func(i int) (int, any) { return i % 1890 * 60, i / 1890 }, true},
		"the day of the week":                      {func(i int) (int, any) { return i * 86400, time.Weekday(i % 7) }, false},
		"a state, at uneven times":                 {func(i int) (int, any) { return i*60 + i*i%7, "ab"[i/3%2:][:1] }, false},
		"a serial number, and a time that repeats": {func(i int) (int, any) { return (i - i%100/99) * 60, i }, false},
	} {
		file := []byte("time,other,value\n")
		for i := range 2000 {
			seconds, cell := c.row(i)
			file = fmt.Appendf(file, "%d,%v,1.5\n", 1500000000+seconds, cell)
		}
		if _, err := readRows(strings.NewReader(string(file)), Options{}); (err != nil) != c.mixed || c.mixed && !strings.Contains(err.Error(), "several series") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnUnreadableCellLosesNothingElse(t *testing.T) {
	actual, err := formatRows(strings.NewReader("time,value\n0,1\n60,about 2\nnoon,3\n120,3,5\n180,4\n"), Options{})
	if actual != "Jan 1 00:00 1; Jan 1 00:01 NaN; none 3; Jan 1 00:02 NaN; Jan 1 00:03 4" || !ReadToEnd(err) || !strings.HasPrefix(fmt.Sprint(err), `line 3: "about 2" is not a number; that row and 2 more`) {
		t.Errorf("got %s, %v", actual, err)
	}
}

func TestAFailedReadIsNotTheEndOfTheFile(t *testing.T) {
	broken := errors.New("disk failed")
	actual, err := formatRows(io.MultiReader(strings.NewReader("time,value\n0,1\n60,2\n120,3\n180,4\n240,5"), iotest.ErrReader(broken)), Options{Order: OrderInput})
	if !errors.Is(err, broken) || strings.Contains(actual, "00:04") {
		t.Errorf("got %s, %v", actual, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range equivalentFiles {
		f.Add(file)
	}
	for file := range rejectedFiles {
		f.Add(file)
	}
	for _, export := range exports {
		f.Add(export.file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		whole, wholeErr := formatRows(strings.NewReader(file), Options{})
		pieces, piecesErr := formatRows(iotest.OneByteReader(strings.NewReader(file)), Options{})
		if ReadToEnd(wholeErr) != ReadToEnd(piecesErr) || ReadToEnd(wholeErr) && whole != pieces {
			t.Errorf("a file gives %s, %v, but a pipe %s, %v", whole, wholeErr, pieces, piecesErr)
		}
	})
}
