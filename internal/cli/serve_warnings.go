package cli

import "github.com/anomalyd/anomalyd/internal/engine"

func wireWarnings(p *pod) error {
	monitor := engine.NewDropLabelsMonitor(p.engine, p.registry)
	p.api.ListWarnings, p.jobs = monitor.ListWarnings, append(p.jobs, monitor.Run)
	return nil
}
