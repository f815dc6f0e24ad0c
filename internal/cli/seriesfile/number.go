package seriesfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// DecimalMark says how 1,234 and 1.234 are read.
type DecimalMark string

// With MarkUnknown, the mark is inferred from the file's other numbers.
const (
	MarkUnknown DecimalMark = ""
	MarkPoint   DecimalMark = "point"
	MarkComma   DecimalMark = "comma"
)

var errDecimalMark = errors.New("the mark could be for decimals or for thousands")

type numberParser struct {
	mark   DecimalMark
	forced bool
	// semicolons separate the cells where the comma is the decimal mark, and the point may group thousands.
	semicolons bool
}

var missingMarkers = []string{"nan", "n/a", "na", "none", "nil", "-", "--", "—", "no data", `\n`, "nat"}

// isBlank reports whether a cell says that there is no point.
func isBlank(text string) bool {
	return text == "" || strings.EqualFold(text, "null") || strings.EqualFold(text, "undefined")
}

// isMissing reports whether a cell is blank, or says that there is no number, as #DIV/0! does.
func isMissing(text string) bool {
	return isBlank(text) || text == "#N/A" || text[0] == '#' && strings.ContainsAny(text[len(text)-1:], "!?") ||
		slices.ContainsFunc(missingMarkers, func(word string) bool { return strings.EqualFold(text, word) })
}

func looksLikeValue(text string) bool {
	value, _, err := new(numberParser).parse(text)
	return err == nil && !math.IsNaN(value) || errors.Is(err, errDecimalMark)
}

// parse reads a number and the unit written with it. A missing one is NaN.
func (p *numberParser) parse(text string) (value float64, unit string, err error) {
	if value, unit, ok := p.parsePlain(text); ok {
		return value, unit, nil
	}
	if isMissing(text) {
		return math.NaN(), "", nil
	}
	switch strings.ToLower(strings.TrimLeft(text, "+-")) {
	case "inf", "infinity", "∞":
		if text[0] == '-' {
			return math.Inf(-1), "", nil
		}
		return math.Inf(1), "", nil
	}
	number, ok := cutNumber(width.Fold.String(text))
	if !ok {
		return 0, "", newNumberError(text)
	}
	plain, err := p.normalizeDigits(number.digits, text)
	if err != nil {
		return 0, "", err
	}
	if value, err = strconv.ParseFloat(plain+number.exponent, 64); err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, "", newNumberError(text)
	}
	if number.negative {
		value = -value
	}
	return value, number.unit, nil
}

func newNumberError(text string) error {
	return fmt.Errorf("%s is not a number", quoteCell(text))
}

// parsePlain is the fast path for most numbers: no thousands, a known mark or none, and no unit but a percent sign.
func (p *numberParser) parsePlain(text string) (value float64, unit string, ok bool) {
	if text, ok = strings.CutSuffix(text, "%"); ok {
		unit = "%"
	}
	var buffer [32]byte
	plain := buffer[:0]
	for _, c := range []byte(text) {
		switch {
		case '0' <= c && c <= '9', c == '-', c == '+', c == 'e':
		case c == '.' && p.mark == MarkPoint, c == ',' && p.mark == MarkComma:
			c = '.'
		default:
			return 0, "", false
		}
		plain = append(plain, c)
	}
	if text == "" {
		return 0, "", false
	}
	value, err := strconv.ParseFloat(string(plain), 64)
	return value, unit, err == nil
}

// numberParts is the components of a formatted number.
type numberParts struct {
	negative               bool
	digits, exponent, unit string
}

// groupSeparators may stand between thousands wherever the decimal mark is.
const groupSeparators = " '’\u00a0\u202f\u2009"

var exponent = regexp.MustCompile(`^[eE][-+]?\d+`)

func cutNumber(text string) (n numberParts, ok bool) {
	cutSign := func() {
		for _, minus := range []string{"-", "−", "–"} {
			if rest, found := strings.CutPrefix(text, minus); found && !n.negative {
				text, n.negative = rest, true
			}
		}
	}
	if strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
		text = "-" + text[1:len(text)-1]
	}
	text = strings.TrimPrefix(text, "+")
	cutSign()
	if currency, size := utf8.DecodeRuneInString(text); unicode.Is(unicode.Sc, currency) {
		n.unit, text = text[:size], strings.TrimSpace(text[size:])
		cutSign()
	}
	rest := strings.TrimLeftFunc(text, func(r rune) bool {
		return '0' <= r && r <= '9' || r == '.' || r == ',' || strings.ContainsRune(groupSeparators, r)
	})
	n.digits = strings.TrimRightFunc(text[:len(text)-len(rest)], unicode.IsSpace)
	if rest != "" && rest[0]|0x20 == 'e' {
		n.exponent = exponent.FindString(rest)
	}
	if rest = strings.TrimSpace(rest[len(n.exponent):]); rest == "-" && !n.negative {
		rest, n.negative = "", true
	}
	n.unit = rest + n.unit
	first, _ := utf8.DecodeRuneInString(rest)
	isUnit := rest == "" || (unicode.IsLetter(first) || unicode.IsSymbol(first) || strings.ContainsRune("%‰/", first)) && !strings.ContainsAny(rest, "0123456789")
	return n, isUnit && n.digits != ""
}

// normalizeDigits rewrites digits as strconv takes them, and infers the mark if only one parse succeeds.
func (p *numberParser) normalizeDigits(digits, text string) (string, error) {
	asPoint, matchesPoint := rewriteDigits(digits, ".", ',')
	asComma, matchesComma := rewriteDigits(digits, ",", '.')
	switch {
	case !matchesPoint && !matchesComma:
		return "", newNumberError(text)
	case p.mark == MarkPoint && matchesPoint, asPoint == asComma:
		return asPoint, nil
	case p.mark == MarkComma && matchesComma:
		return asComma, nil
	case p.forced:
		return "", fmt.Errorf("%s does not fit --decimal %s", quoteCell(text), p.mark)
	case p.mark != MarkUnknown:
		return "", newAmbiguityError("%s does not fit the decimal %s of the file's other numbers: pass --decimal point or --decimal comma", quoteCell(text), p.mark)
	case !matchesPoint:
		p.mark = MarkComma
		return asComma, nil
	case !matchesComma, !p.semicolons && strings.Contains(digits, "."):
		p.mark = MarkPoint
		return asPoint, nil
	}
	return "", errDecimalMark
}

// inferMark sets the mark if text is unambiguous.
func (p *numberParser) inferMark(text string) {
	if p.mark == MarkUnknown {
		_, _, _ = p.parse(text) // the error is reported when the cell is consumed
	}
}

// resolveMark decides the mark for an ambiguous number, after the look-ahead has failed.
func (p *numberParser) resolveMark(text string) error {
	switch {
	case p.mark != MarkUnknown:
	case p.semicolons && strings.Contains(text, ","):
		p.mark = MarkComma
	default:
		return newAmbiguityError("%s could have decimals or thousands, and nothing else settles that: pass --decimal point or --decimal comma", quoteCell(text))
	}
	return nil
}

// rewriteDigits reads digits with the given marks. Thousands must come in threes, or in India's twos before a three.
func rewriteDigits(digits, decimal string, thousands rune) (plain string, ok bool) {
	whole, fraction, hasFraction := strings.Cut(digits, decimal)
	if !isAllDigits(fraction) {
		return "", false
	}
	if !isAllDigits(whole) {
		groups := strings.Split(strings.Map(func(r rune) rune {
			if r == thousands || strings.ContainsRune(groupSeparators, r) {
				return ' '
			}
			return r
		}, whole), " ")
		for i, group := range groups {
			matches := len(group) == 3 || len(group) == 2 && i < len(groups)-1 && thousands == ','
			if i == 0 {
				matches = group != "" && len(group) <= 3 && group[0] != '0'
			}
			if !matches || !isAllDigits(group) {
				return "", false
			}
		}
		whole = strings.Join(groups, "")
	} else if decimal == "." {
		return digits, true
	}
	if !hasFraction {
		return whole, true
	}
	return whole + "." + fraction, true
}

func isAllDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
