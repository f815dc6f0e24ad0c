package cli

import (
	"context"
	"errors"
	"time"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
	"github.com/anomalyd/anomalyd/internal/cli/report"
	"github.com/anomalyd/anomalyd/internal/cli/seriesfile"
	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/units"
)

type detectCmd struct {
	File string `arg:"" optional:"" help:"CSV, JSON Lines, or the JSON of Prometheus, CloudWatch or Graphite; - for standard input."`

	Report        reportFlags `embed:"" set:"outputs=text,csv,json,incidents,suspects" set:"output_help=text for a summary; csv or json for a line per row; incidents or suspects for a CSV of those."` //nolint:staticcheck // kong reads every set tag
	SuspectsFrom  string      `placeholder:"TIME" help:"With --output suspects: the start of the incident, as a Unix time or a date such as \"2026-01-31 14:00\"."`
	CompareConfig string      `placeholder:"FILE" help:"List the alerts that --config gains and loses against this configuration."`

	Rule  ruleFlags  `embed:"" group:"Rule, overriding those of --config"`
	Input inputFlags `embed:"" group:"Input"`
	orderFlags
	Query queryFlags `embed:"" group:"Prometheus" set:"step=1m"`
}

func (*detectCmd) Help() string {
	return `Examples:

	anomalyd detect export.csv
	anomalyd detect export.csv --timezone Europe/Berlin --plot export.svg
	anomalyd detect --output csv --direction up --min 0 - < export.csv
	anomalyd detect --config anomalyd.yaml fleet.csv
	anomalyd detect --config new.yaml --compare-config old.yaml fleet.csv
	anomalyd detect --prometheus http://localhost:9090 --query node_load1 --start 30d`
}

// ruleFlags are strings, so that the parser of the configuration file reads them.
type ruleFlags struct {
	Kind                 string `placeholder:"gauge|counter" help:"A counter is evaluated as a rate (default: by the metric's name)."`
	Direction            string `placeholder:"up|down|both" help:"The side of the band that is watched (default: both)."`
	Sensitivity          string `placeholder:"N" help:"Divides the band's width: 2 halves it (default: 1)."`
	Min                  string `placeholder:"N" help:"The minimum possible value."`
	Max                  string `placeholder:"N" help:"The maximum possible value."`
	MinRelativeDeviation string `placeholder:"SHARE" help:"Smaller deviations are normal, as a share of the expected value: 0.2 or 20%."`
	MinAbsoluteDeviation string `placeholder:"N" help:"Smaller deviations are normal, in the series' units."`
	FireAfter            string `placeholder:"DURATION" help:"How long an anomaly must last before an alert opens."`
	ClearAfter           string `placeholder:"DURATION" help:"How long the series must be normal before the alert ends."`
}

// applyRuleFlags returns the set with one more rule, made of the rule flags.
func (c *detectCmd) applyRuleFlags(set *rules.Set) (*rules.Set, error) {
	f, spec := &c.Rule, rules.Spec{Name: "flags"}
	for _, flag := range [][2]string{
		{"kind", f.Kind}, {"direction", f.Direction}, {"sensitivity", f.Sensitivity}, {"min", f.Min}, {"max", f.Max},
		{"min-relative-deviation", f.MinRelativeDeviation}, {"min-absolute-deviation", f.MinAbsoluteDeviation},
		{"fire-after", f.FireAfter}, {"clear-after", f.ClearAfter}, {"timezone", c.Input.Timezone},
	} {
		if name, text := flag[0], flag[1]; text != "" {
			setting, err := rules.ParseSetting(name, text)
			if err != nil {
				return nil, usagef("--%s: %w", name, err)
			}
			spec.Settings = append(spec.Settings, setting)
		}
	}
	if err := rules.ValidateSpec([]rules.Spec{spec}, 0); err != nil {
		return nil, usageError{err}
	}
	return set.WithSpec(spec), nil
}

func (c *detectCmd) Run(ctx context.Context, command *kong.Context, file *config.File, streams *console) error {
	job := detectJob{detectCmd: c, streams: streams}
	var err error
	if job.rules, err = c.applyRuleFlags(file.Rules); err != nil {
		return err
	}
	if c.CompareConfig != "" {
		if c.Report.Output == "incidents" || c.Report.Output == "suspects" {
			return usagef("--compare-config needs --output text, csv or json, not %s", c.Report.Output)
		}
		baseline, err := config.Load(c.CompareConfig, serveFlags(command)...)
		if err != nil {
			return usagef("--compare-config: %w", err)
		}
		if job.baselineRules, err = c.applyRuleFlags(baseline.Rules); err != nil {
			return err
		}
	}
	if c.Query.isSelected(c.File != "") {
		return job.replayQuery(ctx)
	}
	return job.replayFile(ctx)
}

// detectJob is the command with its rule sets loaded.
type detectJob struct {
	*detectCmd
	streams *console
	// baselineRules is nil without --compare-config.
	rules, baselineRules *rules.Set
}

// setOrder applies --order. A donor must be replayed up to the first row of a series that inherits from it, and no further.
func (j *detectJob) setOrder(options *seriesfile.Options) {
	options.Order = j.getOrder()
	options.NeedsGlobalOrder = j.rules.HasInheritance() || j.baselineRules != nil && j.baselineRules.HasInheritance()
}

// replaySource evaluates the source with new reports, which it returns unclosed.
func (j *detectJob) replaySource(ctx context.Context, source replay.Source) (report.All, error) {
	evaluate := replay.NewLocalEvaluator(j.rules, time.Now)
	primary, err := j.newReport(j.streams)
	if err != nil {
		return nil, err
	}
	if j.baselineRules != nil {
		comparison := report.NewComparison(j.streams.out, j.Report.Output)
		primary, evaluate = comparison, comparison.WrapEvaluator(evaluate, replay.NewLocalEvaluator(j.baselineRules, time.Now))
	}
	reports, err := j.Report.addPlot(primary)
	if err != nil {
		return nil, err
	}
	return reports, replay.Run(ctx, source, evaluate, reports.Add)
}

func (j *detectJob) replayFile(ctx context.Context) error {
	options, err := j.Input.options(j.streams)
	if err != nil {
		return err
	}
	j.setOrder(&options)
	input, err := j.streams.openInput(j.File)
	if err != nil {
		return err
	}
	defer input.close()
	// Rows cannot be retracted once printed, so they need a scan in advance. The other reports print
	// only when closed, so an unordered file is replayed again and an ordered one is read once.
	printsRows := j.Report.isPerRow() && j.baselineRules == nil
	if printsRows {
		options = input.addOrderScan(options)
	}
	showProgress := j.Report.canShowProgress(j.streams)
	reports, err := j.replaySource(ctx, j.streams.newSource(input, options, showProgress))
	if _, isUnordered := errors.AsType[*seriesfile.UnorderedError](err); isUnordered && !printsRows && input.region != nil {
		options.Order = seriesfile.OrderTime
		reports, err = j.replaySource(ctx, j.streams.newSource(input, options, showProgress))
	}
	return reports.Finish(err)
}

func (j *detectJob) replayQuery(ctx context.Context) error {
	q, err := j.Query.open(ctx, &j.Input, j.File != "", j.streams)
	if err != nil {
		return err
	}
	// A response lists one series after another, each in time order.
	if j.setOrder(&q.options); q.options.NeedsGlobalOrder && q.options.Order == seriesfile.OrderAuto {
		q.options.Order = seriesfile.OrderTime
	}
	reports, err := j.replaySource(ctx, func(emit func([]seriesfile.Row) error) error {
		onPage := func() {}
		if j.Report.canShowProgress(j.streams) {
			bar := j.streams.progressBar(int64(q.span.CountPages()), "pages")
			defer bar.Finish() //nolint:errcheck // a failure to draw affects no result
			onPage = func() { _ = bar.Add(1) }
		}
		if err := q.Read(ctx, j.Query.Query, q.span, q.options, onPage, emit); !errors.Is(err, seriesfile.ErrNoRows) {
			return err
		}
		return errNoSeries
	})
	return reports.Finish(err)
}

// newReport returns the report that --output selects.
func (c *detectCmd) newReport(streams *console) (report.Report, error) {
	switch isSuspects := c.Report.Output == "suspects"; {
	case isSuspects && c.SuspectsFrom == "":
		return nil, usagef("--output suspects needs --suspects-from, the start of the incident")
	case isSuspects:
		zone, err := c.Input.zone()
		if err != nil {
			return nil, err
		}
		fromMs, err := seriesfile.ParseTime(c.SuspectsFrom, zone, seriesfile.DateOrder(c.Input.DateOrder))
		if err != nil {
			// A duration is relative to now, as in --start.
			from, durationErr := units.ParseRelativeTime(c.SuspectsFrom, time.Now(), zone)
			if fromMs = from.UnixMilli(); durationErr != nil {
				return nil, usagef("--suspects-from: %w", err)
			}
		}
		return c.newSuspectReport(streams, fromMs)
	case c.SuspectsFrom != "":
		return nil, usagef("--suspects-from needs --output suspects")
	case c.Report.Output == "incidents":
		return c.newIncidentReport(streams)
	}
	return c.Report.newReport(streams), nil
}
