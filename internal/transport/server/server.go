// Package server runs the gRPC and HTTP listeners, and puts every request through access control and the limits.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"

	"github.com/anomalyd/anomalyd/internal/transport/auth"
	"github.com/anomalyd/anomalyd/internal/transport/memlimit"
)

const (
	// MaxMessageBytes bounds a request, after decompression.
	MaxMessageBytes = memlimit.MaxMessageBytes
	// shutdownGrace is longer than a batch takes to queue and to fail on a stalled store.
	shutdownGrace = 10 * time.Second
	// handshakeTimeout bounds a handshake, or a request's headers.
	handshakeTimeout = 10 * time.Second
)

// Config is where and how to listen.
type Config struct {
	GRPCAddress, HTTPAddress string
	Guard                    *auth.Guard
	// AllowAnonymous permits an address beyond loopback although the Guard asks for no credentials.
	AllowAnonymous   bool
	MaxConnectionAge time.Duration
	// Memory is how many bytes the pod may use.
	Memory int64
	// Ping reports whether the store answers.
	Ping     func(context.Context) error
	Registry *prometheus.Registry
}

// Server is both listeners. Add services and routes before Run. They are for
// administrators alone until auth/policy.go says otherwise.
type Server struct {
	GRPC grpc.ServiceRegistrar
	HTTP *http.ServeMux

	config                   Config
	grpcAddress, httpAddress *net.TCPAddr
	limiter                  *memlimit.Limiter
	// native listens. transcoded has the same services, for the JSON calls, which the HTTP side has already limited.
	native, transcoded *grpc.Server

	// listening is closed once url is set.
	listening chan struct{}
	url       string

	health   *health.Server
	ready    atomic.Bool
	draining context.Context
	drain    context.CancelFunc
	panics   prometheus.Counter
}

// New returns a server with health, reflection, probes and metrics.
func New(config Config) (s *Server, err error) {
	s = &Server{
		config: config, limiter: memlimit.New(config.Memory, config.Registry), health: health.NewServer(), listening: make(chan struct{}),
		panics: promauto.With(config.Registry).NewCounter(prometheus.CounterOpts{
			Name: "anomalyd_panics_total", Help: "Requests that a fault in anomalyd ended. The log has the stack.",
		}),
	}
	if s.grpcAddress, err = config.resolveAddress(config.GRPCAddress); err != nil {
		return nil, fmt.Errorf("--grpc-listen: %w", err)
	}
	if s.httpAddress, err = config.resolveAddress(config.HTTPAddress); err != nil {
		return nil, fmt.Errorf("--http-listen: %w", err)
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.setUpGRPC()
	return s, s.setUpHTTP()
}

func (c *Config) resolveAddress(address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && !resolved.IP.IsLoopback() && c.Guard.IsAnonymous() && !c.AllowAnonymous {
		return nil, fmt.Errorf("%q reaches beyond loopback, and anyone there could read and change everything: "+
			"set tokens (--write-token, --read-token, --admin-token) or --tls-client-ca, or else --allow-anonymous", address)
	}
	return resolved, err
}

// Run serves until ctx ends, and then finishes the requests in flight.
func (s *Server) Run(ctx context.Context) error {
	grpcListener, err := net.Listen("tcp", s.grpcAddress.String())
	if err != nil {
		return fmt.Errorf("--grpc-listen: %w", err)
	}
	httpListener, err := net.Listen("tcp", s.httpAddress.String())
	if err != nil {
		return errors.Join(fmt.Errorf("--http-listen: %w", err), grpcListener.Close())
	}
	scheme, httpServer := "http://", s.newHTTPServer()
	httpListener = s.limiter.HTTPListener(httpListener)
	if tlsConfig := s.config.Guard.TLS(); tlsConfig != nil {
		scheme, httpListener = "https://", tls.NewListener(httpListener, tlsConfig)
	}
	s.setReady(false)
	bound := httpListener.Addr().(*net.TCPAddr)
	slog.Info("serving", "grpc", grpcListener.Addr().String(), "http", scheme+bound.String())
	if s.url = scheme + bound.String(); bound.IP.IsUnspecified() {
		s.url = fmt.Sprintf("%slocalhost:%d", scheme, bound.Port)
	}
	close(s.listening)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return ignoreError(grpc.ErrServerStopped, s.native.Serve(s.limiter.GRPCListener(grpcListener)))
	})
	group.Go(func() error { return ignoreError(http.ErrServerClosed, httpServer.Serve(httpListener)) })
	group.Go(func() error {
		s.followStore(ctx)
		return s.shutDown(httpServer)
	})
	return group.Wait()
}

// URL waits until Run listens, and returns where a browser on this machine finds the service.
func (s *Server) URL(ctx context.Context) (string, error) {
	select {
	case <-s.listening:
		return s.url, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func ignoreError(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func (s *Server) shutDown(httpServer *http.Server) error {
	s.setReady(false)
	graceCtx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	context.AfterFunc(graceCtx, s.native.Stop)
	var stopping errgroup.Group
	stopping.Go(func() error {
		s.native.GracefulStop()
		return nil
	})
	s.drain()
	return errors.Join(ignoreError(context.DeadlineExceeded, httpServer.Shutdown(graceCtx)), httpServer.Close(), stopping.Wait())
}
