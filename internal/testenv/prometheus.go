package testenv

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Prometheus is a running Prometheus server that also receives remote write.
type Prometheus struct {
	*Process
	URL string
}

// StartPrometheus runs a server at an address from FreeAddress, with a configuration and further flags, and waits until it is ready.
func StartPrometheus(t T, address, config string, flags ...string) *Prometheus {
	t.Helper()
	return startPrometheus(t, address, config, "data", flags)
}

// StartPrometheusWithHistory is StartPrometheus for a server that already stores samples, given as OpenMetrics lines.
func StartPrometheusWithHistory(t T, address, config, samples string) *Prometheus {
	t.Helper()
	dataDirectory := t.TempDir()
	promtool := exec.Command(FindProgram(t, "promtool"), "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=2000h",
		WriteFile(t, "history.txt", samples+"# EOF\n"), dataDirectory)
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v: %s", err, output)
	}
	return startPrometheus(t, address, config, dataDirectory, []string{"--storage.tsdb.retention.time=1y"})
}

func startPrometheus(t T, address, config, dataDirectory string, flags []string) *Prometheus {
	t.Helper()
	p := &Prometheus{URL: "http://" + address}
	p.Process = Start(t, FindProgram(t, "prometheus"), append(flags, "--config.file", WriteFile(t, "prometheus.yml", config),
		"--web.listen-address", address, "--storage.tsdb.path", dataDirectory, "--web.enable-remote-write-receiver")...)
	p.waitUntilReady(func() error {
		_, err := p.Query("1 + vector(1)")
		return err
	})
	return p
}

// WriteFile returns the path of a new file with this content.
func WriteFile(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

// Query evaluates an instant query that gives a vector.
func (p *Prometheus) Query(query string) (model.Vector, error) {
	response, err := http.PostForm(p.URL+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string `json:"error"`
		Data  struct {
			Result model.Vector `json:"result"`
		} `json:"data"`
	}
	if err := json.UnmarshalRead(response.Body, &reply); err != nil || reply.Error != "" {
		return nil, fmt.Errorf("%s: %s %s", query, response.Status, reply.Error)
	}
	return reply.Data.Result, nil
}

// WaitForResult waits until the query has a result.
func (p *Prometheus) WaitForResult(query string) (result model.Vector) {
	p.t.Helper()
	WaitUntil(p.t, query, func() (err error) {
		if result, err = p.Query(query); err == nil && len(result) == 0 {
			err = errors.New("no result")
		}
		return err
	})
	return result
}

// SumMetric adds up the pod's counters or gauges of this name that have all of these label values.
func (p *Pod) SumMetric(name string, labelValues ...string) (sum float64) {
	p.t.Helper()
	response, err := http.Get(p.URL + "/metrics")
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	for _, metric := range families[name].GetMetric() {
		has := map[string]bool{}
		for _, label := range metric.Label {
			has[label.GetValue()] = true
		}
		if !slices.ContainsFunc(labelValues, func(value string) bool { return !has[value] }) {
			sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	return sum
}
