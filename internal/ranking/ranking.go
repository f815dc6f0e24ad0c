// Package ranking ranks the whole fleet's resources by anomalies, alerts and points over sliding windows.
//
// Every pod notes what it commits, and once a second posts those tallies to one key of the store.
// The pod that holds the lease aggregates the posts into sketches and publishes the lists, in a single conditional write
// that also deletes the posts. So each tally counts once, whichever pods come and go.
package ranking

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/topk"
)

// Measure is what resources are ranked by.
type Measure uint8

const (
	Anomalies Measure = iota // anomalous points
	Alerts                   // alerts opened
	Points                   // points taken

	measureCount = iota
)

var measureNames = [measureCount]string{"anomalies", "alerts", "points"}

func (m Measure) String() string { return measureNames[m] }

// Window is how far back a ranking counts, by arrival time.
type Window uint8

const (
	FiveMinutes Window = iota
	Hour
	Day

	windowCount = iota
)

// windows are kept in slices, and reach back a whole number of them beyond the one in progress.
// The first has the shortest slice, which divides the others.
var windows = [windowCount]struct {
	name          string
	length, slice time.Duration
}{
	{"5m", 5 * time.Minute, 30 * time.Second},
	{"1h", time.Hour, 5 * time.Minute},
	{"1d", 24 * time.Hour, time.Hour},
}

func (w Window) String() string { return windows[w].name }

// sliceAt returns the index of the slice that holds a time.
func (w Window) sliceAt(timeMs int64) int64 { return timeMs / windows[w].slice.Milliseconds() }

// expiryMs returns when a slice leaves the window.
func (w Window) expiryMs(slice int64) int64 {
	return (slice+1)*windows[w].slice.Milliseconds() + windows[w].length.Milliseconds()
}

const (
	// MaxK is the length of a list.
	MaxK     = 1000
	defaultK = 10
)

// Query names a list, and how much of it is requested.
type Query struct {
	By     Measure
	Window Window
	K      int
}

// ParseQuery reads a query as users write it. What is left out means the top ten by anomalies in the last hour.
func ParseQuery(k uint32, by, window string) (Query, error) {
	q := Query{By: Anomalies, Window: Hour, K: int(min(cmp.Or(k, defaultK), MaxK))}
	if by != "" {
		i := slices.Index(measureNames[:], by)
		if i < 0 {
			return Query{}, fmt.Errorf("%w: by is %.40q, and must be anomalies, alerts or points", engine.ErrInvalid, by)
		}
		q.By = Measure(i)
	}
	if window == "" {
		return q, nil
	}
	if length, err := model.ParseDuration(window); err == nil {
		for q.Window = range Window(windowCount) {
			if windows[q.Window].length == time.Duration(length) {
				return q, nil
			}
		}
	}
	return Query{}, fmt.Errorf("%w: window is %.40q, and must be 5m, 1h or 1d", engine.ErrInvalid, window)
}

func (q Query) truncate(items []topk.Item) []topk.Item { return items[:min(q.K, len(items))] }

// Everything is in one key, so that an aggregation is atomic. docs/rankings.md describes its fields.
const (
	storeKey = "rankings"
	// keyTTL outlasts the longest window and its slice.
	keyTTL = 26 * time.Hour

	versionField = "version"
	headField    = "head"
	postedField  = "posted"
	senderPrefix = "pod:"
	postPrefix   = "post:"
	slicePrefix  = "slice:"
)

func formatCurrentField(m Measure) string        { return "fresh:" + m.String() }
func formatListField(m Measure, w Window) string { return fmt.Sprintf("list:%s:%s", m, w) }

func formatSliceField(m Measure, w Window, slice int64) string {
	return fmt.Sprintf("%s%s:%s:%d", slicePrefix, m, w, slice)
}
