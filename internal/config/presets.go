package config

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/rules"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

// PresetNames returns the names of the built-in presets, sorted.
func PresetNames() []string {
	paths, _ := fs.Glob(presetFiles, "presets/*.yaml") // fails only for a malformed pattern
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(strings.TrimPrefix(path, "presets/"), ".yaml")
	}
	return paths
}

// ReadPreset returns the YAML of a preset, which is itself a valid configuration file.
func ReadPreset(name string) ([]byte, error) {
	if !slices.Contains(PresetNames(), name) {
		return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(PresetNames(), ", "))
	}
	return presetFiles.ReadFile("presets/" + name + ".yaml")
}

// decodePresets returns the queries and the rules of the presets that n lists. The rules
// go before the user's own, which therefore override them.
func decodePresets(n node) (queries []Query, specs []rules.Spec, err error) {
	items := []node{n}
	if n.Kind == yaml.SequenceNode || n.isNull() {
		if items, err = n.items("preset"); err != nil {
			return nil, nil, err
		}
	}
	for _, item := range items {
		presetQueries, presetSpecs, err := decodePresetItem(item)
		if err != nil {
			return nil, nil, err
		}
		name := presetQueries[0].Preset
		if slices.ContainsFunc(queries, func(q Query) bool { return q.Preset == name }) {
			return nil, nil, item.errorf("%q is listed twice", name)
		}
		queries, specs = append(queries, presetQueries...), append(specs, presetSpecs...)
	}
	return queries, specs, nil
}

// decodePresetItem decodes either a name, or a mapping of a name and keys for all the preset's queries.
func decodePresetItem(n node) (queries []Query, specs []rules.Spec, err error) {
	nameNode, overrides := n, Query{Backfill: -1}
	if n.Kind == yaml.MappingNode {
		keys := scheduleFields(&overrides)
		keys["name"] = func(n node) error { nameNode = n; return nil }
		if err := n.decode(keys); err != nil {
			return nil, nil, err
		}
		if nameNode.Node == n.Node {
			return nil, nil, n.errorf("it needs a name: one of %s", strings.Join(PresetNames(), ", "))
		}
	}
	content, err := parseNode(nameNode, ReadPreset)
	if err != nil {
		return nil, nil, err
	}
	root, err := parseYAML(content)
	if err == nil {
		err = root.decode(fields{
			"queries": func(n node) (err error) { queries, err = decodeQueries(n, nil); return err },
			"rules":   func(n node) (err error) { specs, err = decodeRules(n); return err },
		})
	}
	if err != nil {
		return nil, nil, fmt.Errorf("preset %s: %w", nameNode.Value, err)
	}
	for i := range queries {
		query := &queries[i]
		query.Preset, query.MaxSeries = nameNode.Value, overrides.MaxSeries
		if overrides.Interval > 0 {
			query.Interval = overrides.Interval
		}
		if overrides.Backfill >= 0 {
			query.Backfill = overrides.Backfill
		}
	}
	return queries, specs, nil
}
