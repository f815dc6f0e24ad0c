package seriesfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/series"
)

// footerNames start the rows that a spreadsheet adds below the data.
var footerNames = strings.Fields("total totals grandtotal sum average avg mean min max count summe gesamt")

// rowCountLine ends what psql prints.
var rowCountLine = regexp.MustCompile(`^\(\d+ rows?\)$`)

func getCell(cells []string, index int) string {
	if index < 0 || index >= len(cells) {
		return ""
	}
	return cells[index]
}

func (c *columns) getTimeText(cells []string) string {
	if c.clock >= 0 {
		return strings.TrimSpace(getCell(cells, c.time) + " " + getCell(cells, c.clock))
	}
	return getCell(cells, c.time)
}

// addRecord turns the cells at a line or record number into one row for each value.
func (r *Reader) addRecord(position int, c *columns, cells []string) error {
	parsedTime, err := r.readTime(c.getTimeText(cells))
	if (err != nil || parsedTime.ms == series.Missing) && c.isNonDataRow(cells) {
		return nil
	}
	parsedTime.isWallClock = parsedTime.isWallClock && !c.utc
	if len(cells) > len(c.names) && strings.Join(cells[len(c.names):], "") != "" {
		err = fmt.Errorf("it has %d cells, but the header has %d: a cell with the separator in it needs quotes", len(cells), len(c.names))
		for _, column := range c.values {
			cells[column.index] = ""
		}
	}
	if err != nil {
		if err = r.countUnreadable(position, err); err != nil {
			return err
		}
	}
	pending := newPendingRow(parsedTime, position)
	for _, index := range c.unused {
		if text := getCell(cells, index); text != "" {
			pending.unusedHash = pending.unusedHash*31 + xxhash.Sum64String(text)
		}
	}
	for i := range c.values {
		column := &c.values[i]
		text := getCell(cells, column.index)
		// Among several columns, an empty cell only says that the series has no point at this time.
		if len(c.values) > 1 && isBlank(text) || column.isTypeUnknown && !looksLikeValue(text) && len(c.values) > 1 {
			continue
		}
		column.isTypeUnknown = false
		if pending.Series = column.series; pending.Series == nil {
			if pending.Series, err = r.findSeries(c, column, cells); err != nil {
				return r.wrapPosition(position, err)
			}
		}
		if r.out.emit == nil {
			text = "0" // a scan for order needs no values
		}
		if pending.Value, err = r.readValue(text, pending.Series); err != nil {
			pending.Value = math.NaN()
			if err = r.countUnreadable(position, err); err != nil {
				return err
			}
		}
		if err := r.out.add(pending); err != nil {
			return err
		}
	}
	return nil
}

// isNonDataRow reports whether a record with no time is a comment, a total or a repeated header.
func (c *columns) isNonDataRow(cells []string) bool {
	return isComment(getCell(cells, 0)+" ") || rowCountLine.MatchString(getCell(cells, 0)) || strings.EqualFold(strings.TrimPrefix(getCell(cells, c.time), "\ufeff"), c.names[c.time]) && c.names[c.time] != "" ||
		slices.Contains(footerNames, foldName(getCell(cells, 0))) || slices.Contains(footerNames, foldName(getCell(cells, c.time)))
}

// readTime reads a time, with one look-ahead if its format is ambiguous.
func (r *Reader) readTime(text string) (timestamp, error) {
	parsedTime, err := r.times.parse(text)
	if errors.Is(err, errSerial) {
		var next string
		r.lookAhead(func(c *columns, cells []string) bool {
			next = c.getTimeText(cells)
			return next == text
		})
		r.times.resolveSerial(text, next)
		return r.times.parse(text)
	}
	if !errors.Is(err, errDateOrder) {
		return parsedTime, err
	}
	r.lookAhead(func(c *columns, cells []string) bool {
		_, _ = r.times.parse(c.getTimeText(cells)) // called only to infer the date order
		return r.times.order == DateOrderUnknown
	})
	if r.times.order == DateOrderUnknown {
		return parsedTime, newAmbiguityError("%s could have the day or the month first, and nothing else settles that: pass --date-order dmy or --date-order mdy", quoteCell(text))
	}
	return r.times.parse(text)
}

// readValue reads a number, with one look-ahead if its decimal mark is ambiguous.
func (r *Reader) readValue(text string, target *Series) (float64, error) {
	value, unit, err := r.numbers.parse(text)
	if err != nil && errors.Is(err, errDecimalMark) {
		r.lookAhead(func(c *columns, cells []string) bool {
			for _, column := range c.values {
				r.numbers.inferMark(getCell(cells, column.index))
			}
			return r.numbers.mark == MarkUnknown
		})
		if err := r.numbers.resolveMark(text); err != nil {
			return 0, err
		}
		value, unit, err = r.numbers.parse(text)
	}
	if err != nil {
		return 0, err
	}
	if value, err = target.unit.convert(value, unit, text); r.options.OneUnit && target.unit.scaled {
		return 0, newAmbiguityError("%s is not in the unit of the values before it, and a service needs that of the live points: "+
			"export the data unformatted (in Grafana, turn off \"Formatted data\")", quoteCell(text))
	}
	return value, err
}
