package seriesfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
)

// DateOrder says how 01/02/2026 is read.
type DateOrder string

// With DateOrderUnknown, the order is inferred from the file's other dates.
const (
	DateOrderUnknown DateOrder = ""
	DayFirst         DateOrder = "dmy"
	MonthFirst       DateOrder = "mdy"
)

var (
	errDateOrder = errors.New("the day or the month could be first")
	errSerial    = errors.New("the number could count days or seconds")
)

// timestamp is Unix milliseconds or, if wall, what they would be were the wall clock's zone UTC.
type timestamp struct {
	ms          int64
	isWallClock bool
}

var noTime = timestamp{ms: series.Missing}

var (
	timeOfDay = regexp.MustCompile(`^\d\d?:\d\d`)
	// A spreadsheet shows a long number as 1.76761E+12, and saves what it shows.
	roundedNumber = regexp.MustCompile(`^\d([.,]\d{1,5})?E\+\d\d$`)
	// dateShape rejects other text before the search through all layouts.
	dateShape       = regexp.MustCompile(`^(\d+[-/.]\d\d?[-/.]\d+($|[ T])|\d{8}T\d|([A-Z]+ )?(\d\d?[-/ ])?(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*[-/ ]+\d)`)
	datePunctuation = strings.NewReplacer(", ", " ", " @ ", " ", " at ", " ", "\u202f", " ", "\u00a0", " ")
)

// numberStyle is what a file's numeric times count.
type numberStyle uint8

const (
	styleUnknown numberStyle = iota
	styleUnix
	styleSerial  // a spreadsheet's days since 1899
	styleCompact // 20260105 or 20260105103000
)

type timeParser struct {
	zone   *time.Location
	order  DateOrder
	style  numberStyle
	recent []layout // those that the file has used

	lastText string // rows of many series repeat a time
	last     timestamp
}

// ParseTime parses one time in any format that a file may use, and returns Unix milliseconds.
func ParseTime(text string, zone *time.Location, order DateOrder) (int64, error) {
	parser := timeParser{zone: zone, order: order}
	parsed, err := parser.parse(text)
	if errors.Is(err, errSerial) {
		parser.style = styleUnix
		parsed, err = parser.parse(text)
	}
	switch {
	case errors.Is(err, errDateOrder):
		return 0, fmt.Errorf("%s could have the day or the month first: pass --date-order dmy or --date-order mdy", quoteCell(text))
	case err != nil:
		return 0, err
	case parsed == noTime:
		return 0, fmt.Errorf("%s is not a time", quoteCell(text))
	case parsed.isWallClock:
		return convertWallClock(parsed.ms, zone, &seriesOrder{}), nil
	}
	return parsed.ms, nil
}

// looksLikeTime reports whether a cell is a date, or a Unix time from 2000 to 2100.
func looksLikeTime(text string) bool {
	const year2000, year2100 = 946684800e3, 4102444800e3
	p := timeParser{zone: time.UTC, style: styleUnix}
	parsedTime, err := p.parse(text)
	if _, numeric := strconv.ParseFloat(text, 64); numeric == nil {
		return err == nil && year2000 <= parsedTime.ms && parsedTime.ms < year2100
	}
	return len(p.recent) > 0
}

func (p *timeParser) parse(text string) (timestamp, error) {
	if text == p.lastText && text != "" {
		return p.last, nil
	}
	parsedTime, err := p.parseAny(text)
	if err != nil {
		return noTime, err
	}
	p.lastText, p.last = text, parsedTime
	return parsedTime, nil
}

func (p *timeParser) parseAny(text string) (timestamp, error) {
	if len(p.recent) > 0 {
		if parsedTime, matches, err := p.parseAs(&p.recent[0], text); matches {
			return parsedTime, err
		}
	}
	if whole, ok := digits(text); ok {
		return p.parseNumeric(text, whole, 0)
	}
	if isMissing(text) {
		return noTime, nil
	}
	if number, ok := parseDecimal(text); ok {
		whole, fraction := math.Modf(number)
		return p.parseNumeric(text, int64(whole), fraction)
	}
	plain := strings.ToUpper(datePunctuation.Replace(text))
	for i := range p.recent {
		if parsedTime, matches, err := p.parseAs(&p.recent[i], plain); matches {
			return parsedTime, err
		}
	}
	const longestDate = 64
	if len(plain) <= longestDate && dateShape.MatchString(plain) {
		for _, l := range getAllLayouts() {
			if parsedTime, matches, err := p.parseAs(&l, plain); matches {
				p.recent = slices.Insert(p.recent, 0, l)
				return parsedTime, err
			}
		}
	}
	return noTime, fmt.Errorf("%s is not a time such as 2026-01-31 14:30:00, 2026-01-31T14:30:00Z or Unix seconds", quoteCell(text))
}

// digits reads a whole number that has no sign, faster than strconv and with no error to allocate.
func digits(text string) (value int64, ok bool) {
	const maxCount = 19 // nanoseconds, until 2262
	for _, c := range []byte(text) {
		if c < '0' || c > '9' {
			return 0, false
		}
		value = value*10 + int64(c-'0')
	}
	return value, text != "" && len(text) <= maxCount && value >= 0
}

func (p *timeParser) parseNumeric(text string, whole int64, fraction float64) (timestamp, error) {
	const (
		// As Unix seconds, the serial days from 1990 to 2064 would be some hours of 1 January 1970.
		firstSerial, lastSerial = 32874, 60000
		serial1970              = 25569
		// Each unit applies from the value at which the previous unit passes the year 5000.
		firstMilli, firstMicro, firstNano = 1e11, 1e14, 1e17
	)
	if p.style == styleUnknown {
		_, compact := parseCompactDate(text)
		switch {
		case roundedNumber.MatchString(text):
			return noTime, newAmbiguityError("%s has lost its last digits: format the column as whole numbers or dates, and save it again", quoteCell(text))
		case compact:
			p.style = styleCompact
		case firstSerial <= whole && whole <= lastSerial:
			return noTime, errSerial
		default:
			p.style = styleUnix
		}
	}
	switch {
	case p.style == styleCompact:
		if parsedTime, ok := parseCompactDate(text); ok {
			return parsedTime, nil
		}
		return noTime, fmt.Errorf("%s is not a date such as 20260131, as those before it are", quoteCell(text))
	case p.style == styleSerial && whole <= lastSerial:
		// Spreadsheets keep too few digits for milliseconds.
		return timestamp{int64(math.Round((float64(whole-serial1970)+fraction)*24*60*60)) * 1000, true}, nil
	case whole < -firstMilli:
		return noTime, fmt.Errorf("%s is long before 1970", quoteCell(text))
	case whole < firstMilli:
		return timestamp{ms: whole*1000 + int64(math.Round(fraction*1000))}, nil
	case whole < firstMicro:
		return timestamp{ms: whole}, nil
	case whole < firstNano:
		return timestamp{ms: whole / 1e3}, nil
	}
	return timestamp{ms: whole / 1e6}, nil
}

// resolveSerial decides by the next other time whether a number is a spreadsheet's day, or seconds from some start.
func (p *timeParser) resolveSerial(text, next string) {
	const week = 7
	first, _ := parseDecimal(text)
	second, ok := parseDecimal(next)
	p.style = styleUnix
	if step := math.Abs(second - first); !ok || step <= 1 || step == week || first != math.Trunc(first) {
		p.style = styleSerial
	}
}

func parseDecimal(text string) (float64, bool) {
	number, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return number, err == nil && math.Abs(number) < math.MaxInt64
}

func parseCompactDate(text string) (timestamp, bool) {
	const full = "20060102150405"
	if !strings.HasPrefix(text, "20") || len(text) != 8 && len(text) != 12 && len(text) != 14 {
		return noTime, false
	}
	t, err := time.Parse(full[:len(text)], text)
	return timestamp{t.UnixMilli(), true}, err == nil
}
