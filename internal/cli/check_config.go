package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/cli/report"
	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/series"
)

type checkConfigCmd struct {
	File     string            `arg:"" optional:"" help:"The file to check, if not that of --config. It can also be a team file, or a directory of them."`
	Strict   bool              `help:"Fail on warnings too, such as two team files that disagree."`
	Resource string            `placeholder:"NAME" and:"series" help:"Show the settings of a series of this resource."`
	Metric   string            `placeholder:"NAME" and:"series" help:"Its metric."`
	Label    map[string]string `placeholder:"NAME=VALUE" help:"One of its labels. Can be repeated."`
}

func (*checkConfigCmd) Help() string {
	return `Examples:

	anomalyd check-config anomalyd.yaml
	anomalyd check-config anomalyd.yaml --rules-directory teams --strict
	anomalyd check-config anomalyd.yaml --resource web-1 --metric cpu --label mode=idle`
}

// Run has its own copy of c, because parsing a second command line resets the first.
func (c checkConfigCmd) Run(command *kong.Context, file *config.File, streams *console) error {
	path, directory := cmp.Or(c.File, file.Path), getUnresolvedFlag(command, config.RulesDirectoryKey)
	if info, err := os.Stat(c.File); err == nil && info.IsDir() {
		path, directory = file.Path, c.File
	}
	if path == "" && directory == "" {
		return usagef("name the file to check: anomalyd check-config anomalyd.yaml")
	}
	args := []string{"serve", "--config=" + path}
	if directory != "" {
		args = append(args, "--rules-directory="+directory)
	}
	serve, err := command.Parse(args)
	if err != nil {
		return err
	}
	if _, err := serve.Call(func(loaded *config.File) { file = loaded }); err != nil {
		return err
	}
	warnings := file.FindWarnings()
	// Team files cannot set the flags that serve's own warnings are about.
	if file.HasMainFile() {
		warnings = serve.Selected().Target.Addr().Interface().(*serveCmd).findConfigWarnings(file)
	}
	for _, warning := range warnings {
		fmt.Fprintln(streams.err, "anomalyd: warning:", warning)
	}
	for _, override := range file.FindOverrides() {
		fmt.Fprintln(streams.err, "anomalyd: note:", override)
	}
	if err := errors.Join(file.Errors()...); err != nil {
		return err
	}
	if c.Strict && len(warnings) > 0 {
		return fmt.Errorf("%s, and --strict is set", report.FormatCount(len(warnings), "warning"))
	}
	if _, err = fmt.Fprintf(streams.out, "%s is valid, with %s.\n", cmp.Or(path, directory), summarizeConfig(file)); err != nil || c.Metric == "" {
		return err
	}
	key := series.Key{Resource: c.Resource, Metric: c.Metric, Labels: series.LabelsFromMap(c.Label)}
	if err := report.PrintRules(streams.out, file.Rules, key); err != nil {
		return err
	}
	if skipped := file.Rules.DescribeDefaultSkip(key); skipped != "" {
		_, err = fmt.Fprintf(streams.out, "By default, %s are skipped as metadata. A rule that names the metric keeps them.\n", skipped)
	}
	return err
}

func summarizeConfig(file *config.File) string {
	ruleCount, windowCount := file.Rules.CountRules()
	counts := []string{report.FormatCount(ruleCount, "rule")}
	if file.RulesDirectory != "" {
		counts = []string{report.FormatCount(file.TeamFileCount(), "team file"), counts[0]}
	}
	if queryCount := len(file.Queries); queryCount == 1 {
		counts = append(counts, "1 query")
	} else if queryCount > 1 {
		counts = append(counts, report.FormatCount(queryCount, "queries"))
	}
	return strings.Join(counts, ", ") + " and " + report.FormatCount(windowCount, "maintenance window")
}
