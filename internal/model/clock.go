package model

import (
	"time"
	_ "time/tzdata" // seasons follow a zone's clock on machines that have no zone files

	"github.com/cespare/xxhash/v2"
)

// clock is the wall clock that the day, the week and recurring events follow. It is set once a block.
type clock struct {
	zoneHash      uint32
	offsetSeconds int32 // from UTC
	shiftSeconds  int32 // from the zone's own clock
}

func (c *clock) offsetMs() int64 { return int64(c.offsetSeconds) * 1000 }

func (c *clock) isValid() bool {
	const maxSeconds = 3 * dayMs / 1000
	return max(getDistance(int64(c.offsetSeconds), 0), getDistance(int64(c.shiftSeconds), 0)) < maxSeconds
}

// set sets the clock for a time, and returns when the zone's offset next changes: a past time if it never does.
// Once the clock is in use, another zone keeps the current offset and brings only its own transitions,
// so a change of zone loses nothing that was learned.
func (c *clock) set(timeMs int64, zone *time.Location, inUse bool) (transitionMs int64) {
	local := time.UnixMilli(timeMs).In(zone)
	_, offset := local.Zone()
	hash := uint32(xxhash.Sum64String(zone.String()))
	if hash != c.zoneHash && inUse {
		c.shiftSeconds = c.offsetSeconds - int32(offset)
	}
	c.zoneHash, c.offsetSeconds = hash, int32(offset)+c.shiftSeconds
	_, end := local.ZoneBounds()
	return end.UnixMilli()
}
