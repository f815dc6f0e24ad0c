package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/cli/demo"
	"github.com/anomalyd/anomalyd/internal/config"
)

const demoReady = `
The demo is ready: open %s
Its data is generated, and nothing is kept. Any configured store, rules, Alertmanager or write-back target is ignored.

`

// AfterApply keeps the demo apart from whatever is configured for real use. Run gets the demo's
// own rules in place of the file, and they have no path to be reloaded from.
func (c *serveCmd) AfterApply(ctx *kong.Context) error {
	if c.Demo {
		c.alertFlags, c.prometheusFlags, c.WriteBackURL = alertFlags{}, prometheusFlags{}, nil
		ctx.Bind(&config.File{Rules: demo.NewRules()})
	}
	return nil
}

func demoJob(p *pod, out io.Writer) func(context.Context) {
	return func(ctx context.Context) {
		if err := runDemo(ctx, p, out); err != nil && ctx.Err() == nil {
			slog.Error("the demo has stopped", "error", err)
		}
	}
}

func runDemo(ctx context.Context, p *pod, out io.Writer) error {
	address, err := p.server.URL(ctx)
	if err != nil {
		return err
	}
	fleet, err := demo.Start(ctx, p.engine, time.Now())
	if err != nil {
		return err
	}
	fmt.Fprintf(out, demoReady, address)
	return fleet.Run(ctx)
}
