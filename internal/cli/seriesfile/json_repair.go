package seriesfile

import (
	"bytes"

	"golang.org/x/text/transform"
)

// jsonRepairs are the tokens outside strings that are not JSON, but have one obvious meaning: the numbers that
// Python and Graphite write, and a Markdown fence. Each replacement has the same length, which keeps error offsets.
var jsonRepairs = [][2]string{{"NaN", `"-"`}, {"Infinity", `"Inf"   `}, {"-Infinity", `"-Inf"   `}, {"```", "   "}}

// maxRepairLookahead bounds the white space between a trailing comma and its bracket. It must fit transform's buffer.
const maxRepairLookahead = 1024

// jsonRepairer is a transform.Transformer that applies jsonRepairs and blanks trailing commas.
type jsonRepairer struct{ isInString, isEscaped bool }

func (r *jsonRepairer) Reset() { *r = jsonRepairer{} }

func (r *jsonRepairer) Transform(dst, src []byte, atEOF bool) (dstCount, srcCount int, err error) {
	count := copy(dst, src)
	for i := 0; i < count; i++ {
		switch c := src[i]; {
		case r.isEscaped:
			r.isEscaped = false
		case c == '"':
			r.isInString = !r.isInString
		case r.isInString:
			r.isEscaped = c == '\\'
		case c == ',' || c == 'N' || c == 'I' || c == '-' || c == '`':
			replacement, isIncomplete := findRepair(src[i:min(len(src), i+maxRepairLookahead)])
			if isIncomplete && !atEOF && len(src)-i < maxRepairLookahead {
				return i, i, transform.ErrShortSrc
			}
			if i+len(replacement) > len(dst) {
				return i, i, transform.ErrShortDst
			}
			i += max(copy(dst[i:], replacement)-1, 0)
		}
	}
	if count < len(src) {
		err = transform.ErrShortDst
	}
	return count, count, err
}

// findRepair returns the replacement for the start of text, or "". isIncomplete means that more text could change that.
func findRepair(text []byte) (replacement string, isIncomplete bool) {
	if text[0] == ',' {
		rest := bytes.TrimLeft(text[1:], " \t\r\n")
		if len(rest) > 0 && (rest[0] == ']' || rest[0] == '}') {
			return " ", false
		}
		return "", len(rest) == 0
	}
	for _, repair := range jsonRepairs {
		if length := min(len(text), len(repair[0])); string(text[:length]) == repair[0][:length] {
			if length < len(repair[0]) {
				return "", true
			}
			return repair[1], false
		}
	}
	return "", false
}
