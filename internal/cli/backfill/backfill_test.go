package backfill

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/series"
)

func TestLongHistoryIsDownsampledNotTruncated(t *testing.T) {
	for _, size := range []int{1, maxPoints, maxPoints + 1, 2*maxPoints + 2} {
		samples := make([]sample, size)
		for i := range samples {
			samples[i] = sample{timeMs: int64(i), value: float64(i)}
		}
		r := newImportRequest(&history{}, samples)
		times := r.TimestampsMs
		if len(times) > maxPoints || len(times) < min(size, maxPoints/2) || len(r.Values) != len(times) ||
			times[0] > 2 || times[len(times)-1] != int64(size-1) || !slices.IsSorted(times) {
			t.Errorf("%d samples became %d, from %d to %d", size, len(times), times[0], times[len(times)-1])
		}
	}
}

func TestSpoolSpillsToUnlinkedFile(t *testing.T) {
	const count, rounds = 1000, 3 * spoolBytes / 2 / sampleBytes / 1000
	t.Setenv("TMPDIR", t.TempDir())
	s := &spool{byKey: map[series.Key]*history{}}
	defer s.close()
	rows := make([]seriesfile.Row, count)
	for i := range rows {
		rows[i] = seriesfile.Row{Series: &seriesfile.Series{Key: series.Key{Resource: fmt.Sprint(i)}}, Value: float64(i), Count: 7}
	}
	for range rounds {
		if err := s.addRows(rows); err != nil || s.bufferedBytes > spoolBytes {
			t.Fatalf("%d bytes are in memory, %v", s.bufferedBytes, err)
		}
		for i := range rows {
			rows[i].TimeMs++
		}
	}
	for i, h := range s.histories {
		samples, err := s.readSamples(h)
		if err != nil || len(samples) != rounds || len(h.extents) == 0 {
			t.Fatalf("%d samples, %v", len(samples), err)
		}
		for n, got := range samples {
			if got != (sample{int64(n), float64(i), 7}) {
				t.Fatalf("sample %d of series %d is %v", n, i, got)
			}
		}
	}
	if files, err := os.ReadDir(os.TempDir()); err != nil || len(files) > 0 {
		t.Errorf("%v are left, %v", files, err)
	}
}
