package rules

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/units"
)

// Setting is one key of a rule, with its parsed value.
type Setting struct {
	name, text string
	apply      func(*series.Rule)
}

// ParseSetting reads a setting as both the file and the command line spell it.
func ParseSetting(name, text string) (Setting, error) {
	parse, known := settingParsers[name]
	if !known {
		return Setting{}, fmt.Errorf("unknown setting %q", name)
	}
	apply, err := parse(strings.TrimSpace(text))
	return Setting{name, text, apply}, err
}

// SettingNames lists what ParseSetting reads. A dot in a name stands for nesting in the file.
func SettingNames() []string {
	return slices.Sorted(maps.Keys(settingParsers))
}

// AlertLabel is the setting that adds one label to alerts. An empty value removes it.
func AlertLabel(name, value string) Setting {
	return Setting{"alert-labels." + name, value, func(r *series.Rule) { r.AlertLabels = setLabel(r.AlertLabels, name, value) }}
}

// AlertAnnotation is the setting that adds one annotation to alerts. An empty template removes it.
func AlertAnnotation(name, template string) Setting {
	return Setting{"alert-annotations." + name, template, func(r *series.Rule) {
		r.AlertAnnotations = setLabel(r.AlertAnnotations, name, template)
	}}
}

func setLabel(labels series.Labels, name, value string) series.Labels {
	values := labels.Map()
	values[name] = value
	return series.LabelsFromMap(values)
}

type settingParser func(text string) (apply func(*series.Rule), err error)

var settingParsers = map[string]settingParser{
	"kind":        newFieldParser(newEnumParser(series.KindGauge, series.KindCounter), func(r *series.Rule) *series.Kind { return &r.Kind }),
	"direction":   newFieldParser(newEnumParser(series.DirectionUp, series.DirectionDown, series.DirectionBoth), func(r *series.Rule) *series.Direction { return &r.Direction }),
	"sensitivity": newFieldParser(parseSensitivity, func(r *series.Rule) *float64 { return &r.Sensitivity }),
	"timezone":    newFieldParser(units.ParseZone, func(r *series.Rule) **time.Location { return &r.Zone }),

	"min-relative-deviation": newFieldParser(units.ParseFraction, func(r *series.Rule) *float64 { return &r.MinRelativeDeviation }),
	"min-absolute-deviation": newFieldParser(parseDistance, func(r *series.Rule) *float64 { return &r.MinAbsoluteDeviation }),

	"min":              newFieldParser(newBoundParser(-1), func(r *series.Rule) *float64 { return &r.Range.Min }),
	"max":              newFieldParser(newBoundParser(+1), func(r *series.Rule) *float64 { return &r.Range.Max }),
	"threshold.below":  newFieldParser(newBoundParser(-1), func(r *series.Rule) *float64 { return &r.Threshold.Min }),
	"threshold.above":  newFieldParser(newBoundParser(+1), func(r *series.Rule) *float64 { return &r.Threshold.Max }),
	"hard-limit.below": newFieldParser(newBoundParser(-1), func(r *series.Rule) *float64 { return &r.HardLimit.Min }),
	"hard-limit.above": newFieldParser(newBoundParser(+1), func(r *series.Rule) *float64 { return &r.HardLimit.Max }),

	"fire-after":    newFieldParser(units.ParseDuration, func(r *series.Rule) *time.Duration { return &r.FireAfter }),
	"clear-after":   newFieldParser(units.ParseDuration, func(r *series.Rule) *time.Duration { return &r.ClearAfter }),
	"silence-after": newFieldParser(units.ParseDuration, func(r *series.Rule) *time.Duration { return &r.SilenceAfter }),
	"notify":        parseNotify,

	"inherit-model.ignoring": newFieldParser(parseLabelNames, func(r *series.Rule) *[]string { return &r.InheritIgnoring }),
	"write-back":             newFieldParser(parseOutputs, func(r *series.Rule) *series.Outputs { return &r.WriteBack }),
}

func parseNotify(text string) (func(*series.Rule), error) {
	perIncident := strings.EqualFold(text, "incident")
	perSeries, err := units.ParseBool(text)
	if err != nil && !perIncident {
		return nil, fmt.Errorf("%q is not one of true, false, incident", text)
	}
	return func(r *series.Rule) { r.Notify, r.NotifyIncident = perSeries, perIncident }, nil
}

// SplitList returns the elements of a list that is separated by commas or spaces.
func SplitList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

func parseLabelNames(text string) ([]string, error) {
	return slices.Compact(slices.Sorted(slices.Values(SplitList(text)))), nil
}

// parseOutputs parses a boolean, or a list of output names.
func parseOutputs(text string) (outputs series.Outputs, err error) {
	if enabled, err := units.ParseBool(text); err == nil {
		if enabled {
			outputs = series.AllOutputs
		}
		return outputs, nil
	}
	for _, name := range SplitList(text) {
		index := slices.Index(series.OutputNames[:], strings.TrimPrefix(strings.ToLower(name), "anomalyd_"))
		if index < 0 {
			return 0, fmt.Errorf("%q is not true, false or a list of %s", name, strings.Join(series.OutputNames[:], ", "))
		}
		outputs |= 1 << index
	}
	return outputs, nil
}

func newFieldParser[T any](parse func(string) (T, error), selectField func(*series.Rule) *T) settingParser {
	return func(text string) (func(*series.Rule), error) {
		value, err := parse(text)
		return func(r *series.Rule) { *selectField(r) = value }, err
	}
}

func newEnumParser[T fmt.Stringer](choices ...T) func(string) (T, error) {
	return func(text string) (none T, err error) {
		var names []string
		for _, choice := range choices {
			if strings.EqualFold(text, choice.String()) {
				return choice, nil
			}
			names = append(names, choice.String())
		}
		return none, fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
	}
}

// newBoundParser returns the parser of one end of an interval. "none" reopens an end that an earlier rule closed.
func newBoundParser(sign int) func(string) (float64, error) {
	return func(text string) (float64, error) {
		if strings.EqualFold(text, "none") {
			return math.Inf(sign), nil
		}
		return units.ParseNumber(text)
	}
}

func parseSensitivity(text string) (float64, error) {
	// Beyond these, every point is an anomaly, or none is.
	const minSensitivity, maxSensitivity = 0.01, 100
	value, err := units.ParseNumber(text)
	if err != nil || value < minSensitivity || value > maxSensitivity {
		return 0, fmt.Errorf("%q is not a number from %g to %d; 1 is the default, and 2 halves the band", text, minSensitivity, maxSensitivity)
	}
	return value, nil
}

func parseDistance(text string) (float64, error) {
	value, err := units.ParseNumber(text)
	if err == nil && value < 0 {
		return 0, errors.New("it cannot be negative")
	}
	return value, err
}

// applySettings returns base with the settings applied.
func applySettings(base series.Rule, settings []Setting) series.Rule {
	for _, setting := range settings {
		setting.apply(&base)
	}
	return base
}

// checkBounds finds the intervals of one rule that hold no value.
func checkBounds(r *series.Rule) error {
	switch {
	case r.Range.Min >= r.Range.Max:
		return fmt.Errorf("min (%g) must be less than max (%g)", r.Range.Min, r.Range.Max)
	case r.Threshold.Min > r.Threshold.Max:
		return fmt.Errorf("threshold: every value is below %g or above %g", r.Threshold.Min, r.Threshold.Max)
	case r.HardLimit.Min > r.HardLimit.Max:
		return fmt.Errorf("hard-limit: every value is below %g or above %g", r.HardLimit.Min, r.HardLimit.Max)
	}
	return nil
}
