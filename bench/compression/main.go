// Command compression repeats the reference design's comparison of encodings on real series, and adds ours.
// It fails if ours is more than half the size of the reference's final one, or overflows.
package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	// arrayValues is how much of each series is stored: two weeks at five minutes.
	arrayValues = 4032
	// modelValues is about how many numbers a model's arrays hold.
	modelValues = 1000
	// repeats is how often each step is timed.
	repeats = 15
)

// measureFastest returns the shortest of several runs, which leaves out the machine's other work.
func measureFastest(step func()) time.Duration {
	least := time.Duration(math.MaxInt64)
	for range repeats {
		start := time.Now()
		step()
		least = min(least, time.Since(start))
	}
	return least
}

// row sums one encoding's costs over the series.
type row struct {
	name                     string
	bytes                    int
	encode, decode, get, set time.Duration
	// errors has each series' largest error, as a share of its range.
	errors    []float64
	overflows int
}

func (r *row) store(s *harness.Scope, client *redis.Client, stored []byte) {
	ctx := context.Background()
	r.bytes += len(stored)
	r.set += measureFastest(func() { s.Must(client.Set(ctx, "model", stored, 0).Err()) })
	r.get += measureFastest(func() { s.Must(client.Get(ctx, "model").Err()) })
}

func (r *row) compare(values, decoded []float64) {
	worst := 0.0
	for i, value := range values {
		worst = max(worst, math.Abs(decoded[i]-value))
	}
	switch span := slices.Max(values) - slices.Min(values); {
	case math.IsInf(worst, 0):
		r.overflows++
	case span > 0:
		r.errors = append(r.errors, worst/span)
	}
}

func (r *row) print(count, plainBytes int) {
	typical, worst := "-", "-"
	if len(r.errors) > 0 {
		typical, worst = fmt.Sprintf("%.3f%%", 100*quantile(r.errors, 0.5)), fmt.Sprintf("%.3f%%", 100*slices.Max(r.errors))
	}
	fmt.Printf("%-32s %7d %6.1f%% %9s %9s %9d %8.2f %8.2f %6.1f %6.1f\n", r.name, r.bytes/count, 100-100*float64(r.bytes)/float64(plainBytes),
		typical, worst, r.overflows, micros(r.encode, count), micros(r.decode, count), micros(r.get, count), micros(r.set, count))
}

func micros(total time.Duration, count int) float64 { return float64(total) / float64(count) / 1000 }

// readSeries returns the start of every series in a folder and those below it.
func readSeries(s *harness.Scope, root string) (files []testenv.SeriesFile) {
	s.Must(filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		for _, file := range testenv.ReadSeriesFiles(s, path) {
			if n := min(len(file.Values), arrayValues); n > 1 {
				file.TimesMs, file.Values = file.TimesMs[:n], file.Values[:n]
				files = append(files, file)
			}
		}
		return nil
	}))
	if len(files) == 0 {
		s.Fatalf("%s has no CSV files of Unix seconds and values", root)
	}
	return files
}

func compareStages(s *harness.Scope, files []testenv.SeriesFile) {
	var inputs [][]byte
	codec, plainBytes, inUseBytes := packed(s, "", modelScale), 0, 0
	for _, file := range files {
		stored := codec.encode(file.Values[:min(len(file.Values), modelValues)])
		input := planes(s, stored)
		inputs, plainBytes, inUseBytes = append(inputs, input), plainBytes+len(input), inUseBytes+len(stored)-headerBytes
	}
	fmt.Printf("\nOur last stage, on the first %d values (times in µs)\n%-32s %7s %8s %8s\n%-32s %7d\n",
		modelValues, "", "bytes", "encode", "decode", "none", plainBytes/len(files))
	fmt.Printf("%-32s %7d\n", "in use: Huffman or Zstandard", inUseBytes/len(files))
	for _, candidate := range stages(s) {
		var r row
		for _, input := range inputs {
			var coded, decoded []byte
			r.encode += measureFastest(func() { coded = candidate.encode(input) })
			if len(coded) == 0 || len(coded) >= len(input) { // a codec would then store its input as it is
				r.bytes += len(input)
				continue
			}
			r.bytes += len(coded)
			if r.decode += measureFastest(func() { decoded = candidate.decode(coded) }); !bytes.Equal(decoded, input) {
				s.Fatalf("%s does not give back its input", candidate.name)
			}
		}
		fmt.Printf("%-32s %7d %8.2f %8.2f\n", candidate.name, r.bytes/len(files), micros(r.encode, len(files)), micros(r.decode, len(files)))
	}
}

// compare prints the tables, and reports whether the target is met.
func compare(s *harness.Scope, dir string) bool {
	files, server := readSeries(s, dir), testenv.StartRedis(s)
	records := must[*rediskv.Store](s)(rediskv.Open(server.URL, "anomalyd"))
	defer records.Close()

	theirs := referenceEncodings(s)
	encodings := append(slices.Clip(theirs), packed(s, "ours, the same float16 numbers", rawScale), packed(s, "ours, at the model's precision", modelScale))
	rows, whole, hot := make([]row, len(encodings)), row{name: "our whole record, with chart"}, row{name: "our hot field (every point)"}
	values := 0
	for _, file := range files {
		values += len(file.Values)
		for i, e := range encodings {
			var stored []byte
			var decoded []float64
			r := &rows[i]
			r.name = e.name
			r.encode += measureFastest(func() { stored = e.encode(file.Values) })
			r.decode += measureFastest(func() { decoded = e.decode(stored) })
			r.compare(file.Values, decoded)
			r.store(s, server.Client, stored)
		}
		wholeBytes, hotBytes := trainer{s, file, &whole, &hot}.storedRecord(records)
		whole.store(s, server.Client, wholeBytes)
		hot.store(s, server.Client, hotBytes)
	}

	fmt.Printf("%d series of %d values on average. Bytes and times (µs) are means; an error is a series' largest, as a share of its range.\n",
		len(files), values/len(files))
	fmt.Printf("%-32s %7s %7s %9s %9s %9s %8s %8s %6s %6s\n", "", "bytes", "saving", "median", "worst", "overflows", "encode", "decode", "GET", "SET")
	for _, r := range append(slices.Clip(rows), whole, hot) {
		r.print(len(files), rows[0].bytes)
	}
	compareStages(s, files)

	final, ours := rows[len(theirs)-1], rows[len(rows)-1]
	fmt.Printf("\nagainst the reference's final size: our arrays %.2f, our whole record %.2f\n",
		float64(ours.bytes)/float64(final.bytes), float64(whole.bytes)/float64(final.bytes))
	return 2*ours.bytes <= final.bytes && ours.overflows == 0
}

func main() {
	harness.Run(func(s *harness.Scope) {
		if len(os.Args) != 2 {
			s.Fatalf("usage: compression DIR")
		}
		met := false
		s.Run(func(s *harness.Scope) { met = compare(s, os.Args[1]) })
		if !met {
			s.Fatalf("target missed: our arrays must take at most half the bytes, and never overflow")
		}
	})
}
