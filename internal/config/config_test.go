package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/series"
)

type testFlags struct {
	StateTTL time.Duration `name:"state-ttl" default:"7d"`
	Limit    int           `default:"1"`
	Format   string        `enum:"text,json" default:"text"`
	Demo     bool
	Token    string
	Peers    []string
	Waits    []time.Duration
	Headers  []string `sep:"none"`
	Labels   map[string]string
	PortURL  int `name:"port-url"`
}

func writeFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadContent(t testing.TB, content string, args ...string) (flags testFlags, file *File, err error) {
	t.Helper()
	path := writeFile(t, filepath.Join(t.TempDir(), "anomalyd.yaml"), content)
	if file, err = Load(path, kong.Must(&testFlags{}, NewDurationMapper()).Model.Flags...); err == nil {
		_, err = kong.Must(&flags, NewDurationMapper(), kong.Resolvers(file.Resolver())).Parse(args)
	}
	return flags, file, err
}

func TestFlagOverridesEnvironmentOverridesFile(t *testing.T) {
	const content = "state-ttl: 2w\nlimit: 2\ntoken: file\npeers: [a, b]\n"
	t.Setenv("ANOMALYD_LIMIT", "3")
	t.Setenv("ANOMALYD_TOKEN", "environment")
	t.Setenv("ANOMALYD_PEERS", "c,d")
	t.Setenv("ANOMALYD_STATE_TTL", "")
	actual, _, err := loadContent(t, content, "--token=flag")
	if expected := (testFlags{StateTTL: 14 * 24 * time.Hour, Limit: 3, Format: "text", Token: "flag", Peers: []string{"c", "d"}}); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v, %v", actual, err)
	}
	t.Setenv("ANOMALYD_LIMIT", "many")
	if _, _, err := loadContent(t, content); err == nil || !strings.Contains(err.Error(), "ANOMALYD_LIMIT") {
		t.Errorf("the error does not name the variable: %v", err)
	}
}

func TestEveryFlagTypeAndSpelling(t *testing.T) {
	expected := testFlags{StateTTL: 36 * time.Hour, Limit: 1, Format: "json", Demo: true, Token: "0123", Peers: []string{"a,b", "c"},
		Waits: []time.Duration{24 * time.Hour}, Headers: []string{"A: b,c"}, Labels: map[string]string{"Team": "1.10"}}
	const clean = "state-ttl: 36h\nlimit:\nformat: json\ndemo: true\ntoken: 0123\npeers:\n  - a,b\n  - c\nwaits: [1d]\nheaders: ['A: b,c']\nlabels: {Team: 1.10}\n"
	for name, content := range map[string]string{
		"clean": clean, "Windows": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "markers": "---\n" + clean + "---\n",
		"spellings": strings.NewReplacer("state-ttl: 36h", "State_TTL: 1d 12h", "true", "on", "[1d]", "1d").Replace(clean),
	} {
		if actual, _, err := loadContent(t, content); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %+v, %v", name, actual, err)
		}
	}
}

func TestRulesAndWindows(t *testing.T) {
	_, file, err := loadContent(t, `
rules:
  - &base
    name: all
    timezone: Asia/Tokyo
    min_relative_deviation: 20%
  - <<: *base
    name: cpu
    match: {resource: "web-*", metric: [cpu, "load*"], labels: {code: 200}}
    drop-labels: pod, uid
    kind: counter
    direction: Up
    sensitivity: 2
    min: 0
    max: 1e3
    min-absolute-deviation: 5
    fire-after: 5m
    clear-after: 1h
    silence-after: 1d
    threshold: {above: 80, below: 1}
    hard-limit: {above: 99}
    notify: yes
    alert-labels: {severity: page}
    alert-annotations: {summary: "{{ $labels.code | humanize }}"}
    inherit-model: {ignoring: [resource, pod]}
    write-back: [lower, anomalyd_upper]
maintenance:
  - {start: 2026-12-24, end: 2026-12-26, timezone: Europe/Berlin, alert: true}
`)
	if err != nil {
		t.Fatal(err)
	}
	admit := func(when string) (*series.Rule, series.Point) {
		at, _ := time.Parse(time.RFC3339, when)
		p := series.Point{Key: series.Key{Resource: "web-1", Metric: "load5", Labels: series.LabelsFromMap(map[string]string{"code": "200", "uid": "x"})}}
		p.TimeMs = at.UnixMilli()
		rule, _, _ := file.Rules.Admit(&p, p.TimeMs, new([]byte))
		return rule, p
	}
	actual, p := admit("2026-12-23T23:00:00Z")
	expected := series.Rule{Name: "all + cpu", Kind: series.KindCounter, Sensitivity: 2, Direction: series.DirectionUp, Range: series.Bounds{Min: 0, Max: 1000},
		MinRelativeDeviation: 0.2, MinAbsoluteDeviation: 5, Zone: actual.Zone, FireAfter: 5 * time.Minute, ClearAfter: time.Hour, SilenceAfter: 24 * time.Hour,
		Threshold: series.Bounds{Min: 1, Max: 80}, HardLimit: series.Bounds{Min: series.Unbounded().Min, Max: 99},
		WriteBack: series.OutputLower | series.OutputUpper, InheritIgnoring: []string{"pod", "resource"},
		AlertAnnotations: series.LabelsFromMap(map[string]string{"summary": "{{ $labels.code | humanize }}"}),
		Notify:           true, AlertLabels: series.LabelsFromMap(map[string]string{"severity": "page"})}
	if !reflect.DeepEqual(*actual, expected) || actual.Zone.String() != "Asia/Tokyo" || p.Key.Labels.Get("uid") != "" {
		t.Errorf("actual %+v for %s", actual, p.Key)
	}
	for when, expected := range map[string]series.Maintenance{
		"2026-12-23T22:59:59Z": 0, "2026-12-23T23:00:00Z": series.NoLearn, "2026-12-26T22:59:59Z": series.NoLearn, "2026-12-26T23:00:00Z": 0,
	} {
		if _, p := admit(when); p.Maintenance != expected {
			t.Errorf("%s: maintenance %d, expected %d", when, p.Maintenance, expected)
		}
	}
}

var errorByContent = map[string]string{
	"limit: 1\nstate-tll: 1d":                   `line 2: the file has an unknown key "state-tll": did you mean "state-ttl"?`,
	"state-ttl: 1d\nstate_ttl: 2d":              `line 2: "state_ttl" is already set on line 1`,
	"state-ttl: 7":                              `line 1: state-ttl: "7" is not a duration`,
	"format: xml":                               "not one of text, json",
	"limit: 1\n---\nlimit: 2":                   "a second document",
	"rules:\n\t- min: 0":                        "line 2: it is indented with a tab",
	"rules:\n  min: 0":                          `start each rule with "- "`,
	"rules:\n- metric: cpu":                     `line 2: rule 1 has an unknown key "metric": series are chosen under "match"`,
	"rules:\n- for: 5m":                         `did you mean "fire-after"?`,
	"rules:\n- match:\n  min: 0":                "indented below it",
	"rules:\n- match: {metric: a}\n- min: 0":    "rule 1: it says nothing",
	"rules:\n- match:\n    metric: *_total":     "needs quotes",
	"rules:\n- match:\n    metric: {a,b}":       "needs quotes",
	"rules:\n- match:\n    metric: “cpu”":       "typographic quotes",
	"rules:\n- match: {metric: node_.*}":        "looks like a regular expression",
	"rules:\n- match: {metric: a|b}":            "looks like a regular expression",
	"rules:\n- threshold: 80":                   "say which side",
	"rules:\n- threshold: {above: 80%}":         "out of 1 or out of 100",
	"rules:\n- threshold: {above: 1, below: 2}": "every value is",
	"rules:\n- min-relative-deviation: 20":      "write 20% or 2000%",
	"rules:\n- max: 1,5":                        `"1,5" is not a number`,
	"rules:\n- {min: 5, max: 1}":                "must be less than max",
	"rules:\n- timezone: Berlin":                "not an IANA time zone",
	"rules:\n- alert-labels: {a-b: c}":          "Alertmanager refuses",
	"rules:\n- {match: {metric: ab}, min: 1}\n- {match: {metric: 'a*'}, min: 2}": "put general rules first",
	"rules:\n- {match: {labels: {pod: a}}, min: 1}\n- drop-labels: [pod]":        `has dropped the label "pod"`,
	"maintenance:\n- {start: 2026-01-02 10:00, end: 2026-01-02 09:00}":           "not after the start",
	"maintenance:\n- {start: 01/02/2026, end: 2026-03-01}":                       "is not a time such as",
	"maintenance:\n- {start: 2026-01-02}":                                        "needs a start and an end",
	"maintenance:\n- {cron: '0 2 * * *'}":                                        "cron and duration must be set together",
	"maintenance:\n- {cron: '0 2 * *', duration: 1h}":                            "line 2: cron: \"0 2 * *\" is not a cron expression",
	"maintenance:\n- {cron: '0 2 30 2 *', duration: 1h}":                         "never occurs",
	"maintenance:\n- {cron: '@every 1h', duration: 1h}":                          "no fixed start times",
	"maintenance:\n- cron: */5 * * * *":                                          "cron expression that starts with * or @ needs quotes",
	"maintenance:\n- {holidays: DE}":                                             "needs a timezone",
	"maintenance:\n- {holidays: AU, timezone: UTC}":                              "one of AU-ACT, AU-NSW",
	"maintenance:\n- {holidays: UK, timezone: UTC}":                              "FR, GB, GR",
	"rules:\n- notify: always":                                                   "not one of true, false, incident",
	"rules:\n- write-back: [uper]":                                               "a list of observed, expected",
	"rules:\n- inherit-model: true":                                              "{ignoring: [resource, pod]}",
	"rules:\n- alert-annotations: {summary: '{{ $valu }}'}":                      `undefined variable "$valu"`,
	"rules:\n- alert-annotations: {summary: '{{ .Valu }}'}":                      "can't evaluate field Valu",
	"rules:\n- alert-annotations: {summary: '{{ query \"up\" }}'}":               "query function is not supported",
	"scope: {}": "selects every series",
	"scope: {labels: {team: a}}\nrules:\n- drop-labels: team": `line 3: rule 1: it drops the label "team"`,
	"scope: {resource: '{a,[b-d]}*'}\nredis-url: x":           `unknown key "redis-url"`,
	"rules: &a [*a]": "aliases stand for more than",
	// No message may show the secret, hunter2.
	"token:hunter2":                 "a space after each colon",
	"limit: 1\ntoken:hunter2":       "line 2: a key needs a colon and a space",
	"token=hunter2: x":              `unknown key "token…"`,
	"token: *hunter2":               "needs quotes",
	"tokn: hunter2":                 `did you mean "token"?`,
	"port-url: redis://:hunter2@db": "not a value that --port-url takes",
}

func TestErrorsNameTheCause(t *testing.T) {
	for content, expected := range errorByContent {
		if _, _, err := loadContent(t, content); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: actual %v, expected %q", content, err, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	for content := range errorByContent {
		f.Add(content)
	}
	flags := kong.Must(&testFlags{}, NewDurationMapper()).Model.Flags
	f.Fuzz(func(t *testing.T, content string) {
		if parsedMain, err := parseMainFile("file", []byte(content), flags); err == nil {
			file := &File{main: *parsedMain}
			file.mergeDocuments()
			file.FindWarnings()
			if r := file.Rules.GetRule(series.Key{Resource: "a", Metric: "a"}); r.Range.Min >= r.Range.Max || r.Sensitivity <= 0 {
				t.Errorf("accepted %+v", r)
			}
		}
	})
}
