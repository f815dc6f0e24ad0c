package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/transport/otlp"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
	"github.com/anomalyd/anomalyd/internal/transport/remotewrite"
	"github.com/anomalyd/anomalyd/internal/transport/server"
	"github.com/anomalyd/anomalyd/internal/transport/writeback"
	"github.com/anomalyd/anomalyd/internal/units"
)

// promKeyFlags must be the same for every command that reads one Prometheus, or their series differ.
type promKeyFlags struct {
	ResourceLabels []string `group:"Prometheus" default:"instance,job" placeholder:"NAME" help:"The first of these labels that a series has names its resource (default: ${default})."`
	KeepBuckets    bool     `group:"Prometheus" help:"Evaluate the _bucket series of classic histograms too."`
}

func (f *promKeyFlags) buildMapping() (*promlabels.Mapping, error) {
	if len(f.ResourceLabels) == 0 || slices.Contains(f.ResourceLabels, "") || slices.Contains(f.ResourceLabels, promlabels.NameLabel) {
		return nil, usagef("--resource-labels needs one or more label names other than __name__, such as instance,job")
	}
	return &promlabels.Mapping{ResourceLabels: f.ResourceLabels, KeepBuckets: f.KeepBuckets}, nil
}

type ingestFlags struct {
	promKeyFlags
	OTLPResourceAttributes []string `name:"otlp-resource-attributes" group:"OpenTelemetry" default:"k8s.pod.name,host.name,k8s.node.name,service.instance.id,service.name" placeholder:"NAME" help:"The first of these attributes that a resource has names it, or else the sender's address does (default: ${default})."`
	WriteBackURL           []string `name:"write-back-url" group:"Prometheus" placeholder:"URL" help:"Write bands, scores and alert state here by remote write, such as http://localhost:9090/api/v1/write. Name each replica of an HA pair."`
	WriteBackHeader        []string `group:"Prometheus" sep:"none" placeholder:"'NAME: VALUE'" help:"A header for those requests, such as Authorization or X-Scope-OrgID. Can be repeated."`
	WriteBackMetrics       []string `group:"Prometheus" placeholder:"PATTERN" help:"Write back only for these metrics, such as node_load1,http_* (default: all)."`
}

// writeBackQueueBytes holds about 250,000 points for each URL: a minute of 60,000 series scraped every 15 s.
const writeBackQueueBytes = 64 << 20

func (c *serveCmd) wireIngest(p *pod) error {
	mapping, err := c.buildMapping()
	if err != nil {
		return err
	}
	// The pipeline removes the metadata labels itself, unless a series is already stored with them.
	writeMapping := *mapping
	writeMapping.KeepMetadata = true
	p.server.HTTP.Handle("POST /api/v1/write", remotewrite.NewHandler(p.engine, p.store, &writeMapping, server.MaxMessageBytes, p.registry))
	receiver := otlp.NewReceiver(p.engine, p.store, c.OTLPResourceAttributes, p.registry)
	p.server.HTTP.Handle("POST /v1/metrics", receiver)
	receiver.Register(p.server.GRPC)

	config, err := c.writeBackConfig(mapping)
	if err != nil || len(config.URLs) == 0 {
		return err
	}
	config.MappingFor, config.GetRules = c.getQueryMapping, p.engine.GetRules
	writer := writeback.New(config, p.registry)
	p.engine.Hooks.AfterWrite = append(p.engine.Hooks.AfterWrite, writer.Enqueue)
	p.jobs = append(p.jobs, writer.Run)
	return nil
}

func (f *ingestFlags) writeBackConfig(mapping *promlabels.Mapping) (config writeback.Config, err error) {
	config = writeback.Config{Mapping: mapping, QueueBytes: writeBackQueueBytes}
	for _, text := range f.WriteBackURL {
		target, err := units.ParseURL(text)
		if err != nil {
			return config, fmt.Errorf("--write-back-url: %w", err)
		}
		if target.Path == "" || target.Path == "/" {
			target.Path = "/api/v1/write"
		}
		config.URLs = append(config.URLs, target)
	}
	if config.Header, err = units.ParseHeaders(f.WriteBackHeader); err != nil {
		return config, fmt.Errorf("--write-back-header: %w", err)
	}
	if len(f.WriteBackMetrics) > 0 {
		if config.Match, err = rules.NewMatcher("", "{"+strings.Join(f.WriteBackMetrics, ",")+"}", nil); err != nil {
			return config, fmt.Errorf("--write-back-metrics: %w", err)
		}
	}
	return config, nil
}
