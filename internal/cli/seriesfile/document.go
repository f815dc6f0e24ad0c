package seriesfile

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/anomalyd/anomalyd/internal/series"
)

// envelopeKeys are the keys under which a JSON document keeps its records or series.
var envelopeKeys = []string{"data", "result", "points"}

// nestedSamples are the samples of one JSON object, whose name may come after them.
type nestedSamples struct {
	isContainer   bool // the object's rows have already been added
	prom          promSeries
	hasDatapoints bool
	statistics    []statisticSample
	graphitePairs [][2]string
}

// readValueTree reads one JSON value that is a record, a series, or a container of either.
func (o *objects) readValueTree() error {
	if o.decoder.PeekKind() == '[' {
		return o.readElements(o.readValueTree)
	}
	var nested nestedSamples
	err := o.readObject(func(name string) (bool, error) { return o.readNested(name, &nested) })
	getMember := func(name string) string {
		return getCell(o.cells, slices.IndexFunc(o.names, func(candidate string) bool { return strings.EqualFold(candidate, name) }))
	}
	switch {
	case err != nil:
		return err
	case nested.isContainer:
		if getMember("NextToken") != "" {
			o.options.Note("the CloudWatch output has a NextToken, so it lacks the later pages")
		}
		return nil
	case getMember("status") == "error" && getMember("error") != "":
		return fmt.Errorf("it is Prometheus's error %.300q", getMember("error"))
	case nested.prom.found:
		return o.addPromSeries(getMember("metric"), &nested.prom)
	case nested.statistics != nil:
		return o.addStatistics(getMember("Label"), nested.statistics)
	case nested.hasDatapoints:
		return o.addGraphiteSeries(getMember("target"), nested.graphitePairs)
	}
	o.count++
	return o.deliver(o.count)
}

// readWarning reports a warning of a Prometheus response, unless it is a PromQL annotation, which implies no missing data.
func (o *objects) readWarning() error {
	value, err := o.decoder.ReadValue()
	if err != nil {
		return err
	}
	if warning := decodeScalar(string(value)); !strings.HasPrefix(warning, "PromQL ") {
		o.options.Note(fmt.Sprintf("the response may be partial, because it has the warning %.300q", warning))
	}
	return nil
}

// readNested reads the value of a member if it holds samples, and reports whether it did.
func (o *objects) readNested(name string, nested *nestedSamples) (bool, error) {
	switch kind := o.decoder.PeekKind(); {
	case slices.Contains(envelopeKeys, name) && (kind == '[' || kind == '{'):
		nested.isContainer = true
		return true, o.readValueTree()
	case kind != '[':
		return false, nil
	case name == "warnings":
		return true, o.readElements(o.readWarning)
	case name == "values" || name == "histograms":
		nested.prom.found = true
		return true, o.readElements(func() error { return o.readPromSample(&nested.prom) })
	case name == "value" || name == "histogram":
		nested.prom.found = true
		return true, o.readPromSample(&nested.prom)
	case foldName(name) == "metricdataresults":
		nested.isContainer = true
		o.out.requireSort()
		return true, o.readMetricDataResults()
	case foldName(name) == "datapoints":
		nested.hasDatapoints = true
		return true, o.readElements(func() error { return o.readDatapoint(nested) })
	}
	return false, nil
}

// readDatapoint reads a CloudWatch object or a Graphite pair.
func (o *objects) readDatapoint(nested *nestedSamples) (err error) {
	if o.decoder.PeekKind() == '{' {
		o.out.requireSort()
		nested.statistics, err = o.readStatistics(nested.statistics)
		return err
	}
	pair, err := o.readPair("[value, time]")
	nested.graphitePairs = append(nested.graphitePairs, pair)
	return err
}

// readElements calls read for every element of an array.
func (o *objects) readElements(read func() error) error {
	if _, err := o.decoder.ReadToken(); err != nil {
		return err
	}
	for o.decoder.PeekKind() != ']' {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := o.decoder.ReadToken()
	return err
}

// readPair reads an array of two elements. shape describes it in an error.
func (o *objects) readPair(shape string) (pair [2]string, err error) {
	var count int
	if o.decoder.PeekKind() != '[' {
		err = o.decoder.SkipValue()
	} else {
		err = o.readElements(func() error {
			value, err := o.decoder.ReadValue()
			if count++; err == nil && count <= len(pair) {
				pair[count-1] = decodeScalar(string(value))
			}
			return err
		})
	}
	if err == nil && count != len(pair) {
		err = o.wrapPosition(o.count, errors.New("it is not "+shape))
	}
	return pair, err
}

// internExportedSeries returns the series of a CloudWatch or Graphite key. Options.Metric renames the first metric.
func (o *objects) internExportedSeries(key series.Key) *Series {
	if o.singleValueColumn == "" {
		o.singleValueColumn = key.Metric
	}
	if o.options.Metric != "" && key.Metric == o.singleValueColumn {
		key.Metric = o.options.Metric
	}
	key.Metric = norm.NFC.String(key.Metric)
	return o.internKey(key)
}

// addSample adds one row of a CloudWatch or Graphite series.
func (o *objects) addSample(target *Series, timeText, valueText string) error {
	o.count++
	parsedTime, err := o.readTime(timeText)
	row := newPendingRow(parsedTime, o.count)
	if row.Series = target; err == nil {
		row.Value, _, err = (&numberParser{mark: MarkPoint}).parse(valueText)
	}
	if err != nil {
		row.Value = math.NaN()
		if err = o.countUnreadable(o.count, err); err != nil {
			return err
		}
	}
	return o.out.add(row)
}
