package seriesstore

import (
	"bytes"
	"slices"
	"strings"

	"github.com/anomalyd/anomalyd/internal/series"
)

// query is words that must all be in a key as Key.String gives it, in any letter case.
type query struct {
	words []string
	// pieces are the words without a key's punctuation, so each lies within one text of a vocabulary.
	pieces [][]byte
}

func parseQuery(text string) query {
	q := query{words: strings.Fields(strings.ToLower(text))}
	for _, word := range q.words {
		if !strings.Contains(word, `\`) { // an escape is not in the text that it stands for
			q.pieces = append(q.pieces, bytes.FieldsFunc([]byte(word), func(r rune) bool { return strings.ContainsRune(`{}=",`, r) })...)
		}
	}
	return q
}

// mayMatch is true of an index entry's words if any of its series matches.
func (q query) mayMatch(words []byte) bool {
	return !slices.ContainsFunc(q.pieces, func(piece []byte) bool { return !bytes.Contains(words, piece) })
}

// MatchQuery returns the predicate that a listing applies for Filter.Query.
func MatchQuery(text string) func(series.Key) bool {
	return parseQuery(text).matches
}

func (q query) matches(key series.Key) bool {
	if len(q.words) == 0 {
		return true
	}
	// Key.String quotes and escapes label values, so the raw pairs are searched too.
	var raw strings.Builder
	raw.WriteString(key.String() + " " + key.Resource + " " + key.Metric)
	for name, value := range key.Labels.All() {
		raw.WriteString(" " + name + "=" + value)
	}
	text := strings.ToLower(raw.String())
	return !slices.ContainsFunc(q.words, func(word string) bool { return !strings.Contains(text, word) })
}
