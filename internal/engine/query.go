package engine

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anomalyd/anomalyd/internal/detect"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/history"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000

	defaultHorizon       = 6 * time.Hour
	maxHorizon           = 7 * 24 * time.Hour
	defaultForecastBands = 360
	maxForecastBands     = 10_080 // the longest horizon, by the minute

	// A series has the state "no_points" after overdueSteps steps without one. Senders may batch for up to minOverdueAge.
	overdueSteps  = 5
	minOverdueAge = 5 * time.Minute

	// storeProbeTimeout lets the page report a store that does not answer within 10 seconds.
	storeProbeTimeout = 3 * time.Second
)

// Snapshot is the content of the hot part of a series' record.
type Snapshot struct {
	Key series.Key
	// Condition must be seriesstore.Sound for the other fields to be valid.
	Condition seriesstore.Condition
	ArrivedMs int64
	detect.Summary
	// The last point taken, and its verdict.
	TimeMs  int64
	Value   float64
	Verdict series.Verdict
	// Alert is set if Firing.
	Alert  detect.Alert
	Firing bool
}

func (s *Snapshot) readRecord(record *seriesstore.Record) {
	if s.Condition = record.Condition; s.Condition == seriesstore.Valid {
		s.ArrivedMs, s.Summary = record.ArrivedMs, record.Detector.GetSummary()
		s.Seasons = slices.Clone(s.Seasons)
		s.TimeMs, s.Value, s.Verdict = record.Detector.GetLastPoint()
		s.Alert, s.Firing = record.Detector.GetAlert()
	}
}

// ReadSnapshots returns one for each key, in a fixed number of round trips.
func (e *Engine) ReadSnapshots(ctx context.Context, keys []series.Key) ([]Snapshot, error) {
	run := e.evaluations.Get().(*evaluation)
	defer e.evaluations.Put(run)
	run.batch.Reset(time.Now().UnixMilli())
	slots := make([]int, len(keys))
	bySlot := make([]Snapshot, len(keys))
	for i, key := range keys {
		slots[i] = run.batch.Add(key)
		bySlot[slots[i]] = Snapshot{Key: key, Condition: seriesstore.Newer} // the one case with no edit
	}
	err := run.batch.Run(ctx, &editor{edit: func(slot int, record *seriesstore.Record) seriesstore.Step {
		bySlot[slot].readRecord(record)
		return seriesstore.Keep
	}})
	if err != nil {
		return nil, err
	}
	snapshots := make([]Snapshot, len(keys))
	for i, slot := range slots {
		snapshots[i] = bySlot[slot]
	}
	return snapshots, nil
}

// GetSnapshot returns the snapshot of a series that must exist.
func (e *Engine) GetSnapshot(ctx context.Context, key series.Key) (Snapshot, error) {
	snapshot := Snapshot{Key: key}
	err := e.editExistingRecord(ctx, key, func(record *seriesstore.Record) seriesstore.Step {
		snapshot.readRecord(record)
		return seriesstore.Keep
	})
	return snapshot, err
}

// Describe returns a series' whole model, for encoding as JSON.
func (e *Engine) Describe(ctx context.Context, key series.Key) (model any, err error) {
	err = e.editExistingRecord(ctx, key, func(record *seriesstore.Record) seriesstore.Step {
		model = record.Detector.Describe()
		return seriesstore.Keep
	})
	return model, err
}

// FindKey returns the key of the resource's series that has this id, as FormatID gives it.
func (e *Engine) FindKey(ctx context.Context, resource, id string) (series.Key, error) {
	parsed, err := seriesstore.ParseID(id)
	if err != nil {
		return series.Key{}, fmt.Errorf("%w: id: %w", ErrInvalid, err)
	}
	if err := checkName("resource", resource); err != nil {
		return series.Key{}, err
	}
	key, found, err := e.records.FindKey(ctx, resource, parsed)
	if err == nil && !found {
		err = fmt.Errorf("series %s of %q %w", id, resource, ErrNotFound)
	}
	return key, err
}

// FormatID gives the id that stands for a key's metric and labels.
func FormatID(key series.Key) string {
	return seriesstore.FormatID(key.ID())
}

// ReadHistory returns a series' chart, oldest first.
func (e *Engine) ReadHistory(ctx context.Context, key series.Key) (slots []history.Slot, err error) {
	var readErr error
	err = e.editExistingRecord(ctx, key, func(record *seriesstore.Record) seriesstore.Step {
		slots, readErr = record.ReadHistory()
		return seriesstore.Keep
	})
	return slots, errors.Join(err, readErr)
}

// Forecast returns the band at each step after a series' last point, up to the horizon.
// Either may be zero for its default. There are no bands while the series is learning.
func (e *Engine) Forecast(ctx context.Context, key series.Key, horizon, step time.Duration) (timesMs []int64, bands []series.Band, err error) {
	if horizon == 0 {
		horizon = defaultHorizon
	}
	if horizon > maxHorizon || step > 0 && horizon/step > maxForecastBands {
		return nil, nil, fmt.Errorf("%w: a forecast covers at most 7 days, in at most %d steps", ErrInvalid, maxForecastBands)
	}
	err = e.editExistingRecord(ctx, key, func(record *seriesstore.Record) seriesstore.Step {
		lastMs, _, _ := record.Detector.GetLastPoint()
		stepMs := step.Milliseconds()
		if step == 0 {
			stepMs = max(record.Detector.GetSummary().StepMs, horizon.Milliseconds()/defaultForecastBands, 1)
		}
		for offsetMs := stepMs; offsetMs <= horizon.Milliseconds(); offsetMs += stepMs {
			timesMs = append(timesMs, lastMs+offsetMs)
		}
		bands = record.Detector.Forecast(e.GetRules().GetRule(key), timesMs)
		return seriesstore.Keep
	})
	return timesMs[:len(bands)], bands, err
}

// Page requests a part of a listing. Its zero value is the first page, of the default size.
type Page struct {
	Token string
	Size  int
}

// GetValidSize returns how many items the page holds.
func (p Page) GetValidSize() (int, error) {
	switch {
	case p.Size == 0:
		return defaultPageSize, nil
	case p.Size > maxPageSize:
		return 0, fmt.Errorf("%w: page_size is %d, and the limit is %d", ErrInvalid, p.Size, maxPageSize)
	}
	return p.Size, nil
}

// ListResources returns a page of the resources whose names contain the query, and the next page's token.
func (e *Engine) ListResources(ctx context.Context, query string, page Page) ([]string, string, error) {
	size, err := page.GetValidSize()
	if err := errors.Join(err, checkName("query", query)); err != nil {
		return nil, "", err
	}
	names, next, err := e.records.ListResources(ctx, query, page.Token, size)
	return names, next, wrapPageTokenError(err)
}

// Search selects series. Its zero value selects all.
type Search struct {
	Resource string
	// Query is words that a series' key must all contain.
	Query string
	// State is "learning", "held_back" or "no_points".
	State string
}

var searchStates = map[string]func(*seriesstore.Record) bool{
	"":          nil,
	"learning":  func(r *seriesstore.Record) bool { return r.Detector.IsLearning() },
	"held_back": func(r *seriesstore.Record) bool { return r.Detector.IsSuppressed() },
	"no_points": func(r *seriesstore.Record) bool {
		return time.Now().UnixMilli()-r.ArrivedMs > max(overdueSteps*r.Detector.GetSummary().StepMs, minOverdueAge.Milliseconds())
	},
}

// ListSeries returns a page of the series that the search finds, and the next page's token.
func (e *Engine) ListSeries(ctx context.Context, search Search, page Page) ([]Snapshot, string, error) {
	size, err := page.GetValidSize()
	if err := errors.Join(err, checkName("resource", search.Resource), checkName("query", search.Query)); err != nil {
		return nil, "", err
	}
	inState, known := searchStates[search.State]
	if !known {
		return nil, "", fmt.Errorf(`%w: state is %.40q, expected "firing", "held_back", "learning" or "no_points"`, ErrInvalid, search.State)
	}
	keys, next, err := e.records.ListKeys(ctx, seriesstore.Filter{Resource: search.Resource, Query: search.Query, Record: inState}, page.Token, size)
	if err != nil {
		return nil, "", wrapPageTokenError(err)
	}
	snapshots, err := e.readValidSnapshots(ctx, keys)
	return snapshots, next, err
}

// ListSeriesAmong is ListSeries over the given keys instead of the whole fleet. It ignores search.State.
func (e *Engine) ListSeriesAmong(ctx context.Context, keys []series.Key, search Search, page Page) ([]Snapshot, string, error) {
	size, err := page.GetValidSize()
	if err := errors.Join(err, checkName("resource", search.Resource), checkName("query", search.Query)); err != nil {
		return nil, "", err
	}
	lastSortKey, err := base64.RawURLEncoding.DecodeString(page.Token)
	if err != nil {
		return nil, "", wrapPageTokenError(seriesstore.ErrPageToken)
	}
	matchesQuery, keysBySortKey := seriesstore.MatchQuery(search.Query), map[string]series.Key{}
	for _, key := range keys {
		sortKey := key.Resource + "\x00" + key.Metric + "\x00" + FormatID(key)
		if sortKey > string(lastSortKey) && (search.Resource == "" || key.Resource == search.Resource) && matchesQuery(key) {
			keysBySortKey[sortKey] = key
		}
	}
	sortKeys, next := slices.Sorted(maps.Keys(keysBySortKey)), ""
	if len(sortKeys) > size {
		sortKeys, next = sortKeys[:size], base64.RawURLEncoding.EncodeToString([]byte(sortKeys[size-1]))
	}
	pageKeys := make([]series.Key, len(sortKeys))
	for i, sortKey := range sortKeys {
		pageKeys[i] = keysBySortKey[sortKey]
	}
	snapshots, err := e.readValidSnapshots(ctx, pageKeys)
	return snapshots, next, err
}

// readValidSnapshots omits the series that are absent or unreadable.
func (e *Engine) readValidSnapshots(ctx context.Context, keys []series.Key) ([]Snapshot, error) {
	snapshots, err := e.ReadSnapshots(ctx, keys)
	return slices.DeleteFunc(snapshots, func(s Snapshot) bool { return s.Condition != seriesstore.Valid }), err
}

// ReadCounts returns the fleet's counts. If the store does not answer, it returns this pod's last copy and the error.
func (e *Engine) ReadCounts(ctx context.Context) (seriesstore.SweepCounts, error) {
	ctx, cancel := context.WithTimeout(ctx, storeProbeTimeout)
	defer cancel()
	counts, err := e.records.ReadSweepCounts(ctx)
	if err != nil {
		return e.GetCounts(), err
	}
	if counts.Series > 0 {
		return counts, nil
	}
	// The first series may be newer than the last sweep. One page of them is counted directly.
	snapshots, next, err := e.ListSeries(ctx, Search{}, Page{})
	if err != nil || next != "" {
		return seriesstore.SweepCounts{}, err
	}
	resources := map[string]bool{}
	for i := range snapshots {
		resources[snapshots[i].Key.Resource] = true
		if snapshots[i].Progress < 1 {
			counts.Learning++
		}
		if snapshots[i].IsSuppressed {
			counts.Suppressed++
		}
	}
	counts.Resources, counts.Series, counts.BeganMs = len(resources), len(snapshots), time.Now().UnixMilli()
	return counts, nil
}

func checkName(field, text string) error {
	if len(text) > series.MaxNameBytes {
		return fmt.Errorf("%w: %s is longer than %d bytes", ErrInvalid, field, series.MaxNameBytes)
	}
	return nil
}

func wrapPageTokenError(err error) error {
	if errors.Is(err, seriesstore.ErrPageToken) {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return err
}
