package alerting

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

// Filter selects alerts. Its zero value selects all that are firing.
type Filter struct {
	Selector
	// SinceMs, unless nil, adds the alerts that ended at that time or later.
	SinceMs *int64
	// UntilMs, unless nil, excludes the alerts that opened at that time or later.
	UntilMs *int64
}

func (f *Filter) matchesAlert(alert *Alert) bool {
	return (alert.IsFiring() || f.SinceMs != nil && alert.EndMs >= *f.SinceMs) && (f.UntilMs == nil || alert.SinceMs < *f.UntilMs)
}

// Listing is a page of alerts, newest first.
type Listing struct {
	Alerts    []SeriesAlert
	NextToken string
	// Total counts all pages.
	Total int
}

// position orders a listing. A page token is the position of the page's last alert.
type position struct {
	sinceMs  int64
	hash, id uint64
}

const tokenFormat = "%d_%x_%x"

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(other.sinceMs, p.sinceMs), cmp.Compare(p.hash, other.hash), cmp.Compare(p.id, other.id))
}

// iterateRecords yields every record, as changed by tx.
func (tx *transaction) iterateRecords() iter.Seq2[uint64, *record] {
	return func(yield func(uint64, *record) bool) {
		for hash, r := range tx.base.iterateRows() {
			if tx.drafts[hash] == nil && !yield(hash, &r.record) {
				return
			}
		}
		for hash, d := range tx.drafts {
			if !yield(hash, &record{d.key, d.recordHeader, slices.Concat(d.archived, d.alerts)}) {
				return
			}
		}
	}
}

// List returns a page of the alerts that filter selects. It includes the events that are still in the outbox.
func (t *Tracker) List(ctx context.Context, filter Filter, page engine.Page) (listing Listing, err error) {
	pageSize, err := page.GetValidSize()
	if err != nil {
		return listing, err
	}
	matchesKey, err := filter.Compile()
	if err != nil {
		return listing, err
	}
	first, last := position{sinceMs: math.MaxInt64}, position{sinceMs: math.MinInt64} // exclusive bounds of the page
	if _, err := fmt.Sscanf(page.Token, tokenFormat, &first.sinceMs, &first.hash, &first.id); err != nil && page.Token != "" {
		return listing, fmt.Errorf("%w: %w", engine.ErrInvalid, seriesstore.ErrPageToken)
	}
	tx, _, err := t.mergeOutbox(ctx, math.MaxInt)
	if err != nil {
		return listing, err
	}
	type candidate struct {
		position
		record *record
		alert  *Alert
	}
	var candidates []candidate
	// truncate keeps one more than a page, so that memory and sorting do not grow with the total.
	truncate := func() {
		slices.SortFunc(candidates, func(a, b candidate) int { return a.compare(b.position) })
		if len(candidates) > pageSize {
			candidates, last = candidates[:pageSize+1], candidates[pageSize].position
		}
	}
	listedIDs := map[uint64]bool{} // an alert that is being archived is in both tables
	addAlerts := func(hash uint64, r *record, isHistory bool) {
		if !matchesKey(r.key) {
			return
		}
		for i := range r.alerts {
			alert := &r.alerts[i]
			if !filter.matchesAlert(alert) {
				continue
			}
			at := position{sinceMs: alert.SinceMs, hash: hash}
			if filter.SinceMs == nil && at.compare(last) > 0 { // most alerts, which then need no id
				listing.Total++
				continue
			}
			at.id = alert.computeID(hash)
			if listedIDs[at.id] {
				continue
			}
			if listing.Total++; filter.SinceMs != nil && !isHistory {
				listedIDs[at.id] = true
			}
			if at.compare(first) > 0 && at.compare(last) < 0 {
				if candidates = append(candidates, candidate{at, r, alert}); len(candidates) > 2*pageSize {
					truncate()
				}
			}
		}
	}
	for hash, r := range tx.iterateRecords() {
		addAlerts(hash, r, false)
	}
	if filter.SinceMs != nil {
		history, err := t.history.load(ctx)
		if err != nil {
			return Listing{}, err
		}
		for _, r := range history.iterateRows() {
			addAlerts(r.key.Hash(), &r.record, true)
		}
	}
	if truncate(); len(candidates) > pageSize {
		candidates, last = candidates[:pageSize], candidates[pageSize-1].position
		listing.NextToken = fmt.Sprintf(tokenFormat, last.sinceMs, last.hash, last.id)
	}
	for _, c := range candidates {
		listing.Alerts = append(listing.Alerts, t.newSeriesAlert(c.record, c.alert))
	}
	return listing, t.readLastReadings(ctx, listing.Alerts)
}

// ListFiringByKey returns the firing alerts of each key, as List would.
func (t *Tracker) ListFiringByKey(ctx context.Context, keys []series.Key) ([][]SeriesAlert, error) {
	tx, _, err := t.mergeOutbox(ctx, math.MaxInt)
	if err != nil {
		return nil, err
	}
	all, alertsByKey := make([]SeriesAlert, 0, 2*len(keys)), make([][]SeriesAlert, len(keys)) // all never grows
	for i, key := range keys {
		d, start := tx.getDraft(key), len(all)
		for _, alert := range [...]*Alert{d.findFiring(false), d.findFiring(true)} {
			if alert != nil {
				all = append(all, t.newSeriesAlert(&d.record, alert))
			}
		}
		alertsByKey[i] = slices.Clip(all[start:])
	}
	return alertsByKey, t.readLastReadings(ctx, all)
}

// ListFiringKeys returns each series that has a firing alert once, in no particular order.
func (t *Tracker) ListFiringKeys(ctx context.Context) (keys []series.Key, err error) {
	tx, _, err := t.mergeOutbox(ctx, math.MaxInt)
	if err != nil {
		return nil, err
	}
	for _, r := range tx.iterateRecords() {
		if r.isFiring() {
			keys = append(keys, r.key)
		}
	}
	return keys, nil
}

func (t *Tracker) newSeriesAlert(r *record, alert *Alert) SeriesAlert {
	result := SeriesAlert{r.key, r.Kind, *alert}
	result.Delivery = t.getDelivery(r.key, alert)
	return result
}

// readLastReadings sets Last of the firing alerts from their series' states, since most points emit no event.
func (t *Tracker) readLastReadings(ctx context.Context, alerts []SeriesAlert) error {
	var keys []series.Key
	var firing []*SeriesAlert
	for i := range alerts {
		if alerts[i].IsFiring() {
			keys, firing = append(keys, alerts[i].Key), append(firing, &alerts[i])
		}
	}
	states, err := t.Engine.ReadSnapshots(ctx, keys)
	for i := range states {
		if states[i].Condition == seriesstore.Valid {
			firing[i].Last = newReading(&states[i].Verdict)
		}
	}
	return err
}
