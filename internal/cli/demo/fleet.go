package demo

import (
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

// metric describes one generated series.
type metric struct {
	resource, name string
	labels         map[string]string
	// baseline is the value or, for a name that ends in _total, its rate per second.
	baseline shape
	// jitter is the noise as a share of the value.
	jitter float64
	// faultFactor multiplies the value during the series' fault in the rotation. If it is 0, the series has none.
	faultFactor float64
	// isFlaky gives the series recurring short bursts, from a few hours before the start.
	isFlaky bool
	// age and step are for a series that is younger or slower than the rest.
	age, step time.Duration
}

const (
	cpu          = "cpu_usage_percent"
	memory       = "memory_used_bytes"
	requests     = "http_requests_total"
	latency      = "http_request_duration_seconds"
	errorPercent = "http_errors_percent"
)

// listMetrics returns the fleet of an online shop.
func listMetrics() []metric {
	p99 := map[string]string{"quantile": "0.99"}
	var fleet []metric
	for i, load := range []float64{1, 0.94, 1.08, 0.9} {
		host := fmt.Sprint("web-", i+1)
		fleet = append(fleet,
			metric{resource: host, name: cpu, baseline: newTrafficShape(6, 44*load), jitter: 0.03, faultFactor: 2.1},
			metric{resource: host, name: memory, baseline: newTrafficShape(4.6e9, 5.4e9*load), jitter: 0.005, faultFactor: 1.35},
			metric{resource: host, name: requests, labels: map[string]string{"code": "200"}, baseline: newTrafficShape(0, 820*load), jitter: 0.02, faultFactor: 0.3})
	}
	for _, service := range []struct {
		name                        string
		requestRate, latencySeconds float64
	}{{"checkout", 140, 0.24}, {"search", 1900, 0.085}, {"payments", 96, 0.41}, {"catalog", 2600, 0.032}} {
		fleet = append(fleet,
			metric{resource: service.name, name: requests, baseline: newTrafficShape(0, service.requestRate), jitter: 0.018, faultFactor: 0.4},
			metric{resource: service.name, name: latency, labels: p99, baseline: newTrafficShape(0.6*service.latencySeconds, service.latencySeconds), jitter: 0.035, faultFactor: 2.8},
			metric{resource: service.name, name: errorPercent, baseline: newConstantShape(0.2), jitter: 0.12, faultFactor: 9})
	}
	return append(fleet,
		metric{resource: "postgres-1", name: cpu, baseline: newTrafficShape(9, 38), jitter: 0.035, faultFactor: 2.3},
		metric{resource: "postgres-1", name: "pg_connections", labels: map[string]string{"database": "orders"}, baseline: newTrafficShape(30, 180), jitter: 0.025, faultFactor: 2.2},
		metric{resource: "postgres-1", name: "disk_read_bytes_total", labels: map[string]string{"device": "nvme0n1"}, baseline: newCronShape(day, 2*time.Hour, time.Hour, 22e6, 140e6), jitter: 0.05},
		metric{resource: "postgres-2", name: "pg_replication_lag_seconds", baseline: newTrafficShape(0.02, 0.09), jitter: 0.08, faultFactor: 7},
		metric{resource: "redis-1", name: memory, baseline: newTrafficShape(12.2e9, 13e9), jitter: 0.003},
		metric{resource: "redis-1", name: "redis_commands_total", baseline: newTrafficShape(2000, 48e3), jitter: 0.02, faultFactor: 0.35},
		metric{resource: "kafka-1", name: "kafka_consumer_lag", labels: map[string]string{"topic": "orders"}, baseline: newTrafficShape(150, 900), jitter: 0.07, faultFactor: 5},
		metric{resource: "reports", name: cpu, baseline: newCronShape(time.Hour, 0, 10*time.Minute, 7, 62), jitter: 0.04},
		metric{resource: "ci-runner", name: "queue_wait_seconds", baseline: newConstantShape(4), jitter: 0.1, isFlaky: true},
		metric{resource: "web-5", name: cpu, baseline: newTrafficShape(6, 40), jitter: 0.03, age: time.Minute},
		metric{resource: "backups", name: "snapshot_size_bytes", baseline: newConstantShape(412e9), jitter: 0.004, age: 12 * time.Hour, step: 3 * time.Hour},
	)
}

// NewRules returns the fleet's own rules.
func NewRules() *rules.Set {
	return rules.New([]rules.Spec{
		newRuleSpec("percentages", "", "*_percent", "min", "0", "max", "100"),
		newRuleSpec("latency", "", "*_seconds", "direction", "up"),
		newRuleSpec("errors", "", errorPercent, "direction", "up"),
		// An outdated static threshold: always breached, and always suppressed.
		newRuleSpec("cache memory", "redis-*", memory, "threshold.above", "12e9"),
	}, nil)
}

// newRuleSpec takes settings as alternating names and values. They are constants, so a bad one is a bug.
func newRuleSpec(name, resource, metric string, settings ...string) rules.Spec {
	match, err := rules.NewMatcher(resource, metric, nil)
	spec := rules.Spec{Name: name, Match: match}
	for ; err == nil && len(settings) > 0; settings = settings[2:] {
		var setting rules.Setting
		setting, err = rules.ParseSetting(settings[0], settings[1])
		spec.Settings = append(spec.Settings, setting)
	}
	if err != nil {
		panic(err)
	}
	return spec
}

func (m *metric) getKey() series.Key {
	return series.Key{Resource: m.resource, Metric: m.name, Labels: series.LabelsFromMap(m.labels)}
}
