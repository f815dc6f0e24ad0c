// Package config reads the YAML file and the team files, and resolves flags from the file and the environment.
package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/rules"
)

// maxFileBytes is four times what a Kubernetes ConfigMap can hold.
const maxFileBytes = 4 << 20

// RulesDirectoryKey is the key, and the flag, that names the directory of team files.
const RulesDirectoryKey = "rules-directory"

// File is the configuration: a valid main file, merged with the valid team files. It is immutable.
type File struct {
	// Path is "" when there is no main file.
	Path string
	// RulesDirectory is "" when there are no team files.
	RulesDirectory string
	Rules          *rules.Set
	// Queries holds those of the presets, then the main file's, then the teams'.
	Queries []Query

	flags []*kong.Flag // those that the main file may set
	main  document
	// mainErr and directoryErr are set while a reload of either fails.
	mainErr, directoryErr error
	teams                 []teamFile // sorted by name
	// loaded is what Load read, from which Watch detects changes.
	loaded snapshot
}

// document is the decoded content of one file.
type document struct {
	path    string
	content []byte
	// presetSpecs precede specs.
	presetSpecs, specs []rules.Spec
	windows            []rules.Window
	queries            []Query

	// Only a main file has these two.
	values         map[string]any // by flag name, as kong takes them
	rulesDirectory string
	// scope is nil in a main file.
	scope *rules.Matcher
}

// Load reads the file at path, in which each of flags may be a key. An empty path gives the defaults.
// Invalid team files are reported by Errors, not here.
func Load(path string, flags ...*kong.Flag) (*File, error) {
	return LoadWithDirectory(path, "", flags...)
}

// LoadWithDirectory is Load in which a non-empty rulesDirectory overrides the file's.
func LoadWithDirectory(path, rulesDirectory string, flags ...*kong.Flag) (*File, error) {
	f := &File{Path: path, flags: flags}
	if path != "" {
		content, err := readFile(path)
		if err != nil {
			return nil, err
		}
		parsedMain, err := parseMainFile(path, content, flags)
		if err != nil {
			return nil, err
		}
		f.main = *parsedMain
	}
	f.RulesDirectory = cmp.Or(rulesDirectory, f.main.rulesDirectory)
	var err error
	if f.loaded, err = readTeamFiles(f.RulesDirectory); err != nil {
		return nil, err
	}
	for name, content := range f.loaded {
		f.updateTeam(name, content)
	}
	if path != "" {
		f.loaded[mainFileKey] = fileContent{data: f.main.content}
	}
	f.mergeDocuments()
	return f, nil
}

// HasMainFile is false if only team files were loaded.
func (f *File) HasMainFile() bool {
	return f.Path != "" && f.main.scope == nil
}

// Errors returns one error for each file whose content on disk is not in effect.
func (f *File) Errors() []error {
	errs := []error{f.mainErr, f.directoryErr}
	for _, team := range f.teams {
		errs = append(errs, team.err)
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s: a configuration may have at most %d MiB", path, maxFileBytes>>20)
	}
	return content, nil
}

// parseMainFile also accepts a team file, so that a team can give its own to check-config and detect.
func parseMainFile(path string, content []byte, flags []*kong.Flag) (*document, error) {
	d := &document{path: path, content: content, values: map[string]any{}}
	root, err := parseYAML(content)
	if err == nil && root.hasKey("scope") {
		return parseTeamFile(path, content)
	}
	if err == nil {
		err = d.decodeMain(root, flags)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

func (d *document) decodeMain(root node, flags []*kong.Flag) (err error) {
	var queriesNode node
	keys := fields{
		"presets":     func(n node) (err error) { d.queries, d.presetSpecs, err = decodePresets(n); return err },
		"queries":     func(n node) error { queriesNode = n; return nil },
		"rules":       func(n node) (err error) { d.specs, err = decodeRules(n); return err },
		"maintenance": func(n node) (err error) { d.windows, err = decodeWindows(n); return err },
	}
	for _, flag := range flags {
		keys[flag.Name] = func(n node) (err error) { d.values[flag.Name], err = decodeFlagValue(n, flag); return err }
	}
	keys[RulesDirectoryKey] = func(n node) (err error) {
		if n.isNull() {
			return nil
		}
		// Relative to the file, as Prometheus's rule_files, so that a checkout validates from any directory.
		if d.rulesDirectory, err = n.text(); d.rulesDirectory != "" && !filepath.IsAbs(d.rulesDirectory) {
			d.rulesDirectory = filepath.Join(filepath.Dir(d.path), d.rulesDirectory)
		}
		return err
	}
	if err := root.decode(keys); err != nil || queriesNode.Node == nil {
		return err
	}
	d.queries, err = decodeQueries(queriesNode, d.queries)
	return err
}

// listDocuments returns the documents in effect, in increasing order of precedence.
func (f *File) listDocuments() []*document {
	documents := []*document{&f.main}
	for _, team := range f.teams {
		if team.active != nil {
			documents = append(documents, team.active)
		}
	}
	return documents
}

// mergeDocuments sets Rules and Queries.
func (f *File) mergeDocuments() {
	var specs []rules.Spec
	var windows []rules.Window
	f.Queries = nil
	for _, d := range f.listDocuments() {
		specs = append(append(specs, d.presetSpecs...), d.specs...)
		windows, f.Queries = append(windows, d.windows...), append(f.Queries, d.queries...)
	}
	scopesByMetric := map[string][]*rules.Matcher{}
	for i := range f.Queries {
		query := &f.Queries[i]
		scopesByMetric[query.Name] = append(scopesByMetric[query.Name], &query.Scope)
	}
	f.Rules = rules.New(specs, windows).WithQueries(scopesByMetric)
}
