package engine

import "github.com/anomalyd/anomalyd/internal/storage/seriesstore"

var _ seriesstore.CachingEditor = (*evaluation)(nil)

// AllowCachedRecords implements seriesstore.CachingEditor: nearly every evaluated point is saved.
func (*evaluation) AllowCachedRecords() {}
