package cli

import (
	"context"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/report"
)

type topCmd struct {
	K      uint32 `short:"k" default:"10" help:"How many resources."`
	By     string `enum:"anomalies,alerts,points" default:"anomalies" help:"What is counted: anomalies, alerts or points."`
	Window string `enum:"5m,1h,1d" default:"1h" help:"How far back: 5m, 1h or 1d."`
	Output string `short:"o" enum:"text,json" default:"text" help:"text or json."`

	Service clientFlags `embed:"" group:"Service"`
}

func (*topCmd) Help() string {
	return `Examples:

	anomalyd top
	anomalyd top -k 25 --by alerts --window 1d`
}

func (c *topCmd) Run(ctx context.Context, streams *console) error {
	return c.Service.runWithClient(func(service *client.Client) error {
		reply, err := service.TopResources(ctx, &anomalydv1.TopResourcesRequest{K: c.K, By: c.By, Window: c.Window})
		switch {
		case err != nil:
			return err
		case c.Output == "json":
			return printJSON(streams.out, reply)
		}
		return report.PrintTop(streams.out, reply.Resources, c.By, c.Window)
	})
}
