package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	shopFile = "scope: {resource: 'shop-*'}\nrules:\n- {name: pages, notify: true, fire-after: 1m}\n"
	dbFile   = "scope: {resource: 'db-*'}\nrules:\n- {notify: false}\n"
)

func loadTeams(t *testing.T, mainContent string, contentByName map[string]string) *File {
	t.Helper()
	directory := t.TempDir()
	if err := os.Mkdir(filepath.Join(directory, "teams"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, content := range contentByName {
		writeFile(t, filepath.Join(directory, "teams", name), content)
	}
	file, err := Load(writeFile(t, filepath.Join(directory, "anomalyd.yaml"), "rules-directory: teams\n"+mainContent))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func admitPoint(file *File, resource, metric string) (*series.Rule, series.Maintenance) {
	p := series.Point{Key: series.Key{Resource: resource, Metric: metric}, TimeMs: time.Date(2027, 1, 7, 2, 30, 0, 0, time.UTC).UnixMilli()}
	rule, _, _ := file.Rules.Admit(&p, p.TimeMs, new([]byte))
	return rule, p.Maintenance
}

func TestScopeConfinesRulesWindowsAndQueries(t *testing.T) {
	file := loadTeams(t, "rules: [{sensitivity: 2}]", map[string]string{
		"a-shop.yaml": shopFile, ".hidden.yaml": "x", "README.md": "x",
		"b-db.yml": dbFile + "- {match: {metric: cpu}, action: keep, sensitivity: 3}\n" +
			"maintenance: [{cron: '0 2 * * *', duration: 1h}]\nqueries: [{name: lag, expr: up}]",
	})
	if errs, warnings := file.Errors(), file.FindWarnings(); len(errs)+len(warnings) > 0 {
		t.Fatal(errs, warnings)
	}
	if rule, effect := admitPoint(file, "shop-1", "memory"); !rule.Notify || rule.Sensitivity != 2 || rule.Name != "rule 1 + a-shop/pages" || effect != 0 {
		t.Errorf("shop: %+v, maintenance %d", rule, effect)
	}
	if rule, effect := admitPoint(file, "db-1", "cpu"); rule.Notify || rule.Sensitivity != 3 || effect == 0 {
		t.Errorf("db: %+v, maintenance %d", rule, effect)
	}
	for key, expected := range map[[2]string]bool{{"db-1", "memory"}: false, {"db-1", "lag"}: true, {"web-1", "memory"}: true} {
		if rule, _ := admitPoint(file, key[0], key[1]); (rule != nil) != expected {
			t.Errorf("%v: admitted %t", key, rule != nil)
		}
	}
	if query := file.Queries[0]; query.ID() != "b-db/lag" || query.Scope.Matches(series.Key{Resource: "shop-1"}) {
		t.Errorf("the query is %+v", query)
	}
	if overrides := file.FindOverrides(); len(overrides) != 1 || !strings.Contains(overrides[0], `sets sensitivity to "2"`) {
		t.Errorf("the overrides are %q", overrides)
	}
}

func TestWarnings(t *testing.T) {
	for content, expected := range map[string]string{
		"scope: {labels: {team: b}}\nrules:\n- {match: {metric: '*_total'}, notify: false}": `a.yaml:3 and b.yaml:3 disagree about series such as shop- _total{team="b"}: "a/pages" sets notify to "true" and "b/rule 1" to "false"; b.yaml wins`,
		"scope: {resource: '*-db'}\nrules: [{action: drop}]":                                `sets action to "keep" and "b/rule 1" to "drop"`,
		"scope: {resource: '*-db'}\nrules: [{notify: yes, fire-after: 60s, min: 0}]":        "",
		"scope: {resource: '{db,web}-*'}\nrules: [{notify: false}]":                         "",
		"scope: {resource: 'db-*'}\nrules: [{match: {resource: shop-1}, notify: false}]":    `b.yaml:2: "b/rule 1" matches no series in the file's scope`,
		"scope: {labels: {pod: b}}":                                                         `drops the label "pod", so the scope of b.yaml`,
		// The file's last word on the series that both select agrees with the other file.
		"scope: {resource: '*'}\nrules: [{notify: false}, {match: {resource: 'shop-*'}, notify: true}]": "",
	} {
		file := loadTeams(t, "rules: [{drop-labels: pod}]", map[string]string{"a.yaml": shopFile, "b.yaml": content})
		actual := strings.ReplaceAll(strings.Join(file.FindWarnings(), "\n"), file.RulesDirectory+"/", "")
		if len(file.Errors()) > 0 || !strings.Contains(actual, expected) || expected == "" && actual != "" {
			t.Errorf("%q: actual %q and errors %v, expected %q", content, actual, file.Errors(), expected)
		}
	}
}

func TestAnInvalidTeamFileKeepsItsLastValidVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := loadTeams(t, "", map[string]string{"shop.yaml": shopFile, "db.yaml": dbFile, "new.yaml": "rules: []"})
		ticks, directory := make(chan time.Time), file.RulesDirectory
		current := file
		go file.pollFiles(t.Context(), ticks, nil, func(next *File) { current = next })
		expectState := func(expected, expectedError string) {
			t.Helper()
			ticks <- time.Time{}
			ticks <- time.Time{}
			synctest.Wait()
			shop, _ := admitPoint(current, "shop-1", "cpu")
			db, _ := admitPoint(current, "db-1", "cpu")
			actual := fmt.Sprintf("shop=%t db=%t errors=%d", shop.Notify, db.Notify, len(current.Errors()))
			if actual != expected || !strings.Contains(fmt.Sprint(current.Errors()), expectedError) {
				t.Errorf("actual %s %v, expected %s with %q", actual, current.Errors(), expected, expectedError)
			}
		}
		mustSucceed := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		expectState("shop=true db=false errors=1", "new.yaml: a team file needs a scope")

		mustSucceed(os.Remove(filepath.Join(directory, "new.yaml")))
		writeFile(t, filepath.Join(directory, "shop.yaml"), "")
		writeFile(t, file.Path, "rulez: []")
		writeFile(t, filepath.Join(directory, "db.yaml"), strings.Replace(dbFile, "false", "true", 1))
		expectState("shop=true db=true errors=2", "shop.yaml")

		mustSucceed(os.Rename(directory, directory+"-moved"))
		expectState("shop=true db=true errors=3", "rules-directory: open")
		mustSucceed(os.Rename(directory+"-moved", directory))
		writeFile(t, file.Path, "rules: []")
		expectState("shop=true db=true errors=1", "shop.yaml")

		mustSucceed(os.Remove(filepath.Join(directory, "shop.yaml")))
		expectState("shop=false db=true errors=0", "")
	})
}
