// Package rediskv is a kv.Store on Redis 7.0 or later, or Valkey: a single server, a master behind
// Sentinel, or a cluster. A key is a hash, and every command names one key at most.
package rediskv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// callTimeout bounds one call, retries included, so that a stalled Redis fails a batch
// well inside the deadlines of Prometheus (30 s) and the OpenTelemetry Collector (5 s).
const callTimeout = 3 * time.Second

// Store is a kv.Store on Redis. It is also a prometheus.Collector of the servers' health.
type Store struct {
	options *options
	prefix  string

	// seeds has a client for each address of the URL, or the one Sentinel client.
	seeds        []*redis.Client
	connectMutex sync.Mutex
	client       atomic.Pointer[redis.UniversalClient]

	downShards atomic.Pointer[map[string]error] // by address, from the last Ping
	shardCount atomic.Int64
}

// Open returns the store at a URL, with its keys under namespace. It connects on first use, so a pod can start before Redis.
//
//	redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB][?addr=HOST:PORT&master_name=NAME]
func Open(address, namespace string) (*Store, error) {
	return OpenWithTLSFiles(address, namespace, TLSFiles{})
}

// OpenWithTLSFiles is Open with a private CA or a client certificate.
func OpenWithTLSFiles(address, namespace string, files TLSFiles) (*Store, error) {
	options, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	if namespace == "" || strings.ContainsAny(namespace, ":{}") {
		return nil, fmt.Errorf("the Redis namespace %q must not be empty or contain ':', '{' or '}'", namespace)
	}
	if err := options.loadTLSFiles(files); err != nil {
		return nil, err
	}
	s := &Store{options: options, prefix: namespace + ":"}
	s.downShards.Store(new(map[string]error))
	if options.masterName != "" {
		s.seeds = append(s.seeds, options.newSentinelClient())
		return s, nil
	}
	for _, address := range options.addresses {
		s.seeds = append(s.seeds, options.newServerClient(address))
	}
	return s, nil
}

// getClient returns the client for the deployment's mode, which the first seed to answer reports.
func (s *Store) getClient(ctx context.Context) (_ redis.UniversalClient, err error) {
	if client := s.client.Load(); client != nil {
		return *client, nil
	}
	for _, seed := range s.seeds {
		var mode string
		if mode, err = s.queryMode(ctx, seed); err != nil {
			continue
		}
		switch {
		case mode == "sentinel":
			return nil, fmt.Errorf("%s is a Sentinel: add ?master_name=NAME to the Redis URL", seed.Options().Addr)
		case mode != "cluster" && len(s.seeds) > 1:
			return nil, fmt.Errorf("%s is not in a cluster: the Redis URL's addr parameter needs a cluster, or master_name", seed.Options().Addr)
		}
		s.connectMutex.Lock()
		defer s.connectMutex.Unlock()
		if s.client.Load() == nil {
			client := redis.UniversalClient(seed)
			if mode == "cluster" {
				client = s.options.newClusterClient()
			}
			s.client.Store(&client)
		}
		return *s.client.Load(), nil
	}
	return nil, err
}

// queryMode uses HELLO, which unlike INFO needs no ACL permission.
func (s *Store) queryMode(ctx context.Context, seed *redis.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/time.Duration(len(s.seeds)))
	defer cancel()
	reply, err := seed.Do(ctx, "hello", 2).Slice()
	if redis.HasErrorPrefix(err, "unknown command") {
		return "standalone", nil // a proxy in front of the shards
	}
	if err != nil {
		return "", err
	}
	properties := map[string]string{}
	for pair := range slices.Chunk(reply, 2) {
		properties[fmt.Sprint(pair[0])] = fmt.Sprint(pair[len(pair)-1])
	}
	var major int
	if _, err := fmt.Sscanf(properties["version"], "%d.", &major); err == nil && major < 7 {
		return "", fmt.Errorf("the server is Redis %s, and 7.0 or later is required", properties["version"])
	}
	return properties["mode"], nil
}

// call runs one operation under callTimeout, and wraps its failure in kv.ErrUnavailable.
func (s *Store) call(ctx context.Context, operation string, run func(context.Context, redis.UniversalClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := s.getClient(ctx)
	if err == nil {
		err = run(ctx, client)
	}
	return kv.WrapUnavailable("Redis "+operation, err)
}

// runPipeline sends the commands in one round trip to each node, and returns the first error.
func runPipeline[C redis.Cmder](ctx context.Context, client redis.UniversalClient, commands []C) error {
	pipeline := client.Pipeline()
	for _, command := range commands {
		if err := pipeline.Process(ctx, command); err != nil {
			return err
		}
	}
	_, err := pipeline.Exec(ctx)
	return err
}

// listMasters returns the single server, or a cluster's masters in order of address.
func (s *Store) listMasters(ctx context.Context) (masters []*redis.Client, err error) {
	err = s.call(ctx, "topology", func(ctx context.Context, client redis.UniversalClient) error {
		cluster, isCluster := client.(*redis.ClusterClient)
		if !isCluster {
			masters = s.seeds[:1]
			return nil
		}
		var mutex sync.Mutex
		defer func() {
			slices.SortFunc(masters, func(a, b *redis.Client) int { return strings.Compare(a.Options().Addr, b.Options().Addr) })
		}()
		return cluster.ForEachMaster(ctx, func(_ context.Context, master *redis.Client) error {
			mutex.Lock()
			defer mutex.Unlock()
			masters = append(masters, master)
			return nil
		})
	})
	return masters, err
}

// Close implements kv.Store.
func (s *Store) Close() (err error) {
	for _, seed := range s.seeds {
		err = errors.Join(err, seed.Close())
	}
	if client := s.client.Load(); client != nil {
		if cluster, isCluster := (*client).(*redis.ClusterClient); isCluster {
			err = errors.Join(err, cluster.Close())
		}
	}
	return err
}
