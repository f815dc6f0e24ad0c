package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/units"
)

// NewDurationMapper lets every time.Duration flag take days and weeks.
func NewDurationMapper() kong.Option {
	return kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
			return err
		}
		duration, err := units.ParseDuration(text)
		target.SetInt(int64(duration))
		return err
	}))
}

// EnvName is the environment variable that sets a flag.
func EnvName(flag string) string {
	return "ANOMALYD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// serviceLink is a variable that Kubernetes makes for a Service whose name begins with anomalyd.
var serviceLink = regexp.MustCompile(`_PORT(_|$)|_SERVICE_`)

// CheckEnvironment refuses a variable that sets no flag, but is a likely misspelling of one of the chosen command's.
// Without its ANOMALYD_REDIS_URL, say, each pod would silently use a local store.
func CheckEnvironment(command *kong.Context) error {
	known := map[string]bool{}
	_ = kong.Visit(command.Model, func(visited kong.Visitable, next kong.Next) error {
		if flag, ok := visited.(*kong.Flag); ok {
			known[EnvName(flag.Name)] = true
		}
		return next(nil)
	})
	var names []string
	for _, flag := range command.Flags() {
		names = append(names, flag.Name)
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if key, hasPrefix := strings.CutPrefix(name, EnvName("")); hasPrefix && !known[name] && !serviceLink.MatchString(name) {
			if intendedName := findNearestName(key, names); intendedName != "" {
				return fmt.Errorf("the variable %s sets no flag: did you mean %s?", name, EnvName(intendedName))
			}
		}
	}
	return nil
}

// Resolver gives the flags that the command line left out their values, from the environment or else
// the file. Kong's own support for the environment ranks it below the file, and quotes it in errors.
func (f *File) Resolver() kong.Resolver {
	return kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		text := os.Getenv(EnvName(flag.Name))
		// ANOMALYD_VERSION is a likely name for an image's tag.
		if text == "" || flag.Name == "help" || flag.Name == "version" {
			return f.main.values[flag.Name], nil
		}
		if err := validateFlagValue(flag, text); err != nil {
			return nil, fmt.Errorf("%s: %w", EnvName(flag.Name), err)
		}
		return text, nil
	})
}

// decodeFlagValue turns a key's value into what kong takes for the flag. A key with no value sets nothing.
func decodeFlagValue(n node, flag *kong.Flag) (value any, err error) {
	switch {
	case n.isNull():
		return nil, nil
	case flag.IsSlice() && n.Kind == yaml.SequenceNode:
		var texts []string
		texts, err = n.texts()
		if value = kong.JoinEscaped(texts, flag.Tag.Sep); flag.Tag.Sep == -1 {
			value = convertToAnySlice(texts)
		}
	case flag.IsMap() && n.Kind == yaml.MappingNode:
		var texts map[string]string
		texts, err = n.textMap(node.text)
		values := map[string]any{}
		for key, text := range texts {
			values[key] = text
		}
		value = values
	case flag.IsBool():
		value, err = parseNode(n, units.ParseBool)
	default:
		value, err = n.text()
	}
	if err != nil {
		return nil, err
	}
	if err := validateFlagValue(flag, value); err != nil {
		return nil, n.errorf("%w", err)
	}
	return value, nil
}

func convertToAnySlice(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}

// secretFlag finds the flags whose values must stay out of errors. A URL can hold a password.
var secretFlag = regexp.MustCompile(`(token|password|secret|url|header)s?$`)

// validateFlagValue parses a value for the flag and discards the result, so that the error can say where the value came from.
func validateFlagValue(flag *kong.Flag, value any) error {
	target := reflect.New(flag.Target.Type()).Elem()
	flagCopy := *flag.Value
	if err := flagCopy.Parse(kong.Scan().PushTyped(value, kong.FlagValueToken), target); err != nil {
		if secretFlag.MatchString(flag.Name) {
			return fmt.Errorf("it is not a value that --%s takes", flag.Name)
		}
		return errors.Unwrap(err)
	}
	if flag.Enum != "" && target.Kind() == reflect.String && !flag.EnumMap()[target.String()] {
		return fmt.Errorf("%q is not one of %s", target.String(), strings.Join(flag.EnumSlice(), ", "))
	}
	return nil
}
