package correlator

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// The keys in the store:
//
//	incident:log         a block for each entry, under a random name
//	incident:hour:HOUR   episodes: a token, then the block of a partition
//	incident:index       head: a token, then a block with the watermark; and an indexEntry under each id
//	incident:record:ID   members: a block; suspects: a block of evidence; scores: a float64 for each suspect
const (
	logKey          = "incident:log"
	hourKeyPrefix   = "incident:hour:"
	indexKey        = "incident:index"
	recordKeyPrefix = "incident:record:"

	episodesField = "episodes"
	headField     = "head"
	membersField  = "members"
	suspectsField = "suspects"
	scoresField   = "scores"
)

const (
	// episodeRetention is how far back suspects can be ranked, and incidentRetention how long incidents are kept.
	episodeRetention  = 7 * 24 * time.Hour
	incidentRetention = 30 * 24 * time.Hour
	// maxIncidents bounds the index. Past it, the ended incidents with the oldest updates are deleted.
	maxIncidents = 10_000
)

// indexEntry is an incident's entry in the index. Its stored form is its fields in order, little-endian.
type indexEntry struct {
	ID uint64
	// ReplacedBy is the id of the incident that this one merged into, or its own if late points showed that it was none.
	ReplacedBy uint64
	// CreatedMs and UpdatedMs are wall-clock times.
	CreatedMs, UpdatedMs int64
	// Checksum is the hash of the stored members.
	Checksum uint64
	incident.Summary
}

func (e *indexEntry) isReplaced() bool { return e.ReplacedBy != 0 }

// compareEntries orders entries by their opening.
func compareEntries(a, b *indexEntry) int {
	return cmp.Or(cmp.Compare(a.OpenedMs, b.OpenedMs), cmp.Compare(a.ID, b.ID))
}

func formatID(id uint64) string { return fmt.Sprintf("%016x", id) }

func getHourKey(hour int64) string { return hourKeyPrefix + strconv.FormatInt(hour, 10) }

func getRecordKey(id uint64) string { return recordKeyPrefix + formatID(id) }

// encodeFixed returns the envelope of a value that encoding/binary accepts.
func encodeFixed(value any) []byte {
	body, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		panic(err) // the value's type has no fixed size
	}
	return envelope.Append(nil, formatVersion, body)
}

func decodeFixed(record []byte, value any) error {
	body, err := envelope.Open(record, formatVersion)
	if err != nil {
		return err
	}
	if _, err := binary.Decode(body, binary.LittleEndian, value); err != nil {
		return fmt.Errorf("%w: %w", envelope.ErrCorrupt, err)
	}
	return nil
}

// skipCorrupt logs and drops the error of a corrupt value, which then counts as empty.
// A value of a newer version remains an error, so that an older pod does not overwrite it.
func skipCorrupt(key string, err error) error {
	if errors.Is(err, envelope.ErrCorrupt) {
		slog.Warn("skipping a corrupt value", "key", key, "error", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// decodeGuarded decodes a value that is empty, or a token and a block.
func decodeGuarded(key string, value []byte) (kv.Token, block, error) {
	if len(value) < kv.TokenBytes {
		return kv.Absent, block{}, nil
	}
	b, err := decodeBlock(value[kv.TokenBytes:])
	return kv.ParseToken(value), b, skipCorrupt(key, err)
}

// index is the contents of indexKey.
type index struct {
	token       kv.Token
	watermarkMs int64
	entries     map[uint64]*indexEntry
}

func (x *index) isOpen(entry *indexEntry, nowMs int64) bool {
	return !entry.isReplaced() && entry.IsOpen(nowMs, x.watermarkMs)
}

// selectEntries returns the entries that match, in order of opening.
func (x *index) selectEntries(matches func(*indexEntry) bool) (entries []*indexEntry) {
	for _, entry := range x.entries {
		if matches(entry) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

func readIndex(ctx context.Context, store kv.Store) (*index, error) {
	scans := []kv.Scan{{Key: indexKey}}
	if err := store.Scan(ctx, scans); err != nil {
		return nil, err
	}
	x := &index{entries: make(map[uint64]*indexEntry, len(scans[0].Fields))}
	for _, field := range scans[0].Fields {
		if field.Name == headField {
			token, head, err := decodeGuarded(indexKey, field.Value)
			if err != nil {
				return nil, err
			}
			x.token, x.watermarkMs = token, head.timeMs
			continue
		}
		entry := new(indexEntry)
		if err := decodeFixed(field.Value, entry); err == nil {
			x.entries[entry.ID] = entry
		} else if err := skipCorrupt(indexKey, err); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// readHour loads a partition into timeline, and returns its token.
func readHour(ctx context.Context, store kv.Store, timeline *incident.Timeline, hour int64) (kv.Token, error) {
	value, err := kv.Get(ctx, store, getHourKey(hour), episodesField)
	if err != nil {
		return kv.Absent, err
	}
	token, b, err := decodeGuarded(getHourKey(hour), value)
	timeline.SetHour(hour, b.episodes)
	return token, err
}

// readIncident returns an incident with no members if its record is absent or corrupt.
func readIncident(ctx context.Context, store kv.Store, id uint64) (*incident.Incident, error) {
	value, err := kv.Get(ctx, store, getRecordKey(id), membersField)
	if err != nil || len(value) == 0 {
		return &incident.Incident{}, err
	}
	b, err := decodeBlock(value)
	return &incident.Incident{OpenedMs: b.timeMs, Members: b.episodes}, skipCorrupt(getRecordKey(id), err)
}

func encodeSuspects(suspects []incident.Suspect) (evidenceField, scoreField kv.Field) {
	evidence, scores := make([]incident.Episode, len(suspects)), make([]float64, len(suspects))
	for i := range suspects {
		evidence[i], scores[i] = suspects[i].Evidence, suspects[i].Score
	}
	return kv.Field{Name: suspectsField, Value: encodeBlock(block{episodes: evidence})}, kv.Field{Name: scoresField, Value: encodeFixed(scores)}
}

func decodeSuspects(evidenceValue, scoreValue []byte) ([]incident.Suspect, error) {
	if len(evidenceValue) == 0 {
		return nil, nil
	}
	evidence, err := decodeBlock(evidenceValue)
	scores := make([]float64, len(evidence.episodes))
	if err := errors.Join(err, decodeFixed(scoreValue, scores)); err != nil {
		return nil, err
	}
	suspects := make([]incident.Suspect, len(scores))
	for i := range suspects {
		suspects[i] = incident.Suspect{Score: scores[i], Evidence: evidence.episodes[i]}
	}
	return suspects, nil
}
