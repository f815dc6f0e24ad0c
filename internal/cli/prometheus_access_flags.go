package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	promconfig "github.com/prometheus/common/config"

	"github.com/anomalyd/anomalyd/internal/transport/promquery"
	"github.com/anomalyd/anomalyd/internal/units"
)

// prometheusAccessFlags are the headers, credentials and TLS settings of a query API.
// The token, password and TLS files are read again when they change.
type prometheusAccessFlags struct {
	PrometheusHeader          []string `placeholder:"'NAME: VALUE'" sep:"none" help:"An HTTP header, such as X-Scope-OrgID. Can be repeated."`
	PrometheusHeaderFile      string   `placeholder:"FILE" help:"File with such headers, one per line."`
	PrometheusBearerTokenFile string   `placeholder:"FILE" help:"File with a bearer token."`
	PrometheusUsername        string   `placeholder:"NAME" help:"The user for basic authentication."`
	PrometheusPasswordFile    string   `placeholder:"FILE" help:"File with that user's password."`
	PrometheusCAFile          string   `name:"prometheus-ca-file" placeholder:"FILE" help:"CA certificates that verify the server (default: the system's)."`
	PrometheusCertFile        string   `placeholder:"FILE" help:"Client certificate, for mutual TLS."`
	PrometheusKeyFile         string   `placeholder:"FILE" help:"That certificate's private key."`
}

// newClient returns a client for address, which is the value of addressFlag.
func (f *prometheusAccessFlags) newClient(addressFlag, address string) (*promquery.Client, error) {
	// The transport reads these files for each request. A wrong path is reported now.
	for _, path := range []string{f.PrometheusBearerTokenFile, f.PrometheusPasswordFile} {
		if _, err := os.ReadFile(path); path != "" && err != nil {
			return nil, fmt.Errorf("reading the credentials for %s: %w", addressFlag, err)
		}
	}
	var fileHeaders []string
	if f.PrometheusHeaderFile != "" {
		var err error
		if fileHeaders, err = units.ReadEntries(f.PrometheusHeaderFile, "header"); err != nil {
			return nil, fmt.Errorf("--prometheus-header-file: %w", err)
		}
	}
	header, err := units.ParseHeaders(slices.Concat(f.PrometheusHeader, fileHeaders))
	if err != nil {
		return nil, fmt.Errorf("--prometheus-header: %w", err)
	}
	httpConfig := promconfig.DefaultHTTPClientConfig
	httpConfig.ProxyFromEnvironment = true
	httpConfig.TLSConfig = promconfig.TLSConfig{CAFile: f.PrometheusCAFile, CertFile: f.PrometheusCertFile, KeyFile: f.PrometheusKeyFile}
	switch {
	case (f.PrometheusUsername == "") != (f.PrometheusPasswordFile == ""):
		return nil, errors.New("--prometheus-username and --prometheus-password-file must be set together")
	case f.PrometheusUsername != "" && f.PrometheusBearerTokenFile != "":
		return nil, errors.New("set --prometheus-username or --prometheus-bearer-token-file, not both")
	case f.PrometheusUsername != "":
		httpConfig.BasicAuth = &promconfig.BasicAuth{Username: f.PrometheusUsername, PasswordFile: f.PrometheusPasswordFile}
	case f.PrometheusBearerTokenFile != "":
		httpConfig.Authorization = &promconfig.Authorization{Type: "Bearer", CredentialsFile: f.PrometheusBearerTokenFile}
	}
	transport, err := promconfig.NewRoundTripperFromConfig(httpConfig, "prometheus")
	if err != nil {
		return nil, fmt.Errorf("--prometheus-ca-file, --prometheus-cert-file or --prometheus-key-file: %w", err)
	}
	client, err := promquery.NewClient(address, header, transport)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", addressFlag, err)
	}
	return client, nil
}
