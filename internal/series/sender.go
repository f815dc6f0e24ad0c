package series

import "strings"

// kindInvalid marks a sample whose sender gave an unknown kind. CheckSenderFields refuses it.
const kindInvalid Kind = 255

// A ten-digit timestamp is from 2001 to 2286 in seconds, and in the first four months of 1970 in milliseconds.
const minUnixSeconds, maxUnixSeconds = 1e9, 1e10

// ParseSenderKind returns the Kind of a point's kind field. An unknown name makes the sample invalid.
func ParseSenderKind(name string) Kind {
	switch {
	case name == "":
		return KindUnknown
	case strings.EqualFold(name, "gauge"):
		return KindGauge
	case strings.EqualFold(name, "counter"):
		return KindCounter
	}
	return kindInvalid
}

// CheckSenderFields returns why a sample that was sent to the service is invalid, or "". It does not apply
// to a file, whose reader knows the unit of its times, and whose synthetic series may start at time 0.
func (s *Sample) CheckSenderFields() Reason {
	switch {
	case minUnixSeconds <= s.TimeMs && s.TimeMs < maxUnixSeconds:
		return "timestamp looks like seconds: send Unix milliseconds"
	case s.Kind == kindInvalid:
		return `kind is not "gauge", "counter" or empty`
	}
	return ""
}
