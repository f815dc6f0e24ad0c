package ingest

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv/kvtest"
	"github.com/anomalyd/anomalyd/internal/storage/seriesstore"
)

func TestMetadataLabelsLeaveTheKeyUnlessItIsStored(t *testing.T) {
	e := engine.New(kvtest.OpenTemporary(t), seriesstore.DefaultLimits(), rules.NewDefaultSet(), prometheus.NewRegistry())
	newPoint := func(resource string) series.Point {
		labels := series.LabelsFromMap(map[string]string{"__type__": "counter", "__unit__": "bytes", "job": "shop"})
		return series.Point{Key: series.Key{Resource: resource, Metric: "sent", Labels: labels}, TimeMs: 1767571200_000}
	}
	if err := e.Evaluate(t.Context(), []series.Point{newPoint("stored")}, make([]series.Verdict, 1)); err != nil {
		t.Fatal(err)
	}
	var resolver MetadataResolver
	for range 2 { // the second time from the cache
		points := []series.Point{newPoint("new"), newPoint("stored")}
		if err := resolver.Resolve(t.Context(), e, points); err != nil {
			t.Fatal(err)
		}
		if points[0].Key.String() != `new sent{job="shop"}` || points[0].Kind != series.KindCounter || points[1] != newPoint("stored") {
			t.Errorf("got %+v", points)
		}
	}
}
