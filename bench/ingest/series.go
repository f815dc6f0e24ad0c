package main

import (
	"fmt"
	"slices"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Each scraped pod has metricsPerTarget metrics, with seriesPerMetric label sets each.
const metricsPerTarget, seriesPerMetric = 10, 10

// target is a Kubernetes pod, with the labels that a usual scrape configuration gives it.
type target struct {
	instance string
	labels   []series.Label
}

// seriesName identifies a series within its target.
type seriesName struct {
	metric string
	own    []series.Label
}

type point struct {
	target
	seriesName
	timeMs int64
	value  float64
}

func describe(number int) (target, seriesName) {
	pod, metric, variant := number/(metricsPerTarget*seriesPerMetric), number/seriesPerMetric%metricsPerTarget, number%seriesPerMetric
	service := []string{"checkout", "catalogue-search", "payment-gateway", "notifications"}[pod%4]
	from := target{fmt.Sprintf("10.42.%d.%d:8080", pod/200, pod%200), []series.Label{
		{Name: "cluster", Value: "production-eu-west-1"},
		{Name: "container", Value: service},
		{Name: "job", Value: "shop/" + service},
		{Name: "namespace", Value: "shop"},
		{Name: "pod", Value: fmt.Sprintf("%s-7d9c6b5f48-%05x", service, pod*7919)},
	}}
	return from, seriesName{fmt.Sprintf("http_server_stage_%d_latency_seconds", metric), []series.Label{
		{Name: "code", Value: []string{"200", "404"}[variant%2]},
		{Name: "handler", Value: "/api/v2/" + []string{"orders", "orders/{id}", "customers", "baskets/{id}/items", "stock"}[variant/2]},
		{Name: "method", Value: "GET"},
	}}
}

func key(number int) series.Key {
	from, what := describe(number)
	labels := series.AppendLabels(nil, slices.Concat(from.labels, what.own))
	return series.Key{Resource: from.instance, Metric: what.metric, Labels: series.Labels(labels)}
}
