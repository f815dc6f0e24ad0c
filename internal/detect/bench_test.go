package detect

import (
	"fmt"
	"testing"

	"github.com/anomalyd/anomalyd/internal/series"
)

// BenchmarkEvaluatePoint includes the turns of the cold part and the searches for a period.
func BenchmarkEvaluatePoint(b *testing.B) {
	for _, step := range []float64{15, minute, 5 * minute} {
		b.Run(fmt.Sprintf("step=%gs", step), func(b *testing.B) {
			g := newGenerator(1)
			load := g.drawAllSeasons()
			s := g.run(load, 3*week, step).series
			values := make([]float64, int(week/step))
			for i := range values {
				values[i] = load(float64(i) * step)
			}
			sample := series.Sample{TimeMs: mondayMs + 3*week*1000, Kind: series.KindGauge}
			var v series.Verdict
			for i := 0; b.Loop(); i++ {
				sample.Value = values[i%len(values)]
				s.EvaluatePoint(&sample, &g.rule, &v)
				sample.TimeMs += int64(step * 1000)
			}
		})
	}
}

func BenchmarkDecodeAndEncode(b *testing.B) {
	var s Series
	hot, cold := readGoldenFile(b, "hot.bin"), readGoldenFile(b, "cold.bin")
	b.Run("hot", func(b *testing.B) {
		for b.Loop() {
			_ = s.DecodeHot(hot)
			hot = s.AppendHot(hot[:0])
		}
	})
	b.Run("cold", func(b *testing.B) {
		for b.Loop() {
			_ = s.DecodeCold(cold)
			cold = s.AppendCold(cold[:0])
		}
		b.ReportMetric(float64(len(cold)), "bytes")
	})
}
