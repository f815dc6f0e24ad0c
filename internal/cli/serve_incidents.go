package cli

import (
	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/correlator"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
)

func (c *serveCmd) wireIncidents(p *pod) error {
	config := correlator.Config{Store: p.store, Registry: p.registry, GetRules: p.engine.GetRules, ExternalURL: p.externalURL}
	if p.sender != nil {
		config.Notify = func(alerts []alertmanager.Alert) { p.sender.SetAlerts("incidents", alerts) }
	}
	service := correlator.New(config)
	p.engine.Hooks.LogEpisodes = service.LogEpisodes
	p.engine.Hooks.AfterWrite = append(p.engine.Hooks.AfterWrite, service.AdvanceWatermark)
	p.api.IncidentService = grpcapi.IncidentService{Correlator: service}
	p.jobs = append(p.jobs, service.Run)
	return nil
}
