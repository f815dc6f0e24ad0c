package series

import (
	"slices"
	"strings"
)

// Kind says how a series' values become the number that is evaluated.
type Kind uint8

const (
	// KindUnknown leaves the choice to the next in line: the rule, then the sender, then the metric's name.
	KindUnknown Kind = iota
	// KindGauge is evaluated as it is.
	KindGauge
	// KindCounter only grows, except at resets. Its rate per second is evaluated.
	KindCounter
	// KindLikelyCounter is named like a counter, and is taken for one until it behaves like a gauge.
	KindLikelyCounter
	// KindMean is a running sum with its running count. The growth of one over that of the other is evaluated.
	KindMean
	// KindLikelyGauge has a name that counters and gauges share, and is taken for a gauge until it behaves like a counter.
	KindLikelyGauge
)

func (k Kind) String() string {
	return [...]string{"unknown", "gauge", "counter", "counter", "mean", "gauge"}[k]
}

// bareCounterFamilies are those in which common exporters pass on a system's counters with no suffix.
// The few gauges among them show themselves by falling.
var bareCounterFamilies = [...]string{"node_netstat_", "node_vmstat_", "mysql_global_status_"}

// histogramUnits are the words that end the name of a histogram or a summary.
var histogramUnits = [...]string{
	"seconds", "milliseconds", "microseconds", "nanoseconds", "ms", "bytes", "ratio", "duration", "latency", "time", "size",
}

// GuessKind guesses from Prometheus's naming convention.
func GuessKind(metric string) Kind {
	switch metric[max(strings.LastIndexByte(metric, '_'), 0):] {
	case "_total", "_sum", "_bucket":
		return KindLikelyCounter
	case "_count":
		// After a unit it counts a histogram's observations. Otherwise it may count things, as thread_count does.
		if stem := strings.TrimSuffix(metric, "_count"); slices.Contains(histogramUnits[:], stem[strings.LastIndexByte(stem, '_')+1:]) {
			return KindLikelyCounter
		}
		return KindLikelyGauge
	}
	for _, family := range bareCounterFamilies {
		if strings.HasPrefix(metric, family) {
			return KindLikelyCounter
		}
	}
	return KindGauge
}
