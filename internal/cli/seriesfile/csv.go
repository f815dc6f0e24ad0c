package seriesfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// delimiters are tried in this order: a file that has one of the earlier may have commas in its cells.
const delimiters = "\t;,|"

const (
	// maxTitleLines is the maximum number of lines before the header.
	maxTitleLines = 100
	// maxCellLines is how many lines a quoted cell may span before its quote counts as never closed.
	maxCellLines = 20
)

// records splits text into cells. Unlike encoding/csv, it can be copied to look ahead.
type records struct {
	text
	delimiter byte
	cells     []string
	start     int // the line on which the cells began
}

func (r *Reader) readCSV() error {
	body, header, err := r.findHeader()
	if err != nil {
		return err
	}
	r.text.chunk, r.text.rest = nil, "" // this reference would retain all later chunks
	r.numbers.semicolons = body.delimiter == ';'
	var table *columns
	r.lookAhead = func(visit func(*columns, []string) bool) {
		lookAhead := body
		lookAhead.cells = nil
		for lookAhead.offset-body.offset < maxAheadBytes && lookAhead.next() && visit(table, lookAhead.cells) {
		}
	}
	if table, err = r.newColumns(header, r.lookAhead); err != nil {
		return r.wrapPosition(max(body.line, 1), err)
	}
	for first := true; body.next(); first = false {
		if first && table.isUnits(body.cells) || r.skipsLine(body.start) {
			continue
		}
		if err := r.addRecord(body.start, table, body.cells); err != nil {
			return err
		}
	}
	return nil
}

// findHeader returns the columns' names, and the records after them. The header is the first
// line that names a time column, or else the line above the first data. It may be absent.
func (r *Reader) findHeader() (body records, header []string, err error) {
	candidates := delimiters
	var above string
	for position := r.text; position.line < r.text.line+maxTitleLines; {
		before := position
		line, ok := position.readLine()
		if !ok {
			break
		}
		if hint := strings.Trim(line, `" `); len(hint) > len("sep=") && strings.EqualFold(hint[:4], "sep=") {
			candidates = hint[4:5]
			continue
		}
		for _, delimiter := range []byte(candidates) {
			try := records{text: before, delimiter: delimiter}
			if strings.TrimSpace(line) == "" || !try.next() || try.start != position.line || len(try.cells) < 2 {
				continue
			}
			if r.isHeader(try.cells) {
				return try, slices.Clone(try.cells), nil
			}
			if isData(try.cells) {
				body = records{text: before, delimiter: delimiter}
				if header, _ = splitCells(nil, above, delimiter); len(header) < 2 {
					header = make([]string, len(try.cells))
				}
				return body, header, nil
			}
		}
		if strings.Trim(line, delimiters+` "`) != "" {
			above = line
		}
	}
	return body, nil, errors.New("it has no table with a time and a value, separated by commas, semicolons or tabs, " +
		`under a header such as "timestamp,value"; --time-column names a time column that is called something else`)
}

func (r *Reader) isHeader(cells []string) bool {
	return r.findTimeColumn(cells) >= 0 && !slices.ContainsFunc(cells, looksLikeTime)
}

func isData(cells []string) bool {
	index := slices.IndexFunc(cells, looksLikeTime)
	return index >= 0 && (slices.ContainsFunc(cells[:index], looksLikeValue) || slices.ContainsFunc(cells[index+1:], looksLikeValue))
}

// next reads the next record that has anything in it.
func (r *records) next() bool {
	for {
		line, ok := r.readLine()
		if !ok {
			return false
		}
		r.start = r.line
		var closed bool
		if r.cells, closed = splitCells(r.cells[:0], line, r.delimiter); !closed {
			r.readMultilineCell(line)
		}
		if slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "" }) {
			return true
		}
	}
}

// readMultilineCell reads on to the end of a cell with line breaks. A quote that nothing
// closes is an error, because it would consume the following rows.
func (r *records) readMultilineCell(line string) {
	for range maxCellLines {
		more, ok := r.readLine()
		if cells, _ := splitCells(nil, more, r.delimiter); !ok || isData(cells) && !strings.Contains(more, `"`) {
			break
		}
		line += "\n" + more
		if r.cells, ok = splitCells(r.cells[:0], line, r.delimiter); ok {
			return
		}
	}
	if r.source.getError() == nil {
		r.source.err = fmt.Errorf("line %d: a quote is opened and never closed", r.start)
	}
	r.cells = r.cells[:0]
}

// splitCells appends a line's cells, trimmed and unquoted. A quote inside a cell is text, and so
// is a delimiter inside the braces of a Prometheus series' name.
func splitCells(cells []string, line string, delimiter byte) (_ []string, closed bool) {
	for more := true; more; {
		for line != "" && line[0] == ' ' {
			line = line[1:]
		}
		var quoted string
		if strings.HasPrefix(line, `"`) {
			if quoted, line, closed = cutQuoted(line[1:]); !closed {
				return append(cells, quoted), false
			}
		}
		end := 0
		for ; end < len(line) && line[end] != delimiter; end++ {
			if line[end] == '{' {
				end += len(labelSet.FindString(line[end:]))
				if end == len(line) || line[end] == delimiter {
					break
				}
			}
		}
		cells = append(cells, strings.TrimSpace(quoted+line[:end]))
		more = end < len(line)
		line = line[min(end+1, len(line)):]
	}
	return cells, true
}

func cutQuoted(line string) (cell, rest string, closed bool) {
	for end := 0; ; end += 2 {
		quoteIndex := strings.IndexByte(line[end:], '"')
		if quoteIndex < 0 {
			return line, "", false
		}
		if end += quoteIndex; !strings.HasPrefix(line[end:], `""`) {
			return strings.ReplaceAll(line[:end], `""`, `"`), line[end+1:], true
		}
	}
}
