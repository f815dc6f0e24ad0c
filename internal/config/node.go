package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// node is a YAML value, with the name by which errors call it.
type node struct {
	*yaml.Node
	name string
}

func (n node) child(value *yaml.Node, name string) node {
	if value.Alias != nil {
		value = value.Alias
	}
	return node{value, name}
}

func (n node) isNull() bool {
	return n.ShortTag() == "!!null"
}

func (n node) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", n.Line, n.name, fmt.Errorf(format, args...))
}

// text returns a scalar as it was typed, so that 1.10, 010 and no stay what they are.
func (n node) text() (string, error) {
	switch {
	case n.Kind == yaml.MappingNode && n.Style == yaml.FlowStyle:
		return "", n.errorf("a value that starts with { needs quotes")
	case n.Kind != yaml.ScalarNode:
		return "", n.errorf("it takes one value, not a list or keys")
	case n.isNull():
		return "", n.errorf("its value is missing")
	case strings.IndexAny(n.Value, "“”‘’„") == 0:
		return "", n.errorf(`it is in typographic quotes: use plain ones (")`)
	}
	return n.Value, nil
}

// texts returns a list of scalars. One scalar is a list of one.
func (n node) texts() ([]string, error) {
	items := []*yaml.Node{n.Node}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	texts := make([]string, len(items))
	for i, item := range items {
		var err error
		if texts[i], err = n.child(item, n.name).text(); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// parseNode reads a scalar with parse.
func parseNode[T any](n node, parse func(string) (T, error)) (value T, err error) {
	text, err := n.text()
	if err != nil {
		return value, err
	}
	if value, err = parse(text); err != nil {
		return value, n.errorf("%w", err)
	}
	return value, nil
}

// items returns the entries of a list, named "what 1", "what 2" and so on.
func (n node) items(what string) ([]node, error) {
	if n.Kind != yaml.SequenceNode && !n.isNull() {
		return nil, n.errorf(`it takes a list: start each %s with "- "`, what)
	}
	items := make([]node, len(n.Content))
	for i, item := range n.Content {
		items[i] = n.child(item, fmt.Sprintf("%s %d", what, i+1))
	}
	return items, nil
}

type entry struct {
	key   *yaml.Node
	value node
}

// entries returns a mapping's keys and values, those merged in by << included.
// Keys are the same if fold makes them so.
func (n node) entries(fold func(string) string) ([]entry, error) {
	if n.Kind != yaml.MappingNode && !n.isNull() {
		return nil, n.errorf(`it takes "key: value" lines, with a space after each colon`)
	}
	var entries, inherited []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], n.child(pair[1], redactKey(pair[0].Value))
		if key.ShortTag() == "!!merge" {
			merged, err := value.listMergedEntries(fold)
			if err != nil {
				return nil, err
			}
			inherited = append(inherited, merged...)
			continue
		}
		if line, seen := lines[fold(key.Value)]; seen {
			return nil, fmt.Errorf("line %d: %q is already set on line %d", key.Line, value.name, line)
		}
		lines[fold(key.Value)] = key.Line
		entries = append(entries, entry{key, value})
	}
	for _, e := range inherited {
		if _, seen := lines[fold(e.key.Value)]; !seen {
			lines[fold(e.key.Value)] = e.key.Line
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (n node) listMergedEntries(fold func(string) string) (all []entry, err error) {
	if n.Kind != yaml.SequenceNode {
		return n.entries(fold)
	}
	for _, item := range n.Content {
		entries, err := n.child(item, n.name).entries(fold)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

// textMap reads a mapping whose keys are the user's own, each value with read.
func (n node) textMap(read func(node) (string, error)) (map[string]string, error) {
	entries, err := n.entries(func(key string) string { return key })
	if err != nil {
		return nil, err
	}
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		if values[e.key.Value], err = read(e.value); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// hasKey reports whether n is a mapping with the key name.
func (n node) hasKey(name string) bool {
	entries, _ := n.entries(foldKey) // none if n is invalid, which decode reports
	return slices.ContainsFunc(entries, func(e entry) bool { return foldKey(e.key.Value) == foldKey(name) })
}

// fields says how to read each key that a mapping may have.
type fields map[string]func(node) error

func (n node) decode(known fields) error {
	entries, err := n.entries(foldKey)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(known))
	for _, e := range entries {
		folded := foldKey(e.key.Value)
		index := slices.IndexFunc(names, func(name string) bool { return strings.ReplaceAll(name, "-", "") == folded })
		if index < 0 {
			return fmt.Errorf("line %d: %s has an unknown key %q: %s", e.key.Line, n.name, e.value.name, suggestKey(e.key.Value, names))
		}
		if err := known[names[index]](e.value); err != nil {
			return err
		}
	}
	return nil
}

var separatorRemover = strings.NewReplacer("-", "", "_", "", " ", "")

// foldKey makes state-ttl, state_ttl and stateTTL one key.
func foldKey(key string) string {
	return strings.ToLower(separatorRemover.Replace(key))
}

// redactKey returns the part of a key that may appear in an error. A misplaced colon can leave a secret in the rest.
func redactKey(key string) string {
	end := strings.IndexFunc(key, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	})
	if end < 0 {
		return key
	}
	return key[:end] + "…"
}
