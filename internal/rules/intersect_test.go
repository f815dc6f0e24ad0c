package rules

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/series"
)

const globSyntax = `([ab*?]|\[!?[ab]\]|\[a-b\]|\\\*|\{[ab*?]{1,2},[ab*?]{1,2}\}){1,3}`

func TestFindCommonKeyAgreesWithEnumeration(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 4; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b", texts[i]+"c", texts[i]+"*")
	}
	rapid.Check(t, func(t *rapid.T) {
		newMatcher := func(label string) *Matcher {
			return new(must(NewMatcher(rapid.StringMatching(globSyntax).Draw(t, label), "", nil)))
		}
		first, restricted := newMatcher("first"), newMatcher("second").Restrict(newMatcher("scope"))
		example, found := FindCommonKey(first, &restricted)
		if found && (!first.Matches(example) || !restricted.Matches(example)) {
			t.Fatalf("%s does not match", example)
		}
		var x index
		x.add(&restricted)
		for _, text := range texts[1:] {
			key := series.Key{Resource: text, Metric: "m"}
			if !restricted.Matches(key) {
				continue
			}
			if !found && first.Matches(key) {
				t.Fatalf("%s matches, but no key was found", key)
			}
			isCandidate := false
			for range x.findCandidates(&key) {
				isCandidate = true
			}
			if !isCandidate {
				t.Fatalf("the index excludes %s", key)
			}
		}
	})
}

func TestFindCommonKeyOnLabels(t *testing.T) {
	newMatcher := func(pattern string) *Matcher {
		return new(must(NewMatcher("", "", map[string]string{"team": pattern})))
	}
	for _, c := range []struct {
		first, second, expected string
		found                   bool
	}{{"", "*", "", true}, {"", "?*", "", false}, {"{a,{b,c}d}", "c*", "cd", true}, {"shop", "db", "", false}} {
		if key, found := FindCommonKey(newMatcher(c.first), newMatcher(c.second)); found != c.found || key.Labels.Get("team") != c.expected {
			t.Errorf("%+v: %s, %t", c, key, found)
		}
	}
}
