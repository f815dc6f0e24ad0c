// Command stream is a minimal collector. It sends one point a second to anomalyd and prints the verdicts.
// The client batches the points, keeps their order, reconnects and resends.
//
//	go run ./examples/stream 127.0.0.1:7460
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"time"

	"github.com/anomalyd/anomalyd/client"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: stream HOST:PORT")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := collectPoints(ctx, os.Args[1], time.Tick(time.Second))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// collectPoints sends a point for each tick, until ctx ends or ticks is closed.
func collectPoints(ctx context.Context, address string, ticks <-chan time.Time) error {
	anomalyd, err := client.New(address, client.Options{Token: os.Getenv("ANOMALYD_TOKEN")})
	if err != nil {
		return err
	}
	defer anomalyd.Close()
	sender := anomalyd.NewSender(client.SenderOptions{OnVerdict: func(point client.Point, verdict *client.Verdict) {
		fmt.Printf("%s: value %.1f, anomaly %t, alert %t\n", verdict.Status, point.Value, verdict.Anomaly, verdict.Alert)
	}})
	for now := range ticks {
		if ctx.Err() != nil {
			break
		}
		if err = sender.Add(ctx, client.Point{Resource: "example", Metric: "queue_length", Time: now, Value: 100 + rand.NormFloat64()}); err != nil {
			break
		}
	}
	closeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return errors.Join(err, sender.Close(closeCtx))
}
