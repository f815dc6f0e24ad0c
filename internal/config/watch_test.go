package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/series"
)

func TestWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "anomalyd.yaml")
		// swapFile replaces the file as Kubernetes does, by renaming a link over the old one.
		swapFile := func(name, content string) {
			link := filepath.Join(dir, "link")
			if os.Symlink(writeFile(t, filepath.Join(dir, name), content), link) != nil || os.Rename(link, path) != nil {
				t.Fatal("cannot swap the link")
			}
		}
		swapFile("first", "rules: [{min: 1}]")
		file, err := Load(path, kong.Must(&testFlags{}, NewDurationMapper()).Model.Flags...)
		if err != nil {
			t.Fatal(err)
		}
		ticks, hangups, events := make(chan time.Time), make(chan os.Signal), make(chan string, 10)
		go file.pollFiles(t.Context(), ticks, hangups, func(next *File) {
			events <- fmt.Sprint("min ", next.Rules.GetRule(series.Key{}).Range.Min, file.ChangedFlags(next), next.Errors())
		})
		expectEvent := func(polls int, expected string) {
			t.Helper()
			for range polls {
				ticks <- time.Time{}
			}
			synctest.Wait()
			var actual string
			count := len(events)
			for range count {
				actual += <-events
			}
			if !strings.Contains(actual, expected) || count != min(len(expected), 1) {
				t.Errorf("actual %q, expected %q once", actual, expected)
			}
		}
		expectEvent(3, "")
		swapFile("second", "rules: [{min: 2}]\nlimit: 5")
		expectEvent(3, "min 2 [limit]")

		writeFile(t, path, "rules:\n- min: 3") // the first half of a file
		expectEvent(1, "")
		writeFile(t, path, "rules:\n- min: 30")
		expectEvent(2, "min 30")

		for content, expected := range map[string]string{"": "min 30 [] [" + path + " is empty", "rulez: []": "unknown key", "rules: [{min: x}]": "not a number"} {
			writeFile(t, path, content)
			expectEvent(4, expected)
		}
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		expectEvent(4, "no such file")

		writeFile(t, path, "rules: []")
		hangups <- os.Interrupt
		expectEvent(0, "min -Inf")
		expectEvent(3, "")
	})
}
