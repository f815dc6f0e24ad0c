package alerting

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

// Alertmanager drops an alert that arrives resolved, so a late one is sent as firing for its own duration, within these bounds.
const (
	minFiringTime = 10 * time.Second
	maxFiringTime = 6 * time.Minute // longer than Alertmanager's default group_interval
)

// Notifier delivers alerts to another system. Neither method may block on that system.
type Notifier interface {
	// SetNotifications replaces the alerts to deliver. Once leaderCtx ends, another pod may have newer ones.
	SetNotifications(leaderCtx context.Context, notifications []Notification)
	// TakeReceipts returns the receipts since the previous call.
	TakeReceipts() []Receipt
}

// Notification is the current alert of one type of a series. Alertmanager identifies an alert by
// its labels, so the resolution of an earlier alert would end a later one. The pointees are immutable.
type Notification struct {
	Hash  uint64 // of Key
	Key   *series.Key
	Rule  *series.Rule
	Alert *Alert
	// EndedMs is 0 while the alert is to be sent as firing, which may outlast the alert itself.
	EndedMs int64
}

// Receipt says that an Alertmanager accepted a Notification as firing at AcceptedMs.
type Receipt struct {
	Key                  series.Key
	IsSilence            bool
	OpenedMs, AcceptedMs int64
}

// isNotifiable is true of an alert for silence under NotifyIncident too, since it belongs to no incident.
func isNotifiable(rule *series.Rule, alert *Alert) bool {
	return rule.Notify || rule.NotifyIncident && alert.IsSilence()
}

func (t *Tracker) getDelivery(key series.Key, alert *Alert) Delivery {
	if alert.Delivery != "" {
		return alert.Delivery
	}
	switch rule := t.Engine.GetRules().GetRule(key); {
	case alert.NotifiedMs != 0:
		return DeliverySent
	case !rule.Notify && !rule.NotifyIncident:
		return DeliveryOff
	case t.Notifier == nil:
		return DeliveryUnconfigured
	case isNotifiable(rule, alert):
		return DeliveryPending
	}
	return DeliveryIncident
}

// computeNotifiedEndMs returns when a resolved alert that has been delivered ends in Alertmanager.
func computeNotifiedEndMs(alert *Alert) int64 {
	lastMs := alert.ArrivedMs // ResolvedMs includes the consumer's delay
	if alert.IsSilence() {
		lastMs = alert.ResolvedMs
	}
	durationMs := min(max(lastMs-alert.OpenedMs, minFiringTime.Milliseconds()), maxFiringTime.Milliseconds())
	return max(alert.ResolvedMs, alert.NotifiedMs+durationMs)
}

// applyDelivery stores the receipts in tx, and archives the resolved alerts that need no more delivery.
func (c *consumer) applyDelivery(tx *transaction) {
	if c.Notifier != nil {
		c.receipts = append(c.receipts, c.Notifier.TakeReceipts()...)
	}
	for _, receipt := range c.receipts {
		d := tx.getDraft(receipt.Key)
		for i := range d.alerts {
			if alert := &d.alerts[i]; alert.NotifiedMs == 0 && alert.IsSilence() == receipt.IsSilence && alert.OpenedMs <= receipt.OpenedMs {
				alert.NotifiedMs, d.isChanged = receipt.AcceptedMs, true
				c.metrics.deliveryDelay.Observe(float64(receipt.AcceptedMs-alert.OpenedMs) / 1000)
			}
		}
	}
	for _, d := range tx.drafts {
		currentAnomaly, currentSilence := d.findCurrent(false), d.findCurrent(true)
		d.archiveAlerts(func(alert *Alert) bool {
			// An earlier alert never outlives the current one, or it would be sent again.
			if c.Notifier == nil || alert != currentAnomaly && alert != currentSilence || !isNotifiable(c.rules.GetRule(d.key), alert) {
				return tx.nowMs >= alert.ResolvedMs+resolvedRetention.Milliseconds()
			}
			if alert.NotifiedMs != 0 {
				return tx.nowMs >= computeNotifiedEndMs(alert)+resolvedRetention.Milliseconds()
			}
			isAbandoned := tx.nowMs >= alert.ResolvedMs+undeliveredRetention.Milliseconds()
			if isAbandoned {
				c.metrics.abandoned.Inc()
			}
			return isAbandoned
		})
		c.needsTrim = c.needsTrim || len(d.archived) > 0
	}
}

// publish passes the stored records to the notifier and the metrics.
func (c *consumer) publish(leaderCtx context.Context, records *snapshot) {
	var notifications []Notification
	var firingCount, undeliveredCount int
	nowMs := getNowMs()
	for hash, r := range records.iterateRows() {
		for _, alert := range [...]*Alert{r.findCurrent(false), r.findCurrent(true)} {
			if alert != nil && alert.IsFiring() {
				firingCount++
			}
			if alert == nil || c.Notifier == nil {
				continue
			}
			n := Notification{Hash: hash, Key: &r.key, Rule: c.rules.GetRule(r.key), Alert: alert}
			if !isNotifiable(n.Rule, alert) {
				continue
			}
			if alert.NotifiedMs == 0 {
				undeliveredCount++
			} else if endMs := computeNotifiedEndMs(alert); !alert.IsFiring() && endMs <= nowMs {
				n.EndedMs = endMs
			}
			notifications = append(notifications, n)
		}
	}
	c.metrics.firing.Set(float64(firingCount))
	c.metrics.undelivered.Set(float64(undeliveredCount))
	if c.Notifier != nil {
		c.Notifier.SetNotifications(leaderCtx, notifications)
	}
}
