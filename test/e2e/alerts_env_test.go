package e2e

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// alertmanagerProcess is a real Alertmanager, and the webhook that it notifies.
type alertmanagerProcess struct {
	*testenv.Process
	t     *testing.T
	URL   string
	mutex sync.Mutex
	pages []webhookAlert
}

type webhookAlert struct {
	Status, GeneratorURL string
	Labels, Annotations  map[string]string
	StartsAt, EndsAt     time.Time
}

func alertsStartPager(t *testing.T) *alertmanagerProcess {
	address := testenv.FindFreeAddress(t)
	p := &alertmanagerProcess{t: t, URL: "http://" + address}
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Alerts []webhookAlert }
		if err := json.UnmarshalRead(r.Body, &body, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Error(err)
		}
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.pages = append(p.pages, body.Alerts...)
	}))
	t.Cleanup(webhook.Close)
	config := testenv.WriteFile(t, "file.yaml", `
route: {receiver: hook, group_by: ['...'], group_wait: 1s, group_interval: 1s, repeat_interval: 1h}
receivers: [{name: hook, webhook_configs: [{url: "`+webhook.URL+`"}]}]`)
	p.Process = testenv.Start(t, testenv.FindProgram(t, "prometheus-alertmanager"),
		"--config.file="+config, "--storage.path=data", "--web.listen-address="+address, "--cluster.listen-address=")
	return p
}

func (p *alertmanagerProcess) of(resource string) []webhookAlert {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(p.pages), func(page webhookAlert) bool { return page.Labels["resource"] != resource })
}

// await waits until the resource's notifications have exactly these statuses.
func (p *alertmanagerProcess) await(resource string, statuses ...string) []webhookAlert {
	p.t.Helper()
	testenv.WaitUntil(p.t, "the notifications of "+resource, func() error {
		var got []string
		for _, page := range p.of(resource) {
			got = append(got, page.Status)
		}
		return compareStrings(got, statuses)
	})
	return p.of(resource)
}

func compareStrings(got, expected []string) error {
	if !slices.Equal(got, expected) {
		return fmt.Errorf("got %q, expected %q", got, expected)
	}
	return nil
}

// alertSeries makes the points of a series, one a minute. Its usual level is 100.
type alertSeries struct {
	resource, metric string
	labels           map[string]string
	timeMs           int64
}

// historyPointCount is how many normal points give a series its band.
const historyPointCount = 600

func newAlertSeries(resource string) *alertSeries {
	return &alertSeries{resource: resource, metric: "latency", timeMs: time.Now().Add(-20 * time.Hour).UnixMilli()}
}

func (s *alertSeries) generatePoints(level float64, minutes int) (points []*pb.Point) {
	for range minutes {
		s.timeMs += 60_000
		noise := float64(uint64(s.timeMs)*0x9e3779b97f4a7c15>>40%1000)/250 - 2
		points = append(points, &pb.Point{Resource: s.resource, Metric: s.metric, Labels: s.labels, TimestampMs: new(s.timeMs), Value: new(level + noise)})
	}
	return points
}

func (s *alertSeries) generateHistory() []*pb.Point  { return s.generatePoints(100, historyPointCount) }
func (s *alertSeries) generateSpike() []*pb.Point    { return s.generatePoints(1000, 5) }
func (s *alertSeries) generateRecovery() []*pb.Point { return s.generatePoints(100, 30) }

// alertPod is a pod with its client.
type alertPod struct {
	*testenv.Pod
	pb.AnomalyServiceClient
	t *testing.T
}

func startAlertPod(t *testing.T, args ...string) alertPod {
	pod := testenv.StartPod(t, args...)
	return alertPod{pod, pb.NewAnomalyServiceClient(pod.Dial()), t}
}

// sendPoints returns the last verdict. Like a collector, it retries until the points are accepted.
func (p alertPod) sendPoints(points ...[]*pb.Point) (last *pb.Verdict) {
	p.t.Helper()
	testenv.WaitUntil(p.t, "points to be accepted", func() error {
		response, err := p.Evaluate(p.t.Context(), &pb.EvaluateRequest{Points: slices.Concat(points...)})
		if err == nil {
			last = response.Verdicts[len(response.Verdicts)-1]
		}
		return err
	})
	return last
}

// listFiring returns the alerts' resources in order of name, each with " silent" if that is the reason.
func (p alertPod) listFiring() (names []string) {
	p.t.Helper()
	var response *pb.ListAlertsResponse
	testenv.WaitUntil(p.t, "the list", func() (err error) {
		response, err = p.ListAlerts(p.t.Context(), &pb.ListAlertsRequest{})
		return err
	})
	for _, alert := range response.Alerts {
		if names = append(names, alert.Resource); alert.Reason == "silent" {
			names[len(names)-1] += " silent"
		}
	}
	slices.Sort(names)
	return names
}

func (p alertPod) expectFiring(names ...string) {
	p.t.Helper()
	if err := compareStrings(p.listFiring(), names); err != nil {
		p.t.Fatalf("firing: %v", err)
	}
}

func (p alertPod) waitForFiring(names ...string) {
	p.t.Helper()
	testenv.WaitUntil(p.t, "the firing alerts", func() error { return compareStrings(p.listFiring(), names) })
}

func (p alertPod) waitForMetric(name string, minimum float64) {
	p.t.Helper()
	testenv.WaitUntil(p.t, name, func() error {
		if got := p.SumMetric(name); got < minimum {
			return fmt.Errorf("it is %g, not yet %g", got, minimum)
		}
		return nil
	})
}
