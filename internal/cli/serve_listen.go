package cli

import (
	"context"
	"time"

	"github.com/anomalyd/anomalyd/internal/transport/auth"
	"github.com/anomalyd/anomalyd/internal/transport/memlimit"
	"github.com/anomalyd/anomalyd/internal/transport/server"
)

type listenFlags struct {
	GRPCListen       string        `name:"grpc-listen" group:"Listening" default:"127.0.0.1:7460" placeholder:"ADDRESS" help:"Address for gRPC and OTLP/gRPC (default: ${default})."`
	HTTPListen       string        `name:"http-listen" group:"Listening" default:"127.0.0.1:7461" placeholder:"ADDRESS" help:"Address for the page, JSON, remote write, OTLP/HTTP, metrics and probes (default: ${default})."`
	MaxConnectionAge time.Duration `group:"Listening" default:"5m" placeholder:"DURATION" help:"About how long until a client is asked to reconnect, which spreads the load onto new pods (default: ${default})."`

	WriteToken     []string `group:"Access" placeholder:"TOKEN" help:"Bearer tokens that may send points and history."`
	ReadToken      []string `group:"Access" placeholder:"TOKEN" help:"Bearer tokens that may read series, alerts, rankings and /metrics."`
	AdminToken     []string `group:"Access" placeholder:"TOKEN" help:"Bearer tokens that may do anything."`
	WriteTokenFile string   `group:"Access" placeholder:"FILE" help:"File of write tokens, one a line. Token and TLS files are reloaded when they change."`
	ReadTokenFile  string   `group:"Access" placeholder:"FILE" help:"File of read tokens."`
	AdminTokenFile string   `group:"Access" placeholder:"FILE" help:"File of admin tokens."`
	TLSCert        string   `name:"tls-cert" group:"Access" placeholder:"FILE" help:"PEM certificate chain, which turns on TLS for both addresses."`
	TLSKey         string   `name:"tls-key" group:"Access" placeholder:"FILE" help:"Its PEM key."`
	TLSClientCA    string   `name:"tls-client-ca" group:"Access" placeholder:"FILE" help:"PEM authorities, one of which must have signed each caller's certificate."`
	AllowAnonymous bool     `group:"Access" help:"Listen beyond loopback with no tokens and no client certificates."`
	AllowedHost    []string `group:"Access" placeholder:"NAME" help:"Public DNS names that the service is reached by. Needed only when it takes no credentials."`
}

// newServer comes before the store is opened, so that a bad flag leaves no data folder behind.
func (f *listenFlags) newServer(p *pod) (*server.Server, error) {
	guard, err := auth.New(auth.Config{
		Tokens:     map[auth.Role][]string{auth.Write: f.WriteToken, auth.Read: f.ReadToken, auth.Admin: f.AdminToken},
		TokenFiles: map[auth.Role]string{auth.Write: f.WriteTokenFile, auth.Read: f.ReadTokenFile, auth.Admin: f.AdminTokenFile},
		CertFile:   f.TLSCert, KeyFile: f.TLSKey, ClientCAFile: f.TLSClientCA,
		Hosts: f.AllowedHost,
	}, p.registry)
	if err != nil {
		return nil, err
	}
	p.jobs = append(p.jobs, guard.Reload)
	p.api.CanAdminister = guard.CanAdminister
	return server.New(server.Config{
		GRPCAddress:      f.GRPCListen,
		HTTPAddress:      f.HTTPListen,
		Guard:            guard,
		AllowAnonymous:   f.AllowAnonymous,
		MaxConnectionAge: f.MaxConnectionAge,
		Memory:           memlimit.SetMemoryLimit(),
		Ping:             func(ctx context.Context) error { return p.store.Ping(ctx) },
		Registry:         p.registry,
	})
}
