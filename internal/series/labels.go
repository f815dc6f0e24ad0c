package series

import (
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Label is one name and its value.
type Label struct{ Name, Value string }

// Labels is a label set in canonical form, so that equal sets are equal strings:
// names and values alternate in order of name, each behind its length as a uvarint.
type Labels string

// AppendLabels appends the canonical form of pairs, which it sorts in place.
// As in Prometheus, a label with an empty value is the same as no label.
func AppendLabels(dst []byte, pairs []Label) []byte {
	byName := func(a, b Label) int { return strings.Compare(a.Name, b.Name) }
	if !slices.IsSortedFunc(pairs, byName) {
		slices.SortFunc(pairs, byName)
	}
	for _, pair := range pairs {
		if pair.Value != "" {
			dst = appendText(appendText(dst, pair.Name), pair.Value)
		}
	}
	return dst
}

// LabelsFromMap returns the canonical form of a map from names to values.
func LabelsFromMap(values map[string]string) Labels {
	pairs := make([]Label, 0, len(values))
	for name, value := range values {
		pairs = append(pairs, Label{name, value})
	}
	return Labels(AppendLabels(nil, pairs))
}

// All yields names and values in order of name.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for rest := string(l); rest != ""; {
			name, value, after, ok := cutLabel(rest)
			if !ok || !yield(name, value) {
				return
			}
			rest = after
		}
	}
}

// Get returns the value of the named label, or "".
func (l Labels) Get(name string) string {
	for candidate, value := range l.All() {
		if candidate == name {
			return value
		}
	}
	return ""
}

// Map returns the labels as a new map.
func (l Labels) Map() map[string]string {
	return maps.Collect(l.All())
}

// String gives the labels as PromQL writes them, or "" for none.
func (l Labels) String() string {
	if l == "" {
		return ""
	}
	var pairs []string
	for name, value := range l.All() {
		pairs = append(pairs, name+"="+strconv.Quote(value))
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func (l Labels) check() Reason {
	var count, size int
	var previous string
	for rest := string(l); rest != ""; {
		name, value, after, ok := cutLabel(rest)
		count, size = count+1, size+len(name)+len(value)
		switch {
		case !ok:
			return "labels are cut short"
		case name == "":
			return "a label's name is empty"
		case name <= previous:
			return "a label's name is repeated"
		case count > MaxLabels:
			return "more than 128 labels"
		case size > MaxLabelsBytes:
			return "labels are longer than 8192 bytes together"
		}
		previous, rest = name, after
	}
	// Lengths of one byte are ASCII, so the texts between them can be checked in one go.
	if len(l) == size+2*count && utf8.ValidString(string(l)) {
		return ""
	}
	for name, value := range l.All() {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return "a label is not valid UTF-8"
		}
	}
	return ""
}

func cutLabel(s string) (name, value, rest string, ok bool) {
	if name, s, ok = cutText(s); ok {
		value, rest, ok = cutText(s)
	}
	return name, value, rest, ok
}
