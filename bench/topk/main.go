// Command topk compares internal/topk with go-kratos/aegis and a Redis sorted set, on the words of
// a book and on a nearly flat stream. It fails if a target is missed.
package main

import (
	"fmt"
	"os"

	"github.com/anomalyd/anomalyd/bench/harness"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/topk"
)

const (
	targetSpeedup    = 3
	targetBookRecall = 0.999
	targetFlatRecall = 0.95
)

// sizes gives each k the memory that RedisBloom takes on War and Peace, and a width at which ours takes less.
var sizes = []struct{ k, redisBloomBytes, width int }{{10, 3_000, 28}, {100, 23_000, 256}, {1000, 413_000, 4096}}

// table prints rows, and collects the targets that they miss.
type table struct {
	stream stream
	missed []string
}

func (t *table) start(title string, s stream) {
	t.stream = s
	fmt.Printf("\n%s: %d adds, %d keys\n%5s  %-28s %8s %8s %10s\n", title, len(s.keys), len(s.counts), "k", "", "recall", "ns/add", "bytes")
}

func (t *table) row(k int, name string, r result) (recall float64) {
	recall = t.stream.recall(r.listed, k)
	fmt.Printf("%5d  %-28s %8.3f %8.1f %10d\n", k, name, recall, float64(r.cpu)/float64(len(t.stream.keys)), r.bytes)
	return recall
}

func (t *table) require(met bool, k int, target string) {
	if !met {
		t.missed = append(t.missed, fmt.Sprintf("k=%d: %s", k, target))
	}
}

// rivals prints the other contenders, and holds ours against aegis.
func (t *table) rivals(s *harness.Scope, k int, own, exact result) {
	rival := kratos(s, t.stream.keys, k)
	t.row(k, "aegis", rival)
	t.row(k, "Redis sorted set", exact)
	speedup := float64(rival.cpu) / float64(own.cpu)
	fmt.Printf("%5d  %.1f times as fast as aegis\n", k, speedup)
	t.require(speedup >= targetSpeedup, k, "speed against aegis")
}

func main() {
	harness.Run(func(s *harness.Scope) {
		if len(os.Args) != 2 {
			s.Fatalf("usage: topk BOOK")
		}
		text, err := os.ReadFile(os.Args[1])
		s.Must(err)
		book := words(string(text))
		if most := sizes[len(sizes)-1].k; len(book.counts) < most {
			s.Fatalf("%s has %d different words, and needs at least %d", os.Args[1], len(book.counts), most)
		}
		server := testenv.StartRedis(s)

		var t table
		t.start("Book", book)
		exact := sortedSet(s, server, book.keys)
		for _, size := range sizes {
			config := topk.NewDefaultConfig(size.k)
			config.Width = size.width
			own := ours(s, book.keys, config, 1)
			t.require(t.row(size.k, "anomalyd, RedisBloom's size", own) >= targetBookRecall, size.k, "recall on the book")
			t.require(own.bytes <= size.redisBloomBytes, size.k, "memory against RedisBloom")
			t.rivals(s, size.k, own, exact)
		}

		t.start("Zipf 0.6", flat())
		exact = sortedSet(s, server, t.stream.keys)
		for _, size := range sizes {
			own, merged := ours(s, t.stream.keys, topk.NewDefaultConfig(size.k), 1), ours(s, t.stream.keys, topk.NewDefaultConfig(size.k), pods)
			t.require(t.row(size.k, "anomalyd", own) >= targetFlatRecall, size.k, "recall on the flat stream")
			t.require(t.row(size.k, "anomalyd, 8 pods merged", merged) >= targetFlatRecall, size.k, "recall when merged")
			t.rivals(s, size.k, own, exact)
		}

		if len(t.missed) > 0 {
			s.Fatalf("\ntargets missed: %q", t.missed)
		}
		fmt.Println("\nall targets met")
	})
}
