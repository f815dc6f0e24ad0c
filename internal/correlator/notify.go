package correlator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/rules/annotation"
	"github.com/anomalyd/anomalyd/internal/series"
)

const (
	// notifyDelay lets the rest of a scrape arrive, and incidents merge, before the first notification.
	notifyDelay = 5 * time.Second
	// minFiringDuration applies to an incident that has ended by its first notification:
	// Alertmanager tells nobody of an alert that arrives resolved.
	minFiringDuration = 10 * time.Second
	// maxFirstAge is the age up to which a new leader assumes that an ended incident has not been notified.
	maxFirstAge = 30 * time.Second
	// resolvedRetention is how long a resolved notification is repeated, as in Prometheus.
	resolvedRetention = 5 * time.Minute
	// maxNamedSuspects is the number of suspects in the annotations.
	maxNamedSuspects = 3
)

// notifier derives the notifications from the index. The next leader derives the same labels, so Alertmanager deduplicates them.
type notifier struct {
	config *Config
	states map[uint64]*notificationState
}

type notificationState struct {
	notifications []alertmanager.Alert
	// checksum and rules are the inputs that notifications were built from.
	checksum uint64
	rules    *rules.Set

	minEndsAt, endsAt time.Time
}

func newNotifier(config *Config) *notifier {
	return &notifier{config: config, states: map[uint64]*notificationState{}}
}

func (n *notifier) stop() {
	if n.config.Notify != nil {
		n.config.Notify(nil)
	}
}

// update sends the current set of notifications, and sets the gauge of open incidents.
func (n *notifier) update(ctx context.Context, l *leader) error {
	now, set := l.now, n.config.GetRules()
	var notifications []alertmanager.Alert
	openCount := 0
	for id, entry := range l.index.entries {
		isOpen, state, age := l.index.isOpen(entry, now.UnixMilli()), n.states[id], now.Sub(time.UnixMilli(entry.CreatedMs))
		if isOpen {
			openCount++
		}
		// An incident that ended during a change of leader is resolved by the new one.
		isRecent := !entry.isReplaced() && now.Sub(time.UnixMilli(max(entry.UpdatedMs, entry.CooldownMs, entry.StaleMs))) < resolvedRetention
		if n.config.Notify == nil || state == nil && (age < notifyDelay || !isOpen && !isRecent) {
			continue
		}
		if state == nil {
			state = &notificationState{}
			if n.states[id] = state; age < maxFirstAge {
				state.minEndsAt = now.Add(minFiringDuration)
			}
		}
		if isOpen {
			state.endsAt = time.Time{}
		} else if state.endsAt.IsZero() && !now.Before(state.minEndsAt) {
			state.endsAt = now
		}
		if !state.endsAt.IsZero() && now.Sub(state.endsAt) > resolvedRetention {
			if !isRecent {
				delete(n.states, id)
			}
			continue
		}
		if state.checksum != entry.Checksum || state.rules != set {
			in, err := l.getIncident(ctx, id)
			if err != nil {
				return err
			}
			state.notifications, state.checksum, state.rules = n.buildNotifications(entry, in, set, now), entry.Checksum, set
		}
		for _, notification := range state.notifications {
			notification.EndsAt = state.endsAt
			notifications = append(notifications, notification)
		}
	}
	maps.DeleteFunc(n.states, func(id uint64, _ *notificationState) bool { return l.index.entries[id] == nil })
	l.openIncidents.Set(float64(openCount))
	if n.config.Notify != nil {
		n.config.Notify(notifications)
	}
	return nil
}

// buildNotifications returns one notification for each distinct alert-labels among the rules of the notifying triggers.
// With a single one, a team whose series join another team's incident would not be paged.
func (n *notifier) buildNotifications(entry *indexEntry, in *incident.Incident, set *rules.Set, now time.Time) (notifications []alertmanager.Alert) {
	var routes []series.Labels
	var suspects []incident.Suspect
	for i := range in.Members {
		member := &in.Members[i]
		if !member.IsTrigger || !member.Notifies {
			continue
		}
		rule := set.GetRule(member.Key)
		if !rule.NotifyIncident || slices.Contains(routes, rule.AlertLabels) {
			continue
		}
		if routes = append(routes, rule.AlertLabels); suspects == nil {
			suspects = in.RankSuspects()
		}
		notifications = append(notifications, n.buildNotification(entry, suspects, rule, now))
	}
	return notifications
}

func (n *notifier) buildNotification(entry *indexEntry, suspects []incident.Suspect, rule *series.Rule, now time.Time) alertmanager.Alert {
	id := formatID(entry.ID)
	labels := maps.Collect(rule.AlertLabels.All())
	labels["alertname"], labels["anomalyd_type"], labels["anomalyd_id"] = cmp.Or(labels["alertname"], "Incident"), "incident", id

	var lines []string
	for i := range suspects[:min(len(suspects), maxNamedSuspects)] {
		e := &suspects[i].Evidence
		line := fmt.Sprintf("%d. %s: %.6g", i+1, e.Key, e.Peak.Observed)
		if e.Peak.Score > 0 {
			line += fmt.Sprintf(" where %.6g was expected", e.Peak.Expected)
		}
		lines = append(lines, line+", since "+formatTime(e.OnsetMs))
	}
	top, link := &suspects[0].Evidence, n.config.ExternalURL+"/#/incident?id="+id
	annotations := map[string]string{
		"summary":        fmt.Sprintf("Incident, likely from %s (%s). Alerts: %d. Resources: %d.", top.Key.Resource, top.Key.Metric, entry.AlertCount, entry.ResourceCount),
		"suspect":        top.Key.Resource,
		"suspects":       strings.Join(lines, "\n"),
		"alert_count":    strconv.Itoa(int(entry.AlertCount)),
		"resource_count": strconv.Itoa(int(entry.ResourceCount)),
		"since":          formatTime(entry.StartMs),
		"link":           link,
	}
	data := annotation.Data{
		Labels: labels, Resource: top.Key.Resource, Metric: top.Key.Metric, Reason: "incident", ExternalURL: n.config.ExternalURL,
		Value: top.Peak.Observed, Expected: top.Peak.Expected, Lower: top.Peak.Lower, Upper: top.Peak.Upper,
	}
	for name, template := range rule.AlertAnnotations.All() {
		text, err := annotation.Expand(name, template, &data, now)
		if err != nil {
			text = err.Error()
		}
		annotations[name] = text
	}
	return alertmanager.Alert{Labels: labels, Annotations: annotations, StartsAt: time.UnixMilli(entry.CreatedMs), GeneratorURL: link}
}

func formatTime(timeMs int64) string {
	return time.UnixMilli(timeMs).UTC().Format(time.RFC3339)
}
