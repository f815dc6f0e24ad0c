package main

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"sort"
	"strings"
)

const (
	flatAdds     = 2_000_000
	flatKeys     = 100_000
	flatExponent = 0.6
)

// stream is a list of keys, with their true counts.
type stream struct {
	keys   []string
	counts map[string]int
	rising []int // the counts, lowest first
}

func newStream(keys []string) stream {
	counts := map[string]int{}
	for _, key := range keys {
		counts[key]++
	}
	return stream{keys, counts, slices.Sorted(maps.Values(counts))}
}

// words returns a text's words in lower case.
func words(text string) stream {
	return newStream(regexp.MustCompile(`[\p{L}\p{N}]+`).FindAllString(strings.ToLower(text), -1))
}

// flat returns a Zipf stream. Its keys lie in memory in the stream's order, as they would in a request.
func flat() stream {
	cumulative, sum := make([]float64, flatKeys), 0.0
	for i := range cumulative {
		sum += math.Pow(float64(i+1), -flatExponent)
		cumulative[i] = sum
	}
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, 1))
	for range flatAdds {
		fmt.Fprintf(&text, "host-%d ", sort.SearchFloat64s(cumulative, random.Float64()*sum))
	}
	return newStream(strings.Fields(text.String()))
}

// recall is the share of k places filled by a key at least as frequent as the true k-th.
func (s stream) recall(listed []string, k int) float64 {
	hits := 0
	for _, key := range listed[:min(k, len(listed))] {
		if s.counts[key] >= s.rising[max(len(s.rising)-k, 0)] {
			hits++
		}
	}
	return float64(hits) / float64(k)
}
