package promlabels

import "github.com/anomalyd/anomalyd/internal/series"

// Prometheus 3 can attach a metric's type and unit as labels. They describe a series, and do not identify it.
const (
	TypeLabel = "__type__"
	UnitLabel = "__unit__"
)

// ParseKind returns the kind for a value of TypeLabel. It is KindUnknown for a histogram or a summary,
// whose series are of both kinds.
func ParseKind(metricType string) series.Kind {
	switch metricType {
	case "counter":
		return series.KindCounter
	case "gauge", "gaugehistogram", "info", "stateset":
		return series.KindGauge
	}
	return series.KindUnknown
}
