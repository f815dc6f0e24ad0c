package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/units"
)

const (
	defaultQueryInterval = time.Minute
	// defaultQueryBackfill covers 4 cycles of a weekly season.
	defaultQueryBackfill = 28 * 24 * time.Hour
	// maxQueryBackfill bounds the number of range requests that one query can cause.
	maxQueryBackfill = 400 * 24 * time.Hour
	// maxQueries bounds the goroutines and the store's leases of one file.
	maxQueries = 2000
)

// Query is a PromQL expression that the service evaluates periodically.
type Query struct {
	// Name is the metric name of every result series.
	Name string
	Expr string
	// Interval is the time between evaluations, and Backfill the history that a new query reads.
	Interval, Backfill time.Duration
	// ResourceLabels are tried in order for a result's resource. Nil selects the service's own list.
	ResourceLabels []string
	// MaxSeries limits the result series of one evaluation. Zero selects the service's own limit.
	MaxSeries int

	// Preset names the preset that the query comes from, if any.
	Preset string
	// Team names the team file that the query comes from, if any. Results outside Scope are discarded.
	Team  string
	Scope rules.Matcher
}

// ID is unique among the queries of a configuration: two teams may use the same Name.
func (q *Query) ID() string {
	if q.Team == "" {
		return q.Name
	}
	return q.Team + "/" + q.Name
}

// decodeQueries returns presetQueries followed by the queries of n. An item that has the
// name of a preset's query overrides the keys that it sets, and inherits the others.
func decodeQueries(n node, presetQueries []Query) ([]Query, error) {
	items, err := n.items("query")
	if err != nil {
		return nil, err
	}
	if len(items) > maxQueries {
		return nil, n.errorf("there may be at most %d", maxQueries)
	}
	queries := slices.Clone(presetQueries)
	lineByName := map[string]int{}
	for _, item := range items {
		query := Query{Interval: defaultQueryInterval, Backfill: defaultQueryBackfill}
		if err := decodeQuery(item, &query); err != nil {
			return nil, err
		}
		if line, seen := lineByName[query.Name]; seen {
			return nil, item.errorf("the name %q is already used on line %d", query.Name, line)
		}
		lineByName[query.Name] = item.Line
		switch index := slices.IndexFunc(presetQueries, func(q Query) bool { return q.Name == query.Name }); {
		case index >= 0:
			if err := decodeQuery(item, &queries[index]); err != nil {
				return nil, err
			}
		case query.Expr == "":
			return nil, item.errorf("it needs an expr, unless it overrides a query of a listed preset")
		default:
			queries = append(queries, query)
		}
	}
	return queries, nil
}

// decodeQuery sets the fields of query for which n has a key.
func decodeQuery(n node, query *Query) error {
	var exprNode node
	validate := true
	keys := scheduleFields(query)
	keys["name"] = func(n node) (err error) { query.Name, err = parseNode(n, parseQueryName); return err }
	keys["expr"] = func(n node) (err error) { exprNode = n; query.Expr, err = n.text(); return err }
	keys["validate"] = func(n node) (err error) { validate, err = parseNode(n, units.ParseBool); return err }
	keys["resource-labels"] = func(n node) error {
		lists, err := n.texts()
		query.ResourceLabels = rules.SplitList(strings.Join(lists, " "))
		if err == nil && (len(query.ResourceLabels) == 0 || slices.Contains(query.ResourceLabels, "__name__")) {
			return n.errorf("it needs one or more label names other than __name__")
		}
		return err
	}
	switch err := n.decode(keys); {
	case err != nil:
		return err
	case query.Name == "":
		return n.errorf("it needs a name, which is the metric name of its results")
	case exprNode.Node != nil && validate:
		return validateExpr(exprNode)
	}
	return nil
}

// scheduleFields decodes the keys that both a query and an item of presets take.
func scheduleFields(query *Query) fields {
	return fields{
		"interval":   func(n node) (err error) { query.Interval, err = parseNode(n, parseQueryInterval); return err },
		"backfill":   func(n node) (err error) { query.Backfill, err = parseNode(n, parseQueryBackfill); return err },
		"max-series": func(n node) (err error) { query.MaxSeries, err = parseNode(n, parseMaxSeries); return err },
	}
}

func parseQueryName(text string) (string, error) {
	if reason := (series.Key{Resource: "resource", Metric: text}).Check(); reason != "" {
		return "", fmt.Errorf("it is not a valid metric name: %s", reason)
	}
	return text, nil
}

func parseQueryInterval(text string) (time.Duration, error) {
	interval, err := units.ParseDuration(text)
	if err == nil && (interval < time.Second || interval > 24*time.Hour || interval%time.Second != 0) {
		return 0, fmt.Errorf("%q is not a whole number of seconds from 1s to 1d", text)
	}
	return interval, err
}

func parseQueryBackfill(text string) (time.Duration, error) {
	backfill, err := units.ParseDuration(text)
	if err == nil && backfill > maxQueryBackfill {
		return 0, fmt.Errorf("%q is longer than the limit of %dd", text, maxQueryBackfill/(24*time.Hour))
	}
	return backfill, err
}

func parseMaxSeries(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%q is not a positive integer", text)
	}
	return count, nil
}

// validateExpr parses n as PromQL. A syntax error in a literal block reports its own line.
func validateExpr(n node) error {
	expr, err := parser.NewParser(parser.Options{EnableExperimentalFunctions: true}).ParseExpr(n.Value)
	if parseErrors, ok := errors.AsType[parser.ParseErrors](err); ok && len(parseErrors) > 0 {
		line, first := n.Line, parseErrors[0]
		if n.Style&yaml.LiteralStyle != 0 {
			text := strings.TrimRight(n.Value, "\n")
			line += 1 + strings.Count(text[:min(max(int(first.PositionRange.Start), 0), len(text))], "\n")
		}
		return fmt.Errorf("line %d: %s: invalid PromQL: %w", line, n.name, first.Err)
	}
	switch {
	case err != nil:
		return n.errorf("invalid PromQL: %w", err)
	case expr.Type() != parser.ValueTypeVector && expr.Type() != parser.ValueTypeScalar:
		return n.errorf("its result is a %s, not an instant vector: apply a function such as rate()", parser.DocumentedType(expr.Type()))
	}
	return nil
}
