package demo

import "time"

// fault multiplies a series' value for a duration. Offsets are relative to the demo's start.
type fault struct {
	resource, metric string
	offset, duration time.Duration
	factor           float64
	// rampDuration is how long the multiplier takes to reach factor.
	rampDuration time.Duration
}

// cascadeOffset is when the cascading fault begins at the database.
const cascadeOffset = -25 * time.Minute

// scriptedFaults begin before the start. Those from the memory leak on are still active at the start.
var scriptedFaults = []fault{
	{"postgres-1", cpu, -9*day - 5*time.Hour, 2 * time.Hour, 2.1, 0},
	{"checkout", latency, -4*day - 7*time.Hour, 80 * time.Minute, 1.9, 0},
	{"checkout", requests, -3*day - 23*time.Hour, 150 * time.Minute, 0.3, 0},
	{"search", requests, -3*day - 2*time.Hour, 3 * time.Hour, 0.45, 0},
	{"web-2", cpu, -2*day - 9*time.Hour, 70 * time.Minute, 1.9, 0},
	{"catalog", errorPercent, -20 * time.Hour, 35 * time.Minute, 8, 0},
	{"payments", requests, -14 * time.Hour, 50 * time.Minute, 0.35, 0},
	{"web-1", requests, -150 * time.Minute, 15 * time.Minute, 0.3, 0},
	{"search", latency, -95 * time.Minute, 12 * time.Minute, 2.6, 0},

	{"web-3", memory, -150 * time.Minute, 3 * time.Hour, 1.7, 3 * time.Hour},

	// The database runs out of connections. Its clients slow down and fail, and the order queue backs up.
	{"postgres-1", "pg_connections", cascadeOffset, 60 * time.Minute, 2.6, 0},
	{"postgres-1", cpu, cascadeOffset + 30*time.Second, 60 * time.Minute, 2.3, 0},
	{"checkout", latency, cascadeOffset + 2*time.Minute, 60 * time.Minute, 2.9, 0},
	{"payments", latency, cascadeOffset + 3*time.Minute, 59 * time.Minute, 2.7, 0},
	{"payments", errorPercent, cascadeOffset + 4*time.Minute, 58 * time.Minute, 11, time.Minute},
	{"checkout", requests, cascadeOffset + 5*time.Minute, 58 * time.Minute, 0.35, 0},
	{"kafka-1", "kafka_consumer_lag", cascadeOffset + 6*time.Minute, 58 * time.Minute, 7, 0},
}

const (
	// After the start, the series that have a faultFactor fail in round-robin order, so a few alerts are always firing.
	rotationInterval, rotationDuration = 7 * time.Minute, 20 * time.Minute
	firstRotationOffset                = time.Minute

	// A flaky series has had enough bursts by the start for them to be suppressed, and is in one more.
	burstInterval, burstDuration, burstFactor = 20 * time.Minute, 75 * time.Second, 4
	pastBurstCount                            = 7
	firstBurstOffset                          = -pastBurstCount*burstInterval - 40*time.Second
)

// getFactor returns the fault's multiplier at an offset from the start.
func (f *fault) getFactor(offset time.Duration) float64 {
	switch elapsed := offset - f.offset; {
	case elapsed < 0 || elapsed >= f.duration:
		return 1
	case elapsed < f.rampDuration:
		return 1 + (f.factor-1)*float64(elapsed)/float64(f.rampDuration)
	}
	return f.factor
}

// getFaultFactor returns the multiplier of the source's active fault at an offset from the start, or 1.
func (s *source) getFaultFactor(offset time.Duration) float64 {
	for i := range s.scripted {
		if factor := s.scripted[i].getFactor(offset); factor != 1 {
			return factor
		}
	}
	switch {
	case s.isFlaky && offset >= firstBurstOffset:
		index := int64((offset - firstBurstOffset) / burstInterval)
		burst := fault{offset: firstBurstOffset + time.Duration(index)*burstInterval, duration: burstDuration, factor: burstFactor}
		if index != pastBurstCount {
			burst.offset += time.Duration(newRNG(s.seed+1, index).Int64N(int64(burstInterval / 2)))
		}
		return burst.getFactor(offset)
	case s.faultFactor != 0 && offset >= s.rotationOffset:
		rotation := fault{duration: rotationDuration, factor: s.faultFactor}
		return rotation.getFactor((offset - s.rotationOffset) % s.rotationPeriod)
	}
	return 1
}
