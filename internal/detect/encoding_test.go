package detect

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// storedState evaluates as the engine does: from bytes, in a Series that last held something else.
type storedState struct {
	hot, cold       []byte
	coldAccessCount int
}

func (st *storedState) evaluate(s *Series, batch []series.Sample, rules []*series.Rule) ([]series.Verdict, error) {
	loaded := st.hot == nil
	if loaded {
		s.Reset()
	} else if err := s.DecodeHot(st.hot); err != nil {
		return nil, err
	}
	verdicts := make([]series.Verdict, len(batch))
	for i := range batch {
		if !loaded && s.NeedsCold(&batch[i], rules[i]) {
			if err := s.DecodeCold(st.cold); err != nil {
				return nil, err
			}
			loaded = true
			st.coldAccessCount++
		}
		s.EvaluatePoint(&batch[i], rules[i], &verdicts[i])
	}
	if s.IsColdChanged() {
		if !loaded {
			return nil, errors.New("the cold part changed without being needed")
		}
		st.cold = s.AppendCold(st.cold[:0])
	}
	st.hot = s.AppendHot(st.hot[:0])
	return verdicts, nil
}

// drawAllSeasons has every season, and so the largest state.
func (g *generator) drawAllSeasons() signal {
	return g.drawWeekly().plus(newJob(hour, 0, 5*minute, 30))
}

// drawStream draws a series with gaps, resends, incidents, odd values and changes of rule and source.
func drawStream(t *rapid.T) (samples []series.Sample, rules []*series.Rule) {
	g := newGenerator(rapid.Uint64().Draw(t, "noise"))
	berlin, _ := time.LoadLocation("Europe/Berlin")
	now := 3*week + 3*day // the clocks change in three days
	for range rapid.IntRange(1, 6).Draw(t, "spells") {
		s := rapid.SampledFrom([]signal{g.drawAllSeasons(), g.drawFlat(), g.drawPoisson(0.1), constant(7), accumulate(g.drawFlat()), g.drawAutoregressive(1, 5)}).Draw(t, "signal")
		scale := rapid.SampledFrom([]float64{1, 1, 1, 3, -1, 1e-250, 1e290}).Draw(t, "scale")
		step := rapid.SampledFrom([]float64{0.001, 15, minute, 7 * minute, hour, 2 * day}).Draw(t, "step")
		template := series.Sample{
			Kind:        rapid.SampledFrom([]series.Kind{series.KindGauge, series.KindGauge, series.KindCounter, series.KindLikelyCounter, series.KindMean}).Draw(t, "kind"),
			Source:      rapid.Uint32Range(0, 1).Draw(t, "source"),
			Maintenance: rapid.SampledFrom([]series.Maintenance{0, 0, 0, series.NoAlert, series.NoLearn}).Draw(t, "maintenance"),
		}
		rule := series.DefaultRule()
		rule.Zone = rapid.SampledFrom([]*time.Location{time.UTC, berlin}).Draw(t, "zone")
		rule.Direction = series.Direction(rapid.IntRange(0, 2).Draw(t, "direction"))
		rule.Threshold.Max = rapid.SampledFrom([]float64{math.Inf(1), 120}).Draw(t, "threshold")
		now += rapid.SampledFrom([]float64{0, -hour, 5 * hour, 30 * day}).Draw(t, "gap")
		for i := range rapid.IntRange(1, 1200).Draw(t, "points") {
			sample := template
			sample.TimeMs, sample.Value, sample.Count = mondayMs+int64(now*1000), scale*s(now), float64(i/2)
			switch g.IntN(200) {
			case 0:
				sample.Value *= 40
			case 1:
				sample.Value = math.Copysign(math.MaxFloat64, g.NormFloat64())
			case 2:
				now -= step
			}
			samples, rules, now = append(samples, sample), append(rules, &rule), now+step
		}
	}
	return samples, rules
}

func TestVerdictsDoNotDependOnBatches(t *testing.T) {
	scratch, other := new(Series), newGenerator(1)
	previousSeries := other.run(other.drawAllSeasons(), 2*week, 5*minute).series
	otherHot, otherCold := previousSeries.AppendHot(nil), previousSeries.AppendCold(nil)
	rapid.Check(t, func(t *rapid.T) {
		samples, rules := drawStream(t)
		st, longest := storedState{}, rapid.SampledFrom([]int{1, 7, 300}).Draw(t, "batch")
		var kept Series
		kept.Reset()
		for from := 0; from < len(samples); {
			to := min(from+1+other.IntN(longest), len(samples))
			if err := errors.Join(scratch.DecodeHot(otherHot), scratch.DecodeCold(otherCold)); err != nil {
				t.Fatal(err)
			}
			verdicts, err := st.evaluate(scratch, samples[from:to], rules[from:to])
			if err != nil {
				t.Fatalf("point %d: %v", from, err)
			}
			for _, got := range verdicts {
				var expected series.Verdict
				kept.EvaluatePoint(&samples[from], rules[from], &expected)
				if got != expected && fmt.Sprint(got) != fmt.Sprint(expected) || findInvariantViolation(&expected) != "" {
					t.Fatalf("point %d: %s\nfrom bytes %+v\nin memory  %+v", from, findInvariantViolation(&expected), got, expected)
				}
				from++
			}
		}
		if !bytes.Equal(st.hot, kept.AppendHot(nil)) || !bytes.Equal(st.cold, kept.AppendCold(nil)) {
			t.Fatal("the final states differ")
		}
	})
}

func TestStateSizeIsBounded(t *testing.T) {
	source := rand.NewPCG(1, 1)
	g := newGenerator(1)
	g.Rand = rand.New(source)
	rough := g.drawAllSeasons().plus(newWave(day/7, 4e3)).plus(func(t float64) float64 { return 300 * math.Sin(math.Floor(math.Mod(t, day)/300)*1e3) })
	for name, s := range map[string]signal{"constant": constant(1), "steady": g.drawFlat(), "busy": g.drawAllSeasons(), "rough": rough, "wild": g.drawNoise(2).transformRange(0, forever, math.Exp)} {
		source.Seed(1, 1)
		st, scratch, largest, points := storedState{}, new(Series), 0, 0
		for at := 0.0; at < 16*day; at += minute {
			sample := series.Sample{TimeMs: mondayMs + int64(at*1000), Value: s(at), Kind: series.KindGauge}
			if _, err := st.evaluate(scratch, []series.Sample{sample}, []*series.Rule{&g.rule}); err != nil {
				t.Fatal(err)
			}
			largest, points = max(largest, len(st.cold)), points+1
		}
		t.Logf("%s: hot %d bytes; cold %d, and %d at most; touched once in %.1f points", name, len(st.hot), len(st.cold), largest, float64(points)/float64(st.coldAccessCount))
		if len(st.hot) > 270 || largest > 1600 || st.coldAccessCount > points/map[bool]int{true: 20, false: 80}[name == "busy"] {
			t.Errorf("%s is over budget", name)
		}
	}
}

func TestSeriesCreatedTogetherSpreadTheirColdAccesses(t *testing.T) {
	g, coldAccessCount := newGenerator(1), map[float64]int{}
	const count = 600
	for range count {
		r, s := g.newReplay(), g.drawFlat()
		for at := 0.0; at < 4*hour; at += minute {
			if at > 45*minute && r.series.NeedsCold(&series.Sample{TimeMs: mondayMs + int64(at*1000), Kind: series.KindGauge}, &g.rule) {
				coldAccessCount[at]++
			}
			r.send(s, at, at+1, 1)
		}
	}
	for at, n := range coldAccessCount {
		if n > count/5 {
			t.Errorf("%d of %d series at %s", n, count, formatTime(at))
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector, which runs with -short, empties pools")
	}
	g := newGenerator(1)
	g.rule.Zone, _ = time.LoadLocation("Europe/Berlin")
	load, at := g.drawAllSeasons(), 3*week
	s := g.run(load, at, 5*minute).series
	hot, cold := s.AppendHot(nil), s.AppendCold(make([]byte, 0, 4096))
	var v series.Verdict
	allocations := testing.AllocsPerRun(300, func() {
		_, _ = s.DecodeHot(hot), s.DecodeCold(cold)
		for range 100 {
			s.EvaluatePoint(&series.Sample{TimeMs: mondayMs + int64(at*1000), Value: load(at), Kind: series.KindGauge}, &g.rule, &v)
			at += 5 * minute
		}
		hot, cold = s.AppendHot(hot[:0]), s.AppendCold(cold[:0])
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// The golden files were written by this version. If they stop decoding to the same
// model, the stored format has changed, and its version must go up.
func TestStoredFormatIsStable(t *testing.T) {
	if *update {
		g := newGenerator(1)
		s := g.run(g.drawAllSeasons().transformRange(3*week-10*minute, hour, add(500)), 3*week, 5*minute).series
		view, _ := json.Marshal(s.Describe())
		for name, content := range map[string][]byte{"hot.bin": s.AppendHot(nil), "cold.bin": s.AppendCold(nil), "view.json": view} {
			if err := os.WriteFile("testdata/"+name, content, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	var s Series
	hot, cold := readGoldenFile(t, "hot.bin"), readGoldenFile(t, "cold.bin")
	if err := errors.Join(s.DecodeHot(hot), s.DecodeCold(cold)); err != nil {
		t.Fatal(err)
	}
	if view, _ := json.Marshal(s.Describe()); !bytes.Equal(view, readGoldenFile(t, "view.json")) {
		t.Errorf("decoded as %s", view)
	}
	if !bytes.Equal(s.AppendHot(nil), hot) {
		t.Error("the hot part does not encode as it was")
	}
	if _, _, v := s.GetLastPoint(); !v.Alert || v.Reason != ReasonSpike || !slices.Equal(v.Periods.Seconds(), []uint32{hour, day, week}) {
		t.Errorf("last verdict is %+v", v)
	}
}

func readGoldenFile(t testing.TB, name string) []byte {
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestDecodersDistinguishCorruptionFromNewerFormats(t *testing.T) {
	var s Series
	for name, decode := range map[string]func([]byte) error{"hot.bin": s.DecodeHot, "cold.bin": s.DecodeCold} {
		whole := readGoldenFile(t, name)
		for length := range len(whole) {
			if err := decode(whole[:length]); !errors.Is(err, ErrCorrupt) {
				t.Fatalf("%s cut to %d bytes: %v", name, length, err)
			}
		}
		whole[2]++ // the first section's version
		if err := decode(whole); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s of a later version: %v", name, err)
		}
	}
}

func FuzzDecodedStateIsSafe(f *testing.F) {
	hot, cold := readGoldenFile(f, "hot.bin"), readGoldenFile(f, "cold.bin")
	f.Add(hot, cold)
	f.Add(readGoldenFile(f, "v1/hot.bin"), readGoldenFile(f, "v1/cold.bin"))
	// Damage in each field, as the fuzzer is slow to find the places that matter in a fixed layout.
	for i := 3; i < len(hot); i += 4 {
		for _, fill := range []byte{0, 0x7f, 0xff} {
			hot, cold := slices.Clone(hot), slices.Clone(cold)
			copy(hot[i:], []byte{fill, fill, 0xff & -fill, fill})
			f.Add(hot, readGoldenFile(f, "cold.bin"))
			copy(cold[i:], []byte{fill, fill, 0xff & -fill, fill})
			f.Add(readGoldenFile(f, "hot.bin"), cold)
		}
	}
	f.Fuzz(func(t *testing.T, hot, cold []byte) {
		g := newGenerator(1)
		r := g.newReplay()
		if r.series.DecodeHot(hot) != nil {
			return
		}
		if r.series.DecodeCold(cold) != nil {
			r.series.ResetCold()
		}
		lastMs, _, last := r.series.GetLastPoint()
		if _, err := json.Marshal(r.series.Describe()); err != nil || last.Status == series.StatusScored && math.IsNaN(last.Score) {
			t.Fatalf("%v, %+v", err, last)
		}
		for _, band := range r.series.Forecast(&g.rule, []int64{mondayMs}) {
			g.expect(band.Upper-band.Lower < math.Inf(1), "forecast is %v", band)
		}
		from := float64(min(lastMs, 2*mondayMs)-mondayMs)/1000 + minute
		r.send(g.drawFlat(), from, from+30*hour, 5*minute)
		if len(g.failures) > 0 {
			t.Fatal(g.failures)
		}
	})
}
