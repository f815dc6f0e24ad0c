package ingest

import (
	"errors"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/series"
)

func TestALargeRequestIsEvaluatedInPartsAndCountedOnce(t *testing.T) {
	const histograms = 3*partPoints/2 + 7
	var b Batch
	var parts, points int
	b.Reset(Backend{Evaluate: func(part []series.Point, verdicts []series.Verdict) error {
		parts, points = parts+1, points+len(part)
		for i, point := range part {
			verdicts[i] = series.Verdict{}
			if point.Key.Labels != "kept" {
				t.Fatalf("the labels were overwritten with %q", point.Key.Labels)
			}
			if point.TimeMs%10 == 0 {
				verdicts[i] = series.NewEmptyVerdict(series.StatusRefused, "full")
			}
		}
		return nil
	}})
	b.Arena = append(b.Arena, "kept"...)
	key := series.Key{Resource: "r", Metric: "m", Labels: series.Labels(b.ArenaSince(0))}
	b.AddSample(key, series.Sample{TimeMs: 1}, "")
	for i := range int64(histograms) {
		b.AddHistogram(key, Histogram{Sample: series.Sample{TimeMs: i, Value: 2, Kind: series.KindCounter}, Sum: 1}, "")
	}
	report, err := b.Finish()
	const refused = histograms/10 + 1
	if err != nil || parts != 4 || points != 2*histograms+1 || report.Rejected != (Counts{0, refused}) || report.Accepted != (Counts{1, histograms - refused}) {
		t.Errorf("%d parts, %d points, %+v, %v", parts, points, report, err)
	}
	if !strings.Contains(report.Message(), `refused (full): metric "m_count" of "r"`) {
		t.Error(report.Message())
	}
}

func TestAFailedPartEndsTheRequest(t *testing.T) {
	var b Batch
	failure, parts := errors.New("store"), 0
	b.Reset(Backend{Evaluate: func([]series.Point, []series.Verdict) error {
		if parts++; parts == 2 {
			return failure
		}
		return nil
	}})
	for range 4 * partPoints {
		b.AddSample(series.Key{}, series.Sample{}, "")
	}
	if report, err := b.Finish(); !errors.Is(err, failure) || parts != 2 || report.Accepted.Samples != partPoints {
		t.Errorf("%d parts, %+v, %v", parts, report, err)
	}
}
