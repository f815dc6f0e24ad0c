package seriesfile

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/transform"
)

var jsonStart = regexp.MustCompile(`^(\{\s*("|$)|\[\s*([{\]]|$))`)

// maxLayouts bounds the sets of keys across the objects of a file.
const maxLayouts = 10_000

// objects turns JSON objects into records, with their keys as columns.
type objects struct {
	*Reader
	decoder      *jsontext.Decoder
	line         bytes.Buffer // which the decoder reads in place
	lineText     string       // the same, of which cells are parts; "" in a document
	names, cells []string
	table        *columns // the last object's
	layouts      map[string]*columns
	count        int
}

func (r *Reader) readJSON() error {
	o := &objects{Reader: r, decoder: jsontext.NewDecoder(&r.text), layouts: map[string]*columns{}}
	peek := r.text
	if line, _ := peek.readUpTo(chunkBytes); o.parseLine(line) == nil && r.findTimeColumn(o.names) >= 0 {
		return o.readLines()
	}
	r.positionUnit = "record"
	r.lookAhead = func(func(*columns, []string) bool) {}
	o.decoder.Reset(transform.NewReader(&r.text, new(jsonRepairer)))
	o.lineText = ""
	for {
		err := o.readValueTree()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return fmt.Errorf("its JSON is broken at byte %d, after %d records: %w", syntax.ByteOffset, o.count, syntax.Err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (o *objects) readLines() error {
	o.lookAhead = func(visit func(*columns, []string) bool) {
		lookAhead, peek := o.text, objects{Reader: o.Reader, decoder: jsontext.NewDecoder(&o.line), layouts: o.layouts}
		for line, ok := lookAhead.readLine(); ok && lookAhead.offset-o.text.offset < maxAheadBytes; line, ok = lookAhead.readLine() {
			if peek.parseLine(line) == nil && peek.findTable() == nil && !visit(peek.table, peek.cells) {
				return
			}
		}
	}
	for line, ok := o.text.readLine(); ok; line, ok = o.text.readLine() {
		if line = strings.TrimSpace(line); line == "" || isComment(line) || o.skipsLine(o.text.line) {
			continue
		}
		err := o.parseLine(line)
		if err != nil {
			err = o.countUnreadable(o.text.line, fmt.Errorf("%s is not one JSON object", quoteCell(line)))
		} else {
			err = o.deliver(o.text.line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *objects) parseLine(line string) error {
	if o.parseStrictLine(line) == nil {
		return nil
	}
	repaired, _, err := transform.String(new(jsonRepairer), line)
	if err != nil {
		return err
	}
	return o.parseStrictLine(repaired)
}

func (o *objects) parseStrictLine(line string) error {
	o.line.Reset()
	o.line.WriteString(line)
	o.lineText = line
	o.decoder.Reset(&o.line, jsontext.AllowDuplicateNames(true)) // duplicates are detected once per layout, as in a header
	if err := o.readObject(func(string) (bool, error) { return false, nil }); err != nil {
		return err
	}
	if strings.Trim(line[o.decoder.InputOffset():], ", \t") != "" {
		return errors.New("more follows the object")
	}
	return nil
}

// readObject fills names and cells with an object's members, except those whose values nested reads.
func (o *objects) readObject(nested func(name string) (bool, error)) error {
	if open, err := o.decoder.ReadToken(); err != nil {
		return err
	} else if open.Kind() != '{' {
		return fmt.Errorf("record %d is not a JSON object", o.count+1)
	}
	o.names, o.cells = o.names[:0], o.cells[:0]
	for o.decoder.PeekKind() != '}' {
		key, err := o.decoder.ReadValue()
		if err != nil {
			return err
		}
		var name string
		if o.table != nil && string(key[1:len(key)-1]) == getCell(o.table.names, len(o.names)) {
			name = getCell(o.table.names, len(o.names))
		} else {
			name = decodeScalar(string(key))
		}
		if done, err := nested(name); err != nil {
			return err
		} else if done {
			continue
		}
		value, err := o.decoder.ReadValue()
		if err != nil {
			return err
		}
		o.names, o.cells = append(o.names, name), append(o.cells, o.decodeCell(value))
	}
	_, err := o.decoder.ReadToken()
	return err
}

// decodeCell is decodeScalar for the value that was just read.
func (o *objects) decodeCell(value []byte) string {
	if o.lineText == "" {
		return decodeScalar(string(value))
	}
	end := int(o.decoder.InputOffset())
	return decodeScalar(o.lineText[end-len(value) : end])
}

// decodeScalar is a JSON value as a cell: a string without its quotes, nothing for null, and anything else as written.
func decodeScalar(value string) string {
	switch {
	case value[0] == 'n':
		return ""
	case value[0] != '"':
		return value
	case strings.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // the decoder has checked it
	return string(text)
}

func (o *objects) findTable() (err error) {
	if o.table != nil && slices.Equal(o.names, o.table.names) {
		return nil
	}
	id := strings.Join(o.names, "\xff")
	if o.table = o.layouts[id]; o.table != nil {
		return nil
	}
	if len(o.layouts) == maxLayouts {
		return fmt.Errorf("the objects have over %d different sets of keys", maxLayouts)
	}
	if o.table, err = o.newColumns(slices.Clone(o.names), func(visit func(*columns, []string) bool) { visit(nil, o.cells) }); err != nil {
		return err
	}
	o.layouts[id] = o.table
	return nil
}

func (o *objects) deliver(position int) error {
	if err := o.findTable(); err != nil {
		if len(o.layouts) > 0 {
			return o.countUnreadable(position, err)
		}
		return o.wrapPosition(position, err)
	}
	return o.addRecord(position, o.table, o.cells)
}
