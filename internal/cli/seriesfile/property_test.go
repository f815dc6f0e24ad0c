package seriesfile

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/units"
)

// Every generated file is parsed to its source values, or rejected with the flag that resolves its ambiguity.
func TestFormattedFilesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, _ := units.ParseZone(rapid.SampledFrom([]string{"UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe"}).Draw(t, "zone"))
		layout := rapid.SampledFrom([]string{time.RFC3339, time.DateTime, time.RFC1123Z, time.ANSIC, "02/01/2006 15:04", "1/2/2006 3:04 PM", "02.01.06 15:04:05", "2 January 2006 15:04"}).Draw(t, "layout")
		delimiter := rapid.SampledFrom([]string{",", ";", "\t"}).Draw(t, "delimiter")
		german, grouped := delimiter == ";" && rapid.Bool().Draw(t, "german"), delimiter != ";" && rapid.Bool().Draw(t, "grouped")
		// Each start is some hours before one of the zones changes its clocks.
		start, _ := time.Parse(time.RFC3339, rapid.SampledFrom([]string{"2026-03-28T20:00:00Z", "2026-10-24T20:00:00Z", "2026-11-01T01:00:00Z", "2026-04-04T10:00:00Z"}).Draw(t, "start"))
		step := rapid.SampledFrom([]time.Duration{15 * time.Minute, time.Hour, 24 * time.Hour}).Draw(t, "step")
		values := rapid.SliceOfN(rapid.Map(rapid.IntRange(-5e6, 5e6), func(n int) float64 { return float64(n) / 8 }), 60, 80).Draw(t, "values")
		var lines []string
		for i, value := range values {
			text := strconv.FormatFloat(value, 'f', -1, 64)
			if grouped || german {
				text = humanize.Commaf(value)
			}
			if german {
				text = strings.NewReplacer(",", ".", ".", ",").Replace(text)
			}
			lines = append(lines, fmt.Sprintf("%q%s%q", start.Add(time.Duration(i)*step).In(zone).Format(layout), delimiter, text))
		}
		if rapid.Bool().Draw(t, "newest first") {
			slices.Reverse(lines)
		}
		rows, err := readRows(strings.NewReader("Time"+delimiter+"x\n"+strings.Join(lines, "\n")), Options{Zone: zone})
		if err != nil && (strings.Contains(err.Error(), "nothing else settles that")) {
			return
		}
		if err != nil || len(rows) != len(values) {
			t.Fatalf("%d rows, %v", len(rows), err)
		}
		for i, row := range rows {
			if expected := start.Add(time.Duration(i) * step); row.TimeMs != expected.UnixMilli() || row.Value != values[i] {
				t.Fatalf("row %d is %v at %v, expected %v at %v", i, row.Value, time.UnixMilli(row.TimeMs).UTC(), values[i], expected)
			}
		}
	})
}

func TestOrderedInputUsesConstantMemory(t *testing.T) {
	const rows, allowed = probeRows + 100_000, 2 << 20 // the text is 4.3 MB or more
	measureHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for header, row := range map[string]string{"time,cpu\n": "%d,1234.25\n", "": `{"time":%d,"value":1}` + "\n"} {
		before, numberParts := measureHeap(), 0
		err := Read(readerFunc(func(p []byte) (int, error) {
			if numberParts >= rows {
				return 0, fmt.Errorf("%t", measureHeap()-before < allowed)
			}
			text := p[:copy(p, header)]
			for header = ""; len(text)+50 < len(p); numberParts++ {
				text = fmt.Appendf(text, row, 1700000000+numberParts)
			}
			return len(text), nil
		}), Options{}, func([]Row) error { return nil })
		if fmt.Sprint(err) != "true" {
			t.Errorf("%q: memory stayed flat: %v", row, err)
		}
	}
}

func TestAllocationsAreLinearInColumnCount(t *testing.T) {
	allocations := func(columns int) float64 {
		header := "time"
		for i := range columns {
			header += fmt.Sprint(",web-server-", i)
		}
		file := header + strings.Repeat("\n1767607200"+strings.Repeat(",1.5", columns), 5)
		return testing.AllocsPerRun(1, func() {
			if rows, err := readRows(strings.NewReader(file), Options{}); len(rows) != 5*columns || err != nil {
				t.Fatalf("%d rows, %v", len(rows), err)
			}
		}) / float64(columns)
	}
	if few, many := allocations(20), allocations(2000); many > few {
		t.Errorf("%g allocations a column among few, and %g among many", few, many)
	}
}
