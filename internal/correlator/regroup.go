package correlator

import (
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// freezeAfterMs is the age from which an incident gains no members. It bounds the time range that a pass regroups.
	freezeAfterMs = 6 * incident.HourMs
	// maxStoredSuspects is the length of an incident's ranking.
	maxStoredSuspects = 10
)

// addParts stores parts, which are in order of LastMs, and recomputes the incidents that they can affect.
func (l *leader) addParts(ctx context.Context, parts []incident.Episode) error {
	firstMs, lastMs := parts[0].LastMs, parts[len(parts)-1].LastMs
	if err := l.loadHours(ctx, firstMs/incident.HourMs, lastMs/incident.HourMs); err != nil {
		return err
	}
	if err := l.writeHours(ctx, l.timeline.Add(parts)); err != nil {
		return err
	}
	modifiedFromMs, windowMs := firstMs, int64(0)
	for i := range parts {
		modifiedFromMs, windowMs = min(modifiedFromMs, parts[i].OnsetMs), max(windowMs, parts[i].GetWindowMs())
	}
	// Late points change the background rates for a day after them.
	modifiedFromMs = max(modifiedFromMs, firstMs-incident.LookbackHours*incident.HourMs)
	modifiedUntilMs := max(lastMs, min(l.index.watermarkMs, lastMs+incident.LookbackHours*incident.HourMs))
	return l.regroup(ctx, modifiedFromMs, modifiedUntilMs, windowMs)
}

// regroup recomputes the incidents that overlap the time from fromMs to untilMs. windowMs is the longest window of the new parts.
func (l *leader) regroup(ctx context.Context, fromMs, untilMs, windowMs int64) error {
	isAffected := func(s *incident.Summary) bool { return s.TimeoutMs >= fromMs && s.OpenedMs <= untilMs }
	var frozenIDs, previousIDs []uint64
	var frozen, previous []*incident.Incident
	freezeMs, firstMs, lastMs := fromMs-max(freezeAfterMs, 4*windowMs), fromMs, untilMs
	for _, entry := range l.index.selectEntries(func(entry *indexEntry) bool { return !entry.isReplaced() && isAffected(&entry.Summary) }) {
		in, err := l.getIncident(ctx, entry.ID)
		if err != nil {
			return err
		}
		if lastMs = max(lastMs, entry.EndMs); entry.OpenedMs < freezeMs && len(in.Members) > 0 {
			frozenIDs, frozen = append(frozenIDs, entry.ID), append(frozen, in)
		} else {
			previousIDs, previous = append(previousIDs, entry.ID), append(previous, in)
			firstMs = min(firstMs, max(entry.StartMs, freezeMs))
		}
	}
	// The margin holds the triggers that decide which cluster a resource belongs to at firstMs.
	firstHour, lastHour := max(firstMs-incident.MaxJoinMs-windowMs, 0)/incident.HourMs, lastMs/incident.HourMs
	if err := l.loadHours(ctx, firstHour, lastHour); err != nil {
		return err
	}
	current := slices.DeleteFunc(l.timeline.FindIncidents(firstHour, lastHour, frozen), func(in *incident.Incident) bool {
		summary := in.Summarize()
		return !isAffected(&summary)
	})

	ids := l.assignIDs(previousIDs, previous, current)
	var writes []kv.Write
	for i, in := range frozen {
		writes = l.stageIncident(writes, frozenIDs[i], in)
	}
	for i, in := range current {
		writes = l.stageIncident(writes, ids[i], in)
	}
	if len(writes) == 0 {
		return nil
	}
	return l.store.Write(ctx, writes)
}

// assignIDs gives each current incident the id of the earliest previous one that it continues, or a new id.
// The other previous incidents are marked as replaced.
func (l *leader) assignIDs(previousIDs []uint64, previous, current []*incident.Incident) []uint64 {
	ids := make([]uint64, len(current))
	for i, currentIndex := range incident.MatchIncidents(previous, current) {
		id := previousIDs[i]
		if currentIndex >= 0 && ids[currentIndex] == 0 {
			ids[currentIndex] = id
			continue
		}
		entry := l.index.entries[id]
		entry.ReplacedBy, entry.UpdatedMs, l.modifiedIDs[id] = id, l.now.UnixMilli(), true
		if currentIndex >= 0 {
			entry.ReplacedBy = ids[currentIndex]
		}
	}
	for i, in := range current {
		if ids[i] != 0 {
			continue
		}
		// The id is derived from the incident, so that a repeated pass, or one that follows the loss of a record, assigns it again.
		trigger := &in.Members[slices.IndexFunc(in.Members, func(e incident.Episode) bool { return e.IsTrigger })]
		id := xxhash.Sum64(encodeFixed([]uint64{trigger.Hash, uint64(in.OpenedMs)})) | 1
		for entry := l.index.entries[id]; entry != nil && !entry.isReplaced(); entry = l.index.entries[id] {
			id += 2
		}
		ids[i], l.index.entries[id] = id, &indexEntry{ID: id, CreatedMs: l.now.UnixMilli()}
		l.openedCount.Inc()
	}
	return ids
}

// stageIncident updates the index entry and appends the record's write, if the incident has changed.
func (l *leader) stageIncident(writes []kv.Write, id uint64, in *incident.Incident) []kv.Write {
	l.incidents[id] = &cachedIncident{in, l.now}
	entry, members := l.index.entries[id], encodeBlock(block{in.OpenedMs, in.Members})
	checksum := xxhash.Sum64(members)
	if checksum == entry.Checksum {
		return writes
	}
	entry.Checksum, entry.Summary, entry.UpdatedMs, l.modifiedIDs[id] = checksum, in.Summarize(), l.now.UnixMilli(), true
	suspects := in.RankSuspects()
	evidence, scores := encodeSuspects(suspects[:min(len(suspects), maxStoredSuspects)])
	return append(writes, kv.Overwrite(getRecordKey(id), incidentRetention, kv.Field{Name: membersField, Value: members}, evidence, scores))
}
