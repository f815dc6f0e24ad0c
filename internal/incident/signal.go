package incident

import (
	"slices"
	"strings"
)

// signal is what a metric measures: one of the four golden signals, or unknown.
type signal uint8

const (
	unknownSignal signal = iota
	errorSignal
	latencySignal
	saturationSignal
	trafficSignal

	signalCount = iota
)

// signalKeywords are substrings of metric names. The first row that matches applies.
var signalKeywords = [...]struct {
	signal signal
	// direction is the sign of a deviation that is a degradation, or 0 for both.
	direction float64
	keywords  []string
}{
	{errorSignal, -1, []string{"availability", "success"}},
	{errorSignal, 1, []string{"error", "fail", "timeout", "5xx"}},
	{latencySignal, 1, []string{"latency", "duration"}},
	{saturationSignal, 0, []string{"cpu", "mem", "disk", "filesystem", "connections", "threads"}},
	{trafficSignal, 0, []string{"request", "throughput", "network", "traffic", "_ops", "qps", "rps"}},
}

// classifySignal returns the signal of e's metric, and whether e's peak is an improvement, such as a lower latency.
func classifySignal(e *Episode) (s signal, isImprovement bool) {
	metric := strings.ToLower(e.Key.Metric)
	for _, row := range signalKeywords {
		if slices.ContainsFunc(row.keywords, func(keyword string) bool { return strings.Contains(metric, keyword) }) {
			return row.signal, row.direction*(e.Peak.Observed-e.Peak.Expected) < 0
		}
	}
	// A decrease in an unclassified metric usually means less load, which a fault elsewhere also causes.
	if e.Peak.Observed < e.Peak.Expected {
		return trafficSignal, false
	}
	return unknownSignal, false
}

// isClientMetric reports whether e's metric measures outgoing calls, as http.client.request.duration does.
func isClientMetric(e *Episode) bool {
	return strings.Contains(strings.ToLower(e.Key.Metric), "client")
}
