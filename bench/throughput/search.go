package main

import (
	"context"
	"fmt"
	"time"

	"github.com/anomalyd/anomalyd/bench/harness"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// measureSearch times searches of a million series, as the index is written and once a sweep has folded it.
func measureSearch(s *harness.Scope, fleet *harness.Fleet) {
	const count, rareEvery = 1_000_000, 100_000
	for _, perResource := range []int{50, 1} {
		s.Run(func(s *harness.Scope) {
			l, redis := newLoad(s, fleet, count, perResource), testenv.StartRedis(s)
			fleet.FillRedis(s, redis.URL, count, func(number int) series.Key {
				key := l.key(number)
				if number%rareEvery == 0 {
					key.Metric = "rare_metric"
				}
				key.Labels = series.LabelsFromMap(map[string]string{"job": "node", "pod": fmt.Sprintf("app-%x", key.Hash()>>24)})
				return key
			})
			time.Sleep(time.Minute) // until a sweep may fold what was written
			client := pb.NewAnomalyServiceClient(testenv.StartPod(s, "--redis-url", redis.URL).Dial())
			searchAll := func(stage string) {
				for _, query := range []string{"", "service_metric", "rare_metric", "nothing_like_it", l.key(count / 2).Resource} {
					found, took := search(s, client, query)
					fmt.Printf("%2d metrics a resource, %-14s %-28q %3d series in %v\n", perResource, stage, query, found, took.Round(time.Millisecond))
				}
			}
			start := time.Now()
			searchAll("as written:")
			for counted := false; !counted; time.Sleep(time.Second) {
				overview, err := client.GetOverview(context.Background(), &pb.GetOverviewRequest{})
				s.Must(err)
				counted = overview.Series == count
			}
			fmt.Printf("the sweep took at most %v\n", time.Since(start).Round(time.Second))
			searchAll("after it:")
		})
	}
}

// search asks for pages until it has a hundred series or there are no more.
func search(s *harness.Scope, client pb.AnomalyServiceClient, query string) (found int, took time.Duration) {
	const expectedCount = 100
	start, request := time.Now(), &pb.ListSeriesRequest{Query: query, PageSize: expectedCount}
	for more := true; more && found < expectedCount; more = request.PageToken != "" {
		page, err := client.ListSeries(context.Background(), request)
		s.Must(err)
		found, request.PageToken = found+len(page.Series), page.NextPageToken
	}
	return found, time.Since(start)
}
