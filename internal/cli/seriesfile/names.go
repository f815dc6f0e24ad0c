package seriesfile

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

const labelPair = `\s*([^\s=,;{}"]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^,;{}"]*)\s*[,;]?`

var (
	labelSet   = regexp.MustCompile(`^\{(?:` + labelPair + `)*\}`)
	firstLabel = regexp.MustCompile(`^` + labelPair)
)

// parseLabels reads {a="b",c="d"}, a=b,c=d or a JSON object.
func parseLabels(text string) (labels map[string]string, ok bool) {
	labels = map[string]string{}
	var object map[string]jsontext.Value
	if json.Unmarshal([]byte(text), &object, jsontext.AllowDuplicateNames(true)) == nil {
		for name, value := range object {
			labels[name] = decodeScalar(string(value))
		}
		return labels, true
	}
	for rest := strings.TrimSuffix(strings.TrimPrefix(text, "{"), "}"); rest != ""; {
		pair := firstLabel.FindStringSubmatch(rest)
		if pair == nil {
			return nil, false
		}
		value, err := strconv.Unquote(pair[2])
		if err != nil {
			value = strings.TrimSpace(pair[2])
		}
		labels[pair[1]], rest = value, rest[len(pair[0]):]
	}
	return labels, true
}

// parseSelector reads a series as Prometheus prints it, metric{a="b"}, into labels with __name__.
func parseSelector(text string) (labels map[string]string, ok bool) {
	open := strings.IndexByte(text, '{')
	if open < 0 || !strings.HasSuffix(text, "}") {
		return nil, false
	}
	if labels, ok = parseLabels(text[open:]); ok && open > 0 {
		labels[promlabels.NameLabel] = strings.TrimSpace(text[:open])
	}
	return labels, ok
}

// checkNames records the column that Options.Metric renames, and warns about an unused option.
func (r *Reader) checkNames(c *columns) {
	if r.tables > 1 {
		return
	}
	if len(c.values) == 1 {
		r.singleValueColumn = c.getValueName(c.values[0].index)
	}
	if r.options.Resource != "" && c.resource >= 0 {
		r.options.Note(fmt.Sprintf("the column %s names the resources, so --resource only fills its empty cells", quoteCell(c.names[c.resource])))
	}
	if r.options.Metric != "" && c.metric >= 0 {
		r.options.Note(fmt.Sprintf("the column %s names the metrics, so --metric only fills its empty cells", quoteCell(c.names[c.metric])))
	}
}

func (c *columns) getValueName(index int) string {
	if name := c.names[index]; valueNamePattern.MatchString(name) && len(c.values) == 1 || strings.EqualFold(name, DefaultMetric) {
		return DefaultMetric
	}
	return c.name(index)
}

// seriesLookup caches the series for one combination of key cells.
type seriesLookup struct {
	cells  string
	series *Series
	// next is the previous successor. Files repeat their series in the same order, so this avoids a map lookup.
	next *seriesLookup
}

// findSeries finds the series of one value in a record.
func (r *Reader) findSeries(c *columns, column *valueColumn, cells []string) (*Series, error) {
	r.scratch = append(r.scratch[:0], c.id...)
	r.scratch = strconv.AppendInt(r.scratch, int64(column.index), 10)
	for _, index := range c.keyColumns {
		r.scratch = append(append(r.scratch, 0xff), getCell(cells, index)...)
	}
	last := r.lastLookup
	if last.next == nil || last.next.cells != string(r.scratch) {
		last.next = r.byCells[string(r.scratch)]
	}
	if last.next != nil {
		r.lastLookup = last.next
		return last.next.series, nil
	}
	found, err := r.nameSeries(c, column.index, cells)
	if err != nil {
		return nil, err
	}
	if found.table == c && found.column != column {
		return nil, fmt.Errorf("two columns name the series of %s: rename one, or pick one with --value-column", quoteCell(c.name(column.index)))
	}
	found.table, found.column = c, column
	last.next = &seriesLookup{cells: string(r.scratch), series: found}
	r.byCells[last.next.cells], r.lastLookup = last.next, last.next
	if len(c.keyColumns) == 0 {
		column.series = found
	}
	return found, nil
}

func (r *Reader) nameSeries(c *columns, value int, cells []string) (*Series, error) {
	labels, ok := parseLabels(getCell(cells, c.labelSet))
	if !ok {
		return nil, fmt.Errorf(`%s is not labels such as a="b",c="d"; to go without, pass --ignore-column %s`, quoteCell(getCell(cells, c.labelSet)), c.names[c.labelSet])
	}
	for _, index := range c.labels {
		name := c.name(index)
		if findName(labelNames, foldName(name)) >= 0 {
			name = foldName(name)
		}
		labels[name] = getCell(cells, index)
	}
	resource, metric, column := getCell(cells, c.resource), getCell(cells, c.metric), c.getValueName(value)
	switch isSingle := column == r.singleValueColumn || column == DefaultMetric && len(c.values) == 1; {
	case metric != "" && !isSingle:
		labels["column"] = column
	case metric != "":
	case isSingle:
		metric = cmp.Or(r.options.Metric, column)
	case r.options.Metric != "" && r.options.Resource == "" && c.resource < 0 && !strings.HasSuffix(column, "}"):
		resource, metric = column, r.options.Metric // one metric, with a column for each host
	default:
		metric = column
	}
	if !utf8.ValidString(resource + metric) {
		return nil, fmt.Errorf("%s is not UTF-8: save the file as CSV UTF-8", quoteCell(resource+" "+metric))
	}
	if c.prometheus {
		labels[promlabels.NameLabel] = metric
		return r.internPrometheusSeries(labels, "", ""), nil
	}
	if selector, ok := parseSelector(metric); ok {
		maps.Copy(selector, labels)
		return r.internPrometheusSeries(selector, resource, ""), nil
	}
	return r.internKey(series.Key{Resource: norm.NFC.String(resource), Metric: norm.NFC.String(metric), Labels: series.LabelsFromMap(labels)}), nil
}

// internPrometheusSeries returns the series of a label set. A non-empty resource overrides that of the labels.
// The suffix is that of a native histogram's series, or "".
func (r *Reader) internPrometheusSeries(labels map[string]string, resource, suffix string) *Series {
	var pairs []series.Label
	labels[promlabels.NameLabel] = cmp.Or(labels[promlabels.NameLabel], r.options.Metric)
	for name, value := range labels {
		if value != "" {
			pairs = append(pairs, series.Label{Name: name, Value: value})
		}
	}
	// A series with no name is refused later, with the flag that gives it one.
	if pairs = promlabels.WithExternal(pairs, r.options.ExternalLabels); r.options.Relabel != nil && labels[promlabels.NameLabel] != "" {
		if pairs = r.options.Relabel(pairs); pairs == nil {
			r.options.Note("leaving out the series that write_relabel_configs drop")
			return &Series{skipped: true}
		}
	}
	key, _, skipped := r.options.Mapping.MapKey(pairs, new([]byte))
	if skipped != "" {
		r.options.Note(fmt.Sprintf("leaving out what remote write leaves out: %s", skipped))
		return &Series{skipped: true}
	}
	if key.Resource == promlabels.FallbackResource {
		key.Resource = cmp.Or(r.options.Resource, key.Resource)
	}
	key.Resource, key.Metric = cmp.Or(resource, key.Resource), key.Metric+suffix
	return r.internKey(key)
}

// internKey returns the one Series of a key, whose empty names it fills in.
func (r *Reader) internKey(key series.Key) *Series {
	var unnamed string
	if key.Metric = cmp.Or(key.Metric, r.options.Metric); key.Metric == "" {
		key.Metric, unnamed = DefaultMetric, "metric"
	}
	if key.Resource = cmp.Or(key.Resource, r.options.Resource); key.Resource == "" {
		key.Resource, unnamed = DefaultResource, "resource"
	}
	found := r.byKey[key]
	if found == nil {
		found = &Series{Key: key.Clone(), Unnamed: unnamed, Index: len(r.byKey)}
		r.byKey[found.Key] = found
	}
	return found
}
