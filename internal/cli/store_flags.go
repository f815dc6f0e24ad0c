package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/boltkv"
	"github.com/anomalyd/anomalyd/internal/storage/kv/rediskv"
)

type redisFlags struct {
	RedisURL       string `name:"redis-url" group:"Store" placeholder:"URL" help:"Redis or Valkey, a single server or any node of a cluster: redis://:PASSWORD@HOST:6379, or rediss:// for TLS. For Sentinel, name a sentinel and add ?master_name=NAME."`
	RedisURLFile   string `name:"redis-url-file" group:"Store" placeholder:"FILE" help:"File that holds the Redis URL."`
	RedisNamespace string `group:"Store" default:"anomalyd" placeholder:"NAME" help:"What every Redis key begins with (default: ${default})."`

	RedisTLSCAFile   string `name:"redis-tls-ca-file" group:"Store" placeholder:"FILE" help:"PEM authorities that verify Redis, in place of the system's."`
	RedisTLSCertFile string `name:"redis-tls-cert-file" group:"Store" placeholder:"FILE" help:"PEM client certificate for Redis. It is read for each new connection."`
	RedisTLSKeyFile  string `name:"redis-tls-key-file" group:"Store" placeholder:"FILE" help:"Its PEM key."`
}

// storeFlags say where state is kept.
type storeFlags struct {
	redisFlags
	DataDir string `group:"Store" default:"anomalyd-data" placeholder:"DIR" help:"Directory of the embedded store, used when no Redis is named (default: ${default})."`
}

func (f *redisFlags) usesRedis() bool {
	return f.RedisURL != "" || f.RedisURLFile != ""
}

func (f *redisFlags) openRedis() (*rediskv.Store, error) {
	address := f.RedisURL
	if f.RedisURLFile != "" {
		if address != "" {
			return nil, errors.New("give --redis-url or --redis-url-file, not both")
		}
		text, err := os.ReadFile(f.RedisURLFile)
		if err != nil {
			return nil, fmt.Errorf("--redis-url-file: %w", err)
		}
		address = string(text)
	}
	return rediskv.OpenWithTLSFiles(strings.TrimSpace(address), f.RedisNamespace, rediskv.TLSFiles{CA: f.RedisTLSCAFile, Certificate: f.RedisTLSCertFile, Key: f.RedisTLSKeyFile})
}

func (f *storeFlags) open() (kv.Store, error) {
	if f.usesRedis() {
		return f.openRedis()
	}
	return boltkv.Open(f.DataDir)
}

// openExisting is open for a command that only reads, so that a mistyped directory is no empty store.
func (f *storeFlags) openExisting() (kv.Store, error) {
	if _, err := os.Stat(f.DataDir); err != nil && !f.usesRedis() {
		return nil, fmt.Errorf("name a store with --redis-url or --data-dir: %w", err)
	}
	return f.open()
}

// reportRisks logs the settings of Redis that put state at risk, as soon as it answers.
func reportRisks(ctx context.Context, redis *rediskv.Store) {
	for retry := time.Tick(5 * time.Second); ; {
		if risks, err := redis.CheckSettings(ctx); err == nil {
			for risk, servers := range risks {
				slog.Warn("Redis: "+risk, "servers", servers)
			}
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-retry:
		}
	}
}
