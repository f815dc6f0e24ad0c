package config

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"syscall"
	"time"
)

// pollInterval is how often the files are read. Reading their content, unlike a notification, also
// detects Kubernetes swapping the link behind a mounted ConfigMap.
const pollInterval = time.Second

// fileContent is the result of reading a file. The zero value stands for a team file that does not exist.
type fileContent struct {
	data []byte
	err  error
}

func readFileContent(path string) fileContent {
	data, err := readFile(path)
	return fileContent{data, err}
}

func (c fileContent) isAbsent() bool {
	return c.data == nil && c.err == nil
}

func (c fileContent) equals(other fileContent) bool {
	return c.isAbsent() == other.isAbsent() && (c.err == nil) == (other.err == nil) && bytes.Equal(c.data, other.data)
}

// The keys of a snapshot that are no team file's name.
const (
	mainFileKey  = "/main"
	directoryKey = "/directory"
)

// snapshot is the content of every source of the configuration, by a team file's name or one of the keys above.
type snapshot map[string]fileContent

// Watch calls apply with the new configuration whenever a file changes, and on SIGHUP, until ctx ends.
// A file that has become invalid keeps its last valid version, and is listed by Errors.
func (f *File) Watch(ctx context.Context, apply func(*File)) {
	if f.Path == "" && f.RulesDirectory == "" {
		return
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	f.pollFiles(ctx, time.Tick(pollInterval), hangups, apply)
}

func (f *File) pollFiles(ctx context.Context, ticks <-chan time.Time, hangups <-chan os.Signal, apply func(*File)) {
	current, handled := f, maps.Clone(f.loaded)
	previous := f.loaded
	for {
		var forced bool
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			forced = true
		case <-ticks:
		}
		latest, changes := f.readSnapshot(handled), snapshot{}
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(latest)), maps.Keys(handled)) {
			// A partially written file can be valid, so a change must be read twice.
			if content := latest[key]; !content.equals(handled[key]) && (forced || content.equals(previous[key])) {
				changes[key] = content
			}
		}
		previous = latest
		maps.Copy(handled, changes)
		maps.DeleteFunc(handled, func(_ string, content fileContent) bool { return content.isAbsent() })
		if forced || len(changes) > 0 {
			current = current.applyChanges(changes)
			apply(current)
		}
	}
}

// readSnapshot reads all files. If the directory is unreadable, the team files are those of fallback.
func (f *File) readSnapshot(fallback snapshot) snapshot {
	contents, err := readTeamFiles(f.RulesDirectory)
	if err != nil {
		contents = maps.Clone(fallback)
		contents[directoryKey] = fileContent{err: err}
	}
	if f.Path != "" {
		contents[mainFileKey] = readFileContent(f.Path)
	}
	return contents
}

func (f *File) applyChanges(changes snapshot) *File {
	next := *f
	next.teams = slices.Clone(f.teams)
	for key, content := range changes {
		switch {
		case key == mainFileKey:
			next.mainErr = next.updateMain(content)
		case key == directoryKey:
			next.directoryErr = content.err
		case content.isAbsent():
			next.removeTeam(key)
		default:
			next.updateTeam(key, content)
		}
	}
	next.mergeDocuments()
	return &next
}

func (f *File) updateMain(content fileContent) error {
	if content.err != nil {
		return content.err
	}
	if root, err := parseYAML(content.data); err == nil && root.isNull() {
		return fmt.Errorf(`%s is empty: to remove all rules, write "rules: []"`, f.Path)
	}
	parsedMain, err := parseMainFile(f.Path, content.data, f.flags)
	if err == nil {
		f.main = *parsedMain
	}
	return err
}

// ChangedFlags returns the keys that need a restart and have other values in later.
func (f *File) ChangedFlags(later *File) (names []string) {
	for _, flag := range f.flags {
		if !reflect.DeepEqual(f.main.values[flag.Name], later.main.values[flag.Name]) {
			names = append(names, flag.Name)
		}
	}
	if f.main.rulesDirectory != later.main.rulesDirectory {
		names = append(names, RulesDirectoryKey)
	}
	return names
}
