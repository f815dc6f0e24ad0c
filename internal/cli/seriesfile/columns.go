package seriesfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// Columns are known by these names, folded, in order of preference.
var (
	timeNames = strings.Fields("timestamp timestampms timestamps timestamputc datetime datetimeutc time timeutc timems date dateutc " +
		"ts epoch epochms unixtime unixtimestamp ds zeitstempel zeit datum")
	resourceNames = strings.Fields("resource instance host hostname")
	metricNames   = strings.Fields("metric metricname name series field")
	// labelNames are labels wherever there is one value a row.
	labelNames = strings.Fields("job instance host namespace pod container node service cluster region zone env environment " +
		"device mountpoint mode code method measurement group")
	// annotationNames annotate a row, and are neither values nor part of a key.
	annotationNames = strings.Fields("anomaly isanomaly note notes comment comments description index unnamed0 row")
)

var (
	// valueNamePattern matches what Grafana calls the value of a query in a table, or no name at all.
	valueNamePattern = regexp.MustCompile(`^(?i:value( #\w+)?)?$`)
	// idName matches the name of a column of numeric identifiers.
	idName = regexp.MustCompile(`(^|[^a-zA-Z])(id|Id|ID)$|[a-z]I[dD]$`)
)

// sampleRows is the number of rows from which a column's type is inferred.
const sampleRows = 100

// columns maps the cells of a record to their roles. An index is -1 where there is no such column.
type columns struct {
	id                         string // unique among the reader's tables
	names                      []string
	time, clock                int // the date and the time of day may be in separate columns
	utc                        bool
	prometheus                 bool // there is a __name__ column, so all others are labels
	resource, metric, labelSet int
	labels                     []int
	values                     []valueColumn
	// keyColumns is every column that is part of a series' name, and unused every other one that could be.
	keyColumns, unused []int
}

type valueColumn struct {
	index int
	// isTypeUnknown is set while the column has had only empty cells.
	isTypeUnknown bool
	series        *Series // set if there are no key columns
}

// name returns a column's header, or its number if the header is empty.
func (c *columns) name(index int) string {
	if c.names[index] == "" {
		return fmt.Sprintf("column %d", index+1)
	}
	return c.names[index]
}

func (c *columns) listNames() []string {
	names := make([]string, len(c.names))
	for index := range names {
		names[index] = c.name(index)
	}
	return names
}

// foldName makes "Time Stamp", "time_stamp" and "@timestamp" one name.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func findName(header []string, names ...string) int {
	folded := make([]string, len(header))
	for i, name := range header {
		folded[i] = foldName(name)
	}
	for _, name := range names {
		if index := slices.Index(folded, name); index >= 0 {
			return index
		}
	}
	return -1
}

func (r *Reader) findTimeColumn(header []string) int {
	if r.options.TimeColumn != "" {
		return findName(header, foldName(r.options.TimeColumn))
	}
	return findName(header, timeNames...)
}

// columnAssigner assigns each column of a header to at most one role.
type columnAssigner struct {
	*columns
	unassigned []string // by index; "" once assigned
	isAssigned []bool
	sample     func(rows int) [][]string
}

func (r *Reader) newColumns(header []string, rows func(func(*columns, []string) bool)) (*columns, error) {
	p := columnAssigner{columns: &columns{names: header, clock: -1}, unassigned: slices.Clone(header), isAssigned: make([]bool, len(header))}
	var sample [][]string
	var sampledCount int
	p.sample = func(rowCount int) [][]string {
		if sampledCount < rowCount {
			sample, sampledCount = nil, rowCount
			rows(func(_ *columns, cells []string) bool {
				row := make([]string, len(header))
				copy(row, cells)
				sample = append(sample, row)
				return len(sample) < rowCount
			})
		}
		return sample
	}
	if _, err := p.assignNamed(r.options.IgnoreColumns, "--ignore-column"); err != nil {
		return nil, err
	}
	values, err := p.assignNamed(r.options.ValueColumns, "--value-column")
	if err != nil {
		return nil, err
	}
	if p.labels, err = p.assignNamed(r.options.LabelColumns, "--label-column"); err != nil {
		return nil, err
	}
	if err := p.assignTime(r.findTimeColumn(p.unassigned), r.options.TimeColumn); err != nil {
		return nil, err
	}
	if len(values) == 0 {
		values = p.assignValues()
	}
	for _, index := range values {
		p.values = append(p.values, valueColumn{index: index})
	}
	p.assignKeyColumns()
	if err := p.assignRemaining(r.options.Note); err != nil {
		return nil, err
	}
	r.tables++
	p.id = fmt.Sprint(r.tables, " ")
	r.checkNames(p.columns)
	return p.columns, nil
}

func (p *columnAssigner) assignColumn(index int) int {
	if index >= 0 {
		p.unassigned[index], p.isAssigned[index] = "", true
	}
	return index
}

func (p *columnAssigner) assignNamed(names []string, flag string) (indexes []int, err error) {
	for _, name := range names {
		index := slices.Index(p.unassigned, name)
		if index < 0 && foldName(name) != "" {
			index = findName(p.unassigned, foldName(name))
		}
		if index < 0 {
			index = slices.Index(p.listNames(), name)
		}
		if p.assignColumn(index) < 0 {
			return nil, p.newUnknownColumnError(flag, name)
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}

func (p *columnAssigner) newUnknownColumnError(flag, name string) error {
	return fmt.Errorf("%s: no column is called %q; there are %s", flag, name, formatNames(p.listNames()))
}

func (p *columnAssigner) assignTime(named int, requestedName string) error {
	if named < 0 && requestedName != "" {
		return p.newUnknownColumnError("--time-column", requestedName)
	}
	for _, row := range p.sample(1) {
		if named < 0 {
			named = slices.IndexFunc(row, looksLikeTime)
		}
		if date := findName(p.unassigned, "date", "datum", "day"); named >= 0 && date >= 0 && timeOfDay.MatchString(row[named]) {
			named, p.clock = date, p.assignColumn(named)
		}
	}
	if p.time = p.assignColumn(named); named < 0 {
		return fmt.Errorf("none of %s is a time: name the one with --time-column", formatNames(p.listNames()))
	}
	p.utc = strings.HasSuffix(foldName(p.names[named]), "utc")
	return nil
}

// assignValues returns the columns that are called "value". Two of them would produce the same key.
func (p *columnAssigner) assignValues() (values []int) {
	for index, name := range p.unassigned {
		if foldName(name) == DefaultMetric || name != "" && valueNamePattern.MatchString(name) {
			values = append(values, p.assignColumn(index))
		}
	}
	return values
}

// assignKeyColumns finds the columns that name a series. Without a value column, "host" or "node" may hold values.
func (p *columnAssigner) assignKeyColumns() {
	if index := slices.Index(p.unassigned, promlabels.NameLabel); index >= 0 && len(p.values) > 0 {
		p.prometheus, p.resource, p.metric, p.labelSet = true, -1, p.assignColumn(index), -1
		for index, name := range p.unassigned {
			if name != "" {
				p.labels = append(p.labels, p.assignColumn(index))
			}
		}
		p.keyColumns = append([]int{p.metric}, p.labels...)
		return
	}
	named := func(names ...string) int {
		for _, name := range names {
			index := findName(p.unassigned, name)
			if index >= 0 && (len(p.values) > 0 || name == "resource" || name == "metric" || p.content(index) == contentText ||
				slices.Contains(resourceNames, name) && p.content(index) == contentIntegers) {
				return p.assignColumn(index)
			}
		}
		return -1
	}
	p.resource, p.metric, p.labelSet = named(resourceNames...), named(metricNames...), named("labels", "tags")
	for index := named(labelNames...); index >= 0; index = named(labelNames...) {
		p.labels = append(p.labels, index)
	}
	p.keyColumns = slices.DeleteFunc(append([]int{p.resource, p.metric, p.labelSet}, p.labels...), func(index int) bool { return index < 0 })
}

// assignRemaining makes a series of every other column of numbers, unless the value columns are known.
func (p *columnAssigner) assignRemaining(note func(string)) error {
	wide := len(p.values) == 0
	nameless := !slices.ContainsFunc(p.unassigned, func(name string) bool { return name != "" })
	var left []string
	for index, name := range p.unassigned {
		if p.isAssigned[index] || slices.Contains(annotationNames, foldName(name)) || foldName(name) == "" && !nameless || name == "" && !wide {
			continue
		}
		switch content := p.content(index); {
		case content == contentEmpty && name == "":
		case content != contentText && foldName(name) == "label": // marks incidents in a benchmark's files
		case content != contentText && wide && (content != contentIntegers || !idName.MatchString(name)):
			p.values = append(p.values, valueColumn{index: index, isTypeUnknown: content == contentEmpty})
		case content == contentText, content == contentIntegers:
			p.unused = append(p.unused, index)
			fallthrough
		default:
			left = append(left, p.name(index))
		}
	}
	if len(p.values) == 0 {
		return errors.New("no column holds numbers: name the one with --value-column")
	}
	if len(left) > 0 {
		note(fmt.Sprintf("not using %s; see --value-column, --label-column and --ignore-column", formatNames(left)))
	}
	return nil
}

type content uint8

const (
	contentEmpty content = iota
	contentIntegers
	contentNumbers
	contentText
)

func (p *columnAssigner) content(index int) content {
	var numbers, whole, texts int
	for _, row := range p.sample(sampleRows) {
		switch cell := row[index]; {
		case isMissing(cell):
		case isAllDigits(cell):
			whole++
		case looksLikeValue(cell):
			numbers++
		default:
			texts++
		}
	}
	switch {
	case texts > numbers+whole:
		return contentText
	case numbers > 0:
		return contentNumbers
	case whole > 0:
		return contentIntegers
	}
	return contentEmpty
}

// isUnits reports whether the row below the header gives units or types, not data.
func (c *columns) isUnits(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return looksLikeTime(cell) || looksLikeValue(cell) })
}

// formatNames quotes the first few names.
func formatNames(names []string) string {
	const maxCount = 8
	var quoted []string
	for _, name := range names[:min(len(names), maxCount)] {
		quoted = append(quoted, quoteCell(name))
	}
	if len(names) > maxCount {
		quoted = append(quoted, fmt.Sprintf("%d more", len(names)-maxCount))
	}
	return strings.Join(quoted, ", ")
}

// quoteCell formats a cell for an error message.
func quoteCell(cell string) string {
	return fmt.Sprintf("%.80q", cell)
}
