package rediskv

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// bufferBytes lets a usual batch pass in a few system calls.
	bufferBytes = 128 << 10
	// topologyRefreshInterval is how soon a pod sees a promoted replica when the failed master only times out.
	topologyRefreshInterval = time.Second
)

// TLSFiles are the PEM files for a rediss:// URL. Each is optional.
type TLSFiles struct {
	// CA replaces the system's root certificates.
	CA string
	// Certificate and Key are the client certificate. They are read for each connection, so they can be rotated.
	Certificate, Key string
}

// options is a parsed URL.
type options struct {
	*redis.Options
	// addresses are the URL's host and its addr parameters: cluster nodes, or sentinels.
	addresses                                      []string
	masterName, sentinelUsername, sentinelPassword string
}

func parseURL(address string) (*options, error) {
	// Parse errors quote their input, which may be the password.
	parsed, err := url.Parse(address)
	var query url.Values
	if err == nil {
		query, err = url.ParseQuery(parsed.RawQuery)
	}
	if err != nil || parsed.Fragment != "" || parsed.User == nil && strings.Contains(address, "@") && parsed.Scheme != "unix" {
		return nil, errors.New("the Redis URL is malformed: write redis://:PASSWORD@HOST:PORT, with punctuation in the password percent-encoded")
	}
	if parsed.Scheme != "redis" && parsed.Scheme != "rediss" && parsed.Scheme != "unix" {
		return nil, errors.New("the Redis URL must begin with redis://, or rediss:// for TLS")
	}
	o := &options{addresses: query["addr"]}
	query.Del("addr")
	for name, value := range map[string]*string{"master_name": &o.masterName, "sentinel_username": &o.sentinelUsername, "sentinel_password": &o.sentinelPassword} {
		*value = query.Get(name)
		query.Del(name)
	}
	parsed.RawQuery = query.Encode()
	if o.Options, err = redis.ParseURL(parsed.String()); err != nil {
		return nil, fmt.Errorf("the Redis URL is malformed: %w", err)
	}
	for _, address := range o.addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("the Redis URL's addr parameter must be HOST:PORT: %w", err)
		}
	}
	if len(o.addresses) > 0 || o.masterName != "" {
		if o.TLSConfig != nil {
			o.TLSConfig.ServerName = "" // each server is verified against the name that is dialed
		}
	}
	o.addresses = append([]string{o.Addr}, o.addresses...)
	o.Protocol = 2
	o.ContextTimeoutEnabled, o.DisableIdentity = true, true
	o.DialerRetries = 1
	o.ReadBufferSize, o.WriteBufferSize = bufferBytes, bufferBytes
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return o, nil
}

func (o *options) loadTLSFiles(files TLSFiles) error {
	if files == (TLSFiles{}) {
		return nil
	}
	if o.TLSConfig == nil {
		return errors.New("the Redis TLS files need a rediss:// URL")
	}
	if files.CA != "" {
		content, err := os.ReadFile(files.CA)
		if err != nil {
			return fmt.Errorf("read the Redis CA file: %w", err)
		}
		if o.TLSConfig.RootCAs = x509.NewCertPool(); !o.TLSConfig.RootCAs.AppendCertsFromPEM(content) {
			return fmt.Errorf("the Redis CA file %s has no PEM certificate", files.CA)
		}
	}
	if files.Certificate == "" && files.Key == "" {
		return nil
	}
	o.TLSConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(files.Certificate, files.Key)
		if err != nil {
			return nil, fmt.Errorf("load the Redis client certificate %q and key %q: %w", files.Certificate, files.Key, err)
		}
		return &certificate, nil
	}
	_, err := o.TLSConfig.GetClientCertificate(nil)
	return err
}

func (o *options) newServerClient(address string) *redis.Client {
	server := *o.Options
	server.Addr = address
	return redis.NewClient(&server)
}

func (o *options) newSentinelClient() *redis.Client {
	return redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: o.masterName, SentinelAddrs: o.addresses,
		SentinelUsername: o.sentinelUsername, SentinelPassword: o.sentinelPassword,
		Username: o.Username, Password: o.Password, DB: o.DB, TLSConfig: o.TLSConfig,
		Protocol: o.Protocol, PoolSize: o.PoolSize, DisableIdentity: true, ContextTimeoutEnabled: true,
		DialTimeout: topologyRefreshInterval, DialerRetries: o.DialerRetries,
		ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes,
	})
}

func (o *options) newClusterClient() *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:    o.addresses,
		Username: o.Username, Password: o.Password, TLSConfig: o.TLSConfig,
		Protocol: o.Protocol, PoolSize: o.PoolSize, DisableIdentity: true, ContextTimeoutEnabled: true,
		DialTimeout: topologyRefreshInterval, DialerRetries: o.DialerRetries,
		ReadBufferSize: bufferBytes, WriteBufferSize: bufferBytes,
		MaintNotificationsConfig:   o.MaintNotificationsConfig,
		ClusterStateReloadInterval: topologyRefreshInterval,
	})
}
