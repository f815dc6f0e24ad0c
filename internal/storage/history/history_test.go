package history

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anomalyd/anomalyd/internal/series"
)

const epochMs = 1_767_225_600_000 // 2026-01-01

type point struct {
	timeMs int64
	series.Verdict
}

func scoredPoint(timeMs int64, x, expected, halfWidth float64) point {
	band := series.Band{Expected: expected, Lower: expected - halfWidth, Upper: expected + halfWidth}
	return point{timeMs, series.Verdict{Observed: x, Band: band, Anomaly: x < band.Lower || x > band.Upper}}
}

// generateDailyWave returns a noisy daily wave.
func generateDailyWave(stepMs, spanMs int64) []point {
	random := rand.New(rand.NewPCG(1, 2))
	var points []point
	for at := int64(0); at < spanMs; at += stepMs {
		expected := 500 + 200*math.Sin(2*math.Pi*float64(at)/day)
		points = append(points, scoredPoint(epochMs+at, expected+10*random.NormFloat64(), expected, 45))
	}
	return points
}

// recorder keeps a history as the engine does: in bytes, flushed when full and every flushMs.
type recorder struct {
	tail, archive, spare []byte
	flushMs, flushedMs   int64
	decoded              Tail
	flusher              Flusher
}

type fatalReporter interface{ Fatalf(string, ...any) }

func (r *recorder) add(t fatalReporter, points ...point) {
	for i := range points {
		p := &points[i]
		if err := r.decoded.Decode(r.tail); err != nil {
			t.Fatalf("decode: %v", err)
		}
		if r.decoded.IsFull(p.timeMs) || r.flushMs > 0 && p.timeMs-r.flushedMs >= r.flushMs {
			archive, err := r.flusher.Flush(r.spare[:0], r.archive, &r.decoded)
			if err != nil {
				t.Fatalf("flush: %v", err)
			}
			r.archive, r.spare, r.flushedMs = archive, r.archive, p.timeMs
		}
		r.decoded.Add(p.timeMs, &p.Verdict)
		r.tail = r.decoded.Append(r.tail[:0])
	}
}

func (r *recorder) read(t fatalReporter) []Slot {
	var tail Tail
	if err := tail.Decode(r.tail); err != nil {
		t.Fatalf("decode: %v", err)
	}
	slots, err := Read(r.archive, &tail)
	if err != nil {
		t.Fatalf("read: %v", err)
	}
	return slots
}

func (r *recorder) backfill(t fatalReporter, imported *recorder) {
	err := errors.Join(r.decoded.Decode(r.tail), imported.decoded.Decode(imported.tail))
	if err == nil {
		r.archive, err = r.flusher.Backfill(nil, r.archive, &r.decoded, imported.archive, &imported.decoded)
	}
	if err != nil {
		t.Fatalf("backfill: %v", err)
	}
	r.tail = r.decoded.Append(nil)
}

func record(t fatalReporter, points []point) *recorder {
	r := &recorder{flushMs: hour}
	r.add(t, points...)
	return r
}

func TestMatureSeriesRetention(t *testing.T) {
	points := generateDailyWave(minute, 21*day)
	r := record(t, points)
	slots, nowMs := r.read(t), points[len(points)-1].timeMs
	if retentionMs := nowMs - slots[0].StartMs; retentionMs < 8*day || retentionMs > 14*day {
		t.Errorf("retains %d hours", retentionMs/hour)
	}
	for _, s := range slots {
		age := nowMs - s.StartMs
		if age < day && s.WidthMs > hour || age < 6*day && s.WidthMs > 3*hour {
			t.Errorf("a slot %d hours old is %d minutes wide", age/hour, s.WidthMs/minute)
		}
	}
	if len(r.tail) > 96 || len(r.archive) > MaxArchiveBytes {
		t.Errorf("tail has %d bytes and archive %d", len(r.tail), len(r.archive))
	}
}

func unscoredPoint(timeMs int64, x float64) point {
	p := point{timeMs, series.NewEmptyVerdict(series.StatusLearning, "")}
	p.Observed = x
	return p
}

// selectPoints returns the points of a slot.
func selectPoints(s Slot, points []point) []point {
	from, _ := slices.BinarySearchFunc(points, s.StartMs, func(p point, timeMs int64) int { return cmp.Compare(p.timeMs, timeMs) })
	to := from
	for to < len(points) && points[to].timeMs < s.StartMs+s.WidthMs {
		to++
	}
	return points[from:to]
}

// Slots here have been rewritten dozens of times, and widened up to five times.
func TestExtremesStayPreciseAtAnySizeBesideHugeSpikes(t *testing.T) {
	for _, c := range []struct{ scale, offset float64 }{{1, 0}, {1e-200, 0}, {1e200, 0}, {1, 1e10}, {0.001, -0.5}} {
		points := generateDailyWave(minute, 12*day)
		for i := range points {
			p := &points[i]
			x := p.Observed*c.scale + c.offset
			if i%3000 == 1234 {
				x = 1e300
			}
			*p = scoredPoint(p.timeMs, x, p.Expected*c.scale+c.offset, 45*c.scale)
		}
		for _, s := range record(t, points).read(t) {
			low, high := math.Inf(1), math.Inf(-1)
			for _, p := range selectPoints(s, points) {
				low, high = min(low, p.Observed), max(high, p.Observed)
			}
			tolerance := (high - low + 90*c.scale) / 10
			highTolerance := tolerance
			if high == 1e300 {
				tolerance, highTolerance = 50*c.scale, high/100
			}
			if math.Abs(s.Min-low) > tolerance || math.Abs(s.Max-high) > highTolerance {
				t.Fatalf("%+v: slot %+v holds values from %g to %g", c, s, low, high)
			}
		}
	}
}

func TestFirstHourHasEveryPoint(t *testing.T) {
	for _, stepMs := range []int64{30 * second, minute, 5 * minute} {
		points := generateDailyWave(stepMs, hour)
		slots := record(t, points).read(t)
		if len(slots) != len(points) {
			t.Fatalf("%d points became %d slots", len(points), len(slots))
		}
		for i, s := range slots {
			if s.StartMs != points[i].timeMs || math.Abs(s.Mean-points[i].Observed) > 3 {
				t.Errorf("%+v became %+v", points[i], s)
			}
		}
	}
}

func TestJitterLeavesNoGapsButAMissedPointDoes(t *testing.T) {
	var points []point
	for i := range int64(100) {
		if i != 70 {
			points = append(points, unscoredPoint(epochMs+i*minute+20-40*(i%2), 1))
		}
	}
	if gapCount := countGaps(record(t, points).read(t)); gapCount != 1 {
		t.Errorf("%d gaps, expected 1", gapCount)
	}
}

func TestFlatSeriesIsExactAndSmall(t *testing.T) {
	for _, level := range []float64{0, 1, 12345, 1 << 34} {
		var points []point
		for at := int64(0); at < 21*day; at += minute {
			points = append(points, scoredPoint(epochMs+at, level, level, 0))
		}
		r := record(t, points)
		for _, s := range r.read(t) {
			if s.Min != level || s.Max != level || s.Expected != level {
				t.Fatalf("%g became %+v", level, s)
			}
		}
		if len(r.archive) > MaxArchiveBytes/2 {
			t.Errorf("%g takes %d bytes", level, len(r.archive))
		}
	}
}

func TestTailIsNotFullBeforeSixtyPoints(t *testing.T) {
	for _, stepMs := range []int64{second, 10 * second, 15 * second, 30 * second, minute, 5 * minute, 15 * minute, hour} {
		var r recorder
		for _, p := range generateDailyWave(stepMs, 1000*stepMs) {
			if r.decoded.IsFull(p.timeMs) && r.decoded.unflushedCount < 60 {
				t.Fatalf("at a step of %d ms, full after %d points", stepMs, r.decoded.unflushedCount)
			}
			r.add(t, p)
		}
	}
}

func TestBackfillLeavesNoGap(t *testing.T) {
	points := generateDailyWave(minute, 3*day)
	for _, livePoints := range []int{0, 1, 45, 600} {
		live := record(t, points[len(points)-livePoints:])
		live.backfill(t, record(t, points[:len(points)-livePoints/2]))
		endMs := int64(epochMs)
		for _, s := range live.read(t) {
			if s.StartMs != endMs {
				t.Fatalf("with %d live points, %+v does not start at %d", livePoints, s, endMs)
			}
			endMs += s.WidthMs
		}
		if endMs != epochMs+3*day {
			t.Errorf("with %d live points, the history ends at %d", livePoints, endMs)
		}
	}
}

func TestSecondFlushClearsCorruptTail(t *testing.T) {
	r := record(t, generateDailyWave(minute, 90*minute))
	var tail Tail
	if err := tail.Decode(r.tail[:len(r.tail)-1]); err != nil {
		t.Fatal(err)
	}
	if _, err := r.flusher.Flush(nil, r.archive, &tail); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("flush: %v", err)
	}
	archive, _ := r.flusher.Flush(nil, nil, &tail)
	if slots, err := Read(archive, &tail); err != nil || len(slots) != 1 {
		t.Errorf("read %v, %v", slots, err)
	}
}

func TestRecordingDoesNotAllocate(t *testing.T) {
	points := generateDailyWave(minute, 20*day)
	r := record(t, points[:15*24*60])
	points = points[15*24*60:]
	if n := testing.AllocsPerRun(100, func() { r.add(t, points[:60]...); points = points[60:] }); n != 0 {
		t.Errorf("%v allocations an hour", n)
	}
}

// If this fails, stored histories have changed their meaning: change the version and docs/format-history.md too.
func TestGoldenBytes(t *testing.T) {
	const (
		tail    = "0244010602014026e0769b01044059c059c059c0590057005b000fc4b8dbe00122423a0d54ba824c01774241318402"
		archive = "02000d84b8dbe001632c64022205430ec2a0504001"
	)
	spike := scoredPoint(epochMs+4*minute, 4000, 100, 8)
	spike.Alert = true
	r := &recorder{flushMs: 5 * minute, flushedMs: epochMs}
	r.add(t, unscoredPoint(epochMs, 100), unscoredPoint(epochMs+minute, 102.5), scoredPoint(epochMs+3*minute, 97, 101, 8), spike,
		scoredPoint(epochMs+5*minute, 99, 100, 8), scoredPoint(epochMs+6*minute, 103, 100, 8))
	if got := hex.EncodeToString(r.tail); got != tail {
		t.Errorf("tail is %s", got)
	}
	if got := hex.EncodeToString(r.archive); got != archive {
		t.Errorf("archive is %s", got)
	}
	var got []string
	for _, s := range r.read(t) {
		got = append(got, fmt.Sprint((s.StartMs-epochMs)/minute, s.Mean, s.Band, s.Anomaly, s.Alert))
	}
	expected := []string{
		"0 100 {NaN NaN NaN} false false", "1 102.5 {NaN NaN NaN} false false", "3 97 {101 93 109} false false",
		"4 4000 {100 92 108} true true", "5 99 {100 92 108} false false", "6 103 {100 92 108} false false",
	}
	if !slices.Equal(got, expected) {
		t.Errorf("read %q", got)
	}
}
