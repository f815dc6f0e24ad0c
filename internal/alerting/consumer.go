package alerting

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/lease"
)

const (
	// eventsPerPass bounds the memory and the duration of a pass.
	eventsPerPass = 50_000
	// republishDelayPerRow limits how often unchanged records are published: every 5 seconds for 50,000.
	republishDelayPerRow = 100 * time.Microsecond
	// renewInterval renews the tables' keys well within their shortest TTL.
	renewInterval = 10 * time.Minute
	// resignInterval is how often a pod that has read a newer format offers the lease to the other pods.
	resignInterval = 10 * time.Minute
)

// consumer is the state of the pod that holds the lease. Two may overlap, since records are written conditionally.
type consumer struct {
	*Tracker
	// needsUptime is false while no series is firing or watched, so that an idle service writes no heartbeat.
	needsUptime atomic.Bool

	previous *snapshot // of the records, after the last pass
	rules    *rules.Set
	receipts []Receipt // not yet stored
	// missingSinceMs is when a watched series was first found without state or without a SilenceAfter, by Key.Hash.
	missingSinceMs map[uint64]int64

	hasReadNewerFormat, needsTrim     bool
	renewedAt, trimmedAt, publishedAt time.Time
}

// runConsumer competes for the lease, and consumes the outbox while it holds it.
func (t *Tracker) runConsumer(ctx context.Context) {
	elector := lease.NewElector(t.Store, "alerting", leaseTerm)
	var c *consumer
	var resignedAt time.Time
	for ctx.Err() == nil {
		elected, err := elector.RunOnce(ctx, func(ctx context.Context) {
			c = cmp.Or(c, &consumer{Tracker: t, missingSinceMs: map[uint64]int64{}})
			t.metrics.isConsumer.Set(1)
			ctx, resign := context.WithCancel(ctx)
			var heartbeat sync.WaitGroup // separate, so that a long pass is not recorded as an outage
			heartbeat.Go(func() { poll(ctx, heartbeatInterval, c.writeHeartbeat) })
			poll(ctx, pollInterval, func(ctx context.Context) {
				if c.runPass(ctx); c.hasReadNewerFormat && time.Since(resignedAt) > resignInterval {
					resignedAt = time.Now()
					resign()
				}
			})
			resign()
			heartbeat.Wait()
		})
		switch {
		case elected && time.Since(resignedAt) < leaseTerm:
			sleep(ctx, leaseTerm/4) // lets the other pods try first
		case elected:
			continue
		case err != nil:
			t.lastFailureMs.Store(getNowMs())
		case c != nil: // another pod is the consumer; during a store outage, this one keeps repeating notifications
			c = nil
			t.watches.clearCache()
			t.metrics.resetConsumerGauges()
			if t.Notifier != nil {
				t.Notifier.SetNotifications(ctx, nil)
			}
		}
		sleep(ctx, leaseTerm/4)
	}
}

func (c *consumer) runPass(ctx context.Context) {
	switch err := c.consume(ctx); {
	case err == nil:
		c.metrics.lastPass.SetToCurrentTime()
	case ctx.Err() == nil && !errors.Is(err, errConflict):
		c.ReportStoreFailure()
		c.metrics.passFailures.Inc()
		slog.Debug("alert consumer pass failed", "error", err) // readiness and the store's metrics report the cause
	}
}

func (c *consumer) consume(ctx context.Context) error {
	c.hasReadNewerFormat = false
	if err := c.migrateWatches(ctx); err != nil {
		return err
	}
	records, err := c.records.load(ctx)
	if err != nil {
		return err
	}
	watches, err := c.watches.load(ctx)
	if err != nil {
		return err
	}
	c.needsUptime.Store(records.countRows()+watches.countRows() > 0)
	c.metrics.watched.Set(float64(watches.countRows()))
	// States are read before events, so a state is never ahead of its series' merged events.
	statesReadMs := getNowMs()
	checks, err := c.readDueStates(ctx, records, watches)
	if err != nil {
		return err
	}
	tx, outbox, err := c.mergeOutbox(ctx, eventsPerPass)
	if err != nil {
		return err
	}
	c.hasReadNewerFormat = outbox.hasNewerFormat
	if outbox.isComplete {
		if err := c.reconcile(ctx, tx, checks, watches, statesReadMs); err != nil {
			return err
		}
	}
	c.applyDelivery(tx)
	if err := c.commit(ctx, tx); err != nil {
		return err
	}
	c.receipts = nil
	current := c.records.getCache()
	if c.previous == nil || *current != *c.previous || time.Since(c.publishedAt) >= time.Duration(current.countRows())*republishDelayPerRow {
		c.publish(ctx, current)
		c.publishedAt = time.Now()
	}
	c.previous = current
	if err := outbox.acknowledge(ctx); err != nil {
		return err
	}
	if time.Since(c.renewedAt) > renewInterval {
		c.renewedAt, c.needsTrim = time.Now(), true
		return errors.Join(c.records.renewKeys(ctx, c.previous), c.watches.renewKeys(ctx, watches))
	}
	return c.trimHistory(ctx)
}

// outboxBatch describes the events of one mergeOutbox.
type outboxBatch struct {
	acknowledge                func(context.Context) error
	isComplete, hasNewerFormat bool
}

// mergeOutbox returns the stored records with about limit unacknowledged events merged in. It writes no record.
func (t *Tracker) mergeOutbox(ctx context.Context, limit int) (*transaction, outboxBatch, error) {
	// Events are read first: one that is acknowledged meanwhile is then in the records.
	legacy, err := t.readLegacyTable(ctx, legacyAlertsPrefix)
	if err != nil {
		return nil, outboxBatch{}, err
	}
	events, err := t.Engine.GetOutbox().ReadEvents(ctx, limit)
	if err != nil {
		return nil, outboxBatch{}, err
	}
	records, err := t.records.load(ctx)
	if err != nil {
		return nil, outboxBatch{}, err
	}
	tx, batch, consumed := newTransaction(records), outboxBatch{isComplete: len(events) < limit}, events[:0]
	for i := range legacy.records {
		tx.getDraft(legacy.records[i].key).mergeEvent(&legacy.records[i])
	}
	var history *snapshot
	for _, event := range events {
		decoded, err := decodeRecord(event.Payload)
		if errors.Is(err, envelope.ErrNewerVersion) {
			batch.hasNewerFormat = true
			continue
		}
		if consumed = append(consumed, event); err != nil {
			continue
		}
		if tx.nowMs-decoded.ArrivalMs >= resolvedRetention.Milliseconds() {
			if history == nil {
				if history, err = t.history.load(ctx); err != nil {
					return nil, outboxBatch{}, err
				}
			}
			preventReopening(&decoded, history)
		}
		tx.getDraft(decoded.key).mergeEvent(&decoded)
	}
	batch.acknowledge = func(ctx context.Context) error {
		return errors.Join(legacy.deleteFields(ctx, t.Store), t.Engine.GetOutbox().AckEvents(ctx, consumed))
	}
	return tx, batch, nil
}

// commit writes the history before the records, so that an alert is always in at least one of them.
func (t *Tracker) commit(ctx context.Context, tx *transaction) error {
	archived, changed := map[uint64]*record{}, map[uint64]*record{}
	for hash, d := range tx.drafts {
		for _, alert := range d.archived {
			if alert.Delivery = t.getDelivery(d.key, &alert); alert.Delivery == DeliveryPending {
				alert.Delivery = DeliveryFailed
			}
			archived[alert.computeID(hash)] = &record{key: d.key, Kind: d.Kind, alerts: []Alert{alert}}
		}
		if d.isChanged && len(d.alerts) > 0 {
			changed[hash] = &d.record
		} else if d.isChanged {
			changed[hash] = nil
		}
	}
	if err := t.history.write(ctx, archived, nil); err != nil {
		return err
	}
	return t.records.write(ctx, changed, tx.base)
}
