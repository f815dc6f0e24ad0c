package cli

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/anomalyd/anomalyd/internal/cli/report"
)

// reportFlags select the output of detect and send. The command sets the variables outputs and output_help.
type reportFlags struct {
	Output string `short:"o" enum:"${outputs}" default:"text" help:"${output_help}"`
	Plot   string `placeholder:"FILE.svg" help:"Also draw values, bands and alerts."`
}

// canShowProgress reports whether a progress bar would not be interleaved with the output.
func (f *reportFlags) canShowProgress(streams *console) bool {
	return !f.isPerRow() || !isTerminal(streams.out)
}

func (f *reportFlags) isPerRow() bool {
	return f.Output == "csv" || f.Output == "json"
}

// newReport returns the report of --output text, csv or json.
func (f *reportFlags) newReport(streams *console) report.Report {
	switch f.Output {
	case "csv":
		return report.NewCSV(streams.out)
	case "json":
		return report.NewJSON(streams.out)
	}
	return report.NewSummary(streams.out)
}

// addPlot returns the primary report, followed by that of --plot if the flag is set.
func (f *reportFlags) addPlot(primary report.Report) (report.All, error) {
	if f.Plot == "" {
		return report.All{primary}, nil
	}
	// This also keeps "--plot data.csv" from overwriting the data.
	if !strings.EqualFold(filepath.Ext(f.Plot), ".svg") {
		return nil, usagef("--plot: the file's name must end in .svg")
	}
	if _, err := os.Stat(filepath.Dir(f.Plot)); err != nil {
		return nil, usagef("--plot: %w", err)
	}
	return report.All{primary, report.NewPlot(f.Plot)}, nil
}
