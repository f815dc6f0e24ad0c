package rules

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

const nowMs = 1_800_000_000_000

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newSpec makes a rule for a metric from settings such as "min=0".
func newSpec(metric string, settings ...string) Spec {
	s := Spec{Name: metric, Match: must(NewMatcher("", metric, nil))}
	for _, setting := range settings {
		name, text, _ := strings.Cut(setting, "=")
		s.Settings = append(s.Settings, must(ParseSetting(name, text)))
	}
	return s
}

func newPoint(metric string, labels map[string]string) series.Point {
	return series.Point{Key: series.Key{Resource: "web-1", Metric: metric, Labels: series.LabelsFromMap(labels)}, Sample: series.Sample{TimeMs: nowMs, Value: 1}}
}

func TestMatcher(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		expected      bool
	}{
		{"", "anything", true}, {"web-?", "web-1", true}, {"web-?", "web-12", false}, {"{db,web}-*", "web-1", true},
		{"a*a", "a", false}, {"a*a", "aa", true}, {"*", "a/b", true}, {"web-[1-3]", "web-2", true}, {"Web", "web", false},
		{"[::1]:9100", "[::1]:9100", true}, {"[::1]:*", "[::1]:9100", true},
		{`C:\\ \[a\]\*\{x\}`, `C:\ [a]*{x}`, true}, {`a\*`, "ab", false}, {`\[::1\]:1`, "[::1]:1", true},
	} {
		set := New([]Spec{{Name: "rule", Match: must(NewMatcher(c.pattern, "", nil)), Settings: newSpec("", "min=0").Settings}}, nil)
		if actual := set.GetRule(series.Key{Resource: c.text, Metric: "m"}).Name == "rule"; actual != c.expected {
			t.Errorf("%q on %q: %t", c.pattern, c.text, actual)
		}
	}
	absent := must(NewMatcher("", "", map[string]string{"pod": ""}))
	if !absent.Matches(newPoint("m", nil).Key) || absent.Matches(newPoint("m", map[string]string{"pod": "a"}).Key) {
		t.Error("an empty label pattern must match exactly the series without the label")
	}
	if _, err := NewMatcher("{a,b", "", nil); err == nil {
		t.Error("an unclosed brace was accepted")
	}
}

func TestIndexAgreesWithTryingEachPattern(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOfN(rapid.StringMatching(`(node_memory_pages_in_)?[abA*?]{1,4}`), 1, 150).Draw(t, "patterns")
		metric := rapid.StringMatching(`(node_memory_pages_in_)?[abA]{1,5}`).Draw(t, "metric")
		var specs []Spec
		var expected []string
		for _, pattern := range patterns {
			specs = append(specs, newSpec(pattern, "min=0"))
			if must(path.Match(pattern, metric)) {
				expected = append(expected, pattern)
			}
		}
		if actual := New(specs, nil).GetRule(newPoint(metric, nil).Key).Name; actual != cmp.Or(strings.Join(expected, " + "), "default") {
			t.Fatalf("actual %v, expected %v", actual, expected)
		}
	})
}

func TestIndexAgreesOnListsAndLabels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns, names := rapid.StringMatching(`[ab*?]{0,3}|\{[ab*?]{0,3}(,[ab*?]{0,3}){1,2}\}`), rapid.StringMatching(`[a-j]`)
		key := newPoint("m", rapid.MapOf(names, rapid.StringMatching(`[ab]{1,3}`)).Draw(t, "labels")).Key
		var x index
		var expected, actual []int
		var matchers []Matcher
		for i, labels := range rapid.SliceOfN(rapid.MapOfN(names, patterns, 1, 2), 1, 100).Draw(t, "matchers") {
			matchers = append(matchers, must(NewMatcher("", "", labels)))
			if x.add(&matchers[i]); matchers[i].Matches(key) {
				expected = append(expected, i)
			}
		}
		for i := range x.findCandidates(&key) {
			if matchers[i].Matches(key) {
				actual = append(actual, i)
			}
		}
		if !slices.Equal(actual, expected) {
			t.Fatalf("actual %v, expected %v", actual, expected)
		}
	})
}

func TestRulesCombineAndTheLaterWins(t *testing.T) {
	general, specific := newSpec("*", "timezone=Europe/Berlin", "sensitivity=2", "min=10", "threshold.above=5"), newSpec("cpu", "sensitivity=3", "max=1", "threshold.above=none")
	general.Settings = append(general.Settings, AlertLabel("team", "ops"), AlertLabel("severity", "low"))
	specific.Settings = append(specific.Settings, AlertLabel("severity", "page"))
	set := New([]Spec{general, specific}, nil)
	actual := set.GetRule(newPoint("cpu", nil).Key)
	if actual.Name != "* + cpu" || actual.Zone.String() != "Europe/Berlin" || actual.Sensitivity != 3 || actual.Threshold.IsSet() ||
		actual.Range != (series.Bounds{Min: math.Inf(-1), Max: 1}) || actual.AlertLabels.String() != `{severity="page",team="ops"}` {
		t.Errorf("actual %+v", actual)
	}
	if other := set.GetRule(newPoint("mem", nil).Key); other.Sensitivity != 2 || other.AlertLabels.Get("severity") != "low" {
		t.Errorf("the specific rule leaked into %+v", other)
	}
}

func TestKeepAndDrop(t *testing.T) {
	newActionSpec := func(metric string, action Action) Spec { s := newSpec(metric); s.Action = action; return s }
	for _, c := range []struct {
		specs    []Spec
		expected map[string]series.Reason
	}{
		{[]Spec{newActionSpec("go_*", Drop), newActionSpec("go_threads", Keep)}, map[string]series.Reason{"go_gc": ReasonDropped, "go_threads": "", "up": ""}},
		{[]Spec{newActionSpec("go_*", Keep), newActionSpec("go_gc", Drop)}, map[string]series.Reason{"go_gc": ReasonDropped, "go_threads": "", "up": ReasonNotKept}},
	} {
		for metric, expected := range c.expected {
			p := newPoint(metric, nil)
			rule, status, reason := New(c.specs, nil).Admit(&p, nowMs, new([]byte))
			if reason != expected || (rule == nil) != (expected != "") || expected != "" && status != series.StatusSkipped {
				t.Errorf("%s: %v %q, expected %q", metric, status, reason, expected)
			}
		}
	}
}

func TestDroppedLabelsBecomeTheSource(t *testing.T) {
	dropSpec := newSpec("*")
	dropSpec.DropLabels = []string{"pod", "uid"}
	set := New([]Spec{dropSpec, {Name: "podless", Match: must(NewMatcher("", "", map[string]string{"pod": ""})), Settings: newSpec("", "min=0").Settings}}, nil)
	var arena []byte
	var points []series.Point
	for _, labels := range []map[string]string{{"pod": "a", "uid": "b"}, {"pod": "b", "uid": "a"}, {"pod": "a"}, {"uid": "a"}, {}} {
		labels["job"] = "api"
		p := newPoint("m", labels)
		if rule, _, _ := set.Admit(&p, nowMs, &arena); rule != set.GetRule(p.Key) || rule.Name != "podless" {
			t.Errorf("%v: Admit gave %+v", labels, rule)
		}
		points = append(points, p)
	}
	for i, p := range points {
		if p.Key.Labels.String() != `{job="api"}` || slices.ContainsFunc(points[:i], func(q series.Point) bool { return q.Source == p.Source }) {
			t.Errorf("point %d: %s from source %d", i, p.Key, p.Source)
		}
	}
}

func TestKindAndMaintenance(t *testing.T) {
	set := New([]Spec{newSpec("ruled*", "kind=gauge")}, []Window{
		{StartMs: nowMs, EndMs: nowMs + 1, Effect: series.NoAlert},
		{StartMs: 0, EndMs: nowMs, Effect: series.NoLearn},
		{Match: newSpec("other").Match, StartMs: 0, EndMs: nowMs + 1, Effect: series.NoLearn},
	})
	for _, c := range []struct {
		metric         string
		sent, expected series.Kind
	}{
		{"a_total", series.KindUnknown, series.KindLikelyCounter}, {"a_total", series.KindGauge, series.KindGauge},
		{"ruled_total", series.KindCounter, series.KindGauge}, {"ruled", series.KindMean, series.KindMean},
	} {
		p := newPoint(c.metric, nil)
		p.Kind = c.sent
		if set.Admit(&p, nowMs, new([]byte)); p.Kind != c.expected || p.Maintenance != series.NoAlert {
			t.Errorf("%+v: kind %d, maintenance %d", c, p.Kind, p.Maintenance)
		}
	}
	p := newPoint("m", nil)
	p.Value = math.NaN()
	if rule, status, _ := set.Admit(&p, nowMs, new([]byte)); rule != nil || status != series.StatusInvalid {
		t.Errorf("NaN is %v", status)
	}
}

// newTypicalSet returns 20 rules, of which three apply to the point and one drops its pod.
func newTypicalSet() (*Set, series.Point) {
	specs := []Spec{newSpec("", "timezone=UTC"), newSpec("node_*", "sensitivity=2"), newSpec("node_network_*_total", "min=0"), newSpec("*_ratio", "max=1"), newSpec("node_network_*")}
	specs[4].DropLabels = []string{"pod"}
	for i, family := range strings.Fields("node_cpu node_memory node_disk node_filesystem node_load container_cpu container_memory http_requests http_errors kube_pod redis pg go process up") {
		specs = append(specs, newSpec(family+"_*", fmt.Sprint("min=", -i)))
	}
	return New(specs, nil), newPoint("node_network_receive_bytes_total", map[string]string{"device": "eth0", "job": "node", "pod": "exporter-5f7c"})
}

func TestAdmitDoesNotAllocate(t *testing.T) {
	set, original := newTypicalSet()
	arena := make([]byte, 0, 256)
	if n := testing.AllocsPerRun(100, func() { p := original; arena = arena[:0]; set.Admit(&p, nowMs, &arena) }); n != 0 {
		t.Errorf("%g allocations", n)
	}
}

func BenchmarkAdmit(b *testing.B) {
	typicalSet, matchedPoint := newTypicalSet()
	plain := matchedPoint
	plain.Key.Metric = "node_vmstat_pgfault"
	for _, c := range []struct {
		name  string
		set   *Set
		point series.Point
	}{{"no rules", NewDefaultSet(), plain}, {"20 rules, 2 apply", typicalSet, plain}, {"20 rules, 4 apply and drop a label", typicalSet, matchedPoint}} {
		b.Run(c.name, func(b *testing.B) {
			arena := make([]byte, 0, 256)
			for b.Loop() {
				p := c.point
				arena = arena[:0]
				c.set.Admit(&p, nowMs, &arena)
			}
		})
	}
}

// BenchmarkManyRules has a generated file's rules, one for each service, chosen in each of the usual ways.
func BenchmarkManyRules(b *testing.B) {
	for name, match := range map[string]func(service string) Matcher{
		"resource": func(service string) Matcher { return must(NewMatcher(service+"-*", "", nil)) },
		"list":     func(service string) Matcher { return must(NewMatcher("{"+service+"-*,"+service+"b-*}", "", nil)) },
		"label":    func(service string) Matcher { return must(NewMatcher("", "", map[string]string{"service": service})) },
	} {
		for _, count := range []int{500, 5000} {
			specs := make([]Spec, count)
			for i := range specs {
				specs[i] = Spec{Match: match(fmt.Sprint("svc", i)), Settings: newSpec("", "min=0").Settings}
			}
			set, p := New(specs, nil), newPoint("m", map[string]string{"job": "app", "namespace": "shop", "service": "svc123"})
			p.Key.Resource = "svc123-5f7c"
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				for b.Loop() {
					set.Admit(&p, nowMs, nil)
				}
			})
		}
	}
}
