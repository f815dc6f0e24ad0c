// Package seriesfile reads series from files in common export formats: CSV from Grafana or a spreadsheet,
// JSON Lines, and the JSON of Prometheus, CloudWatch and Graphite. An ambiguous file is an error.
package seriesfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

// The names of a series that neither the file nor the options name.
const (
	DefaultResource = "default"
	DefaultMetric   = "value"
)

// Options supply what a file does not specify. Errors refer to them by their flag names.
type Options struct {
	Resource, Metric string
	// Zone is that of times which name none; nil is UTC.
	Zone      *time.Location
	DateOrder DateOrder
	Decimal   DecimalMark
	// OneUnit rejects a series whose unit changes between cells, because the unit of its live points is then unknown.
	OneUnit bool

	Order Order
	// NeedsGlobalOrder also counts the input as unordered if it lists one series after another.
	NeedsGlobalOrder bool
	// Reopen, if set, returns the input from its start. OrderAuto then checks all of a long input before it streams.
	Reopen func() io.Reader

	TimeColumn                                string
	ValueColumns, LabelColumns, IgnoreColumns []string

	// Mapping and ExternalLabels name Prometheus's series as remote write would.
	Mapping        *promlabels.Mapping
	ExternalLabels map[string]string
	// Relabel, if set, then rewrites their labels, or returns nil for a series that is not sent.
	Relabel func([]series.Label) []series.Label
	// Note, if set, receives warnings about unused or late input.
	Note func(string)
}

// Row is one value of one series. A missing value is NaN, and a missing time series.Missing.
type Row struct {
	Series *Series
	TimeMs int64
	Value  float64
	Count  float64 // of a series.KindMean
}

// Series is shared by all of its rows.
type Series struct {
	Key series.Key
	// Kind is known only for the two series of a native histogram.
	Kind series.Kind
	// Unnamed is "resource" or "metric" if a default stands in for a name that a service would need.
	Unnamed string
	// Index counts series from 0, in the order in which the file names them.
	Index int

	table        *columns // with column, where it was last named
	column       *valueColumn
	skipped      bool // its rows are left out
	unit         columnUnit
	order        seriesOrder
	interleaving interleaving
}

// ErrNoRows is returned for a valid file with no data.
var ErrNoRows = errors.New("it has no rows of data")

// maxUnreadable is how many cells may be unreadable before reading is aborted.
const maxUnreadable = 1000

// UnreadableError is returned after all rows were delivered. An unreadable cell is delivered as missing.
type UnreadableError struct {
	Count int
	First error
}

func (e *UnreadableError) Error() string {
	if e.Count == 1 {
		return fmt.Sprintf("%v; that row counts as invalid, and the others were read", e.First)
	}
	return fmt.Sprintf("%v; that row and %d more count as invalid, and the others were read", e.First, e.Count-1)
}

// ReadToEnd reports whether a Read that returned err delivered every row.
func ReadToEnd(err error) bool {
	_, isUnreadable := errors.AsType[*UnreadableError](err)
	_, isUnordered := errors.AsType[*UnorderedError](err)
	return err == nil || isUnreadable || isUnordered
}

// Read delivers the rows as Options.Order says. Once it streams, it delivers them whenever the
// input has no more ready. emit may keep the slice.
func Read(input io.Reader, options Options, emit func([]Row) error) error {
	r := NewReader(options, emit)
	if err := r.Read(input); err != nil {
		return err
	}
	return r.Finish()
}

// NewReader returns a reader for one input in several parts, such as the pages of a query.
func NewReader(options Options, emit func([]Row) error) *Reader {
	if options.Zone == nil {
		options.Zone = time.UTC
	}
	if options.Note == nil {
		options.Note = func(string) {}
	}
	r := &Reader{
		options:    options,
		times:      timeParser{zone: options.Zone, order: options.DateOrder},
		numbers:    numberParser{mark: options.Decimal, forced: options.Decimal != MarkUnknown},
		byCells:    map[string]*seriesLookup{},
		byKey:      map[series.Key]*Series{},
		lastLookup: &seriesLookup{},
	}
	r.out = sequencer{options: &r.options, emit: emit, isStreaming: options.Order == OrderInput, mustSort: options.Order == OrderTime}
	return r
}

// Read reads the next part.
func (r *Reader) Read(input io.Reader) error {
	r.text = newText(readerFunc(func(p []byte) (int, error) { return r.out.readInput(input, p) }))
	err := r.readAny()
	return cmp.Or(r.text.source.getError(), err)
}

// Finish delivers the buffered rows.
func (r *Reader) Finish() error {
	switch err := r.out.finish(); {
	case !ReadToEnd(err):
		return err
	case r.unreadable.Count > 0:
		return errors.Join(&r.unreadable, err)
	case err != nil:
		return err
	case len(r.byKey) == 0:
		return ErrNoRows
	}
	return nil
}

// Reader holds the series of a file, and the date and number formats inferred so far.
type Reader struct {
	options Options
	tables  int // how many headers, or sets of JSON keys, there have been
	text    text
	times   timeParser
	numbers numberParser
	out     sequencer
	// positionUnit is "line", or "record" in a JSON document.
	positionUnit string
	// lookAhead visits the records after the present one until visit returns false, and consumes none.
	lookAhead func(visit func(*columns, []string) (more bool))

	byCells           map[string]*seriesLookup
	lastLookup        *seriesLookup
	byKey             map[series.Key]*Series
	scratch           []byte
	singleValueColumn string // the first table's only value column, which Options.Metric renames
	unreadable        UnreadableError
}

func (r *Reader) readAny() error {
	r.positionUnit = "line"
	switch start, err := r.text.skipPreamble(); {
	case err != nil:
		return err
	case jsonStart.MatchString(start):
		return r.readJSON()
	}
	return r.readCSV()
}

func (r *Reader) wrapPosition(position int, err error) error {
	return fmt.Errorf("%s %d: %w", r.positionUnit, position, err)
}

// countUnreadable counts a cell that cannot be read. It returns an error if the cause affects the whole file.
func (r *Reader) countUnreadable(position int, err error) error {
	if _, open := errors.AsType[ambiguityError](err); open {
		return r.wrapPosition(position, err)
	}
	if r.unreadable.Count++; r.unreadable.Count == 1 {
		r.unreadable.First = r.wrapPosition(position, err)
	}
	if r.unreadable.Count > maxUnreadable {
		return fmt.Errorf("%w; aborted after %d more unreadable cells", r.unreadable.First, maxUnreadable)
	}
	return nil
}

// ambiguityError is an error about how the whole file is to be read.
type ambiguityError string

func (d ambiguityError) Error() string { return string(d) }

func newAmbiguityError(format string, args ...any) error {
	return ambiguityError(fmt.Sprintf(format, args...))
}
