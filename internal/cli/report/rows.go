package report

import (
	"encoding/json/jsontext"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/series"
)

// writeBytes is the capacity of a Linux pipe.
const writeBytes = 64 << 10

// rows prints one line for each result.
type rows struct {
	out    io.Writer
	buffer []byte
	names  []string // by series, formatted
	name   func(series.Key) string
	line   func(dst []byte, r *replay.Result, name string) []byte
}

func (w *rows) Add(results []replay.Result) error {
	for i := range results {
		r := &results[i]
		if r.Series.Index == len(w.names) {
			w.names = append(w.names, w.name(r.Series.Key))
		}
		w.buffer = w.line(w.buffer, r, w.names[r.Series.Index])
		if len(w.buffer) >= writeBytes || i == len(results)-1 {
			if _, err := w.out.Write(w.buffer); err != nil {
				return err
			}
			w.buffer = w.buffer[:0]
		}
	}
	return nil
}

func (w *rows) Close() error { return nil }

const csvHeader = "timestamp,value,observed,status,expected,lower,upper,score,anomaly,priority,alert,reason,periods,resource,metric,labels\n"

// NewCSV returns the report that prints a row for each result.
func NewCSV(out io.Writer) Report {
	return &rows{out: out, buffer: []byte(csvHeader), line: appendCSV, name: formatCSVKey}
}

func formatCSVKey(key series.Key) string {
	return csvText(key.Resource) + "," + csvText(key.Metric) + "," + csvText(key.Labels.String())
}

func appendCSV(dst []byte, r *replay.Result, name string) []byte {
	dst = append(appendSeconds(dst, r.TimeMs), ',')
	start := len(dst)
	if math.IsInf(r.Value, 0) {
		dst = append(dst, ',')
	} else {
		dst = appendCell(dst, r.Value)
	}
	if r.Observed == r.Value {
		dst = append(dst, dst[start:]...)
	} else {
		dst = appendCell(dst, r.Observed)
	}
	dst = append(append(dst, r.Status.String()...), ',')
	dst = appendCell(appendCell(appendCell(appendCell(dst, r.Expected), r.Lower), r.Upper), r.Score)
	dst = appendCell(append(strconv.AppendBool(dst, r.Anomaly), ','), r.Priority)
	dst = append(strconv.AppendBool(dst, r.Alert), ',')
	if r.Reason != "" {
		dst = append(dst, csvText(string(r.Reason))...)
	}
	dst = appendPeriods(append(dst, ','), &r.Periods, ' ')
	return append(append(append(dst, ','), name...), '\n')
}

// appendSeconds appends Unix seconds, with no more decimals than it takes.
func appendSeconds(dst []byte, timeMs int64) []byte {
	switch {
	case timeMs == series.Missing:
		return dst
	case timeMs%1000 == 0:
		return strconv.AppendInt(dst, timeMs/1000, 10)
	}
	return strconv.AppendFloat(dst, float64(timeMs)/1000, 'f', -1, 64)
}

func appendCell(dst []byte, value float64) []byte {
	if !math.IsNaN(value) {
		dst = appendNumber(dst, value)
	}
	return append(dst, ',')
}

// appendNumber appends the shortest text that reads back as the same number.
func appendNumber(dst []byte, value float64) []byte {
	switch size := math.Abs(value); {
	case size < 1<<53 && value == math.Trunc(value):
		return strconv.AppendInt(dst, int64(value), 10)
	case size < 1e-6 || size >= 1e21: // the thresholds of JavaScript's Number.toString
		return strconv.AppendFloat(dst, value, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, value, 'f', -1, 64)
}

func appendPeriods(dst []byte, periods *series.Periods, separator byte) []byte {
	for i, seconds := range periods.Seconds() {
		if i > 0 {
			dst = append(dst, separator)
		}
		dst = strconv.AppendUint(dst, uint64(seconds), 10)
	}
	return dst
}

// isTerminalControl reports whether r can change what a terminal shows elsewhere.
func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) || r == unicode.ReplacementChar
}

// csvText returns a cell that is safe for a terminal, and that a spreadsheet shows as text and never runs
// as a formula, even if it splits cells at semicolons or tabs.
func csvText(text string) string {
	if strings.ContainsFunc(text, isTerminalControl) {
		text = EscapeText(text)
	}
	if strings.IndexAny(strings.TrimLeftFunc(text, unicode.IsSpace), "=+-@＝＋－＠") == 0 {
		text = "'" + text
	}
	if strings.ContainsAny(text, ",;\t\"\n") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// NewJSON returns the report that prints an object on a line for each result.
func NewJSON(out io.Writer) Report {
	return &rows{out: out, line: appendJSON, name: formatJSONKey}
}

// formatJSONKey returns the start of an object, up to the end of the key's members.
func formatJSONKey(key series.Key) string {
	name := appendString(append(appendString([]byte(`{"resource":`), key.Resource), `,"metric":`...), key.Metric)
	separator := `,"labels":{`
	for label, value := range key.Labels.All() {
		name = appendString(append(appendString(append(name, separator...), label), ':'), value)
		separator = ","
	}
	if key.Labels != "" {
		name = append(name, '}')
	}
	return string(name)
}

// appendMember appends the prefix and the value, unless JSON cannot represent the value.
func appendMember(dst []byte, prefix string, value float64) []byte {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return dst
	}
	return appendNumber(append(dst, prefix...), value)
}

func appendJSON(dst []byte, r *replay.Result, name string) []byte {
	dst = append(dst, name...)
	if r.TimeMs != series.Missing {
		dst = appendSeconds(append(dst, `,"timestamp":`...), r.TimeMs)
	}
	dst = appendMember(dst, `,"value":`, r.Value)
	dst = appendMember(dst, `,"observed":`, r.Observed)
	dst = appendString(append(dst, `,"status":`...), r.Status.String())
	dst = appendMember(dst, `,"expected":`, r.Expected)
	dst = appendMember(dst, `,"lower":`, r.Lower)
	dst = appendMember(dst, `,"upper":`, r.Upper)
	dst = appendMember(dst, `,"score":`, r.Score)
	dst = strconv.AppendBool(append(dst, `,"anomaly":`...), r.Anomaly)
	dst = appendMember(dst, `,"priority":`, r.Priority)
	dst = strconv.AppendBool(append(dst, `,"alert":`...), r.Alert)
	dst = appendString(append(dst, `,"reason":`...), string(r.Reason))
	return append(appendPeriods(append(dst, `,"periods":[`...), &r.Periods, ','), "]}\n"...)
}

func appendString(dst []byte, text string) []byte {
	start := len(dst)
	dst, _ = jsontext.AppendQuote(dst, text) // it has replaced the invalid UTF-8 that it reports
	if !strings.ContainsFunc(text, isUnprintable) {
		return dst
	}
	return append(dst[:start], EscapeJSON(dst[start:])...)
}

// EscapeJSON returns single-line JSON with the same value, in which DEL, C1 controls and format characters
// are escaped too. JSON itself requires that only of the C0 controls.
func EscapeJSON(text []byte) (escaped []byte) {
	for _, r := range string(text) {
		if !isUnprintable(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
