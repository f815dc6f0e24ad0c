package report

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/rules"
)

// BenchmarkFileToCSV is all of `detect --output csv`, for each row.
func BenchmarkFileToCSV(b *testing.B) {
	const rows = 500_000
	for _, format := range []struct {
		name, header string
		row          func(t time.Time, value string) string
	}{
		{"plain", "timestamp,value\n", func(t time.Time, value string) string { return fmt.Sprintf("%d,%s\n", t.Unix(), value) }},
		{"named", "time,resource,metric,value\n", func(t time.Time, value string) string {
			return t.Format(time.RFC3339) + ",web-1,cpu," + value + "\n"
		}},
		{"german", "Zeit;CPU\r\n", func(t time.Time, value string) string {
			return t.Format("02.01.2006 15:04:05") + ";" + strings.Replace(value, ".", ",", 1) + "%\r\n"
		}},
		{"jsonl", "", func(t time.Time, value string) string {
			return fmt.Sprintf(`{"timestamp":%d,"resource":"web-1","value":%s}`+"\n", t.Unix(), value)
		}},
	} {
		b.Run(format.name, func(b *testing.B) {
			file, random := []byte(format.header), rand.New(rand.NewPCG(1, 2))
			for i := range rows {
				value := 100 + 50*math.Sin(float64(i)*2*math.Pi/1440) + 2*random.NormFloat64()
				file = append(file, format.row(time.Unix(1600000000+60*int64(i), 0).UTC(), fmt.Sprintf("%.2f", value))...)
			}
			source := func(emit func([]seriesfile.Row) error) error {
				return seriesfile.Read(bytes.NewReader(file), seriesfile.Options{}, emit)
			}
			for b.Loop() {
				if err := replay.Run(b.Context(), source, replay.NewLocalEvaluator(rules.NewDefaultSet(), time.Now), NewCSV(io.Discard).Add); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
