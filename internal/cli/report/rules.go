package report

import (
	"fmt"
	"io"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

// PrintRules prints what the rules do with a series, and which rule says so.
func PrintRules(out io.Writer, set *rules.Set, key series.Key) error {
	point := series.Point{Key: key}
	if rule, status, reason := set.Admit(&point, 0, new([]byte)); rule == nil {
		_, err := fmt.Fprintf(out, "%s is %s: %s.\n", EscapeText(key.String()), status, reason)
		return err
	}
	if _, err := fmt.Fprintf(out, "%s is taken as a %s.\n", EscapeText(point.Key.String()), point.Kind); err != nil {
		return err
	}
	return printTable(out, set.Explain(point.Key), "No rule has a setting for it.", []string{"SETTING", "VALUE", "RULE"},
		func(o rules.Origin) []string { return []string{o.Setting, o.Text, o.Rule} })
}
