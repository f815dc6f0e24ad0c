package cli

import (
	"context"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/anomalyd/anomalyd/internal/cli/capacity"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

type capacityCmd struct {
	Series            int           `required:"" placeholder:"N" help:"How many series."`
	Interval          time.Duration `default:"1m" placeholder:"DURATION" help:"Time between a series' points (default: ${default})."`
	SeriesPerResource int           `default:"50" placeholder:"N" help:"How many series a resource has (default: ${default})."`
	NameBytes         int           `default:"40" placeholder:"N" help:"Length of a series' metric name and labels together (default: ${default})."`
	redisFlags
}

func (*capacityCmd) Help() string {
	return `With a Redis URL, the memory per series is sampled from the series that are there.

Examples:

	anomalyd capacity --series 1000000 --interval 15s
	anomalyd capacity --series 1000000 --redis-url redis://localhost:6379`
}

func (c *capacityCmd) Validate() error {
	if c.Series < 1 {
		return errors.New("say how many series there are, as in --series 1000000")
	}
	if c.SeriesPerResource < 1 || c.NameBytes < 0 || c.Interval <= 0 {
		return errors.New("--interval and --series-per-resource must be above 0, and --name-bytes not below it")
	}
	return nil
}

func (c *capacityCmd) Run(ctx context.Context, streams *console) error {
	source, sampled := "estimated, for series with weeks of history", 0.0
	if c.usesRedis() {
		redis, err := c.openRedis()
		if err != nil {
			return err
		}
		defer redis.Close()
		bytes, count, err := seriesstore.SampleMemory(ctx, redis)
		if err != nil {
			return err
		}
		if source = "estimated: this Redis has no series to sample"; count > 0 {
			source, sampled = fmt.Sprintf("MEMORY USAGE of %s series; young ones will grow", humanize.Comma(int64(count))), float64(bytes)/float64(count)
		}
	}
	e := capacity.Fleet{Series: c.Series, SeriesPerResource: c.SeriesPerResource, NameBytes: c.NameBytes, Interval: c.Interval}.Estimate(sampled)
	size := func(bytes float64) string { return humanize.IBytes(uint64(bytes)) }
	table := tabwriter.NewWriter(streams.out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Points a second\t%s\t\n", humanize.CommafWithDigits(e.PointsPerSecond, 1))
	fmt.Fprintf(table, "Bytes a series\t%.0f\t%s\n", e.BytesPerSeries, source)
	fmt.Fprintf(table, "Redis memory\t%s\tover all masters; each replica needs as much as its master\n", size(e.RedisBytes))
	fmt.Fprintf(table, "maxmemory\t%s\twith room for churn\n", size(e.MaxMemoryBytes))
	fmt.Fprintf(table, "Redis containers\t%s\twith room for snapshots\n", size(e.MaxMemoryBytes*capacity.ContainerFactor))
	fmt.Fprintf(table, "Redis cores\t%.3g\tfully busy, and twice that in a cluster; keep each master under half a core\n", e.RedisCores)
	fmt.Fprintf(table, "anomalyd cores\t%.3g\tfully busy; request twice that, over two pods or more\n", e.PodCores)
	return table.Flush()
}
