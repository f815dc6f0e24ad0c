package history

const (
	second = 1000 // in milliseconds, like every time here
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

// maxTimeMs, in the year 10889, is the last time that a tail can hold.
const maxTimeMs = 1<<48 - 1

// resolution is a slot width, as an index into resolutions.
type resolution uint8

// resolutions lists the slot widths. Each divides the next and slots start at multiples of their width,
// so a narrow slot always lies within one wide slot.
var resolutions = [...]struct {
	widthMs int64
	// retentionMs is the target age limit of this width. An archive over MaxArchiveBytes
	// downsamples the block with the highest ratio of age to retentionMs.
	retentionMs int64
	// steadyState is the width of new slots for a mature series with this step.
	steadyState resolution
}{
	0:  {second, minute, 6},
	1:  {5 * second, 5 * minute, 6},
	2:  {15 * second, 10 * minute, 6},
	3:  {30 * second, 20 * minute, 6},
	4:  {minute, 30 * minute, 6},
	5:  {5 * minute, hour, 6},
	6:  {10 * minute, 2 * hour, 7},
	7:  {30 * minute, 18 * hour, 7},
	8:  {hour, 30 * hour, 8},
	9:  {3 * hour, 9 * day, 9},
	10: {6 * hour, 12 * day, 10},
	11: {day, 90 * day, 11},
	12: {7 * day, 365 * day, 12},
}

const (
	minuteResolution resolution = 4
	// detailResolution is the width of the slots that have a detail.
	detailResolution resolution = 6
	// coarseGridResolution is the width from which values are rounded to a grid twice as coarse.
	// Such slots are drawn in a week's view, where the daily range sets the axis.
	coarseGridResolution resolution = 9

	maxResolution = resolution(len(resolutions) - 1)
	// maxDownsampled is the limit of downsampling: a wider one would hide the daily cycle.
	// The resolutions above it are for series with steps that long.
	maxDownsampled resolution = 10
)

func (r resolution) widthMs() int64 { return resolutions[r].widthMs }

// coversGap reports whether points this far apart fill every slot, allowing 25% of jitter.
func (r resolution) coversGap(gapMs int64) bool { return gapMs <= r.widthMs()+r.widthMs()/4 }

// moveToward moves one resolution towards the narrowest that spans the gap. Repeated, it follows the median gap.
func (r resolution) moveToward(gapMs int64) resolution {
	switch {
	case r < maxResolution && !r.coversGap(gapMs):
		return r + 1
	case r > 0 && (r - 1).coversGap(gapMs):
		return r - 1
	}
	return r
}

// findResolution returns the narrowest resolution that spans the gap.
func findResolution(gapMs int64) resolution {
	r := resolution(0)
	for r < maxResolution && !r.coversGap(gapMs) {
		r++
	}
	return r
}
