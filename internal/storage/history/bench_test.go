package history

import (
	"fmt"
	"slices"
	"testing"
)

var benchStepsMs = []int64{15 * second, minute, 5 * minute}

func BenchmarkPoint(b *testing.B) {
	for _, stepMs := range benchStepsMs {
		b.Run(fmt.Sprint(stepMs/second, "s"), func(b *testing.B) {
			points := generateDailyWave(stepMs, day)
			r := record(b, points)
			for i := 0; b.Loop(); i++ {
				_ = r.decoded.Decode(r.tail)
				if i%flushPoints == 0 {
					r.decoded.clearClosedSlots()
				}
				r.decoded.Add(epochMs+day+int64(i)*stepMs, &points[i%len(points)].Verdict)
				r.tail = r.decoded.Append(r.tail[:0])
			}
		})
	}
}

// BenchmarkFlush repeats the flushes of a series' third week.
func BenchmarkFlush(b *testing.B) {
	for _, stepMs := range benchStepsMs {
		b.Run(fmt.Sprint(stepMs/second, "s"), func(b *testing.B) {
			points, matureCount := generateDailyWave(stepMs, 21*day), 14*day/stepMs
			r := &recorder{flushMs: flushPoints * stepMs}
			r.add(b, points[:matureCount]...)
			var tails, archives [][]byte
			for _, p := range points[matureCount:] {
				tail, archive, flushedMs := slices.Clone(r.tail), slices.Clone(r.archive), r.flushedMs
				if r.add(b, p); r.flushedMs != flushedMs {
					tails, archives = append(tails, tail), append(archives, archive)
				}
			}
			for i := 0; b.Loop(); i++ {
				_ = r.decoded.Decode(tails[i%len(tails)])
				r.spare, _ = r.flusher.Flush(r.spare[:0], archives[i%len(tails)], &r.decoded)
			}
		})
	}
}
