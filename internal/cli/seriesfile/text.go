package seriesfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	chunkBytes = 64 << 10
	// maxLineBytes holds a row of 100,000 columns, or their names with labels.
	maxLineBytes = 32 << 20
	// maxAheadBytes is the look-ahead limit for resolving an ambiguity. All of it is held in memory.
	maxAheadBytes = 128 << 20
)

// text is a position in the input. A copy reads ahead without moving the original.
type text struct {
	source *source
	chunk  *chunk
	rest   string // of the chunk
	line   int    // the number of the last line read
	offset int64  // of the chunk's end
	// afterCR is set when a line feed would finish the last line's end.
	afterCR bool
}

// chunk is a node in the input's linked list. It is unreachable once every position has passed it.
type chunk struct {
	data string
	next *chunk
}

type source struct {
	input  io.Reader
	buffer []byte
	err    error
}

func (s *source) getError() error {
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// newText returns the start of the input, decoded as its byte order mark says.
func newText(input io.Reader) text {
	buffered := bufio.NewReaderSize(input, chunkBytes)
	decoded := transform.NewReader(buffered, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	return text{source: &source{input: decoded, buffer: make([]byte, chunkBytes)}, chunk: &chunk{}}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// fill reports whether there is more text, and puts some in rest.
func (t *text) fill() bool {
	for s := t.source; t.rest == ""; {
		if t.chunk.next == nil {
			if s.err != nil {
				return false
			}
			var n int
			n, s.err = s.input.Read(s.buffer)
			t.chunk.next = &chunk{data: string(s.buffer[:n])}
		}
		t.chunk = t.chunk.next
		t.rest, t.offset = t.chunk.data, t.offset+int64(len(t.chunk.data))
	}
	return true
}

func (t *text) Read(p []byte) (int, error) {
	if !t.fill() {
		return 0, t.source.err
	}
	n := copy(p, t.rest)
	t.rest = t.rest[n:]
	return n, nil
}

// readLine returns the next line without its end, which is LF, CRLF or CR.
func (t *text) readLine() (line string, ok bool) {
	line, ok = t.readUpTo(maxLineBytes)
	if len(line) > maxLineBytes {
		t.source.err = fmt.Errorf("line %d is longer than %d MiB", t.line, maxLineBytes>>20)
		t.chunk, t.rest = &chunk{}, ""
	}
	// A failed read may have cut the line short.
	return line, ok && (t.source.err == nil || t.source.getError() == nil)
}

// readUpTo is readLine, except that it stops somewhere past limit bytes.
func (t *text) readUpTo(limit int) (line string, ok bool) {
	if t.afterCR && t.fill() {
		t.rest, t.afterCR = strings.TrimPrefix(t.rest, "\n"), false
	}
	if !t.fill() {
		return "", false
	}
	t.line++
	var start strings.Builder
	for start.Len() <= limit && t.fill() {
		end := findLineEnd(t.rest)
		if line = t.rest[:end]; end == len(t.rest) {
			start.WriteString(line)
			t.rest = ""
			continue
		}
		t.afterCR, t.rest = t.rest[end] == '\r', t.rest[end+1:]
		if start.Len() == 0 {
			return line, true
		}
		start.WriteString(line)
		break
	}
	return start.String(), true
}

// findLineEnd returns where the first CR or LF is, or the text's length.
func findLineEnd(text string) int {
	const stride = 512 // or a file with only CRs would be searched to its end for each line
	for from := 0; from < len(text); from += stride {
		piece := text[from:min(from+stride, len(text))]
		line, _, found := strings.Cut(piece, "\n")
		if line, _, cut := strings.Cut(line, "\r"); found || cut {
			return from + len(line)
		}
	}
	return len(text)
}

// skipPreamble skips blank lines and comments, and returns the start of the line after them.
func (t *text) skipPreamble() (string, error) {
	for {
		peek := *t
		line, ok := peek.readUpTo(chunkBytes)
		line = strings.TrimSpace(line)
		switch {
		case !ok:
			return "", errors.New("it is empty")
		case strings.HasPrefix(line, "PK\x03\x04"), strings.HasPrefix(line, "\x1f\x8b"), strings.Contains(line, "\x00"):
			return "", errors.New("it is not UTF-8 text: unpack it, or save it as CSV")
		case line != "" && !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "//"):
			return line, nil
		}
		*t = peek
	}
}

// isComment reports whether a line among the data is a comment, or the fence of a block of code.
func isComment(line string) bool {
	return strings.HasPrefix(line, "# ") || strings.HasPrefix(line, "// ") || strings.HasPrefix(line, "```")
}
