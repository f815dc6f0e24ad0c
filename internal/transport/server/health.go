package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// The store is probed more often while it is down, so that a pod becomes ready quickly.
const readyPollInterval, unreadyPollInterval = time.Second, 200 * time.Millisecond

// followStore makes readiness follow the store until ctx ends. It logs each change once.
func (s *Server) followStore(ctx context.Context) {
	var downSince time.Time
	for {
		err := s.config.Ping(ctx)
		if ctx.Err() != nil {
			return
		}
		switch {
		case err != nil && downSince.IsZero():
			downSince = time.Now()
			slog.Error("the store does not answer, or refuses writes: not ready, and senders are told to try again", "error", err)
		case err == nil && !downSince.IsZero():
			slog.Info("the store answers: ready", "after", time.Since(downSince).Round(time.Millisecond).String())
			downSince = time.Time{}
		}
		delay := readyPollInterval
		if s.setReady(err == nil); err != nil {
			delay = unreadyPollInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func (s *Server) setReady(ready bool) {
	s.ready.Store(ready)
	serving := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if ready {
		serving = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", serving)
	for name := range s.native.GetServiceInfo() {
		s.health.SetServingStatus(name, serving)
	}
}

// knownServices keeps the health server from remembering, for ever, each name that anyone has asked to watch.
type knownServices struct{ *health.Server }

func (k knownServices) Watch(request *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	if _, err := k.Check(stream.Context(), request); err != nil {
		request.Service = "unknown"
	}
	return k.Server.Watch(request, stream)
}

func serveLiveness(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "ok")
}

// serveReadiness is open to anyone, so it leaves the cause, which names the store's address, to the log.
func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if !s.ready.Load() {
		http.Error(w, "the store does not answer, or refuses writes; the log says why", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
