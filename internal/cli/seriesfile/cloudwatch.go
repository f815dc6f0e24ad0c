package seriesfile

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/anomalyd/anomalyd/internal/series"
)

// metricDataResult is an element of MetricDataResults in the output of get-metric-data.
type metricDataResult struct {
	ID         string `json:"Id"`
	Label      string
	StatusCode string
	Timestamps []jsontext.Value
	Values     []jsontext.Value
}

// readMetricDataResults reads the array. A paginated output has several results with the same Id and Label.
func (o *objects) readMetricDataResults() error {
	var results []metricDataResult
	if err := json.UnmarshalDecode(o.decoder, &results, json.MatchCaseInsensitiveNames(true)); err != nil {
		return fmt.Errorf("MetricDataResults: %w", err)
	}
	// The results of one SEARCH expression share an Id, and queries of one metric may share a Label.
	idByLabel, needsID := map[string]string{}, map[string]bool{}
	for _, result := range results {
		if id, exists := idByLabel[result.Label]; exists && id != result.ID && result.Label != "" {
			needsID[result.Label] = true
		}
		idByLabel[result.Label] = result.ID
	}
	for i := range results {
		if err := o.addMetricDataResult(&results[i], needsID[results[i].Label]); err != nil {
			return err
		}
	}
	return nil
}

func (o *objects) addMetricDataResult(result *metricDataResult, needsID bool) error {
	name := cmp.Or(result.Label, result.ID)
	switch {
	case result.StatusCode == "InternalError", result.StatusCode == "Forbidden":
		return fmt.Errorf("CloudWatch returned the status %s for %s", result.StatusCode, quoteCell(name))
	case len(result.Timestamps) != len(result.Values):
		return fmt.Errorf("%s has %d Timestamps but %d Values", quoteCell(name), len(result.Timestamps), len(result.Values))
	case len(result.Values) == 0:
		o.options.Note(fmt.Sprintf("%s has no data points", quoteCell(name)))
		return nil
	}
	key := series.Key{Metric: name}
	if needsID {
		key.Labels = series.LabelsFromMap(map[string]string{"id": result.ID})
	}
	target := o.internExportedSeries(key)
	for i := range result.Values {
		if err := o.addSample(target, decodeScalar(string(result.Timestamps[i])), decodeScalar(string(result.Values[i]))); err != nil {
			return err
		}
	}
	return nil
}

// standardStatistics are the members of a Datapoint that hold a value, apart from ExtendedStatistics.
var standardStatistics = []string{"Average", "Maximum", "Minimum", "SampleCount", "Sum"}

// statisticSample is one statistic of one Datapoint in the output of get-metric-statistics.
type statisticSample struct{ statistic, unit, time, value string }

// readStatistics reads one Datapoint, and appends a sample for each of its statistics.
func (o *objects) readStatistics(samples []statisticSample) ([]statisticSample, error) {
	var members map[string]jsontext.Value
	if err := json.UnmarshalDecode(o.decoder, &members); err != nil {
		return nil, o.wrapPosition(o.count+1, err)
	}
	var common statisticSample
	values := map[string]jsontext.Value{}
	for name, value := range members {
		switch index := findName(standardStatistics, foldName(name)); {
		case index >= 0:
			values[standardStatistics[index]] = value
		case strings.EqualFold(name, "Timestamp"):
			common.time = decodeScalar(string(value))
		case strings.EqualFold(name, "Unit"):
			common.unit = decodeScalar(string(value))
		case foldName(name) == "extendedstatistics" && value.Kind() != 'n':
			if err := json.Unmarshal(value, &values); err != nil {
				return nil, o.wrapPosition(o.count+1, err)
			}
		}
	}
	if len(values) == 0 {
		return nil, o.wrapPosition(o.count+1, fmt.Errorf("a CloudWatch Datapoint needs one of %s or ExtendedStatistics", strings.Join(standardStatistics, ", ")))
	}
	maps.DeleteFunc(values, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	for _, name := range slices.Sorted(maps.Keys(values)) {
		common.statistic, common.value = name, decodeScalar(string(values[name]))
		samples = append(samples, common)
	}
	return samples, nil
}

func isSameUnit(first, second string) bool {
	return first == second || foldName(norm.NFKC.String(first)) == foldName(norm.NFKC.String(second))
}

// addStatistics adds one series for each statistic and unit. Each of the two is a label only if it varies.
func (o *objects) addStatistics(label string, samples []statisticSample) error {
	if o.options.ValueColumns != nil {
		selected := slices.DeleteFunc(slices.Clone(samples), func(s statisticSample) bool { return findName(o.options.ValueColumns, foldName(s.statistic)) < 0 })
		if len(selected) == 0 {
			return fmt.Errorf("--value-column: no statistic is called %s; there is %s", formatNames(o.options.ValueColumns), quoteCell(samples[0].statistic))
		}
		samples = selected
	}
	variesInStatistic := slices.ContainsFunc(samples, func(s statisticSample) bool { return s.statistic != samples[0].statistic })
	variesInUnit := slices.ContainsFunc(samples, func(s statisticSample) bool { return !isSameUnit(s.unit, samples[0].unit) })
	if variesInUnit {
		o.options.Note(fmt.Sprintf("the data points of %s have different units, so each unit is a separate series", quoteCell(label)))
	}
	for _, sample := range samples {
		labels := map[string]string{}
		if variesInStatistic {
			labels["statistic"] = sample.statistic
		}
		if variesInUnit {
			labels["unit"] = sample.unit
		}
		if err := o.addSample(o.internExportedSeries(series.Key{Metric: label, Labels: series.LabelsFromMap(labels)}), sample.time, sample.value); err != nil {
			return err
		}
	}
	return nil
}
