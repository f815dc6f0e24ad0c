package server

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/anomalyd/anomalyd/gen/openapi"
	"github.com/anomalyd/anomalyd/internal/transport/auth"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/transport/memlimit"
)

const (
	// readTimeout passes the largest message at 5 Mbit/s. writeTimeout counts from the same moment.
	readTimeout, writeTimeout = time.Minute, 2 * time.Minute
	// idleTimeout outlasts the usual scrape intervals.
	idleTimeout = 150 * time.Second
	// maxScrapes allows for a few Prometheus servers and a person.
	maxScrapes = 8
)

const (
	metricsRoute   = "GET /metrics"
	livenessRoute  = "GET /healthz"
	readinessRoute = "GET /readyz"
	openAPIRoute   = "GET /openapi.yaml"
)

func (s *Server) setUpHTTP() error {
	api, err := grpcapi.JSONHandler(s.transcoded, MaxMessageBytes)
	if err != nil {
		return err
	}
	s.HTTP = http.NewServeMux()
	s.HTTP.Handle(auth.JSONRoutes, api)
	s.HTTP.Handle(metricsRoute, promhttp.HandlerFor(s.config.Registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	s.HTTP.HandleFunc(openAPIRoute, serveOpenAPI)
	s.HTTP.HandleFunc(livenessRoute, serveLiveness)
	s.HTTP.HandleFunc(readinessRoute, s.serveReadiness)
	return nil
}

// HandleJSON adds a route whose handler either answers, or returns a gRPC status for the server to give.
func (s *Server) HandleJSON(route string, handle func(http.ResponseWriter, *http.Request) error) {
	s.HTTP.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			writeError(w, r, err)
		}
	})
}

func (s *Server) newHTTPServer() *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := s.serveHTTP(w, r); err != nil {
				writeError(w, r, err)
			}
		}),
		ReadHeaderTimeout: handshakeTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: memlimit.MaxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // failed handshakes, mostly
	}
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) (err error) {
	_, route := s.HTTP.Handler(r)
	defer s.recoverPanic(route, &err)
	auth.SetBrowserHeaders(w.Header())
	if memlimit.ConnectionAge(r) > s.config.MaxConnectionAge {
		w.Header().Set("Connection", "close")
	}
	if err := s.config.Guard.CheckRequest(r, route); err != nil {
		return err
	}
	if !auth.NeedsCredentials(route) || route == metricsRoute {
		// These take no body, and must answer under overload.
		s.HTTP.ServeHTTP(w, r)
		return nil
	}
	// OTLP and remote write refuse an encoding themselves, and count the request.
	if encoding := r.Header.Get("Content-Encoding"); isJSONAPI(route) && !memlimit.IsSupportedEncoding(encoding) {
		w.Header().Set("Accept-Encoding", "gzip, zstd")
		return status.Errorf(codes.Unimplemented, "Content-Encoding is %.40q: use gzip, zstd or none", encoding)
	}
	return s.limiter.Serve(w, r, getBodyFormat(r, route), s.HTTP)
}

func isJSONAPI(route string) bool {
	return route == auth.JSONRoutes || route == grpcapi.EvaluateRoute
}

func getBodyFormat(r *http.Request, route string) memlimit.Format {
	switch {
	case strings.HasSuffix(route, "/api/v1/write"):
		return memlimit.SnappyProtobuf
	case isJSONAPI(route) || strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "json"):
		return memlimit.JSON
	default:
		return memlimit.Protobuf
	}
}

// writeError answers in JSON, or in protobuf where OTLP requires it.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	grpcapi.WriteHTTPError(w, err, r.URL.Path == "/v1/metrics" && getBodyFormat(r, "") == memlimit.Protobuf)
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, openapi.Document)
}
