package correlator

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// The limits of FindEpisodes. A range of up to 1 hour is always within them.
const (
	maxRangeMs    = int64(episodeRetention / time.Millisecond)
	maxRangeParts = 3 * incident.MaxHourEpisodes
)

// Status is an incident without its members.
type Status struct {
	ID string
	incident.Summary
	IsOpen   bool
	Suspects []incident.Suspect
}

// ListIncidents returns a page of the open incidents and of those that ended at sinceMs or later, newest first.
func (c *Correlator) ListIncidents(ctx context.Context, sinceMs int64, page engine.Page) (statuses []Status, nextToken string, err error) {
	const tokenFormat = "%d.%x"
	size, err := page.GetValidSize()
	if err != nil {
		return nil, "", err
	}
	var last indexEntry
	if _, err := fmt.Sscanf(page.Token, tokenFormat, &last.OpenedMs, &last.ID); err != nil && page.Token != "" {
		return nil, "", fmt.Errorf("%w: page_token is not a next_page_token of this call", engine.ErrInvalid)
	}
	x, err := readIndex(ctx, c.config.Store)
	if err != nil {
		return nil, "", err
	}
	nowMs := time.Now().UnixMilli()
	entries := x.selectEntries(func(entry *indexEntry) bool {
		return (x.isOpen(entry, nowMs) || !entry.isReplaced() && entry.EndMs >= sinceMs) && (page.Token == "" || compareEntries(entry, &last) < 0)
	})
	slices.Reverse(entries)
	if len(entries) > size {
		entries, nextToken = entries[:size], fmt.Sprintf(tokenFormat, entries[size-1].OpenedMs, entries[size-1].ID)
	}
	statuses, err = readStatuses(ctx, c.config.Store, x, entries, nowMs)
	return statuses, nextToken, err
}

// GetIncident returns the incident with this id, or the one that it merged into, and its members in order of onset.
func (c *Correlator) GetIncident(ctx context.Context, id string) (*Status, []incident.Episode, error) {
	x, err := readIndex(ctx, c.config.Store)
	if err != nil {
		return nil, nil, err
	}
	number, _ := strconv.ParseUint(id, 16, 64) // no incident has the id 0
	entry := x.entries[number]
	for hopCount := 0; entry != nil && entry.isReplaced() && hopCount < len(x.entries); hopCount++ {
		entry = x.entries[entry.ReplacedBy]
	}
	if entry == nil {
		return nil, nil, fmt.Errorf("%w: no incident has the id %.64q", engine.ErrNotFound, id)
	}
	statuses, err := readStatuses(ctx, c.config.Store, x, []*indexEntry{entry}, time.Now().UnixMilli())
	if err != nil {
		return nil, nil, err
	}
	in, err := readIncident(ctx, c.config.Store, entry.ID)
	return &statuses[0], in.Members, err
}

func readStatuses(ctx context.Context, store kv.Store, x *index, entries []*indexEntry, nowMs int64) ([]Status, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	reads := make([]kv.Read, len(entries))
	for i, entry := range entries {
		reads[i] = kv.Read{Key: getRecordKey(entry.ID), Fields: []string{suspectsField, scoresField}}
	}
	if err := store.Read(ctx, reads); err != nil {
		return nil, err
	}
	statuses := make([]Status, len(entries))
	for i, entry := range entries {
		suspects, err := decodeSuspects(reads[i].Values[0], reads[i].Values[1])
		if err := skipCorrupt(reads[i].Key, err); err != nil {
			return nil, err
		}
		statuses[i] = Status{formatID(entry.ID), entry.Summary, x.isOpen(entry, nowMs), suspects}
	}
	return statuses, nil
}

// FindEpisodes returns the episodes from startMs to endMs, in order of onset. An endMs of 0 is the latest point.
func (c *Correlator) FindEpisodes(ctx context.Context, startMs, endMs int64) ([]incident.Episode, error) {
	switch {
	case startMs < 0 || startMs > math.MaxInt64-maxRangeMs:
		return nil, fmt.Errorf("%w: start_ms is %d, which is not a time in Unix milliseconds", engine.ErrInvalid, startMs)
	case endMs == 0:
		head, err := kv.Get(ctx, c.config.Store, indexKey, headField)
		if err != nil {
			return nil, err
		}
		_, b, err := decodeGuarded(indexKey, head)
		if err != nil {
			return nil, err
		}
		endMs = max(startMs, b.timeMs) + incident.HourMs // the watermark lags behind the points
	case endMs < startMs:
		return nil, fmt.Errorf("%w: end_ms %d is before start_ms %d", engine.ErrInvalid, endMs, startMs)
	}
	if endMs-startMs > maxRangeMs+incident.HourMs {
		return nil, fmt.Errorf("%w: the range from start_ms %d to end_ms %d is longer than 7 days", engine.ErrInvalid, startMs, endMs)
	}
	var timeline incident.Timeline
	partCount := 0
	for hour, lastHour := incident.GetRangeHours(startMs, endMs); hour <= lastHour; hour++ {
		if _, err := readHour(ctx, c.config.Store, &timeline, hour); err != nil {
			return nil, err
		}
		if partCount += len(timeline.GetHour(hour)); partCount > maxRangeParts {
			return nil, fmt.Errorf("%w: the range from start_ms %d to end_ms %d has more than %d anomalies: shorten it", engine.ErrInvalid, startMs, endMs, maxRangeParts)
		}
	}
	return timeline.FindEpisodes(startMs, endMs), nil
}
