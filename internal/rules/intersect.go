package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/anomalyd/anomalyd/internal/series"
)

// The limits make a search for an example give up, with no result, on pathological patterns.
const (
	maxAlternatives = 4096
	maxSearchStates = 20_000
)

// FindCommonKey returns a key that all the matchers match, if there is one.
func FindCommonKey(matchers ...*Matcher) (key series.Key, found bool) {
	nonEmpty := &pattern{text: "?*"}
	resources, metrics, labels := []*pattern{nonEmpty}, []*pattern{nonEmpty}, map[string][]*pattern{}
	for _, m := range matchers {
		for ; m != nil; m = m.scope {
			resources, metrics = append(resources, &m.resource), append(metrics, &m.metric)
			for i := range m.labels {
				labels[m.labels[i].name] = append(labels[m.labels[i].name], &m.labels[i].pattern)
			}
		}
	}
	if areDisjoint(resources) || areDisjoint(metrics) || slices.ContainsFunc(slices.Collect(maps.Values(labels)), areDisjoint) {
		return key, false
	}
	if key.Resource, found = findCommonText(resources); !found {
		return key, false
	}
	if key.Metric, found = findCommonText(metrics); !found {
		return key, false
	}
	values := map[string]string{}
	for name, patterns := range labels {
		if values[name], found = findCommonText(patterns); !found {
			return key, false
		}
	}
	key.Labels = series.LabelsFromMap(values)
	return key, !slices.ContainsFunc(matchers, func(m *Matcher) bool { return !m.Matches(key) })
}

// areDisjoint is a fast test of literal prefixes and suffixes. It may return a false negative.
func areDisjoint(patterns []*pattern) bool {
	for i, a := range patterns {
		for _, b := range patterns[:i] {
			if !strings.HasPrefix(a.prefix, b.prefix) && !strings.HasPrefix(b.prefix, a.prefix) ||
				!strings.HasSuffix(a.suffix, b.suffix) && !strings.HasSuffix(b.suffix, a.suffix) {
				return true
			}
		}
	}
	return false
}

// token is * or a glob that matches one character.
type token struct {
	isStar bool
	// literal is the only character that the token matches, unless class is set.
	literal rune
	class   *glob.Pattern
	// candidates holds a member of every intersection of this token with others, together with theirs.
	candidates []rune
}

func (t *token) matches(r rune) bool {
	return t.isStar || t.class == nil && r == t.literal || t.class != nil && t.class.Match(string(r))
}

// findCommonText returns a short text that all the patterns match.
func findCommonText(patterns []*pattern) (text string, found bool) {
	var alternatives [][][]token
	for _, p := range patterns {
		if p.text != "" || p.exact {
			sequences, _ := expandGlob([]rune(p.text), false)
			alternatives = append(alternatives, sequences)
		}
	}
	budget := maxSearchStates
	// search fixes one alternative of each pattern in turn, and backtracks as soon as those are disjoint.
	var search func(chosen [][]token) bool
	search = func(chosen [][]token) bool {
		if text, found = intersectSequences(chosen, &budget); !found || len(chosen) == len(alternatives) {
			return found
		}
		return slices.ContainsFunc(alternatives[len(chosen)], func(next []token) bool { return search(append(chosen, next)) })
	}
	found = search(nil)
	return text, found
}

// expandGlob returns the token sequences that a valid glob's braces expand to. Inside braces it
// stops at the next comma or closing brace, which rest starts with.
func expandGlob(text []rune, inBraces bool) (sequences [][]token, rest []rune) {
	sequences = [][]token{nil}
	for len(text) > 0 && (!inBraces || text[0] != ',' && text[0] != '}') {
		if text[0] != '{' {
			var next token
			next, text = cutToken(text)
			for i := range sequences {
				sequences[i] = append(sequences[i], next)
			}
			continue
		}
		var product [][]token
		for len(text) > 0 && text[0] != '}' {
			var tails [][]token
			tails, text = expandGlob(text[1:], true)
			for _, head := range sequences {
				for _, tail := range tails[:min(len(tails), maxAlternatives-len(product))] {
					product = append(product, slices.Concat(head, tail))
				}
			}
		}
		sequences, text = product, text[min(1, len(text)):]
	}
	return sequences, text
}

func cutToken(text []rune) (next token, rest []rune) {
	length := 1
	switch text[0] {
	case '*':
		return token{isStar: true}, text[1:]
	case '[':
		for ; length < len(text) && text[length] != ']'; length++ {
			if text[length] == '\\' {
				length++
			}
		}
		length = min(length+1, len(text))
		fallthrough
	case '?':
		next.class, _ = glob.Compile(string(text[:length])) // a part of a glob that has compiled
		for _, r := range text[:length] {
			next.candidates = append(next.candidates, r, r+1, r-1)
		}
		return next, text[length:]
	case '\\':
		length = min(2, len(text))
	}
	return token{literal: text[length-1], candidates: text[length-1 : length]}, text[length:]
}

// intersectSequences searches the product of the sequences' automata breadth first. A state holds
// one rune per sequence: the index of its next token.
func intersectSequences(sequences [][]token, budget *int) (text string, found bool) {
	start := string(make([]rune, len(sequences)))
	queue, textByState := []string{start}, map[string]string{start: ""}
	visit := func(indexes []rune, text string) {
		if _, seen := textByState[string(indexes)]; !seen {
			textByState[string(indexes)] = text
			queue = append(queue, string(indexes))
		}
	}
	for ; len(queue) > 0 && *budget > 0; queue = queue[1:] {
		*budget--
		indexes, text := []rune(queue[0]), textByState[queue[0]]
		candidates, finishedCount := []rune{'x'}, 0
		for i, sequence := range sequences {
			switch index := int(indexes[i]); {
			case index == len(sequence):
				finishedCount++
			case sequence[index].isStar:
				skipped := slices.Clone(indexes)
				skipped[i]++
				visit(skipped, text)
			default:
				candidates = append(candidates, sequence[index].candidates...)
			}
		}
		if finishedCount == len(sequences) {
			return text, true
		}
		for _, r := range candidates {
			if next := consumeRune(sequences, indexes, r); next != nil {
				visit(next, text+string(r))
			}
		}
	}
	return "", false
}

// consumeRune returns the token indexes after r, or nil if a sequence rejects it.
func consumeRune(sequences [][]token, indexes []rune, r rune) []rune {
	next := slices.Clone(indexes)
	for i, sequence := range sequences {
		index := int(indexes[i])
		if index == len(sequence) || !sequence[index].matches(r) {
			return nil
		}
		if !sequence[index].isStar {
			next[i]++
		}
	}
	return next
}
