// Package capacity estimates what a fleet costs, from the figures in docs/cost.md.
package capacity

import "time"

// Measured by `make bench-throughput` on mature series, a 3-node cluster with stock settings, and a virtual AMD EPYC.
const (
	seriesBytes   = 2240 // Redis memory of a series, apart from its name
	resourceBytes = 264  // its key, and its entry in the index

	podSecondsPerPoint, podSecondsPerResource     = 4.4e-6, 5.5e-6
	redisSecondsPerPoint, redisSecondsPerResource = 1.3e-6, 11e-6
)

const (
	// memoryHeadroom leaves room for churn under maxmemory.
	memoryHeadroom = 1.25
	// ContainerFactor is a Redis container's memory over its maxmemory. Nearly every series is written
	// while a snapshot is taken, so the fork soon copies nearly every page.
	ContainerFactor = 2.2
)

// Fleet is what is sent.
type Fleet struct {
	Series            int
	SeriesPerResource int
	// NameBytes is the length of a series' metric name and labels together.
	NameBytes int
	Interval  time.Duration
}

// Estimate is what a fleet uses, with every core fully busy.
type Estimate struct {
	PointsPerSecond      float64
	BytesPerSeries       float64
	RedisBytes           float64
	MaxMemoryBytes       float64
	PodCores, RedisCores float64
}

// Estimate uses sampledBytes as the memory per series, unless it is zero.
func (f Fleet) Estimate(sampledBytes float64) Estimate {
	perResource := 1 / float64(min(f.SeriesPerResource, f.Series))
	e := Estimate{PointsPerSecond: float64(f.Series) / f.Interval.Seconds(), BytesPerSeries: sampledBytes}
	if sampledBytes == 0 {
		e.BytesPerSeries = seriesBytes + float64(f.NameBytes) + resourceBytes*perResource
	}
	e.RedisBytes = e.BytesPerSeries * float64(f.Series)
	e.MaxMemoryBytes = e.RedisBytes * memoryHeadroom
	e.PodCores = e.PointsPerSecond * (podSecondsPerPoint + podSecondsPerResource*perResource)
	e.RedisCores = e.PointsPerSecond * (redisSecondsPerPoint + redisSecondsPerResource*perResource)
	return e
}
