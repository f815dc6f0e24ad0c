package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func readFields(t *testing.T, s kv.Store, key string) []kv.Field {
	scans := []kv.Scan{{Key: key}}
	requireNoError(t, s.Scan(t.Context(), scans))
	return scans[0].Fields
}

// corruptField rewrites one of cpu's fields.
func corruptField(t *testing.T, s kv.Store, letter string, change func([]byte) []byte) {
	name := map[string]string{"h": "h" + engine.FormatID(cpu), "c": "c\x03cpu"}[letter]
	value, err := kv.Get(t.Context(), s, "series:web-1", name)
	requireNoError(t, err)
	requireNoError(t, kv.Put(t.Context(), s, "series:web-1", 0, kv.Field{Name: name, Value: change(bytes.Clone(value))}))
}

func TestCorruptionAffectsOnlyItsSeries(t *testing.T) {
	faults := map[string]func([]byte) []byte{
		"a flipped bit":        func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
		"truncated":            func(b []byte) []byte { return b[:len(b)/2] },
		"shorter than a token": func(b []byte) []byte { return b[:3] },
	}
	other, values := series.Key{Resource: "web-1", Metric: "memory"}, testenv.Shape(5, 1500)
	for _, letter := range []string{"h", "c"} {
		for name, fault := range faults {
			t.Run(letter+" "+name, func(t *testing.T) {
				s := newStore(t)
				p := newPod(s)
				p.evaluatePoints(t, slices.Concat(newPoints(cpu, 0, values[:500]), newPoints(other, 0, values[:500]))...)
				corruptField(t, s, letter, fault)
				verdicts := p.evaluatePoints(t, slices.Concat(newPoints(cpu, 500, values[500:]), newPoints(other, 500, values[500:]))...)
				expectEqualVerdicts(t, evaluateInMemory(newPoints(other, 0, values))[500:], verdicts[1000:])
				if relearns := verdicts[0].Status == series.StatusLearning; relearns != (letter == "h") || verdicts[999].Status != series.StatusScored {
					t.Errorf("statuses go from %v to %v", verdicts[0].Status, verdicts[999].Status)
				}
				if got := p.sumCounter(t, "anomalyd_corrupt_records_total"); got != 1 {
					t.Errorf("counted %v corrupt records", got)
				}
			})
		}
	}
}

func TestNewerFormatIsLeftUntouched(t *testing.T) {
	s := newStore(t)
	p := newPod(s)
	p.evaluatePoints(t, point(cpu, 0, 1))
	corruptField(t, s, "h", func(b []byte) []byte { b[kv.TokenBytes]++; return b })
	before := readFields(t, s, "series:web-1")
	if v := p.evaluatePoints(t, point(cpu, 1, 1))[0]; v.Status != series.StatusRefused || v.Reason != seriesstore.ReasonNewerFormat {
		t.Errorf("got %v: %s", v.Status, v.Reason)
	}
	if err := p.Delete(t.Context(), cpu); !errors.Is(err, engine.ErrRefused) {
		t.Errorf("delete: %v", err)
	}
	_, err := seriesstore.New(s, seriesstore.Limits{TTL: time.Nanosecond}).RunSweep(t.Context(), func() error { return nil })
	requireNoError(t, err)
	if diff := cmp.Diff(before, readFields(t, s, "series:web-1")); diff != "" {
		t.Error(diff)
	}
}

func TestCapsRefuseNewSeriesAndKeepOldOnes(t *testing.T) {
	p := newLimitedPod(newStore(t), seriesstore.Limits{TTL: time.Hour, MaxSeriesPerResource: 1100, MaxSeries: 1150})
	for minute := range 2 {
		verdicts := p.evaluatePoints(t, newPointPerSeries("big", 0, 1300, minute)...)
		if countStatus(verdicts[:1100], series.StatusLearning) != 1100 || countStatus(verdicts, series.StatusRefused) != 200 || verdicts[1299].Reason != seriesstore.ReasonResourceFull {
			t.Fatalf("minute %d: %d refused, the last as %q", minute, countStatus(verdicts, series.StatusRefused), verdicts[1299].Reason)
		}
	}
	verdicts := p.evaluatePoints(t, newPointPerSeries("small", 0, 60, 0)...)
	if countStatus(verdicts, series.StatusRefused) != 10 || verdicts[59].Reason != seriesstore.ReasonFleetFull {
		t.Errorf("%d refused, the last as %q", countStatus(verdicts, series.StatusRefused), verdicts[59].Reason)
	}
	if got := p.sumCounter(t, "anomalyd_points_not_taken_total"); got != 410 {
		t.Errorf("counted %v refusals", got)
	}
}

func TestLargeResourceIsSpreadAndSurvivesLosingAKey(t *testing.T) {
	s := newStore(t)
	p := newPod(s)
	const count = 6000
	p.evaluatePoints(t, newPointPerSeries("GET /users/{id}", 0, count, 0)...)
	var homeKey string
	requireNoError(t, s.Keys(t.Context(), func(key string, _ time.Duration) error {
		if fields := len(readFields(t, s, key)); fields > 2100 || strings.Contains(key, "{") {
			return fmt.Errorf("%s has %d fields", key, fields)
		}
		if strings.HasPrefix(key, "series:") {
			homeKey = key
		}
		return nil
	}))
	evicted := readFields(t, s, homeKey)
	for i := range evicted {
		evicted[i].Value = nil
	}
	requireNoError(t, kv.Put(t.Context(), s, homeKey, 0, evicted...))
	if kept := countStatus(p.evaluatePoints(t, newPointPerSeries("GET /users/{id}", 0, count, 0)...), series.StatusDuplicate); kept != count-(len(evicted)-1)/2 {
		t.Errorf("%d series were kept, and the key held %d of %d", kept, (len(evicted)-1)/2, count)
	}
	p.evaluatePoints(t, newPointPerSeries("GET /users/{id}", 0, count, 1)...)
	if listed := len(p.listAllSeries(t, "GET /users/{id}", "", 1000)); listed != count {
		t.Errorf("%d series are listed", listed)
	}
}

func TestExpiredSeriesAndResourcesAreRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.UnixMilli(mondayMs).Add(time.Hour)))
		s := newStore(t)
		p := newLimitedPod(s, seriesstore.Limits{TTL: time.Hour, MaxSeriesPerResource: 2000, MaxSeries: 2000})
		go p.RunSweeps(t.Context())
		p.evaluatePoints(t, slices.Concat(newPointPerSeries("host", 0, 1200, 0), newPointPerSeries("gone", 0, 1, 0))...)
		for minute := range 3 {
			time.Sleep(21 * time.Minute)
			p.evaluatePoints(t, newPointPerSeries("host", 1195, 1205, 1+minute)...)
		}
		time.Sleep(time.Minute)
		if counts := p.GetCounts(); counts.Series != 10 || counts.Learning != 10 || counts.Resources != 1 {
			t.Errorf("sweep: %+v", counts)
		}
		if names := p.listAllSeries(t, "", "", 100); len(names) != 10 {
			t.Errorf("listed: %v", names)
		}
		if names, _, err := p.ListResources(t.Context(), "", engine.Page{}); !slices.Equal(names, []string{"host"}) {
			t.Errorf("resources: %v, %v", names, err)
		}
		fields := 0
		requireNoError(t, s.Keys(t.Context(), func(key string, _ time.Duration) error {
			if strings.HasSuffix(key, ":host") {
				fields += len(readFields(t, s, key))
			}
			return nil
		}))
		if fields != 10*2+1 {
			t.Errorf("%d fields are kept for 10 series and a seal", fields)
		}
		if refused := countStatus(p.evaluatePoints(t, newPointPerSeries("new", 0, 1990, 0)...), series.StatusRefused); refused != 0 {
			t.Errorf("%d series were refused for ones that are gone", refused)
		}
	})
}

func TestListingsPageAndSearch(t *testing.T) {
	p := newPod(newStore(t))
	var expected, resources []string
	for i := range 30 {
		resources = append(resources, fmt.Sprintf("Web-%02d", i))
		points := newPointPerSeries(resources[i], 0, 1+i%4, 0)
		p.evaluatePoints(t, points...)
		for _, point := range points {
			expected = append(expected, point.Key.String())
		}
	}
	for _, size := range []int{1, 7, 1000} {
		if diff := cmp.Diff(expected, p.listAllSeries(t, "", "", size)); diff != "" {
			t.Errorf("pages of %d: %s", size, diff)
		}
	}
	if diff := cmp.Diff([]string{"Web-23 m00003", "Web-27 m00003"}, p.listAllSeries(t, "", "M00003  web-2", 1)); diff != "" {
		t.Error(diff)
	}
	if names := p.listAllSeries(t, "unknown", "", 10); names != nil {
		t.Errorf("an unknown resource has %v", names)
	}
	p.evaluatePoints(t, newPoints(series.Key{Resource: "Web-01", Metric: "m00000"}, 1, testenv.Shape(0, 200))...)
	learning, _, err := p.ListSeries(t.Context(), engine.Search{Resource: "Web-01", State: "learning"}, engine.Page{})
	if len(learning) != 1 || learning[0].Key.Metric != "m00001" {
		t.Errorf("learning: %+v, %v", learning, err)
	}
	var found []string
	for page, more := (engine.Page{Size: 3}), true; more; more = page.Token != "" {
		names, next, err := p.ListResources(t.Context(), "wEB-1", page)
		requireNoError(t, err)
		found, page.Token = append(found, names...), next
	}
	if diff := cmp.Diff(resources[10:20], found); diff != "" {
		t.Error(diff)
	}
	for _, page := range []engine.Page{{Token: "nonsense"}, {Size: 1001}} {
		if _, _, err := p.ListSeries(t.Context(), engine.Search{}, page); !errors.Is(err, engine.ErrInvalid) {
			t.Errorf("%+v: %v", page, err)
		}
	}
}

func TestDeleteRemovesOneSeries(t *testing.T) {
	p := newPod(newStore(t))
	labelled := series.Key{Resource: "web-1", Metric: "cpu", Labels: series.LabelsFromMap(map[string]string{"mode": "idle"})}
	p.evaluatePoints(t, point(cpu, 5, 1), point(labelled, 5, 1))
	key, err := p.FindKey(t.Context(), "web-1", engine.FormatID(labelled))
	requireNoError(t, err)
	requireNoError(t, p.Delete(t.Context(), key))
	if err := p.Delete(t.Context(), labelled); !errors.Is(err, engine.ErrNotFound) {
		t.Errorf("second delete: %v", err)
	}
	if verdicts := p.evaluatePoints(t, point(cpu, 0, 1), point(labelled, 0, 1)); verdicts[0].Status != series.StatusLate || verdicts[1].Status != series.StatusLearning {
		t.Errorf("got %v and %v", verdicts[0].Status, verdicts[1].Status)
	}
}

// scanCounter counts the scans of keys that hold series.
type scanCounter struct {
	kv.Store
	scans int
}

func (c *scanCounter) Scan(ctx context.Context, scans []kv.Scan) error {
	for _, scan := range scans {
		if strings.HasPrefix(scan.Key, "series:") {
			c.scans++
		}
	}
	return c.Store.Scan(ctx, scans)
}

func TestSearchOpensOnlyTheKeysThatCanMatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.UnixMilli(mondayMs).Add(time.Hour)))
		s := &scanCounter{Store: newStore(t)}
		p := newPod(s)
		for i := range 300 {
			p.evaluatePoints(t, newPointPerSeries(fmt.Sprint("host-", i), 0, 3, 0)...)
		}
		rare := series.Key{Resource: "host-7", Metric: "Disk", Labels: series.LabelsFromMap(map[string]string{"path": `C:\Über uns`, "vendor": "a,b"})}
		p.evaluatePoints(t, point(rare, 0, 1))
		for _, stage := range []string{"as written", "after a sweep"} {
			for _, query := range []string{"disk", `DISK{path="c:`, "über host", `vendor="a,b"}`, `uns",ven`, `disk c:\\über`} {
				s.scans = 0
				if names := p.listAllSeries(t, "", query, 10); !slices.Equal(names, []string{rare.String()}) || s.scans != 1 {
					t.Errorf("%s, %s found %v in %d keys", stage, query, names, s.scans)
				}
			}
			time.Sleep(2 * time.Minute)
			_, err := seriesstore.New(s, seriesstore.DefaultLimits()).RunSweep(t.Context(), func() error { return nil })
			requireNoError(t, err)
		}
		requireNoError(t, s.Keys(t.Context(), func(key string, _ time.Duration) error {
			if fields := len(readFields(t, s, key)); strings.HasPrefix(key, "index:") && fields != 1 {
				return fmt.Errorf("%s still has %d digests", key, fields)
			}
			return nil
		}))
	})
}

func TestExportOlderThanTTLIsRestored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.UnixMilli(mondayMs).Add(time.Hour)))
		limits, from, to := seriesstore.Limits{TTL: time.Hour, MaxSeriesPerResource: 2000, MaxSeries: 2000}, newStore(t), newStore(t)
		points := newPointPerSeries("50% {of} web:1", 0, 1100, 0)
		newLimitedPod(from, limits).evaluatePoints(t, points...)
		var backup bytes.Buffer
		_, err := seriesstore.Export(t.Context(), from, &backup)
		requireNoError(t, err)
		time.Sleep(3 * time.Hour)
		_, err = seriesstore.Import(t.Context(), &backup, to, false)
		requireNoError(t, err)
		p := newLimitedPod(to, limits)
		if listed, kept := len(p.listAllSeries(t, "", "m0", 1000)), countStatus(p.evaluatePoints(t, points...), series.StatusDuplicate); listed != len(points) || kept != len(points) {
			t.Errorf("%d series are listed and %d kept, of %d", listed, kept, len(points))
		}
	})
}
