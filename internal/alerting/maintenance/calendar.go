package maintenance

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// storeKey holds each window as JSON under its id, the tombstones, and a version that guards every write.
	storeKey        = "maintenance"
	versionField    = "version"
	tombstonesField = "tombstones"

	pollInterval = 500 * time.Millisecond
	// maxAttempts bounds the retries of a write that conflicts with other pods' writes.
	maxAttempts = 100
	maxBackoff  = 10 * time.Millisecond
)

// Calendar is the windows in a store, with this pod's cache. It is safe for concurrent use.
type Calendar struct {
	store kv.Store
	lock  chan struct{} // held while the cache is replaced, so that an older snapshot never replaces a newer
	cache atomic.Pointer[snapshot]
}

// change is one write. Either window may be nil.
type change struct{ created, deleted *Window }

// New returns the calendar in store.
func New(store kv.Store) *Calendar {
	return &Calendar{store: store, lock: make(chan struct{}, 1)}
}

// Run polls for other pods' changes, restores windows that the store has lost, and removes expired ones, until ctx ends.
func (c *Calendar) Run(ctx context.Context) {
	for ticks := time.Tick(pollInterval); ; {
		err := c.writeChange(ctx, func(*snapshot) (change, error) { return change{}, nil })
		if err != nil && ctx.Err() == nil {
			slog.Debug("maintenance windows not refreshed", "error", err) // readiness reports the cause
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// Apply adds to each point's Maintenance. It fails only on a pod that has never read the windows and still cannot.
func (c *Calendar) Apply(ctx context.Context, points []series.Point) (err error) {
	s := c.cache.Load()
	if s == nil {
		if s, err = c.fetchSnapshot(ctx, nil); err != nil {
			return err
		}
		c.cache.CompareAndSwap(nil, s)
	}
	for _, g := range s.groups {
		for i := range points {
			if p := &points[i]; g.fromMs <= p.TimeMs && p.TimeMs < g.toMs {
				p.Maintenance |= g.set.GetMaintenance(&p.Key, p.TimeMs)
			}
		}
	}
	return nil
}

// List returns the windows that have not expired, sorted by start.
func (c *Calendar) List(ctx context.Context) (windows []Window, err error) {
	err = c.runLocked(ctx, func() error {
		s, err := c.refreshCache(ctx)
		if err == nil {
			windows = s.listUnexpired(time.Now().UnixMilli())
		}
		return err
	})
	return windows, err
}

// Create stores a window, and returns it with its id. The id is a hash of the request, so a retry stores nothing new.
func (c *Calendar) Create(ctx context.Context, w Window) (Window, error) {
	nowMs := time.Now().UnixMilli()
	w.CreatedMs = 0
	request, err := json.Marshal(w, json.Deterministic(true))
	w.ID, w.StartMs = fmt.Sprintf("%016x", xxhash.Sum64(request)), cmp.Or(w.StartMs, nowMs)
	if err = cmp.Or(err, w.validateFields(nowMs)); err != nil {
		return Window{}, fmt.Errorf("%w: %w", engine.ErrInvalid, err)
	}
	err = c.writeChange(ctx, func(s *snapshot) (change, error) {
		windows := s.listUnexpired(nowMs)
		if existing := findWindow(windows, w.ID); existing != nil {
			w = *existing
			return change{}, nil
		}
		// The tombstone of an earlier window with this id must not delete this one.
		w.CreatedMs = max(nowMs, s.tombstones[w.ID].CreatedMs+1)
		if len(windows) < MaxWindows {
			return change{created: &w}, nil
		}
		earliest := slices.MinFunc(windows, func(a, b Window) int { return cmp.Compare(a.EndMs, b.EndMs) })
		if earliest.EndMs > nowMs {
			return change{}, fmt.Errorf("%w: there are already %d maintenance windows: delete some, or cover more series with one pattern", engine.ErrRefused, MaxWindows)
		}
		return change{created: &w, deleted: &earliest}, nil
	})
	return w, err
}

// Delete removes a window.
func (c *Calendar) Delete(ctx context.Context, id string) error {
	return c.writeChange(ctx, func(s *snapshot) (change, error) {
		deleted := findWindow(s.listUnexpired(time.Now().UnixMilli()), id)
		if deleted == nil {
			return change{}, fmt.Errorf("maintenance window %.40q %w", id, engine.ErrNotFound)
		}
		return change{deleted: deleted}, nil
	})
}

func findWindow(windows []Window, id string) *Window {
	if index := slices.IndexFunc(windows, func(w Window) bool { return w.ID == id }); index >= 0 {
		return &windows[index]
	}
	return nil
}

// writeChange writes the change that planChange returns for the current snapshot, by compare-and-set.
func (c *Calendar) writeChange(ctx context.Context, planChange func(*snapshot) (change, error)) error {
	return c.runLocked(ctx, func() error {
		for range maxAttempts {
			s, err := c.refreshCache(ctx)
			if err != nil {
				return err
			}
			planned, err := planChange(s)
			if err != nil {
				return err
			}
			nowMs := time.Now().UnixMilli()
			fields, expiresMs := s.planWrite(planned, nowMs)
			if fields == nil {
				return nil
			}
			fields = slices.Insert(fields, 0, kv.Field{Name: versionField, Value: kv.NewToken().Append(nil)})
			changes := []kv.Change{{Fields: fields, Expect: s.version}}
			ttl := max(time.Duration(expiresMs-nowMs)*time.Millisecond, retention)
			if err := c.store.Write(ctx, []kv.Write{{Key: storeKey, TTL: ttl, Changes: changes}}); err != nil {
				return err
			}
			if changes[0].Applied {
				if s.restoredCount > 0 {
					slog.Warn("restored maintenance windows that the store had lost", "count", s.restoredCount)
				}
				// The cache learns the write without a read, since the key may be lost at any moment.
				c.cache.Store(mergeSnapshot(s.applyFields(fields), s, nowMs))
				return nil
			}
			time.Sleep(rand.N(maxBackoff))
		}
		return fmt.Errorf("%w: maintenance windows are being changed by too many pods at once", engine.ErrUnavailable)
	})
}

func (c *Calendar) runLocked(ctx context.Context, work func() error) error {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Calendar) refreshCache(ctx context.Context) (*snapshot, error) {
	s, err := c.fetchSnapshot(ctx, c.cache.Load())
	if err == nil {
		c.cache.Store(s)
	}
	return s, err
}

// fetchSnapshot returns cached itself if the stored version has not changed.
func (c *Calendar) fetchSnapshot(ctx context.Context, cached *snapshot) (*snapshot, error) {
	if cached != nil {
		if version, err := kv.Get(ctx, c.store, storeKey, versionField); err != nil || kv.ParseToken(version) == cached.version {
			return cached, err
		}
	}
	scans := []kv.Scan{{Key: storeKey}}
	if err := c.store.Scan(ctx, scans); err != nil {
		return nil, err
	}
	return mergeSnapshot(scans[0].Fields, cached, time.Now().UnixMilli()), nil
}
