package ranking

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/topk"
)

// sliceK is how many resources a slice keeps by name. The rest keep only a count, and get their
// names from the window's own list or from their next tally.
const sliceK = 100

// newSketch returns a sketch of the one shape that all share, 10,240 buckets, so that any two can be merged.
func newSketch(k int) *topk.Sketch {
	config := topk.NewDefaultConfig(sliceK)
	config.K = k
	sketch, err := topk.New(config)
	if err != nil {
		panic(err) // the shape is a constant
	}
	return sketch
}

// windowSet is the aggregating pod's copy of the stored counts. It does no I/O: it collects the fields to write.
type windowSet struct {
	timeMs   int64
	measures [measureCount]measureCounts
	// part and sum are scratch space.
	part, sum *topk.Sketch
	writes    map[string][]byte
	// decodeErr says which stored fields could not be read, and were left out.
	decodeErr error
}

type measureCounts struct {
	// current counts the shortest slice in progress. It is the only sketch written at every aggregation.
	current          *topk.Sketch
	isCurrentChanged bool
	windows          [windowCount]windowCounts
}

type windowCounts struct {
	slices  map[int64][]byte // by index; without what is still current
	total   *topk.Sketch     // the slices and current
	changed bool
}

// loadWindowSet restores the counts as of the last aggregation.
func loadWindowSet(timeMs int64, fields []kv.Field) *windowSet {
	l := &windowSet{timeMs: timeMs, part: newSketch(sliceK), sum: newSketch(sliceK), writes: map[string][]byte{}}
	stored := make(map[string][]byte, len(fields))
	for _, f := range fields {
		stored[f.Name] = f.Value
	}
	for m := range Measure(measureCount) {
		measure := &l.measures[m]
		measure.current = newSketch(sliceK)
		measure.isCurrentChanged = !l.decode(measure.current, stored[formatCurrentField(m)])
		for w := range Window(windowCount) {
			window := &measure.windows[w]
			window.slices, window.total = map[int64][]byte{}, newSketch(MaxK)
			prefix := strings.TrimSuffix(formatSliceField(m, w, 0), "0")
			for name, value := range stored {
				if index, ok := strings.CutPrefix(name, prefix); ok {
					slice, _ := strconv.ParseInt(index, 10, 64)
					window.slices[slice] = value
				}
			}
			listed, err := topk.DecodeItems(stored[formatListField(m, w)])
			l.decodeErr = errors.Join(l.decodeErr, err)
			l.sumWindow(m, w, listed)
		}
	}
	return l
}

// decode reports whether the bytes were sound. If not, or if there are none, the sketch is empty.
func (l *windowSet) decode(into *topk.Sketch, b []byte) bool {
	if len(b) == 0 {
		into.Reset()
		return true
	}
	err := into.Decode(b)
	l.decodeErr = errors.Join(l.decodeErr, err)
	return err == nil
}

// sumWindow sums a window anew. The resources listed before supply their names.
func (l *windowSet) sumWindow(m Measure, w Window, listed []topk.Item) {
	window := &l.measures[m].windows[w]
	window.total.Reset()
	for _, slice := range slices.Sorted(maps.Keys(window.slices)) {
		if !l.decode(l.part, window.slices[slice]) {
			l.setSlice(m, w, slice, nil)
		}
		merge(window.total, l.part)
	}
	merge(window.total, l.measures[m].current)
	for _, item := range listed {
		window.total.Raise(topk.Item{Key: item.Key})
	}
	window.changed = true
}

func merge(into, from *topk.Sketch) {
	_ = into.Merge(from) // fails only for different shapes
}

func (l *windowSet) setSlice(m Measure, w Window, slice int64, sketch []byte) {
	l.writes[formatSliceField(m, w, slice)] = sketch
	if l.measures[m].windows[w].slices[slice] = sketch; sketch == nil {
		delete(l.measures[m].windows[w].slices, slice)
	}
}

// add counts tallies at the windowSet's time.
func (l *windowSet) add(posted []byte) {
	for resource, counts := range tallies(posted) {
		for m, count := range counts {
			if count == 0 {
				continue
			}
			measure := &l.measures[m]
			measure.current.Add(resource, count)
			measure.isCurrentChanged = true
			for w := range measure.windows {
				measure.windows[w].total.Add(resource, count)
			}
		}
	}
}

// advance moves the windowSet's time. It ignores a step back, such as between the clocks of two pods,
// unless that is so long that the last clock must have been wrong: then it drops what lies in the future.
func (l *windowSet) advance(nowMs int64) {
	if nowMs < l.timeMs && l.timeMs-nowMs <= windows[FiveMinutes].length.Milliseconds() {
		return
	}
	if FiveMinutes.sliceAt(nowMs) != FiveMinutes.sliceAt(l.timeMs) {
		for m := range Measure(measureCount) {
			l.closeSlice(m)
			for w := range Window(windowCount) {
				l.expire(m, w, nowMs)
			}
		}
	}
	l.timeMs = nowMs
}

// closeSlice moves what is current into each window's slice.
func (l *windowSet) closeSlice(m Measure) {
	measure := &l.measures[m]
	if measure.current.Empty() {
		return
	}
	for w := range Window(windowCount) {
		slice := w.sliceAt(l.timeMs)
		l.decode(l.sum, measure.windows[w].slices[slice])
		merge(l.sum, measure.current)
		l.setSlice(m, w, slice, l.sum.Append(nil))
	}
	measure.current.Reset()
	measure.isCurrentChanged = true
}

func (l *windowSet) expire(m Measure, w Window, nowMs int64) {
	window := &l.measures[m].windows[w]
	before := len(window.slices)
	for slice := range window.slices {
		if nowMs >= w.expiryMs(slice) || slice > w.sliceAt(nowMs) {
			l.setSlice(m, w, slice, nil)
		}
	}
	if len(window.slices) < before {
		l.sumWindow(m, w, window.total.List())
	}
}

// dueMs returns when the next count leaves a window.
func (l *windowSet) dueMs() int64 {
	due := int64(math.MaxInt64)
	for m := range l.measures {
		if !l.measures[m].current.Empty() {
			due = min(due, FiveMinutes.expiryMs(FiveMinutes.sliceAt(l.timeMs)))
		}
		for w := range Window(windowCount) {
			for slice := range l.measures[m].windows[w].slices {
				due = min(due, w.expiryMs(slice))
			}
		}
	}
	return due
}

// takeWrites appends the fields that have changed since it was last called.
func (l *windowSet) takeWrites(fields []kv.Field) []kv.Field {
	for m := range Measure(measureCount) {
		measure := &l.measures[m]
		var rising []topk.Item
		if measure.isCurrentChanged {
			l.writes[formatCurrentField(m)], rising = measure.current.Append(nil), measure.current.List()
		}
		for w := range Window(windowCount) {
			window := &measure.windows[w]
			// In a crowded window, a newcomer's adds alone might never win a bucket from a day's counts.
			for _, item := range rising {
				window.total.Raise(item)
			}
			if window.changed || measure.isCurrentChanged {
				l.writes[formatListField(m, w)] = topk.AppendItems(nil, window.total.List())
			}
			window.changed = false
		}
		measure.isCurrentChanged = false
	}
	for name, value := range l.writes {
		fields = append(fields, kv.Field{Name: name, Value: value})
	}
	clear(l.writes)
	return fields
}
