package history

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// drawPoints makes a series of any step and size, with gaps, jitter, spikes, level shifts and unscored segments.
func drawPoints(t *rapid.T) []point {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	steps := rapid.SampledFrom([]int64{1, second, 10 * second, 15 * second, minute, 2 * minute, 5 * minute, hour, day, 30 * day})
	sizes := rapid.SampledFrom([]float64{0, 5e-324, 1e-200, 1e-6, 1, -3, 1e3, 1e12, -1e200, math.MaxFloat64})
	timeMs := rapid.Int64Range(0, epochMs).Draw(t, "start")
	var points []point
	for range rapid.IntRange(1, 5).Draw(t, "segments") {
		stepMs, level, noise := steps.Draw(t, "step"), sizes.Draw(t, "level"), math.Abs(sizes.Draw(t, "noise"))
		spike, learning := sizes.Draw(t, "spike"), rapid.Bool().Draw(t, "learning")
		timeMs += steps.Draw(t, "gap")
		for range rapid.IntRange(1, 700).Draw(t, "points") {
			timeMs += stepMs + random.Int64N(stepMs/20+1)
			x := clampFinite(level + noise*(random.Float64()-0.5))
			if random.IntN(100) == 0 {
				x = spike
			}
			p := scoredPoint(timeMs, x, level, noise)
			p.Alert = p.Anomaly && random.IntN(2) == 0
			if learning {
				p = unscoredPoint(timeMs, x)
			}
			points = append(points, p)
		}
	}
	return points
}

func TestSlotsAggregateExactlyTheirPoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := drawPoints(t)
		r := &recorder{flushMs: rapid.SampledFrom([]int64{0, 1, hour}).Draw(t, "flush")}
		r.add(t, points...)
		if len(r.archive) > MaxArchiveBytes || len(r.tail) > MaxTailBytes {
			t.Fatalf("archive has %d bytes and tail %d", len(r.archive), len(r.tail))
		}
		slots := r.read(t)
		// The first slot may be wider than those that the archive has forgotten, and so lack their points.
		points = slices.DeleteFunc(points, func(p point) bool { return p.timeMs < slots[0].StartMs+slots[0].WidthMs })
		for _, s := range slots[1:] {
			n := 0
			for n < len(points) && points[n].timeMs < s.StartMs+s.WidthMs {
				n++
			}
			if n == 0 || points[0].timeMs < s.StartMs {
				t.Fatalf("slot %+v is empty, or a point lies before it", s)
			}
			checkSlot(t, s, points[:n])
			points = points[n:]
		}
		if len(points) > 0 {
			t.Fatalf("%d points lie after the last slot", len(points))
		}
	})
}

func checkSlot(t fatalReporter, s Slot, points []point) {
	anomaly := slices.ContainsFunc(points, func(p point) bool { return p.Anomaly })
	alert := slices.ContainsFunc(points, func(p point) bool { return p.Alert })
	banded := slices.ContainsFunc(points, func(p point) bool { return !math.IsNaN(p.Expected) })
	if s.Anomaly != anomaly || s.Alert != alert || math.IsNaN(s.Expected) == banded {
		t.Fatalf("slot %+v, expected anomaly %v, alert %v, band %v", s, anomaly, alert, banded)
	}
	if !(s.Min <= s.Mean && s.Mean <= s.Max) || math.IsInf(s.Min, 0) || math.IsInf(s.Max, 0) {
		t.Fatalf("slot %+v has impossible values", s)
	}
	if outside := s.Max > s.Upper || s.Min < s.Lower; outside != anomaly {
		t.Fatalf("slot %+v: outside its band is %v", s, outside)
	}
}

func TestBytesAreIndependentOfBatching(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := drawPoints(t)
		var (
			tail    Tail
			flusher Flusher
			archive []byte
			err     error
		)
		for _, p := range points {
			if tail.IsFull(p.timeMs) {
				if archive, err = flusher.Flush(nil, archive, &tail); err != nil {
					t.Fatal(err)
				}
			}
			tail.Add(p.timeMs, &p.Verdict)
		}
		var stored recorder
		stored.add(t, points...)
		if !bytes.Equal(tail.Append(nil), stored.tail) || !bytes.Equal(archive, stored.archive) {
			t.Fatal("a tail kept in memory ended up unlike one stored after each point")
		}
	})
}

func TestBackfillKeepsLiveHistoryAndIsIdempotent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := drawPoints(t)
		imported := record(t, points[:rapid.IntRange(0, len(points)).Draw(t, "imported")])
		live := record(t, points[rapid.IntRange(0, len(points)-1).Draw(t, "live"):])
		live.backfill(t, imported)
		once := slices.Concat(live.tail, live.archive)
		live.backfill(t, imported)
		if twice := slices.Concat(live.tail, live.archive); !bytes.Equal(once, twice) || len(live.archive) > MaxArchiveBytes {
			t.Fatalf("once: %x\ntwice: %x", once, twice)
		}
		slots := live.read(t)
		if last, newestMs := slots[len(slots)-1], points[len(points)-1].timeMs; newestMs < last.StartMs || newestMs >= last.StartMs+last.WidthMs {
			t.Fatalf("the newest point, at %d, is not in the last slot %+v", newestMs, last)
		}
	})
}

func TestGridKeepsOrderAndIsStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := grid{rapid.IntRange(minExponent, maxExponent).Draw(t, "exponent"), rapid.IntRange(minMantissa, maxMantissa).Draw(t, "mantissa")}
		a, b := rapid.Float64().Draw(t, "a"), rapid.Float64().Draw(t, "b")
		if g.code(min(a, b)) > g.code(max(a, b)) {
			t.Fatal("order is lost")
		}
		rounded := g.value(g.code(a))
		if step := max(powerOfTwo(g.exponent), math.Abs(a)*powerOfTwo(-g.mantissa)); math.Abs(rounded-a) > step/2 {
			t.Fatalf("rounded to %g with a step of %g", rounded, step)
		}
		if again := g.value(g.code(rounded)); again != rounded {
			t.Fatalf("%g moved to %g", rounded, again)
		}
	})
}

func FuzzStoredBytes(f *testing.F) {
	for _, spanMs := range []int64{minute, 3 * hour, 3 * day} {
		r := record(f, generateDailyWave(minute, spanMs))
		f.Add(r.tail, r.archive, epochMs+spanMs)
	}
	f.Fuzz(func(t *testing.T, tailBytes, archive []byte, timeMs int64) {
		check := func(err error) {
			if err != nil && !errors.Is(err, ErrCorrupt) {
				t.Fatal(err)
			}
		}
		var tail Tail
		check(tail.Decode(tailBytes))
		p := scoredPoint(timeMs, 1, 2, 3)
		tail.Add(p.timeMs, &p.Verdict)
		slots, err := Read(archive, &tail)
		check(err)
		for i, s := range slots {
			if s.WidthMs <= 0 || i > 0 && s.StartMs < slots[i-1].StartMs+slots[i-1].WidthMs || !(s.Min <= s.Max) {
				t.Fatalf("slot %d is %+v", i, s)
			}
		}
		flushed, err := new(Flusher).Flush(nil, archive, &tail)
		check(err)
		if len(flushed) > MaxArchiveBytes {
			t.Fatalf("archive of %d bytes", len(flushed))
		}
		_, err = new(Flusher).Backfill(nil, flushed, &tail, archive, new(Tail))
		check(err)
	})
}
