package seriesfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func formatTimes(seconds []int) string {
	file := []byte("time,value\n")
	for _, second := range seconds {
		file = fmt.Appendf(file, "%d,%[1]d\n", second)
	}
	return string(file)
}

func makeRange(start, end int) (values []int) {
	for value := start; value < end; value++ {
		values = append(values, value)
	}
	return values
}

func isSortedByTime(rows []Row) bool {
	return slices.IsSortedFunc(rows, func(a, b Row) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
}

func TestRowOrder(t *testing.T) {
	for _, c := range []struct {
		name, file string
		options    Options
		expected   string
	}{
		{"newest first", "time,value\n46020,1\n45960,2\n", Options{}, "Jan 1 12:46 2; Jan 1 12:47 1"},
		{"shuffled", "time,value\n180,1\n60,2\n120,3\n0,4\n", Options{}, "@0 4; @1 2; @2 3; @3 1"},
		{"shuffled, --order input", "time,value\n180,1\n60,2\n120,3\n0,4\n", Options{Order: OrderInput}, "@3 1; @1 2; @2 3; @0 4"},
		{"one swap", "time,value\n0,1\n120,2\n60,3\n180,4\n", Options{}, "@0 1; @2 2; @1 3; @3 4"},
		{"one swap, --order time", "time,value\n0,1\n120,2\n60,3\n180,4\n", Options{Order: OrderTime}, "@0 1; @1 3; @2 2; @3 4"},
		{"series after series", "time,host,value\n120,a,1\n0,b,2\n", Options{}, "a value @2 1; b value @0 2"},
		{"series after series, global order", "time,host,value\n120,a,1\n0,b,2\n", Options{NeedsGlobalOrder: true}, "b value @0 2; a value @2 1"},
		{"each series newest first", "time,host,value\n60,a,1\n0,a,2\n60,b,3\n0,b,4\n", Options{}, "b value @0 4; b value @1 3; a value @0 2; a value @1 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			assertRows(t, c.file, c.options, strings.ReplaceAll(c.expected, "@", "Jan 1 00:0"))
		})
	}
}

func TestAnyPermutationIsSortedOrHasFewLateRowsAndAWarning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.Permutation(makeRange(0, rapid.IntRange(1, 200).Draw(t, "rowCount"))).Draw(t, "seconds")
		var hasWarning bool
		rows, err := readRows(strings.NewReader(formatTimes(seconds)), Options{Note: func(string) { hasWarning = true }})
		var lateCount int
		var maxMs int64
		for _, row := range rows {
			if maxMs = max(maxMs, row.TimeMs); row.TimeMs < maxMs {
				lateCount++
			}
			if int64(row.Value)*1000 != row.TimeMs {
				t.Fatalf("value %g has the time %d ms", row.Value, row.TimeMs)
			}
		}
		if err != nil || len(rows) != len(seconds) || lateCount > max(2, len(rows)/20) || hasWarning != (lateCount > 0) {
			t.Fatalf("%d rows, %d late, warning: %t, error: %v", len(rows), lateCount, hasWarning, err)
		}
	})
}

func TestDisorderAfterTheProbe(t *testing.T) {
	const earlyCount = probeRows / 10
	file := formatTimes(append(makeRange(100_000+earlyCount, 100_000+earlyCount+probeRows), makeRange(100_000, 100_000+earlyCount)...))
	rows, err := readRows(strings.NewReader(file), Options{Reopen: func() io.Reader { return strings.NewReader(file) }})
	if err != nil || len(rows) != probeRows+earlyCount || !isSortedByTime(rows) {
		t.Errorf("a file gave %d rows, sorted: %t, error: %v", len(rows), isSortedByTime(rows), err)
	}
	rows, err = readRows(strings.NewReader(file), Options{})
	if unordered, ok := errors.AsType[*UnorderedError](err); !ok || unordered.LateCount != earlyCount || len(rows) != probeRows+earlyCount || !ReadToEnd(err) {
		t.Errorf("a pipe gave %d rows, error: %v", len(rows), err)
	}
}

func TestASlowPipeIsBufferedOnlyIfItIsUnorderedAsAWhole(t *testing.T) {
	for orderedCount, expectsStreaming := range map[int]bool{5: false, 100: true} {
		synctest.Test(t, func(t *testing.T) {
			file := "time,host,value\n9,a,1\n1,a,1\n2,a,1\n3,a,1\n"
			for second := range orderedCount {
				file += fmt.Sprintf("%d,b,1\n", second)
			}
			var lastDelivery time.Time
			stall := readerFunc(func([]byte) (int, error) { time.Sleep(time.Minute); return 0, io.EOF })
			err := Read(io.MultiReader(strings.NewReader(file), stall), Options{}, func([]Row) error { lastDelivery = time.Now(); return nil })
			if isStreamed := lastDelivery.Before(time.Now()); isStreamed != expectsStreaming || (err != nil) != expectsStreaming {
				t.Errorf("%d ordered rows: streamed: %t, error: %v", orderedCount, isStreamed, err)
			}
		})
	}
}

func TestRowsAreDeliveredWhileThePipeIsOpen(t *testing.T) {
	for header, format := range map[string]string{"time,value\n": "%d,1\n", "": `{"time":%d,"value":1}` + "\n"} {
		synctest.Test(t, func(t *testing.T) {
			reader, writer := io.Pipe()
			defer writer.Close()
			delivered := make(chan []Row, 10)
			go func() {
				if err := Read(reader, Options{}, func(rows []Row) error { delivered <- rows; return nil }); err != nil {
					t.Error(err)
				}
			}()
			start := time.Now()
			fmt.Fprint(writer, header)
			for second := range 3 {
				fmt.Fprintf(writer, format, second)
				if rows := <-delivered; len(rows) != 1 || time.Since(start) != probeTimeout {
					t.Errorf("row %d: %d rows after %v, expected 1 after %v", second, len(rows), time.Since(start), probeTimeout)
				}
			}
		})
	}
}
