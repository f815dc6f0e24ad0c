// Package client adapts the public client to the commands: it reads credentials from files, collects
// pages, and reports errors in terms of flags.
package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/anomalyd/anomalyd/client"
	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/units"
)

// initialRetryTimeout is short, because a service that has never responded is most likely a wrong address.
const initialRetryTimeout = 2 * time.Second

// Options are the service's address and the caller's credentials.
type Options struct {
	Address string
	// TLS is implied by any of the three files.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	Token, TokenFile          string
}

// Client is the service's API. Its unary calls are retried while the service is unavailable.
type Client struct {
	anomalydv1.AnomalyServiceClient
	public  *client.Client
	address string
}

// Dial returns a client, which connects on first use.
func Dial(options Options) (*Client, error) {
	config, err := options.loadTLSConfig()
	if err != nil {
		return nil, err
	}
	if options.Token == "" && options.TokenFile != "" {
		// The service's own file, with one token on each line, is accepted too.
		tokens, err := units.ReadEntries(options.TokenFile, "token")
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		options.Token = tokens[0]
	}
	c := &Client{address: options.Address}
	c.public, err = client.New(options.Address, client.Options{
		TLS: config, Token: options.Token, InitialRetryTimeout: initialRetryTimeout,
		// gRPC runs this interceptor outside the chained one that retries.
		DialOptions: []grpc.DialOption{grpc.WithUnaryInterceptor(c.interceptError)},
	})
	if err != nil {
		return nil, fmt.Errorf("--server or --token: %w", err)
	}
	c.AnomalyServiceClient = c.public.Service
	return c, nil
}

// Close closes the connection.
func (c *Client) Close() error {
	return c.public.Close()
}

// FollowAlerts calls onEvent with each alert that is firing, and then with each that opens or resolves.
func (c *Client) FollowAlerts(ctx context.Context, onEvent func(*client.AlertEvent) error) error {
	for event, err := range c.public.WatchAlerts(ctx) {
		if err != nil {
			return c.formatError(err)
		}
		if err := onEvent(event); err != nil {
			return err
		}
	}
	return nil
}

// loadTLSConfig returns nil if TLS is off.
func (o *Options) loadTLSConfig() (config *tls.Config, err error) {
	if o.TLS || o.CAFile != "" || o.CertFile != "" || o.KeyFile != "" {
		config = &tls.Config{}
	}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", o.CAFile)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (c *Client) interceptError(ctx context.Context, method string, request, response any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, response, connection, options...)
	// On a ready connection the status comes from the service, whose message gives the cause.
	if status.Code(err) == codes.Unavailable && connection.GetState() != connectivity.Ready {
		return fmt.Errorf("%s is unavailable (is anomalyd serve running with that as its --grpc-listen, and do both sides agree on --tls?): %s",
			c.address, status.Convert(err).Message())
	}
	return c.formatError(err)
}

// formatError converts a gRPC status to an error that names the address.
func (c *Client) formatError(err error) error {
	switch s, isStatus := status.FromError(err); {
	case err == nil || !isStatus:
		return err
	case s.Code() == codes.Canceled:
		return context.Canceled
	case s.Code() == codes.Unauthenticated:
		return fmt.Errorf("%s: %s: pass --token-file, or set ANOMALYD_TOKEN", c.address, s.Message())
	default:
		return fmt.Errorf("%s: %s", c.address, s.Message())
	}
}
