package maintenance

import (
	"cmp"
	"encoding/json/v2"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// tombstoneRetention is how stale a pod's cache may be without restoring a deleted window.
	tombstoneRetention = 7 * 24 * time.Hour
	// maxTombstones keeps the tombstones field under 300 KB.
	maxTombstones = 4 * MaxWindows
	// maxClockSkew: a pod does not restore what expires this soon, since another pod may have removed it as expired.
	maxClockSkew = time.Hour
)

// tombstone deletes the windows of one id that were created at or before CreatedMs.
type tombstone struct {
	CreatedMs int64 `json:"createdMs"`
	ExpiresMs int64 `json:"expiresMs"`
}

// tombstoneRecord is the value of tombstonesField. Version 0.1.0 reads it as an expired window, and removes it.
type tombstoneRecord struct {
	ByID map[string]tombstone `json:"tombstones"`
}

// snapshot is the union of the stored windows and those that this pod has seen, less those with a tombstone.
// The union is what lets a pod restore a key that was evicted, lost or rolled back. It is immutable.
type snapshot struct {
	version      kv.Token
	storedFields []kv.Field
	windows      []Window // sorted by start
	tombstones   map[string]tombstone
	// repairs are the fields to write so that the store holds this snapshot, restoredCount of them windows.
	repairs       []kv.Field
	restoredCount int
	// groups separate the windows that have ended from the rest, since only late points can be in them.
	groups []group
}

// group is a set of windows that all lie in [fromMs, toMs).
type group struct {
	set          *rules.Set
	fromMs, toMs int64
}

// mergeSnapshot returns the snapshot of the stored fields and of cached, which may be nil.
func mergeSnapshot(fields []kv.Field, cached *snapshot, nowMs int64) *snapshot {
	s := &snapshot{storedFields: fields, tombstones: map[string]tombstone{}}
	stored, hasTombstones := s.decodeFields(fields)
	windowByID, storedTombstoneCount := maps.Clone(stored), len(s.tombstones)
	var lostTombstones bool
	if cached != nil {
		// Version 0.1.0 deletes without a tombstone, so after its write an absent window is a deleted one.
		isLegacyWrite := s.version != kv.Absent && !hasTombstones
		for id, cachedTombstone := range cached.tombstones {
			if cachedTombstone.CreatedMs > s.tombstones[id].CreatedMs && cachedTombstone.ExpiresMs > nowMs {
				s.tombstones[id] = cachedTombstone
				lostTombstones = lostTombstones || !isLegacyWrite && cachedTombstone.ExpiresMs > nowMs+maxClockSkew.Milliseconds()
			}
		}
		for _, w := range cached.windows {
			switch storedWindow, isStored := stored[w.ID]; {
			case isStored && storedWindow.CreatedMs >= w.CreatedMs:
			case isLegacyWrite && !isStored:
				s.tombstones[w.ID] = newTombstone(&w, nowMs)
			case w.expiresMs() > nowMs+maxClockSkew.Milliseconds():
				windowByID[w.ID] = w
			}
		}
	}
	for id, w := range windowByID {
		storedWindow, isStored := stored[id]
		if deletion, exists := s.tombstones[id]; exists && deletion.CreatedMs >= w.CreatedMs {
			if isStored {
				s.repairs = append(s.repairs, kv.Field{Name: id})
			}
			continue
		}
		if !isStored || storedWindow.CreatedMs < w.CreatedMs {
			value, _ := json.Marshal(w) // it was decoded from JSON
			s.repairs = append(s.repairs, kv.Field{Name: id, Value: value})
			s.restoredCount++
		}
		s.windows = append(s.windows, w)
	}
	// A full set of tombstones has discarded the missing ones on purpose.
	if lostTombstones && storedTombstoneCount < maxTombstones {
		s.repairs = append(s.repairs, encodeTombstones(s.tombstones, nowMs))
	}
	s.indexWindows(nowMs)
	return s
}

// decodeFields sets the version and the tombstones, and returns the windows by id.
func (s *snapshot) decodeFields(fields []kv.Field) (windowByID map[string]Window, hasTombstones bool) {
	windowByID = map[string]Window{}
	for _, field := range fields {
		var err error
		switch field.Name {
		case versionField:
			s.version = kv.ParseToken(field.Value)
		case tombstonesField:
			var record tombstoneRecord
			err, hasTombstones = json.Unmarshal(field.Value, &record), true
			maps.Copy(s.tombstones, record.ByID)
		default:
			w := Window{ID: field.Name}
			if err = json.Unmarshal(field.Value, &w); err == nil {
				w.compiled, err = w.compileWindow()
			}
			if err == nil {
				windowByID[w.ID] = w
			}
		}
		if err != nil {
			slog.Warn("dropping a corrupt field of the maintenance windows", "field", field.Name, "error", err)
			s.repairs = append(s.repairs, kv.Field{Name: field.Name})
		}
	}
	return windowByID, hasTombstones
}

func (s *snapshot) indexWindows(nowMs int64) {
	slices.SortFunc(s.windows, func(a, b Window) int { return cmp.Or(cmp.Compare(a.StartMs, b.StartMs), cmp.Compare(a.ID, b.ID)) })
	windowsByEnded := map[bool][]rules.Window{}
	for i := range s.windows {
		hasEnded := s.windows[i].EndMs <= nowMs
		windowsByEnded[hasEnded] = append(windowsByEnded[hasEnded], s.windows[i].compiled)
	}
	for _, windows := range windowsByEnded {
		g := group{set: rules.New(nil, windows), fromMs: math.MaxInt64}
		for i := range windows {
			g.fromMs, g.toMs = min(g.fromMs, windows[i].StartMs), max(g.toMs, windows[i].EndMs)
		}
		s.groups = append(s.groups, g)
	}
}

func newTombstone(w *Window, nowMs int64) tombstone {
	return tombstone{CreatedMs: w.CreatedMs, ExpiresMs: min(w.expiresMs(), nowMs+tombstoneRetention.Milliseconds())}
}

// encodeTombstones removes from tombstones those that have expired or exceed maxTombstones, and encodes the rest.
func encodeTombstones(tombstones map[string]tombstone, nowMs int64) kv.Field {
	latestFirst := slices.SortedFunc(maps.Keys(tombstones), func(a, b string) int {
		return cmp.Or(cmp.Compare(tombstones[b].ExpiresMs, tombstones[a].ExpiresMs), cmp.Compare(a, b))
	})
	for i, id := range latestFirst {
		if i >= maxTombstones || tombstones[id].ExpiresMs <= nowMs {
			delete(tombstones, id)
		}
	}
	value, _ := json.Marshal(tombstoneRecord{tombstones}) // the ids are hexadecimal or were decoded from JSON
	return kv.Field{Name: tombstonesField, Value: value}
}

// applyFields returns the stored fields as they are after a write of written.
func (s *snapshot) applyFields(written []kv.Field) []kv.Field {
	isWritten := map[string]bool{}
	for _, field := range written {
		isWritten[field.Name] = true
	}
	unchanged := slices.DeleteFunc(slices.Clone(s.storedFields), func(field kv.Field) bool { return isWritten[field.Name] })
	return slices.DeleteFunc(append(unchanged, written...), func(field kv.Field) bool { return len(field.Value) == 0 })
}

// listUnexpired returns the windows that have not expired at nowMs.
func (s *snapshot) listUnexpired(nowMs int64) []Window {
	return slices.DeleteFunc(slices.Clone(s.windows), func(w Window) bool { return w.expiresMs() <= nowMs })
}

// planWrite returns the fields that apply the repairs, remove expired windows and make the change,
// or nil if there is nothing to write. The key must live until expiresMs.
func (s *snapshot) planWrite(c change, nowMs int64) (fields []kv.Field, expiresMs int64) {
	valueByName, tombstones := map[string][]byte{}, maps.Clone(s.tombstones)
	for _, field := range s.repairs {
		valueByName[field.Name] = field.Value
	}
	for i := range s.windows {
		if expiresMs = max(expiresMs, s.windows[i].expiresMs()); s.windows[i].expiresMs() <= nowMs {
			valueByName[s.windows[i].ID] = nil
		}
	}
	if c.deleted != nil {
		valueByName[c.deleted.ID], tombstones[c.deleted.ID] = nil, newTombstone(c.deleted, nowMs)
	}
	if c.created != nil {
		valueByName[c.created.ID], _ = json.Marshal(c.created) // Create has encoded it once
		expiresMs = max(expiresMs, c.created.expiresMs())
	}
	if len(valueByName) == 0 {
		return nil, 0
	}
	valueByName[tombstonesField] = encodeTombstones(tombstones, nowMs).Value
	for _, deletion := range tombstones {
		expiresMs = max(expiresMs, deletion.ExpiresMs)
	}
	for name, value := range valueByName {
		fields = append(fields, kv.Field{Name: name, Value: value})
	}
	return fields, expiresMs
}
