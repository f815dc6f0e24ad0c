package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anomalyd/anomalyd/internal/rules"
)

// teamFile is one file of the rules directory.
type teamFile struct {
	name string // the file's base name
	// active is the last valid version, or nil if there is none.
	active *document
	// err is set while the content on disk is invalid.
	err error
}

// readTeamFiles returns the content of each team file in directory, by base name. It skips hidden entries,
// which include editors' temporary files and the ..data link of a Kubernetes volume.
func readTeamFiles(directory string) (snapshot, error) {
	contents := snapshot{}
	if directory == "" {
		return contents, nil
	}
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RulesDirectoryKey, err)
	}
	fileNameByTeam := map[string]string{}
	for _, entry := range entries {
		name, extension := entry.Name(), strings.ToLower(filepath.Ext(entry.Name()))
		if strings.HasPrefix(name, ".") || extension != ".yaml" && extension != ".yml" {
			continue
		}
		path := filepath.Join(directory, name)
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			continue
		}
		contents[name] = readFileContent(path)
		// The team's name identifies its queries in the store, so it must be unique.
		if firstName, exists := fileNameByTeam[getTeamName(name)]; exists {
			contents[name] = fileContent{err: fmt.Errorf("%s: %s has the same team name: rename one", path, firstName)}
		}
		fileNameByTeam[getTeamName(name)] = name
	}
	return contents, nil
}

func getTeamName(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

// updateTeam parses the new content of the team file name. On an error, the active version stays.
func (f *File) updateTeam(name string, content fileContent) {
	index, exists := slices.BinarySearchFunc(f.teams, name, func(team teamFile, name string) int { return strings.Compare(team.name, name) })
	if !exists {
		f.teams = slices.Insert(f.teams, index, teamFile{name: name})
	}
	team, path := &f.teams[index], filepath.Join(f.RulesDirectory, name)
	if team.err = content.err; team.err != nil {
		return
	}
	parsedTeam, err := parseTeamFile(path, content.data)
	if team.err = err; err == nil {
		team.active = parsedTeam
	}
}

func (f *File) removeTeam(name string) {
	f.teams = slices.DeleteFunc(f.teams, func(team teamFile) bool { return team.name == name })
}

func parseTeamFile(path string, content []byte) (*document, error) {
	d := &document{path: path, content: content}
	root, err := parseYAML(content)
	if err == nil {
		err = d.decodeTeam(root)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

func (d *document) decodeTeam(root node) error {
	err := root.decode(fields{
		"scope": func(n node) error {
			if len(n.Content) == 0 {
				return n.errorf(`it takes resource, metric or labels, as a rule's match does; {resource: "*"} selects every series`)
			}
			scope, err := decodeMatch(n)
			d.scope = &scope
			return err
		},
		"rules":       func(n node) (err error) { d.specs, err = decodeRules(n); return err },
		"queries":     func(n node) (err error) { d.queries, err = decodeQueries(n, nil); return err },
		"maintenance": func(n node) (err error) { d.windows, err = decodeWindows(n); return err },
	})
	if err != nil {
		return err
	}
	if d.scope == nil {
		return errors.New(`a team file needs a scope that selects the team's series, as in scope: {resource: "shop-*"}`)
	}
	teamName := getTeamName(d.path)
	for i := range d.specs {
		spec := &d.specs[i]
		if err := rules.CheckScope(spec, d.scope); err != nil {
			return fmt.Errorf("line %d: %s: %w", spec.Line, spec.Name, err)
		}
		spec.Name = teamName + "/" + spec.Name
	}
	d.specs = rules.RestrictSpecs(d.specs, d.scope)
	for i := range d.windows {
		window := &d.windows[i]
		window.Name, window.Match = teamName+"/"+window.Name, window.Match.Restrict(d.scope)
	}
	for i := range d.queries {
		d.queries[i].Team, d.queries[i].Scope = teamName, *d.scope
	}
	return nil
}

// TeamFileCount returns the number of team files in effect.
func (f *File) TeamFileCount() int {
	return len(f.listDocuments()) - 1
}

// ExportTeamFiles returns the last valid content of each team file that has one, and the names of the invalid files.
func (f *File) ExportTeamFiles() (contentByName map[string][]byte, invalidNames []string) {
	contentByName = map[string][]byte{}
	for _, team := range f.teams {
		if team.active != nil {
			contentByName[team.name] = team.active.content
		}
		if team.err != nil {
			invalidNames = append(invalidNames, team.name)
		}
	}
	return contentByName, invalidNames
}

// WithFallbacks returns the configuration in which each invalid team file
// uses its entry in contentByName, if that is valid. The file stays listed by Errors.
func (f *File) WithFallbacks(contentByName map[string][]byte) *File {
	if len(contentByName) == 0 {
		return f
	}
	next := *f
	next.teams = slices.Clone(f.teams)
	for i, team := range f.teams {
		if team.err == nil {
			continue
		}
		if fallback, err := parseTeamFile(filepath.Join(f.RulesDirectory, team.name), contentByName[team.name]); err == nil {
			next.teams[i].active = fallback
		}
	}
	next.mergeDocuments()
	return &next
}
