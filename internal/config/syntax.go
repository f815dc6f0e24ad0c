package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxNodes bounds a file once its aliases are followed: a few lines of them can stand for billions.
const maxNodes = 2_000_000

// parseYAML returns the file's one document, which is null if the file has none.
func parseYAML(content []byte) (node, error) {
	root := node{Node: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, name: "the file"}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return node{}, explainSyntaxError(content, err)
		}
		next := root.child(document.Content[0], root.name)
		switch budget := maxNodes; {
		case next.isNull():
		case !root.isNull():
			return node{}, fmt.Errorf("line %d: a second document starts here: remove the ---", document.Line)
		case !isWithinBudget(next.Node, &budget):
			return node{}, fmt.Errorf("its aliases stand for more than %d values", maxNodes)
		default:
			root = next
		}
	}
}

func isWithinBudget(n *yaml.Node, budget *int) bool {
	for pending := []*yaml.Node{n}; len(pending) > 0; {
		n, pending = pending[len(pending)-1], pending[:len(pending)-1]
		if n.Alias != nil {
			n = n.Alias
		}
		if *budget -= len(n.Content); *budget < 0 {
			return false
		}
		pending = append(pending, n.Content...)
	}
	return true
}

// syntaxHints describe the usual causes of syntax errors, which the parser's own messages do not name.
var syntaxHints = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "it is indented with a tab, and YAML takes only spaces"},
	{regexp.MustCompile(`(?m)^[ \w:-]*\x{a0}`), "it has a no-break space, as text copied from a page can: type a plain one"},
	{regexp.MustCompile("(?m)^```"), "remove the fence that was copied with the text"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*\b(resource|metric): +[*?{\[]\S`), "a pattern that starts with * ? [ or { needs quotes"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*\bcron: +[*@]`), "a cron expression that starts with * or @ needs quotes"},
	{regexp.MustCompile(`(?m)^[^#"'\n]*: +\{\{`), "a template that starts with {{ needs quotes"},
	{regexp.MustCompile(`(?m)^[ -]*[\w-]+(:[^\s]| *=)`), "a key needs a colon and a space after it"},
}

// aliasName may be the rest of a password that starts with a star.
var aliasName = regexp.MustCompile(`unknown anchor '.*' referenced`)

func explainSyntaxError(content []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	message = aliasName.ReplaceAllString(message, "a value that starts with * needs quotes")
	for _, hint := range syntaxHints {
		if location := hint.pattern.FindIndex(content); location != nil {
			return fmt.Errorf("%s; see line %d: %s", message, 1+bytes.Count(content[:location[0]], []byte("\n")), hint.advice)
		}
	}
	return errors.New(message)
}
