package cli

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// teamFilesKey holds the last valid content of each team file, by base name, for pods that start while it is invalid.
	teamFilesKey = "team-files"
	// teamFilesSyncField is written at every sync, which renews the TTL. No team file has this name.
	teamFilesSyncField = "synced"
	teamFilesTTL       = 7 * 24 * time.Hour
	// teamFilesSyncInterval renews the key, and retries after the store was unavailable.
	teamFilesSyncInterval = 30 * time.Second
	teamFilesTimeout      = 3 * time.Second
)

// reloader applies each new configuration to a pod.
type reloader struct {
	command  *serveCmd
	pod      *pod
	initial  *config.File
	current  *config.File // as it is on disk, without fallbacks
	active   *config.File
	isLoaded prometheus.Gauge
	// fallbacks is the last content read from teamFilesKey for invalid team files.
	fallbacks map[string][]byte
	// loggedErrors and loggedWarnings keep a problem from being logged again when another file changes.
	loggedErrors, loggedWarnings []string
}

// reloadRules sets p.config to the configuration with its fallbacks, and returns the job that reloads it.
func (c *serveCmd) reloadRules(p *pod, file *config.File) func(context.Context) {
	r := &reloader{command: c, pod: p, initial: file, current: file}
	r.isLoaded = promauto.With(p.registry).NewGauge(prometheus.GaugeOpts{
		Name: "anomalyd_config_last_reload_successful",
		Help: "0 while the configuration file or a team file is invalid, and its last valid version is in effect.",
	})
	r.syncTeamFiles(context.Background())
	r.activateConfig()
	p.config = r.active
	return r.watchFiles
}

func (r *reloader) watchFiles(ctx context.Context) {
	updates := make(chan *config.File)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() {
		r.initial.Watch(ctx, func(next *config.File) {
			select {
			case updates <- next:
			case <-ctx.Done():
			}
		})
	})
	for ticks := time.Tick(teamFilesSyncInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		case r.current = <-updates:
			r.reloadConfig()
		}
		if r.syncTeamFiles(ctx) {
			r.reloadConfig()
		}
	}
}

func (r *reloader) reloadConfig() {
	r.activateConfig()
	for _, apply := range r.pod.onReload {
		apply(r.active)
	}
	slog.Info("rules reloaded", "file", r.active.Path, "team_files", r.active.TeamFileCount(), "invalid_files", len(r.active.Errors()))
	if changed := r.initial.ChangedFlags(r.active); changed != nil {
		slog.Warn("these keys take effect only after a restart", "keys", changed)
	}
}

func (r *reloader) activateConfig() {
	r.active = r.current.WithFallbacks(r.fallbacks)
	r.pod.engine.SetRules(r.active.Rules)
	var errorTexts []string
	for _, err := range r.active.Errors() {
		if errorTexts = append(errorTexts, err.Error()); !slices.Contains(r.loggedErrors, err.Error()) {
			slog.Error("a configuration file is invalid: its last valid version, if any, stays in effect", "error", err)
		}
	}
	if len(errorTexts) == 0 {
		r.isLoaded.Set(1)
	} else {
		r.isLoaded.Set(0)
	}
	warnings := r.command.findConfigWarnings(r.active)
	for _, warning := range warnings {
		if !slices.Contains(r.loggedWarnings, warning) {
			slog.Warn(warning)
		}
	}
	r.loggedErrors, r.loggedWarnings = errorTexts, warnings
}

func (c *serveCmd) findConfigWarnings(file *config.File) []string {
	warnings := file.FindWarnings()
	if warning := c.findMissingAlertmanagerWarning(file.Rules); warning != "" {
		warnings = append(warnings, warning)
	}
	return warnings
}

// syncTeamFiles saves the valid team files to the store, and reads the fallbacks of the invalid ones.
// It reports whether a fallback has changed.
func (r *reloader) syncTeamFiles(ctx context.Context) (changed bool) {
	if r.current.RulesDirectory == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, teamFilesTimeout)
	defer cancel()
	scans := []kv.Scan{{Key: teamFilesKey}}
	if err := r.pod.store.Scan(ctx, scans); err != nil {
		slog.Debug("team files not read from the store", "error", err) // readiness reports the cause
		return false
	}
	stored := map[string][]byte{}
	for _, field := range scans[0].Fields {
		stored[field.Name] = field.Value
	}
	contentByName, invalidNames := r.current.ExportTeamFiles()
	fallbacks := map[string][]byte{}
	for _, name := range invalidNames {
		// The store's version is at least as recent as this pod's, unless the store has lost it.
		for _, content := range [][]byte{r.fallbacks[name], contentByName[name], stored[name]} {
			if len(content) > 0 {
				fallbacks[name], contentByName[name] = content, content
			}
		}
	}
	changed, r.fallbacks = !maps.EqualFunc(fallbacks, r.fallbacks, bytes.Equal), fallbacks
	fields := []kv.Field{{Name: teamFilesSyncField, Value: []byte{1}}}
	for name, content := range contentByName {
		if !bytes.Equal(stored[name], content) {
			fields = append(fields, kv.Field{Name: name, Value: content})
		}
	}
	for name := range stored {
		if _, exists := contentByName[name]; !exists && name != teamFilesSyncField {
			fields = append(fields, kv.Field{Name: name})
		}
	}
	if err := kv.Put(ctx, r.pod.store, teamFilesKey, teamFilesTTL, fields...); err != nil {
		slog.Debug("team files not saved to the store", "error", err)
	}
	return changed
}
