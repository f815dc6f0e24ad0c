// Package client sends metric points to anomalyd and follows its alerts.
//
// A [Sender] batches points in the background, and suits a collector. [Client.Evaluate] is its synchronous
// counterpart. Both keep the order of the points, and resend them while the service is unavailable.
// A resend is safe, because the service ignores a point that it has already evaluated.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

const (
	defaultPort = "7460" // gRPC's own default is 443
	// attemptTimeout is far longer than the largest batch or import takes.
	attemptTimeout = time.Minute
	// defaultRetryTimeout outlasts a rollout or a Redis failover.
	defaultRetryTimeout = 2 * time.Minute
	// The pause between attempts, and between reconnects, grows exponentially within these bounds.
	minRetryDelay, maxRetryDelay = 100 * time.Millisecond, 5 * time.Second
	// minConnectTimeout is gRPC's default, which WithConnectParams would otherwise reset.
	minConnectTimeout = 20 * time.Second
	// A connection with an open call is pinged after keepaliveInterval of silence, and closed after
	// keepaliveTimeout more. The service permits a ping every 5 s.
	keepaliveInterval, keepaliveTimeout = 15 * time.Second, 10 * time.Second
	// maxResponseBytes holds a page of 1,000 series with the longest names.
	maxResponseBytes = 32 << 20
)

// Options configure a Client. The zero value connects without TLS or a token.
type Options struct {
	// TLS, if set, enables TLS. An empty config uses the system's certificate authorities.
	TLS *tls.Config
	// Token is a bearer token. It is sent without TLS too, for use behind a service mesh or a port-forward.
	Token string
	// RetryTimeout is how long a call is retried while the service is unavailable. The default is 2 minutes.
	RetryTimeout time.Duration
	// InitialRetryTimeout replaces RetryTimeout until the first call succeeds, to report a wrong address early.
	InitialRetryTimeout time.Duration
	// DialOptions are applied after the client's own.
	DialOptions []grpc.DialOption
}

// Client is a connection to anomalyd. It is safe for concurrent use. Errors of calls carry a gRPC status.
type Client struct {
	// Service is the complete gRPC API. Its unary calls are retried as Options.RetryTimeout says.
	Service anomalydv1.AnomalyServiceClient

	connection   *grpc.ClientConn
	options      Options
	hasSucceeded atomic.Bool
}

// New returns a client of the service at address: HOST, HOST:PORT or a gRPC target. It connects on first use.
func New(address string, options Options) (*Client, error) {
	if address == "" || strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://") {
		return nil, errors.New("the address must be the host and port of the service's --grpc-listen, not a URL")
	}
	if !strings.Contains(address, ":") || net.ParseIP(address) != nil {
		address = net.JoinHostPort(address, defaultPort)
	}
	options.RetryTimeout = cmp.Or(options.RetryTimeout, defaultRetryTimeout)
	options.InitialRetryTimeout = cmp.Or(options.InitialRetryTimeout, options.RetryTimeout)
	c := &Client{options: options}

	transport := insecure.NewCredentials()
	if options.TLS != nil {
		transport = credentials.NewTLS(options.TLS)
	}
	reconnect := grpcbackoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = minRetryDelay, maxRetryDelay
	dialOptions := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithChainUnaryInterceptor(c.retryCall),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: minConnectTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveInterval, Timeout: keepaliveTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
		grpc.WithDisableServiceConfig(), // its DNS lookup can take seconds to fail
	}
	if token := strings.TrimSpace(options.Token); strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("the token must be one line of ASCII")
	} else if token != "" {
		dialOptions = append(dialOptions, grpc.WithPerRPCCredentials(bearerToken(token)))
	}
	var err error
	if c.connection, err = grpc.NewClient(address, append(dialOptions, options.DialOptions...)...); err != nil {
		return nil, fmt.Errorf("address %q: %w", address, err)
	}
	c.Service = anomalydv1.NewAnomalyServiceClient(c.connection)
	return c, nil
}

// Close closes the connection. Close each Sender first, or its queued points are lost.
func (c *Client) Close() error {
	return c.connection.Close()
}

type bearerToken string

func (b bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearerToken) RequireTransportSecurity() bool { return false }

func newBackoff() *backoff.ExponentialBackOff {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = minRetryDelay, maxRetryDelay
	return delays
}

// retryCall is the interceptor that repeats a unary call while it fails with UNAVAILABLE.
func (c *Client) retryCall(ctx context.Context, method string, request, response any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	timeout := c.options.InitialRetryTimeout
	if c.hasSucceeded.Load() {
		timeout = c.options.RetryTimeout
	}
	deadline, delays := time.Now().Add(timeout), newBackoff()
	for {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := invoke(attemptCtx, method, request, response, connection, options...)
		cancel()
		if err == nil {
			c.hasSucceeded.Store(true)
		}
		delay := delays.NextBackOff()
		if status.Code(err) != codes.Unavailable || time.Until(deadline) < delay {
			return err
		}
		if err := waitFor(ctx, delay); err != nil {
			return err
		}
	}
}

// waitFor sleeps for delay. If ctx ends first, it returns the gRPC status that a call would.
func waitFor(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}
