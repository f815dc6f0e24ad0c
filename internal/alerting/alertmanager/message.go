package alertmanager

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules/annotation"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// These labels are anomalyd's own. Together they identify an alert, regardless of its other labels.
const (
	resourceLabel = "resource"
	metricLabel   = "metric"
	idLabel       = "anomalyd_id"
	typeLabel     = "anomalyd_type"

	nameLabel = "alertname"
)

// maxBackdating is the age up to which an opening point's own time is the alert's start.
// A sender that catches up is hours behind; anything older is a replay.
const maxBackdating = 24 * time.Hour

// Alert is an alert in Alertmanager's API.
type Alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	// EndsAt is zero, in the argument of SetAlerts, while the alert is firing.
	EndsAt       time.Time `json:"endsAt"`
	GeneratorURL string    `json:"generatorURL"`
}

// renderAlert returns the alert to send at now. A firing one ends alertTTL later, and no other time is in the future.
func (s *Sender) renderAlert(e *entry, now time.Time) (alert Alert) {
	if e.notification != nil {
		alert = s.renderNotification(e.notification, now)
	} else {
		alert = *e.alert
		alert.Labels = make(map[string]string, len(e.alert.Labels))
		for name, value := range series.LabelsFromMap(e.alert.Labels).All() {
			addLabel(alert.Labels, name, value)
		}
	}
	startMs, endMs := min(alert.StartsAt.UnixMilli(), now.UnixMilli()), now.Add(alertTTL).UnixMilli()
	if e.isResolved {
		endMs = max(min(alert.EndsAt.UnixMilli(), now.UnixMilli()), startMs)
	}
	alert.StartsAt, alert.EndsAt = time.UnixMilli(startMs).UTC(), time.UnixMilli(endMs).UTC()
	return alert
}

func (s *Sender) renderNotification(n *alerting.Notification, now time.Time) Alert {
	alert := Alert{
		Labels:       buildLabels(n),
		Annotations:  buildAnnotations(n),
		StartsAt:     time.UnixMilli(n.Alert.OpenedMs),
		EndsAt:       time.UnixMilli(n.EndedMs),
		GeneratorURL: s.ExternalURL + "/#/series?resource=" + url.QueryEscape(n.Key.Resource) + "&id=" + url.QueryEscape(engine.FormatID(*n.Key)),
	}
	if since := time.UnixMilli(n.Alert.SinceMs); since.Before(alert.StartsAt) && alert.StartsAt.Sub(since) <= maxBackdating {
		alert.StartsAt = since
	}
	alert.Annotations["link"] = alert.GeneratorURL
	reading := n.Alert.Opening
	data := annotation.Data{
		Labels: alert.Labels, Resource: n.Key.Resource, Metric: n.Key.Metric, Reason: string(n.Alert.Reason), ExternalURL: s.ExternalURL,
		Value: reading.Observed, Expected: reading.Expected, Lower: reading.Lower, Upper: reading.Upper,
	}
	for name, template := range n.Rule.AlertAnnotations.All() {
		text, err := annotation.Expand(name, template, &data, now)
		if err != nil {
			text = fmt.Sprintf("<error expanding template: %s>", err) // as Prometheus does: the alert is still sent
		}
		alert.Annotations[sanitizeName(name)] = text
	}
	return alert
}

func getTypeAndName(alert *alerting.Alert) (alertType, name string) {
	if alert.IsSilence() {
		return "silence", "SeriesSilent"
	}
	return "anomaly", "Anomaly"
}

// buildLabels gives a conflicting name first to anomalyd, then to the rule, then to the series. Only the rule may set alertname.
func buildLabels(n *alerting.Notification) map[string]string {
	alertType, name := getTypeAndName(n.Alert)
	set := map[string]string{resourceLabel: n.Key.Resource, metricLabel: n.Key.Metric, idLabel: engine.FormatID(*n.Key), typeLabel: alertType}
	for name, value := range n.Rule.AlertLabels.All() {
		addLabel(set, name, value)
	}
	if set[nameLabel] == "" {
		set[nameLabel] = name
	}
	for name, value := range n.Key.Labels.All() {
		addLabel(set, name, value)
	}
	return set
}

// addLabel prefixes a name that already has another value.
func addLabel(set map[string]string, name, value string) {
	for name = sanitizeName(name); set[name] != "" && set[name] != value; {
		name = "exported_" + name
	}
	set[name] = strings.ToValidUTF8(value, "\uFFFD")
}

// sanitizeName returns a name that every version of Alertmanager accepts.
func sanitizeName(name string) string {
	name = promlabels.ReplaceInvalidCharacters(name)
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

func buildAnnotations(n *alerting.Notification) map[string]string {
	alert, reading := n.Alert, n.Alert.Opening
	set := map[string]string{"reason": string(alert.Reason), "since": formatTime(alert.SinceMs), "rule": n.Rule.Name}
	for name, number := range map[string]float64{"value": reading.Observed, "expected": reading.Expected, "lower": reading.Lower, "upper": reading.Upper} {
		if !math.IsNaN(number) && !math.IsInf(number, 0) {
			set[name] = formatNumber(number)
		}
	}
	summary := fmt.Sprintf("%s: %s", n.Key, alert.Reason)
	switch {
	case alert.IsSilence():
		summary += fmt.Sprintf(", no point for %s", n.Rule.SilenceAfter)
	case set["expected"] != "":
		summary += fmt.Sprintf(", %s where %s (%s to %s) was expected", set["value"], set["expected"], formatNumber(reading.Lower), formatNumber(reading.Upper))
	case set["value"] != "":
		summary += ", " + set["value"]
	}
	if set["summary"] = summary; !alert.IsFiring() {
		set["ended"], set["ending"] = formatTime(alert.ResolvedMs), string(alert.Ending)
	}
	return set
}

// formatNumber keeps 6 significant digits, or the whole integer part below 1e15.
func formatNumber(number float64) string {
	if size := math.Abs(number); 1e5 <= size && size < 1e15 {
		return strconv.FormatFloat(number, 'f', 0, 64)
	}
	return strconv.FormatFloat(number, 'g', 6, 64)
}

func formatTime(ms int64) string {
	return time.UnixMilli(ms).UTC().Format(time.RFC3339)
}
