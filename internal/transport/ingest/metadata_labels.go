package ingest

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

const (
	// metadataCacheTTL is how long pods may disagree on a key after its stored series was deleted.
	metadataCacheTTL = 10 * time.Minute
	// maxMetadataCacheKeys bounds the cache to about 40 MB.
	maxMetadataCacheKeys = 1 << 20
)

// MetadataResolver moves the labels __type__ and __unit__ out of keys. Release 0.1.0 stored them as part of the key,
// so a series that is stored with them keeps that key, and with it its model and its alerts. The zero value is ready to use.
type MetadataResolver struct {
	mutex sync.Mutex
	// isStoredByHash has the hashes of keys that include those labels.
	isStoredByHash map[uint64]bool
	clearedAt      time.Time
}

// Resolve rewrites the keys of points, and sets an unknown kind from __type__.
func (r *MetadataResolver) Resolve(ctx context.Context, e *engine.Engine, points []series.Point) error {
	var labeled []*series.Point
	for i := range points {
		if labels := string(points[i].Key.Labels); strings.Contains(labels, promlabels.TypeLabel) || strings.Contains(labels, promlabels.UnitLabel) {
			labeled = append(labeled, &points[i])
		}
	}
	if len(labeled) == 0 {
		return nil
	}
	isStored, err := r.findStored(ctx, e, labeled)
	if err != nil {
		return err
	}
	var arena []byte
	for i, point := range labeled {
		if isStored[i] {
			continue
		}
		start := len(arena)
		for name, value := range point.Key.Labels.All() {
			switch name {
			case promlabels.TypeLabel:
				point.Kind = cmp.Or(point.Kind, promlabels.ParseKind(value))
			case promlabels.UnitLabel:
			default:
				arena = series.AppendLabels(arena, []series.Label{{Name: name, Value: value}})
			}
		}
		point.Key.Labels = series.Labels(unsafe.String(unsafe.SliceData(arena[start:]), len(arena)-start))
	}
	return nil
}

// findStored reports for each point whether a series is stored under its key. It reads the keys that are not cached.
func (r *MetadataResolver) findStored(ctx context.Context, e *engine.Engine, points []*series.Point) ([]bool, error) {
	isStored := make([]bool, len(points))
	var missIndexes []int
	var missKeys []series.Key
	set, arena := e.GetRules(), []byte(nil)
	r.mutex.Lock()
	if time.Since(r.clearedAt) > metadataCacheTTL || len(r.isStoredByHash) > maxMetadataCacheKeys {
		r.isStoredByHash, r.clearedAt = map[uint64]bool{}, time.Now()
	}
	for i, point := range points {
		var isCached bool
		if isStored[i], isCached = r.isStoredByHash[point.Key.Hash()]; isCached {
			continue
		}
		admitted := series.Point{Key: point.Key}
		if rule, _, _ := set.AdmitKey(&admitted, &arena); rule != nil {
			missIndexes, missKeys = append(missIndexes, i), append(missKeys, admitted.Key)
		}
	}
	r.mutex.Unlock()
	if len(missKeys) == 0 {
		return isStored, nil
	}
	snapshots, err := e.ReadSnapshots(ctx, missKeys)
	if err != nil {
		return nil, err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for missIndex, i := range missIndexes {
		isStored[i] = snapshots[missIndex].Condition == seriesstore.Valid
		r.isStoredByHash[points[i].Key.Hash()] = isStored[i]
	}
	return isStored, nil
}
