package correlator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// correctionDelay separates listing a log entry from reading it. A pod corrects its entry within a few round trips.
	correctionDelay = 200 * time.Millisecond
	// entriesPerRead and maxPassParts bound the memory of a pass. The rest of the log is left for the next.
	entriesPerRead = 64
	maxPassParts   = 200_000
	// cacheTTL is how long the leader keeps a partition or an incident that it does not use.
	cacheTTL = 5 * time.Minute
	// partsTTL is how long it keeps the episodes of a partition that serves only as lookback.
	partsTTL = 15 * time.Second
)

var errConcurrentLeader = errors.New("another leader has modified the incidents")

// leader is the state of a term of leadership, all of it a cache of the store. It is discarded after an error.
//
// A pass writes the partitions, the records and the index, and only then deletes the log entries. Each
// step is idempotent, so the next leader repeats an interrupted pass. Tokens fence a former leader out.
type leader struct {
	*Correlator
	store kv.Store
	index *index

	timeline  incident.Timeline
	hours     map[int64]*cachedHour
	incidents map[uint64]*cachedIncident

	// The current pass.
	now         time.Time
	modifiedIDs map[uint64]bool
	hasBacklog  bool
}

type cachedHour struct {
	token kv.Token
	// partsUsedAt is zero for a partition that has been compacted.
	usedAt, partsUsedAt time.Time
}

type cachedIncident struct {
	*incident.Incident
	usedAt time.Time
}

func newLeader(c *Correlator) *leader {
	return &leader{Correlator: c, store: c.config.Store, hours: map[int64]*cachedHour{}, incidents: map[uint64]*cachedIncident{}}
}

// runPass consumes the log, and returns how long that took.
func (l *leader) runPass(ctx context.Context) (elapsed time.Duration, err error) {
	if l.index == nil {
		if l.index, err = readIndex(ctx, l.store); err != nil {
			return 0, err
		}
	}
	scans := []kv.Scan{{Key: logKey, NamesOnly: true}}
	if err := l.store.Scan(ctx, scans); err != nil {
		return 0, err
	}
	entries := slices.DeleteFunc(scans[0].Fields, func(field kv.Field) bool { return strings.HasPrefix(field.Name, "~") })
	if len(entries) > 0 && !sleep(ctx, correctionDelay) {
		return 0, ctx.Err()
	}
	l.now, l.modifiedIDs, l.hasBacklog = time.Now(), map[uint64]bool{}, false
	if len(entries) > 0 {
		err = l.consumeEntries(ctx, entries)
	}
	l.evictUnused()
	return time.Since(l.now), err
}

func (l *leader) consumeEntries(ctx context.Context, entries []kv.Field) error {
	parts, deletions, err := l.readEntries(ctx, entries)
	if err != nil {
		return err
	}
	l.hasBacklog = len(parts) >= maxPassParts
	// Live points and a replay of old ones are regrouped apart, without the time between them.
	slices.SortFunc(parts, func(a, b incident.Episode) int { return cmp.Compare(a.LastMs, b.LastMs) })
	for len(parts) > 0 {
		count := 1
		for count < len(parts) && parts[count].GetHour()-parts[count-1].GetHour() <= incident.LookbackHours {
			count++
		}
		if err := l.addParts(ctx, parts[:count]); err != nil {
			return err
		}
		parts = parts[count:]
	}
	l.deleteExpired()
	if err := l.writeIndex(ctx); err != nil || len(deletions) == 0 {
		return err
	}
	return l.store.Write(ctx, []kv.Write{{Key: logKey, Changes: deletions}})
}

// readEntries advances the watermark, and returns the parts of the entries that it reads and the changes that delete those.
func (l *leader) readEntries(ctx context.Context, entries []kv.Field) (parts []incident.Episode, deletions []kv.Change, err error) {
	for chunk := range slices.Chunk(entries, entriesPerRead) {
		reads := []kv.Read{{Key: logKey}}
		for _, entry := range chunk {
			reads[0].Fields = append(reads[0].Fields, entry.Name)
		}
		if err := l.store.Read(ctx, reads); err != nil {
			return nil, nil, err
		}
		for i, value := range reads[0].Values {
			if len(value) == 0 {
				continue // retracted
			}
			// The token includes the envelope's checksum, so an entry that is corrected from now on stays for the next pass.
			deletions = append(deletions, kv.Change{Fields: []kv.Field{{Name: chunk[i].Name}}, Expect: kv.ParseToken(value)})
			b, err := decodeBlock(value)
			if err := skipCorrupt(logKey, err); err != nil {
				return nil, nil, err
			}
			parts, l.index.watermarkMs = append(parts, b.episodes...), max(l.index.watermarkMs, b.timeMs)
		}
		if len(parts) >= maxPassParts {
			break
		}
	}
	return parts, deletions, nil
}

// loadHours makes the timeline hold the partitions from firstHour to lastHour, and their lookback.
func (l *leader) loadHours(ctx context.Context, firstHour, lastHour int64) error {
	for hour := firstHour - incident.LookbackHours; hour <= lastHour; hour++ {
		cached, needsParts := l.hours[hour], hour >= firstHour
		if cached == nil || needsParts && cached.partsUsedAt.IsZero() {
			token, err := readHour(ctx, l.store, &l.timeline, hour)
			if err != nil {
				return err
			}
			cached = &cachedHour{token: token}
			if l.hours[hour] = cached; !needsParts {
				l.timeline.CompactHour(hour)
			}
		}
		if cached.usedAt = l.now; needsParts {
			cached.partsUsedAt = l.now
		}
	}
	return nil
}

func (l *leader) writeHours(ctx context.Context, hours []int64) error {
	writes := make([]kv.Write, len(hours))
	for i, hour := range hours {
		cached, token := l.hours[hour], kv.NewToken()
		field := kv.Field{Name: episodesField, Value: append(token.Append(nil), encodeBlock(block{episodes: l.timeline.GetHour(hour)})...)}
		writes[i] = kv.Write{Key: getHourKey(hour), TTL: episodeRetention, Changes: []kv.Change{{Fields: []kv.Field{field}, Expect: cached.token}}}
		cached.token = token
	}
	return l.writeFenced(ctx, writes)
}

func (l *leader) writeIndex(ctx context.Context) error {
	token := kv.NewToken()
	fields := []kv.Field{{Name: headField, Value: append(token.Append(nil), encodeBlock(block{timeMs: l.index.watermarkMs})...)}}
	for id := range l.modifiedIDs {
		field := kv.Field{Name: formatID(id)}
		if entry := l.index.entries[id]; entry != nil {
			field.Value = encodeFixed(entry)
		}
		fields = append(fields, field)
	}
	change := kv.Change{Fields: fields, Expect: l.index.token}
	l.index.token = token
	return l.writeFenced(ctx, []kv.Write{{Key: indexKey, TTL: incidentRetention, Changes: []kv.Change{change}}})
}

func (l *leader) writeFenced(ctx context.Context, writes []kv.Write) error {
	if err := l.store.Write(ctx, writes); err != nil {
		return err
	}
	if slices.ContainsFunc(writes, func(write kv.Write) bool { return !write.Changes[0].Applied }) {
		return errConcurrentLeader
	}
	return nil
}

// getIncident returns a stored incident. It has no members if its record was lost.
func (l *leader) getIncident(ctx context.Context, id uint64) (*incident.Incident, error) {
	if l.incidents[id] == nil {
		in, err := readIncident(ctx, l.store, id)
		if err != nil {
			return nil, err
		}
		l.incidents[id] = &cachedIncident{Incident: in}
	}
	l.incidents[id].usedAt = l.now
	return l.incidents[id].Incident, nil
}

// deleteExpired removes from the index the incidents past incidentRetention or maxIncidents. Their records expire by TTL.
func (l *leader) deleteExpired() {
	nowMs := l.now.UnixMilli()
	excessCount, oldestMs := len(l.index.entries)-maxIncidents, nowMs-incidentRetention.Milliseconds()
	candidates := l.index.selectEntries(func(entry *indexEntry) bool {
		return (excessCount > 0 || entry.UpdatedMs < oldestMs) && !l.index.isOpen(entry, nowMs)
	})
	slices.SortStableFunc(candidates, func(a, b *indexEntry) int { return cmp.Compare(a.UpdatedMs, b.UpdatedMs) })
	for i, entry := range candidates {
		if i < excessCount || entry.UpdatedMs < oldestMs {
			delete(l.index.entries, entry.ID)
			l.modifiedIDs[entry.ID] = true
		}
	}
}

func (l *leader) evictUnused() {
	maps.DeleteFunc(l.incidents, func(_ uint64, cached *cachedIncident) bool { return l.now.Sub(cached.usedAt) > cacheTTL })
	for hour, cached := range l.hours {
		if l.now.Sub(cached.usedAt) > cacheTTL {
			delete(l.hours, hour)
			l.timeline.DeleteHour(hour)
		} else if !cached.partsUsedAt.IsZero() && l.now.Sub(cached.partsUsedAt) > partsTTL {
			cached.partsUsedAt = time.Time{}
			l.timeline.CompactHour(hour)
		}
	}
}
