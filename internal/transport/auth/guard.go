package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

// Config says which credentials callers need. With tokens and a client CA, they need both.
type Config struct {
	Tokens     map[Role][]string
	TokenFiles map[Role]string

	CertFile, KeyFile, ClientCAFile string

	// Hosts are further names that the service is reached by, when it takes no credentials.
	Hosts []string
}

// Guard checks every request, before its body is read.
type Guard struct {
	config       Config
	needsToken   bool
	initialFiles files
	secrets      atomic.Pointer[secrets]
	crossOrigin  *http.CrossOriginProtection

	denied   *prometheus.CounterVec
	reloaded prometheus.Gauge
}

// New loads the credentials.
func New(config Config, registry prometheus.Registerer) (*Guard, error) {
	switch {
	case (config.CertFile == "") != (config.KeyFile == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	case config.ClientCAFile != "" && config.CertFile == "":
		return nil, errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	}
	factory := promauto.With(registry)
	g := &Guard{
		config:       config,
		initialFiles: config.readFiles(),
		crossOrigin:  http.NewCrossOriginProtection(),
		denied: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "anomalyd_requests_denied_total", Help: "Requests denied by access control, by reason.",
		}, []string{"reason"}),
		reloaded: factory.NewGauge(prometheus.GaugeOpts{
			Name: "anomalyd_credentials_last_reload_successful", Help: "0 while a token or certificate file is bad, and older ones are in force.",
		}),
	}
	g.reloaded.Set(1)
	for role := range roleNames {
		g.needsToken = g.needsToken || len(config.Tokens[role]) > 0 || config.TokenFiles[role] != ""
	}
	loaded, err := config.parseSecrets(g.initialFiles)
	if err != nil {
		return nil, err
	}
	if g.needsToken && len(loaded.tokens) == 0 {
		return nil, errors.New("the token files hold no token")
	}
	g.secrets.Store(loaded)
	return g, nil
}

// IsAnonymous reports whether anyone who can connect may do anything.
func (g *Guard) IsAnonymous() bool {
	return !g.needsToken && g.config.ClientCAFile == ""
}

// TLS returns the listeners' configuration, which follows the files, or nil if there is no certificate.
func (g *Guard) TLS() *tls.Config {
	if g.config.CertFile == "" {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return g.secrets.Load().tls, nil
	}}
}

// CheckCall is a gRPC server's tap, which unlike an interceptor runs before the request is decoded.
func (g *Guard) CheckCall(ctx context.Context, call *tap.Info) (context.Context, error) {
	var connection credentials.TLSInfo
	if caller, ok := peer.FromContext(ctx); ok {
		connection, _ = caller.AuthInfo.(credentials.TLSInfo)
	}
	return ctx, g.checkCredentials(call.FullMethodName, call.Header["authorization"], &connection.State)
}

// CheckRequest returns a gRPC status if the request may not use the pattern that it matched.
func (g *Guard) CheckRequest(r *http.Request, pattern string) error {
	if err := g.checkOrigin(r); err != nil {
		return err
	}
	return g.checkCredentials(pattern, r.Header["Authorization"], r.TLS)
}

func (g *Guard) checkCredentials(target string, authorization []string, connection *tls.ConnectionState) error {
	if !NeedsCredentials(target) {
		return nil
	}
	if g.config.ClientCAFile != "" && (connection == nil || len(connection.VerifiedChains) == 0) {
		return g.denyRequest("no_certificate", codes.Unauthenticated, "a client certificate is needed")
	}
	if !g.needsToken {
		return nil
	}
	var scheme, token string
	if len(authorization) == 1 {
		scheme, token, _ = strings.Cut(authorization[0], " ")
	}
	if !strings.EqualFold(scheme, "Bearer") {
		return g.denyRequest("no_token", codes.Unauthenticated, `a token is needed, in the header "Authorization: Bearer TOKEN"`)
	}
	switch roles, grantedRoles := getAllowedRoles(target), g.secrets.Load().getRoles(strings.TrimSpace(token)); {
	case grantedRoles == 0:
		return g.denyRequest("unknown_token", codes.Unauthenticated, "the token is not known")
	case grantedRoles&roles != 0:
		return nil
	case roles == Admin:
		return g.denyRequest("wrong_role", codes.PermissionDenied, "this needs an admin token")
	default:
		return g.denyRequest("wrong_role", codes.PermissionDenied, "this needs a "+roleNames[roles&^Admin]+" or admin token")
	}
}

func (g *Guard) denyRequest(reason string, code codes.Code, message string) error {
	g.denied.WithLabelValues(reason).Inc()
	return status.Error(code, message)
}
