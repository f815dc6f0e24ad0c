package cli

import "github.com/anomalyd/anomalyd/internal/cli/report"

// newIncidentReport returns the report of --output incidents.
func (*detectCmd) newIncidentReport(streams *console) (report.Report, error) {
	return report.NewIncidentReport(streams.out), nil
}

// newSuspectReport returns the report of --output suspects, for the time from fromMs to the end of the input.
func (*detectCmd) newSuspectReport(streams *console, fromMs int64) (report.Report, error) {
	return report.NewSuspectReport(streams.out, fromMs), nil
}
