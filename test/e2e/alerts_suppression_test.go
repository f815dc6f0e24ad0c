package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// Each action goes to another pod than the points, and only one of the three pods sends to Alertmanager.
func TestAlertsResolveOnAcceptResetAndMaintenance(t *testing.T) {
	t.Parallel()
	alertmanager := alertsStartPager(t)
	args := []string{"--redis-url", testenv.StartRedis(t).URL, "--config", testenv.WriteFile(t, "file.yaml", alertRules), "--alertmanager-url", alertmanager.URL}
	a, b, c := startAlertPod(t, args...), startAlertPod(t, args...), startAlertPod(t, args...)
	accepted, reset, maintained := newAlertSeries("paged-accepted"), newAlertSeries("paged-reset"), newAlertSeries("paged-maintained")
	expectedEndings := map[string]string{accepted.resource: "accepted", reset.resource: "series gone", maintained.resource: "cleared"}
	a.sendPoints(accepted.generateHistory(), accepted.generateSpike(), reset.generateHistory(), reset.generateSpike(), maintained.generateHistory(), maintained.generateSpike())
	for resource := range expectedEndings {
		alertmanager.await(resource, "firing")
	}

	if _, err := b.AcceptLevel(t.Context(), &pb.AcceptLevelRequest{Resource: accepted.resource, Metric: accepted.metric}); err != nil {
		t.Fatal(err)
	}
	c.expectFiring("paged-maintained", "paged-reset")
	if _, err := c.DeleteSeries(t.Context(), &pb.DeleteSeriesRequest{Resource: reset.resource, Metric: reset.metric}); err != nil {
		t.Fatal(err)
	}
	a.expectFiring("paged-maintained")
	window := &pb.MaintenanceWindow{Resource: maintained.resource, StartMs: maintained.timeMs, EndMs: time.Now().Add(time.Hour).UnixMilli()}
	if _, err := b.CreateMaintenanceWindow(t.Context(), &pb.CreateMaintenanceWindowRequest{Window: window}); err != nil {
		t.Fatal(err)
	}
	b.sendPoints(maintained.generateSpike())
	a.sendPoints(accepted.generateSpike(), reset.generateSpike())
	c.expectFiring()
	for resource, expected := range expectedEndings {
		if got := alertmanager.await(resource, "firing", "resolved")[1].Annotations["ending"]; got != expected {
			t.Errorf("%s ended as %q in Alertmanager, expected %q", resource, got, expected)
		}
	}

	for _, pod := range []alertPod{a, b, c} {
		statuses, err := pod.ListAlertmanagers(t.Context(), &pb.ListAlertmanagersRequest{})
		if list := statuses.GetAlertmanagers(); err != nil || len(list) != 1 || list[0].Url != alertmanager.URL || list[0].LastSuccessMs == 0 || list[0].LastError != "" {
			t.Errorf("got statuses %v and error %v", statuses, err)
		}
	}
	command := exec.CommandContext(t.Context(), testenv.BuildBinary(t), "alerts", "--server", c.GRPCAddress, "--since", "2d", "--resource", "paged-[ar]*")
	output, err := command.CombinedOutput()
	if !regexp.MustCompile(`^OPENED.*\n(.* (accepted +sent +paged-accepted|series gone +sent +paged-reset) +latency\n){2}$`).Match(output) {
		t.Errorf("anomalyd alerts gave error %v and\n%s", err, output)
	}
}

func TestAlertsCarryHeadersThatAreReread(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer rotated" || r.Header.Get("X-Scope-OrgID") != "a,b" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	headerPath := testenv.WriteFile(t, "file.yaml", "Authorization: Bearer expired\n")
	pod := startAlertPod(t, "--config", testenv.WriteFile(t, "file.yaml", alertRules), "--alertmanager-url", server.URL,
		"--alertmanager-header", "X-Scope-OrgID: a,b", "--alertmanager-header-file", headerPath)
	waitForDelivery := func(expected ...string) {
		t.Helper()
		testenv.WaitUntil(t, "the delivery state", func() error {
			statuses, statusErr := pod.ListAlertmanagers(t.Context(), &pb.ListAlertmanagersRequest{})
			listing, err := pod.ListAlerts(t.Context(), &pb.ListAlertsRequest{})
			if err := errors.Join(statusErr, err); err != nil {
				return err
			}
			return compareStrings([]string{listing.Alerts[0].Notification, statuses.Alertmanagers[0].LastError}, expected)
		})
	}
	db := newAlertSeries("paged")
	pod.sendPoints(db.generateHistory(), db.generateSpike())
	waitForDelivery("pending", "401 Unauthorized")
	if err := os.WriteFile(headerPath, []byte("Authorization: Bearer rotated\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	waitForDelivery("sent", "")
}

func TestAlertsAreSuppressedByWindows(t *testing.T) {
	t.Parallel()
	now := time.Now().UTC()
	config := testenv.WriteFile(t, "file.yaml", fmt.Sprintf(`
rules: [{match: {resource: "mute*"}, silence-after: 1s}]
maintenance: [{match: {resource: mute-holiday}, start: %s, end: %s}]`, now.AddDate(0, 0, -1).Format(time.DateOnly), now.AddDate(0, 0, 1).Format(time.DateOnly)))
	args := []string{"--redis-url", testenv.StartRedis(t).URL, "--config", config}
	a := startAlertPod(t, args...)
	db, web := newAlertSeries("db"), newAlertSeries("web")
	created, err := a.CreateMaintenanceWindow(t.Context(), &pb.CreateMaintenanceWindowRequest{Window: &pb.MaintenanceWindow{
		Resource: "{db,mute-deploy}", StartMs: db.timeMs + (historyPointCount+1)*60_000, EndMs: now.Add(time.Hour).UnixMilli(),
	}})
	if err != nil {
		t.Fatal(err)
	}
	b := startAlertPod(t, args...)
	if verdict := b.sendPoints(web.generateHistory(), web.generateSpike(), db.generateHistory(), db.generateSpike()); !verdict.Anomaly || verdict.Alert {
		t.Errorf("in the window: %v", verdict)
	}
	a.sendPoints(newAlertSeries("mute-holiday").generatePoints(100, 1), newAlertSeries("mute-deploy").generatePoints(100, 1))
	a.sendPoints(newAlertSeries("mute").generatePoints(100, 1))
	b.waitForFiring("mute silent", "web")

	if _, err := b.DeleteMaintenanceWindow(t.Context(), &pb.DeleteMaintenanceWindowRequest{Id: created.Window.Id}); err != nil {
		t.Fatal(err)
	}
	b.sendPoints(db.generateSpike())
	a.waitForFiring("db", "mute silent", "mute-deploy silent", "web")
}

func TestAlertsFlagsAreChecked(t *testing.T) {
	t.Parallel()
	for expected, args := range map[string][]string{
		"--alertmanager-url: URL 1: it must begin with http": {"--alertmanager-url", "user:hunter2@127.0.0.1:1"},
		"holds no URL":                      {"--alertmanager-url-file", testenv.WriteFile(t, "file.yaml", "# none\n")},
		"--alertmanager-header: it must be": {"--alertmanager-header", "Bearer hunter2"},
		"--external-url must be":            {"--external-url", "ops.example"},
	} {
		command := exec.CommandContext(t.Context(), testenv.BuildBinary(t), append([]string{"serve"}, args...)...)
		command.Dir = t.TempDir()
		if output, err := command.CombinedOutput(); err == nil || !strings.Contains(string(output), expected) || strings.Contains(string(output), "hunter2") {
			t.Errorf("%q: %v\n%s", args, err, output)
		}
	}
}

func TestAlertsAreGatedByTheBandButNeverAtAHardLimit(t *testing.T) {
	t.Parallel()
	pod := startAlertPod(t, "--config", testenv.WriteFile(t, "file.yaml", `
rules:
  - {match: {resource: gated}, threshold: {above: 90}}
  - {match: {resource: leak}, hard-limit: {above: 110}}`))
	gated := newAlertSeries("gated")
	if verdict := pod.sendPoints(gated.generatePoints(100, 3)); verdict.Status != "learning" || !verdict.Alert || verdict.Reason != "threshold" {
		t.Errorf("a breach while learning: %v", verdict)
	}
	pod.expectFiring("gated")
	if verdict := pod.sendPoints(gated.generateHistory()); verdict.Alert || !strings.Contains(verdict.Reason, "inside the band") {
		t.Errorf("a breach inside the band: %v", verdict)
	}
	pod.expectFiring()
	pod.waitForMetric("anomalyd_threshold_gated_total", historyPointCount/2)
	if verdict := pod.sendPoints(gated.generatePoints(130, 1)); !verdict.Alert || verdict.Reason != "threshold" {
		t.Errorf("a breach outside the band: %v", verdict)
	}

	leak := newAlertSeries("leak")
	var points []*pb.Point
	for step := range 100 {
		points = append(points, leak.generatePoints(100+0.15*float64(step), 10)...)
	}
	if verdict := pod.sendPoints(points); verdict.Anomaly || !verdict.Alert {
		t.Errorf("a leak that is inside its band and past its limit: %v", verdict)
	}
	if _, err := pod.AcceptLevel(t.Context(), &pb.AcceptLevelRequest{Resource: leak.resource, Metric: leak.metric}); err != nil {
		t.Fatal(err)
	}
	if verdict := pod.sendPoints(leak.generatePoints(115, 1)); !verdict.Alert || verdict.Reason != "hard limit" {
		t.Errorf("past the limit, once the level is accepted: %v", verdict)
	}
	pod.expectFiring("gated", "leak")
}
