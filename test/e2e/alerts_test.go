package e2e

import (
	"net/url"
	"strings"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const alertRules = `
rules:
  - {match: {resource: "paged*"}, notify: true, alert-labels: {team: db}}
`

func TestAlertsReachListWatchAndAlertmanager(t *testing.T) {
	t.Parallel()
	alertmanager, cluster := alertsStartPager(t), testenv.StartCluster(t, false)
	unreachableURL := "http://user:hunter2@" + testenv.FindFreeAddress(t)
	args := []string{"--redis-url", cluster.URL, "--config", testenv.WriteFile(t, "file.yaml", alertRules), "--external-url", "https://ops.example/anomalyd/",
		"--alertmanager-url-file", testenv.WriteFile(t, "file.yaml", "\uFEFF"+unreachableURL+"\r\n\r\n"+alertmanager.URL+"/\r\n")}
	a, b := startAlertPod(t, args...), startAlertPod(t, args...)
	watch, err := b.WatchAlerts(t.Context(), &pb.WatchAlertsRequest{})
	if err == nil {
		_, err = watch.Header()
	}
	if err != nil {
		t.Fatal(err)
	}
	expectEvent := func(resource string, resolved bool) *pb.Alert {
		t.Helper()
		event, err := watch.Recv()
		if err != nil || event.Alert.Resource != resource || event.Resolved != resolved {
			t.Fatalf("got %v, %v; expected %s, resolved %t", event, err, resource, resolved)
		}
		return event.Alert
	}

	paged, unnotified, brief := newAlertSeries("paged a&b"), newAlertSeries("quiet"), newAlertSeries("paged-brief")
	paged.labels = map[string]string{"k8s.pod": "x", "k8s_pod": "y", "team": "web", "alertname": "z", "9": "é"}
	a.sendPoints(paged.generateHistory(), unnotified.generateHistory(), brief.generateHistory())
	a.sendPoints(unnotified.generateSpike())
	b.expectFiring("quiet")
	expectEvent("quiet", false)
	b.sendPoints(paged.generateSpike())
	a.expectFiring("paged a&b", "quiet")
	opened := expectEvent("paged a&b", false)

	page := alertmanager.await("paged a&b", "firing")[0]
	for name, expected := range map[string]string{"alertname": "Anomaly", "metric": "latency", "team": "db", "exported_team": "web",
		"k8s_pod": "x", "exported_k8s_pod": "y", "exported_alertname": "z", "_9": "é"} {
		if page.Labels[name] != expected {
			t.Errorf("label %s is not %q in %v", name, expected, page.Labels)
		}
	}
	for _, name := range []string{"summary", "value", "expected", "lower", "upper", "reason"} {
		if page.Annotations[name] == "" {
			t.Errorf("no %s in %v", name, page.Annotations)
		}
	}
	if expected := "https://ops.example/anomalyd/#/series?resource=paged+a%26b&id=" + url.QueryEscape(opened.SeriesId); page.GeneratorURL != expected {
		t.Errorf("link %s, expected %s", page.GeneratorURL, expected)
	}
	if !page.StartsAt.Equal(time.UnixMilli(opened.SinceMs)) {
		t.Errorf("starts at %s, and opened at %s", page.StartsAt, time.UnixMilli(opened.SinceMs))
	}

	a.sendPoints(paged.generateRecovery())
	b.expectFiring("quiet")
	expectEvent("paged a&b", true)
	a.sendPoints(brief.generateSpike(), brief.generateRecovery())
	b.expectFiring("quiet")
	expectEvent("paged-brief", false)
	expectEvent("paged-brief", true)
	alertmanager.await("paged a&b", "firing", "resolved")
	alertmanager.await("paged-brief", "firing", "resolved")
	alertmanager.await("quiet")
	if output := a.Output() + b.Output(); strings.Contains(output, "hunter2") || !strings.Contains(output, "not accepting alerts") {
		t.Errorf("the log must report the unreachable instance, and not its password:\n%s", output)
	}
}
