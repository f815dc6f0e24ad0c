package alerting

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	isConsumer, lastPass, firing, watched, undelivered, historyBytes prometheus.Gauge
	passFailures, abandoned                                          prometheus.Counter
	deliveryDelay                                                    prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	newGauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	newCounter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		isConsumer:   newGauge("anomalyd_alerts_checker", "1 on the pod that consumes the alert outbox and delivers alerts."),
		lastPass:     newGauge("anomalyd_alerts_last_check_timestamp_seconds", "When this pod last completed a pass of the alert consumer."),
		firing:       newGauge("anomalyd_alerts_firing", "Alerts firing in the whole fleet; 0 on all pods but the consumer."),
		watched:      newGauge("anomalyd_alerts_watched_series", "Series watched for silence; 0 on all pods but the consumer."),
		undelivered:  newGauge("anomalyd_alerts_undelivered", "Alerts that no Alertmanager has accepted yet; 0 on all pods but the consumer."),
		historyBytes: newGauge("anomalyd_alerts_history_bytes", "Encoded size of the alert history; 0 on all pods but the consumer."),
		passFailures: newCounter("anomalyd_alerts_check_failures_total", "Passes of the alert consumer that failed."),
		abandoned:    newCounter("anomalyd_alerts_abandoned_total", "Resolved alerts that were dropped before any Alertmanager accepted them."),
		deliveryDelay: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "anomalyd_alerts_delivery_seconds",
			Help:    "Time from the arrival of the point that opened an alert until an Alertmanager accepted it.",
			Buckets: []float64{1, 2, 5, 15, 60, 300, 3600},
		}),
	}
}

func (m *metrics) resetConsumerGauges() {
	for _, gauge := range []prometheus.Gauge{m.isConsumer, m.historyBytes, m.firing, m.watched, m.undelivered} {
		gauge.Set(0)
	}
}
