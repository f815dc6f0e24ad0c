package client_test

import (
	"context"
	"fmt"
	"log"
	"runtime"
	"time"

	"github.com/anomalyd/anomalyd/client"
)

// A collector that reports its own goroutine count every 15 seconds.
func Example() {
	anomalyd, err := client.New("localhost:7460", client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	sender := anomalyd.NewSender(client.SenderOptions{})
	for range time.Tick(15 * time.Second) {
		if err := sender.Add(context.Background(), client.Point{Resource: "web-1", Metric: "goroutines", Value: float64(runtime.NumGoroutine())}); err != nil {
			log.Fatal(err)
		}
	}
}

func ExampleClient_Evaluate() {
	anomalyd, err := client.New(serviceAddress, client.Options{})
	if err != nil {
		panic(err)
	}
	defer anomalyd.Close()

	verdicts, err := anomalyd.Evaluate(context.Background(), []client.Point{
		{Resource: "web-1", Metric: "cpu", Labels: map[string]string{"mode": "user"}, Value: 12.5},
		{Metric: "cpu", Value: 3},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(verdicts[0].Status)
	fmt.Println(verdicts[1].Status, verdicts[1].Reason)
	// Output:
	// learning
	// invalid resource is empty
}

func ExampleKind() {
	anomalyd, err := client.New(serviceAddress, client.Options{})
	if err != nil {
		panic(err)
	}
	defer anomalyd.Close()

	now := time.Now()
	verdicts, err := anomalyd.Evaluate(context.Background(), []client.Point{
		{Resource: "shop", Metric: "orders", Kind: client.Counter, Time: now.Add(-time.Minute), Value: 1000},
		{Resource: "shop", Metric: "orders", Kind: client.Counter, Time: now, Value: 1120},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(verdicts[1].GetObserved(), "per second")
	// Output: 2 per second
}

func ExampleSender() {
	ctx := context.Background()
	anomalyd, err := client.New(serviceAddress, client.Options{})
	if err != nil {
		panic(err)
	}
	defer anomalyd.Close()

	// The service has the rule: {match: {metric: disk_percent}, hard-limit: {above: 95}}
	sender := anomalyd.NewSender(client.SenderOptions{OnVerdict: func(point client.Point, verdict *client.Verdict) {
		fmt.Printf("%s at %g: alert %t\n", point.Resource, point.Value, verdict.Alert)
	}})
	for _, point := range []client.Point{
		{Resource: "db-1", Metric: "disk_percent", Value: 60},
		{Resource: "db-2", Metric: "disk_percent", Value: 99},
	} {
		if err := sender.Add(ctx, point); err != nil {
			panic(err)
		}
	}
	if err := sender.Close(ctx); err != nil {
		panic(err)
	}
	// Output:
	// db-1 at 60: alert false
	// db-2 at 99: alert true
}

func ExampleClient_WatchAlerts() {
	ctx := context.Background()
	anomalyd, err := client.New(serviceAddress, client.Options{})
	if err != nil {
		panic(err)
	}
	defer anomalyd.Close()
	if _, err := anomalyd.Evaluate(ctx, []client.Point{{Resource: "db-3", Metric: "disk_percent", Value: 99}}); err != nil {
		panic(err)
	}

	for event, err := range anomalyd.WatchAlerts(ctx) {
		if err != nil {
			panic(err)
		}
		if event.Alert.Resource == "db-3" {
			fmt.Printf("%s: %s, resolved %t\n", event.Alert.Resource, event.Alert.Reason, event.Resolved)
			break
		}
	}
	// Output: db-3: hard limit, resolved false
}
