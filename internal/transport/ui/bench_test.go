package ui_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var hosts = flag.Int("hosts", 20_000, "resources of 50 series each, for BenchmarkSearch")

// BenchmarkSearch times searches in the browser, from the request to the first rows and to the last.
func BenchmarkSearch(b *testing.B) {
	const metrics, batchPoints = 50, 10_000
	tab, s := newTab(b), startService(b, "--redis-url", testenv.StartRedis(b).URL)
	points := []*pb.Point{newPoint(series.Key{Resource: "zoo", Metric: "rare_metric"}, time.Now(), 1)}
	for host := range *hosts {
		for metric := range metrics {
			name := fmt.Sprintf("node_%s_%d", []string{"cpu", "memory", "disk", "network", "load"}[metric%5], metric/5)
			points = append(points, newPoint(series.Key{Resource: fmt.Sprint("web-", host), Metric: name}, time.Now(), 1))
		}
		if len(points) >= batchPoints || host == *hosts-1 {
			s.sendPoints(points...)
			points = nil
		}
	}
	tab.openURL(s.URL + "/#/none")
	for _, query := range []string{"web-17 cpu", "web-19999", "web-19999 cpu_3", "node_disk_7", "rare_metric", "nothing"} {
		b.Run(query, func(b *testing.B) {
			var firstMs float64
			for b.Loop() {
				firstMs += eval[float64](tab, fmt.Sprintf(`import("./static/js/find.js").then(async ({ find }) => {
					const began = performance.now();
					let first;
					const showPart = (part) => part.series.length > 0 && (first ??= performance.now());
					await find({ query: %q, limit: 50 }, undefined, showPart);
					return (first ?? performance.now()) - began;
				})`, query))
			}
			b.ReportMetric(firstMs/float64(b.N), "ms-to-first-rows")
		})
	}
}
