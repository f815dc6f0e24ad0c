package config

import (
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

func loadQueryConfig(t *testing.T, content string) (*File, error) {
	return Load(testenv.WriteFile(t, "anomalyd.yaml", content))
}

func TestInvalidQueriesAreRefusedWithTheirLine(t *testing.T) {
	for content, expected := range map[string]string{
		"queries:\n- name: a\n  expr: sum(":                               "line 3: expr: invalid PromQL: unclosed left parenthesis",
		"queries:\n- name: a\n  expr: |\n    up\n    + rat(x)\n    + 1\n": `line 5: expr: invalid PromQL: unknown function with name "rat"`,
		"queries:\n- {name: a, expr: 'up[5m]'}":                           "range vector",
		"queries:\n- {name: a, expr: up}\n- {name: a, expr: up}":          `line 3: query 2: the name "a" is already used on line 2`,
		"queries:\n- {expr: up}":                                          "it needs a name",
		"queries:\n- {name: http_error_ratio, interval: 5s}":              "it needs an expr",
		"queries:\n- {name: a, expr: up, interval: 500ms}":                "from 1s to 1d",
		"queries:\n- {name: a, expr: up, backfill: 10y}":                  "limit of 400d",
		"presets: [htp]":        `"htp" is not one of http, kubernetes, node`,
		"presets: [http, http]": "listed twice",
	} {
		if _, err := loadQueryConfig(t, content); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", content, err, expected)
		}
	}
}

func TestQueriesAndRulesOverridePresets(t *testing.T) {
	file, err := loadQueryConfig(t, `
queries:
  - {name: http_error_ratio, backfill: 0}
  - {name: orders, expr: rollup(orders_total), validate: false}
presets: [{name: http, interval: 15s}]
rules:
  - {match: {metric: http_error_ratio}, min-absolute-deviation: 0.05}`)
	if err != nil || len(file.Queries) != 4 {
		t.Fatalf("got %+v, %v", file, err)
	}
	if q := file.Queries[1]; q.Name != "http_error_ratio" || q.Backfill != 0 || q.Interval != 15*time.Second || q.Expr == "" || q.Preset != "http" {
		t.Errorf("got %+v", q)
	}
	if q := file.Queries[3]; q.Backfill != 28*24*time.Hour || q.Interval != time.Minute {
		t.Errorf("got %+v", q)
	}
	if rule := file.Rules.GetRule(series.Key{Resource: "a", Metric: "http_error_ratio"}); rule.MinAbsoluteDeviation != 0.05 || rule.Direction != series.DirectionUp {
		t.Errorf("got %+v", rule)
	}
}

func TestPrintedPresetIsAConfigurationWithARuleForEachQuery(t *testing.T) {
	for _, name := range PresetNames() {
		content, err := ReadPreset(name)
		if err != nil {
			t.Fatal(err)
		}
		file, err := loadQueryConfig(t, string(content))
		if err != nil || len(file.Queries) == 0 {
			t.Fatalf("%s: %v", name, err)
		}
		for _, query := range file.Queries {
			if rule := file.Rules.GetRule(series.Key{Resource: "a", Metric: query.Name}); rule.Range.Min != 0 || rule.MinAbsoluteDeviation == 0 {
				t.Errorf("%s has no range or no floor: %+v", query.Name, rule)
			}
		}
	}
}
