package backfill

import (
	"context"
	"fmt"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
)

// maxCheckedSeries bounds the calls of checkLabels.
const maxCheckedSeries = 20

// checkLabels runs once, before the first part is imported. It reports a mismatch if the service has none of the
// sampled series, but has one of their metrics on the same resource: live points would then miss the history.
func (j *Job) checkLabels(ctx context.Context, histories []*history) {
	if !j.CheckLabels || len(histories) == 0 || j.labelsChecked.Swap(true) {
		return
	}
	var mismatch string
	for index := 0; index < len(histories); index += len(histories)/maxCheckedSeries + 1 {
		key := histories[index].key
		_, err := j.Service.GetSeries(ctx, &anomalydv1.GetSeriesRequest{Resource: key.Resource, Metric: key.Metric, Labels: key.Labels.Map()})
		if err == nil {
			return
		}
		if mismatch != "" {
			continue
		}
		listed, err := j.Service.ListSeries(ctx, &anomalydv1.ListSeriesRequest{Resource: key.Resource, Query: key.Metric})
		if err != nil {
			return // the import reports an unavailable service
		}
		for _, live := range listed.GetSeries() {
			if live.Metric == key.Metric {
				liveKey := series.Key{Resource: live.Resource, Metric: live.Metric, Labels: series.LabelsFromMap(live.Labels)}
				mismatch = fmt.Sprintf("the history has %q, but the live series is %q", key.String(), liveKey.String())
			}
		}
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.outcome.LabelMismatch = mismatch
}
