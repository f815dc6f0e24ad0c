package alertmanager

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
)

func newNotification(resource string) alerting.Notification {
	key, nowMs := series.Key{Resource: resource, Metric: "latency"}, time.Now().UnixMilli()
	alert := &alerting.Alert{Reason: "spike", SinceMs: nowMs, OpenedMs: nowMs}
	return alerting.Notification{Hash: key.Hash(), Key: &key, Rule: new(series.DefaultRule()), Alert: alert}
}

// fakeReceiver counts the alerts that it accepts by resource. It rejects any request with "bad" in it, and its host "stalled" never answers.
type fakeReceiver struct {
	sync.Mutex
	acceptedCounts map[string]int
}

func (p *fakeReceiver) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == "stalled.invalid" {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	var messages []Alert
	err := json.UnmarshalRead(request.Body, &messages)
	recorder := httptest.NewRecorder()
	if slices.ContainsFunc(messages, func(m Alert) bool { return m.Labels[resourceLabel] == "bad" }) {
		recorder.WriteHeader(http.StatusUnprocessableEntity)
		messages = nil
	}
	p.Lock()
	defer p.Unlock()
	for _, m := range messages {
		p.acceptedCounts[m.Labels[resourceLabel]]++
	}
	return recorder.Result(), err
}

func TestInvalidAlertAndStalledInstanceDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const validCount = 600
		receiver := &fakeReceiver{acceptedCounts: map[string]int{}}
		sender := New(Config{
			URLs:  []*url.URL{{Scheme: "http", Host: "stalled.invalid"}, {Scheme: "http", Host: "healthy.invalid"}},
			Store: kvtest.OpenTemporary(t), Client: &http.Client{Transport: receiver}, Registry: prometheus.NewRegistry(),
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go sender.Run(ctx)
		notifications := []alerting.Notification{newNotification("bad")}
		for i := range validCount {
			notifications = append(notifications, newNotification(fmt.Sprint(i)))
		}
		sender.SetNotifications(ctx, notifications)
		for sends := 1; sends <= 3; sends++ {
			synctest.Wait()
			receiver.Lock()
			counts := slices.Collect(maps.Values(receiver.acceptedCounts))
			receiver.Unlock()
			if receipts := len(sender.TakeReceipts()); len(counts) != validCount || slices.Min(counts) != sends || slices.Max(counts) != sends || receipts != validCount {
				t.Fatalf("in minute %d, %d receipts for the sends %v", sends, receipts, counts)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestLabelsAreValidAndLoseNothing(t *testing.T) {
	names := rapid.OneOf(rapid.StringN(1, 3, -1), rapid.SampledFrom([]string{
		"a.b", "a_b", "a-b", "exported_a_b", nameLabel, resourceLabel, metricLabel, idLabel, typeLabel, "exported_metric"}))
	sets := rapid.MapOfN(names, rapid.StringN(1, 3, -1), 0, 8)
	rapid.Check(t, func(t *rapid.T) {
		n, own, rule := newNotification("db"), sets.Draw(t, "series"), sets.Draw(t, "rule")
		n.Key.Labels, n.Rule.AlertLabels = series.LabelsFromMap(own), series.LabelsFromMap(rule)
		got := buildLabels(&n)
		for name := range got {
			if !model.LegacyValidation.IsValidLabelName(name) {
				t.Fatalf("%q is not valid", name)
			}
		}
		for _, value := range slices.AppendSeq(slices.Collect(maps.Values(own)), maps.Values(rule)) {
			if !slices.Contains(slices.Collect(maps.Values(got)), value) {
				t.Fatalf("%q is not in %q", value, got)
			}
		}
		if got[resourceLabel] != "db" || got[typeLabel] != "anomaly" || rule[nameLabel] == "" && got[nameLabel] != "Anomaly" {
			t.Fatalf("a label was overwritten: %q", got)
		}
	})
}

func TestStartsAtIsPointTimeUnlessReplayedOrAhead(t *testing.T) {
	sender := &Sender{}
	for age, expected := range map[time.Duration]time.Duration{2 * time.Hour: 2 * time.Hour, 3000 * time.Hour: 0, -9 * time.Minute: 0} {
		n := newNotification("db")
		now := time.UnixMilli(n.Alert.OpenedMs)
		n.Alert.SinceMs -= age.Milliseconds()
		if m := sender.renderAlert(&entry{notification: &n}, now); now.Sub(m.StartsAt) != expected || m.EndsAt.Sub(now) != 4*time.Minute {
			t.Errorf("a point %s old gives %s to %s at %s", age, m.StartsAt, m.EndsAt, now)
		}
	}
}

func TestParseURL(t *testing.T) {
	for text, expected := range map[string]string{
		"http://am:9093":                  "http://am:9093/api/v2/alerts",
		"https://u:p%2Fw@am/prefix/":      "https://u:p%2Fw@am/prefix/api/v2/alerts",
		"http://am:9093/api/v2/alerts?a=": "http://am:9093/api/v2/alerts?a=",
		"am:9093":                         "",
		"http://":                         "",
		"http://u:secret/x@am":            "",
		"http://u:12/secret@am":           "",
		"http://u:12#secret@am":           "",
	} {
		switch u, err := ParseURL(text); {
		case expected == "" && (err == nil || strings.Contains(err.Error(), "secret")):
			t.Errorf("%s: %v, %v", text, u, err)
		case expected != "" && (err != nil || u.String() != expected):
			t.Errorf("%s: %v, %v", text, u, err)
		}
	}
}

func TestAnnotationTemplatesAreExpanded(t *testing.T) {
	n := newNotification("db")
	n.Alert.Opening.Observed, n.Rule.AlertLabels = 1500, series.LabelsFromMap(map[string]string{"team": "storage"})
	n.Rule.AlertAnnotations = series.LabelsFromMap(map[string]string{
		"summary":     "{{ $labels.team }}: {{ $labels.resource }} is at {{ $value | humanize }}",
		"runbook.url": "{{ $externalURL }}/{{ $metric }}",
		"broken":      "{{ $labels.team | humanize }}",
	})
	sender := &Sender{ExternalURL: "https://ops.example"}
	got := sender.renderAlert(&entry{notification: &n}, time.Now()).Annotations
	if got["summary"] != "storage: db is at 1.5k" || got["runbook_url"] != "https://ops.example/latency" || got["reason"] != "spike" ||
		!strings.HasPrefix(got["broken"], "<error expanding template") {
		t.Errorf("got annotations %q", got)
	}
}
