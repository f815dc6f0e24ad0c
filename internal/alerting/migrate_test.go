package alerting_test

import (
	"encoding/json/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/testenv/released"
)

func TestReleasedAlertsAndWatchesAreMigrated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recording struct {
			CapturedMs int64 `json:"capturedMs"`
		}
		requireNoError(t, json.Unmarshal(released.ReadFile(t, "export.json"), &recording))
		advanceTime(time.Until(time.UnixMilli(recording.CapturedMs)))
		f := newFleet(t, "silence-after", "2m")
		_, err := seriesstore.Import(t.Context(), released.OpenExport(t), f.store, false)
		requireNoError(t, err)
		a := f.startPod()
		expectAlerts := func(expected ...string) {
			t.Helper()
			var names []string
			for _, alert := range a.listAll(alerting.Filter{}) {
				names = append(names, alert.Key.Metric+" "+string(alert.Reason))
			}
			expectEqual(t, "alerts", slices.Sorted(slices.Values(names)), expected...)
		}
		advanceTime(5 * time.Second)
		expectAlerts("disk_used_percent hard limit", "latency spike")
		// web-1 had an alert that was resolved, and had not been delivered.
		expectEqual(t, "notifications", slices.Sorted(slices.Values(f.alertmanager.log)), "+db-1", "+db-1", "+web-1")
		if scans := f.dumpKeys(func(key string) bool {
			return strings.HasPrefix(key, "watched:") || strings.HasPrefix(key, "alerts:") && key != "alerts:uptime"
		}); len(scans) > 0 {
			t.Errorf("keys of 0.1.0 remain: %v", scans)
		}
		// No point has arrived, so only a migrated watch finds heartbeat. The other series have a record.
		advanceTime(3 * time.Minute)
		expectAlerts("disk_used_percent hard limit", "disk_used_percent silent", "heartbeat silent", "latency silent", "latency spike", "weekly silent")
	})
}
