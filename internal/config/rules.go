package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/rules/annotation"
)

// maxRules bounds the checks of each rule against every other, and the cost of a point.
const maxRules = 5000

func decodeRules(n node) ([]rules.Spec, error) {
	items, err := n.items("rule")
	if err != nil {
		return nil, err
	}
	if len(items) > maxRules {
		return nil, n.errorf("there may be at most %d: join some with patterns", maxRules)
	}
	specs := make([]rules.Spec, len(items))
	for i, item := range items {
		if specs[i], err = decodeRule(item); err != nil {
			return nil, err
		}
	}
	for i, item := range items {
		if err := rules.ValidateSpec(specs, i); err != nil {
			return nil, item.errorf("%w", err)
		}
	}
	return specs, nil
}

func decodeRule(n node) (rules.Spec, error) {
	spec := rules.Spec{Name: n.name, Line: n.Line}
	keys := newSettingFields(&spec)
	keys["name"] = func(n node) (err error) { spec.Name, err = n.text(); return err }
	keys["match"] = func(n node) (err error) { spec.Match, err = decodeMatch(n); return err }
	keys["action"] = func(n node) (err error) { spec.Action, err = decodeAction(n); return err }
	keys["drop-labels"] = func(n node) error {
		lists, err := n.texts()
		spec.DropLabels = rules.SplitList(strings.Join(lists, ","))
		return err
	}
	keys["alert-labels"] = func(n node) error { return decodeAlertMap(n, &spec, node.text, rules.AlertLabel) }
	keys["alert-annotations"] = func(n node) error { return decodeAlertMap(n, &spec, decodeTemplate, rules.AlertAnnotation) }
	keys["write-back"] = func(n node) error { return decodeListSetting(n, &spec, "write-back") }
	keys["inherit-model"] = func(n node) error { return decodeInheritModel(n, &spec) }
	if err := n.decode(keys); err != nil {
		return spec, err
	}
	// An extra dash splits a rule in two, and gives its settings to every series.
	if len(spec.Settings) == 0 && len(spec.DropLabels) == 0 && spec.Action == rules.NoAction {
		return spec, n.errorf(`it says nothing about its series: only a rule's first line starts with "- "`)
	}
	return spec, nil
}

var alertLabelName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

// decodeAlertMap appends one setting to spec for each key of alert-labels or alert-annotations.
func decodeAlertMap(n node, spec *rules.Spec, decodeValue func(node) (string, error), newSetting func(name, value string) rules.Setting) error {
	values, err := n.textMap(decodeValue)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !alertLabelName.MatchString(name) {
			return n.errorf("Alertmanager refuses the label name %q: use letters, digits and _", name)
		}
		spec.Settings = append(spec.Settings, newSetting(name, values[name]))
	}
	return err
}

func decodeTemplate(n node) (string, error) {
	return parseNode(n, func(text string) (string, error) { return text, annotation.Validate(n.name, text) })
}

// decodeListSetting appends to spec the setting name, whose value is a scalar or a list of scalars.
func decodeListSetting(n node, spec *rules.Spec, name string) error {
	elements, err := n.texts()
	if err != nil {
		return err
	}
	setting, err := rules.ParseSetting(name, strings.Join(elements, ", "))
	if err != nil {
		return n.errorf("%w", err)
	}
	spec.Settings = append(spec.Settings, setting)
	return nil
}

// decodeInheritModel decodes {ignoring: [...]}. An empty list turns inheritance off.
func decodeInheritModel(n node, spec *rules.Spec) error {
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		return n.errorf("it takes the labels in which the two series may differ, as in {ignoring: [resource, pod]}")
	}
	return n.decode(fields{"ignoring": func(n node) error { return decodeListSetting(n, spec, "inherit-model.ignoring") }})
}

// newSettingFields returns the decoders that append each setting to spec.
func newSettingFields(spec *rules.Spec) fields {
	keys, groups := fields{}, map[string]fields{}
	for _, name := range rules.SettingNames() {
		decodeSetting := func(n node) error {
			setting, err := parseNode(n, func(text string) (rules.Setting, error) { return rules.ParseSetting(name, text) })
			spec.Settings = append(spec.Settings, setting)
			return err
		}
		group, side, nested := strings.Cut(name, ".")
		if !nested {
			keys[name] = decodeSetting
			continue
		}
		if groups[group] == nil {
			groups[group] = fields{}
		}
		groups[group][side] = decodeSetting
		keys[group] = func(n node) error {
			if n.Kind != yaml.MappingNode {
				return n.errorf("say which side is a breach, as in {above: 90} or {below: 10}")
			}
			return n.decode(groups[group])
		}
	}
	return keys
}

func decodeAction(n node) (rules.Action, error) {
	text, err := n.text()
	switch {
	case err != nil:
		return 0, err
	case strings.EqualFold(text, "keep"):
		return rules.Keep, nil
	case strings.EqualFold(text, "drop"):
		return rules.Drop, nil
	}
	return 0, n.errorf("%q is neither keep nor drop", text)
}

func decodeMatch(n node) (rules.Matcher, error) {
	if n.Kind != yaml.MappingNode {
		return rules.Matcher{}, n.errorf("it takes resource, metric or labels, indented below it; leave it out to match every series")
	}
	var resource, metric string
	var labels map[string]string
	err := n.decode(fields{
		"resource": func(n node) (err error) { resource, err = decodePattern(n); return err },
		"metric":   func(n node) (err error) { metric, err = decodePattern(n); return err },
		"labels":   func(n node) (err error) { labels, err = n.textMap(decodePattern); return err },
	})
	if err != nil {
		return rules.Matcher{}, err
	}
	matcher, err := rules.NewMatcher(resource, metric, labels)
	if err != nil {
		return rules.Matcher{}, n.errorf("%w", err)
	}
	return matcher, nil
}

// regexpSyntax finds regular expression syntax that would match nothing as a glob.
// A dot and a star after a word may be intended: system.cpu.* and 10.0.*.
var regexpSyntax = regexp.MustCompile(`(^|[-_/:])\.\*|\.\+|(^|[^\\])\||^\^|[^\\]\$$|\\d`)

// decodePattern reads one pattern, or a list of them of which any may match.
func decodePattern(n node) (string, error) {
	patterns, err := n.texts()
	if err != nil {
		return "", err
	}
	for _, pattern := range patterns {
		if regexpSyntax.MatchString(pattern) {
			return "", n.errorf(`%q looks like a regular expression, but patterns are globs: write * for any text, {a,b} for a choice, and \ before a literal special character`, pattern)
		}
	}
	switch len(patterns) {
	case 0:
		return "", n.errorf("an empty list matches nothing")
	case 1:
		return patterns[0], nil
	}
	return "{" + strings.Join(patterns, ",") + "}", nil
}
