package seriesfile

import (
	"cmp"
	"encoding/json/v2"
	"strings"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// promSeries is a series in a Prometheus response, whose labels may come after its samples.
type promSeries struct {
	found bool
	// A histogram's Value is its sum.
	floats, histograms []pendingRow
}

// readPromSample reads [time, "value"], or [time, {"count": "1", "sum": "2"}].
func (o *objects) readPromSample(prom *promSeries) error {
	o.count++
	pair, err := o.readPair(`[time, "value"]`)
	if err != nil {
		return err
	}
	parsedTime, timeErr := o.readTime(pair[0])
	row, rows := newPendingRow(parsedTime, o.count), &prom.floats
	numbers := numberParser{mark: MarkPoint}
	var valueErr, countErr error
	if strings.HasPrefix(pair[1], "{") {
		var histogram struct {
			Count string `json:"count"`
			Sum   string `json:"sum"`
		}
		valueErr = json.Unmarshal([]byte(pair[1]), &histogram)
		row.Count, _, countErr = numbers.parse(histogram.Count)
		pair[1], rows = histogram.Sum, &prom.histograms
	}
	if valueErr == nil {
		row.Value, _, valueErr = numbers.parse(pair[1])
	}
	if err := cmp.Or(timeErr, valueErr, countErr); err != nil {
		return o.wrapPosition(o.count, err)
	}
	*rows = append(*rows, row)
	return nil
}

func (o *objects) addPromSeries(metric string, prom *promSeries) (err error) {
	labels, ok := parseLabels(metric)
	deliver := func(rows []pendingRow, suffix string, kind series.Kind) {
		if len(rows) == 0 {
			return
		}
		var target *Series
		if ok {
			target = o.internPrometheusSeries(labels, "", suffix)
		} else {
			target = o.internKey(series.Key{Metric: metric + suffix})
		}
		if target.order.rowCount == 0 { // otherwise another goroutine may be reading it
			target.Kind = kind
		}
		for i := 0; i < len(rows) && err == nil; i++ {
			row := rows[i]
			if row.Series = target; kind == series.KindCounter {
				row.Value, row.Count = row.Count, 0
			}
			err = o.out.add(row)
		}
	}
	if len(prom.histograms) > 0 && labels[promlabels.NameLabel] == "" {
		o.options.Note("leaving out computed histograms; query histogram_count(...) or histogram_quantile(...) of those")
		prom.histograms = nil
	}
	deliver(prom.floats, "", series.KindUnknown)
	// These are the two series that remote write makes of a native histogram.
	deliver(prom.histograms, "_count", series.KindCounter)
	deliver(prom.histograms, "_mean", series.KindMean)
	return err
}
