package promquery

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/relabel"
	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/series"
)

// RemoteWriteConfig is how a Prometheus changes the labels that it sends by remote write.
// The results of its queries have the original labels.
type RemoteWriteConfig struct {
	Global struct {
		ExternalLabels map[string]string `yaml:"external_labels"`
	}
	Endpoints []endpoint `yaml:"remote_write"`
}

type endpoint struct {
	Name, URL    string
	RelabelSteps []printedRelabelStep `yaml:"write_relabel_configs"`
}

// printedRelabelStep is a relabeling step as /api/v1/status/config prints it.
type printedRelabelStep struct{ relabel.Config }

// UnmarshalYAML restores the empty values that Prometheus before 3.14 does not print. Every version prints
// the action, and also a default separator or replacement, so a key that is missing beside an action was empty.
func (s *printedRelabelStep) UnmarshalYAML(node *yaml.Node) error {
	var printed map[string]any
	if err := errors.Join(node.Decode(&s.Config), node.Decode(&printed)); err != nil {
		return err
	}
	s.NameValidationScheme = model.UTF8Validation // Prometheus has validated the names
	if printed["action"] == nil {
		return nil
	}
	if printed["separator"] == nil {
		s.Separator = ""
	}
	if printed["replacement"] == nil {
		s.Replacement = ""
	}
	if regex, isPrinted := printed["regex"]; isPrinted && regex == nil {
		s.Regex = relabel.MustNewRegexp("")
	}
	return nil
}

// isUnsupportedStatus is true for the statuses of servers that have no configuration endpoint.
// VictoriaMetrics answers an unknown path with 400.
func isUnsupportedStatus(code int) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}, code)
}

// ReadRemoteWriteConfig reads the server's configuration, with retries. It is empty for Thanos, Mimir
// and VictoriaMetrics, which store series with the labels that were sent.
func (c *Client) ReadRemoteWriteConfig(ctx context.Context) (config RemoteWriteConfig, err error) {
	body, err := c.sendWithRetries(ctx, "api/v1/status/config", nil, func(code int) bool {
		return code != http.StatusUnauthorized && !isUnsupportedStatus(code)
	})
	if statusErr, ok := errors.AsType[*StatusError](err); ok && isUnsupportedStatus(statusErr.Code) {
		return config, nil
	} else if err != nil {
		return config, c.wrapError(err)
	}
	defer body.Close()
	var data struct {
		YAML string `json:"yaml"`
	}
	if _, err := decodeResponse(body, &data); err != nil {
		return config, c.wrapError(err)
	}
	if yaml.Unmarshal([]byte(data.YAML), &config) != nil { // its error could quote a secret
		return RemoteWriteConfig{}, c.wrapError(errors.New("its configuration is not valid YAML"))
	}
	return config, nil
}

// NewRelabeler returns a function that applies the write_relabel_configs of anomalyd's remote_write entry,
// and returns nil for a dropped series. The function is nil if there is no such entry.
// The filter is a substring of the entry's name or URL, "none", or "" to detect the entry.
func (c *RemoteWriteConfig) NewRelabeler(filter string) (func([]series.Label) []series.Label, error) {
	endpoints, err := c.selectEndpoints(filter)
	if err != nil || len(endpoints) == 0 {
		return nil, err
	}
	stepsByEndpoint := make([][]*relabel.Config, len(endpoints))
	for i, endpoint := range endpoints {
		for _, step := range endpoint.RelabelSteps {
			stepsByEndpoint[i] = append(stepsByEndpoint[i], &step.Config)
		}
	}
	return func(original []series.Label) (relabeled []series.Label) {
		// Several entries may shard the series among pods.
		for _, steps := range stepsByEndpoint {
			builder := labels.NewBuilder(labels.EmptyLabels())
			for _, label := range original {
				builder.Set(label.Name, label.Value)
			}
			if relabel.ProcessBuilder(builder, steps...) {
				builder.Range(func(l labels.Label) { relabeled = append(relabeled, series.Label{Name: l.Name, Value: l.Value}) })
				return relabeled
			}
		}
		return nil
	}, nil
}

func (c *RemoteWriteConfig) selectEndpoints(filter string) ([]endpoint, error) {
	switch filter {
	case "none":
		return nil, nil
	case "":
		found := c.findEndpoints("anomalyd", ":7461/")
		if len(found) == 0 && slices.ContainsFunc(c.findEndpoints("/api/v1/write"), func(e endpoint) bool { return len(e.RelabelSteps) > 0 }) {
			return nil, errors.New("this Prometheus relabels what it sends, and no remote_write entry has anomalyd or port 7461 in its name or URL: " +
				"pass --remote-write with a part of the entry's name or URL, or --remote-write none")
		}
		return found, nil
	}
	if found := c.findEndpoints(filter); len(found) > 0 {
		return found, nil
	}
	return nil, fmt.Errorf("--remote-write: none of this Prometheus's %d remote_write entries has that in its name or URL", len(c.Endpoints))
}

// findEndpoints returns the entries whose name or URL contains one of substrings.
func (c *RemoteWriteConfig) findEndpoints(substrings ...string) []endpoint {
	return slices.DeleteFunc(slices.Clone(c.Endpoints), func(e endpoint) bool {
		return !slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(e.Name+" "+e.URL, substring) })
	})
}
