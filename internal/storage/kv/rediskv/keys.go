package rediskv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// maxScanPasses bounds how often Keys starts again because the cluster's topology changed.
const maxScanPasses = 3

// ErrResharding means that no scan of a cluster was free of slot migrations, so keys may have been missed.
var ErrResharding = errors.New("the cluster is migrating slots, so a scan may miss keys: retry when resharding has finished")

// Keys implements kv.Store. SCAN misses a key that migrates to a master that was already scanned,
// so a pass counts only if no slot moved during it.
func (s *Store) Keys(ctx context.Context, visit func(key string, ttl time.Duration) error) error {
	masters, topology, err := s.readTopology(ctx)
	for pass := 0; err == nil && pass < maxScanPasses; pass++ {
		for _, master := range masters {
			if err := s.scanMaster(ctx, master, visit); err != nil {
				return err
			}
		}
		previous := topology
		// CLUSTER NODES shows a migrating or importing slot in brackets.
		if masters, topology, err = s.readTopology(ctx); err == nil && topology == previous && !strings.Contains(topology, "[") {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return kv.WrapUnavailable("Redis key scan", ErrResharding)
}

// readTopology returns the masters, and each one's own account of its ID, configuration epoch and slots.
func (s *Store) readTopology(ctx context.Context) (masters []*redis.Client, topology string, err error) {
	if masters, err = s.listMasters(ctx); err != nil {
		return nil, "", err
	}
	err = s.call(ctx, "topology", func(ctx context.Context, client redis.UniversalClient) error {
		if _, isCluster := client.(*redis.ClusterClient); !isCluster {
			return nil
		}
		for _, master := range masters {
			nodes, err := master.ClusterNodes(ctx).Result()
			if err != nil {
				return err
			}
			for line := range strings.Lines(nodes) {
				// id, address, flags, master, ping time, pong time, epoch, link state, slots
				if columns := strings.Fields(line); len(columns) >= 8 && strings.Contains(columns[2], "myself") {
					topology += fmt.Sprintln(columns[0], columns[2], columns[6], strings.Join(columns[8:], " "))
				}
			}
		}
		return nil
	})
	return masters, topology, err
}

func (s *Store) scanMaster(ctx context.Context, master *redis.Client, visit func(key string, ttl time.Duration) error) error {
	// A cursor is valid on one server only, so a failover must end the scan with an error.
	connection := master.Conn()
	defer connection.Close()
	pattern := formatPrefixPattern(s.prefix)
	for cursor, hasMore := uint64(0), true; hasMore; hasMore = cursor != 0 {
		var keys []string
		var ttls []*redis.IntCmd
		err := s.call(ctx, "key scan", func(ctx context.Context, client redis.UniversalClient) (err error) {
			if keys, cursor, err = connection.Scan(ctx, cursor, pattern, scanStride).Result(); err != nil {
				return err
			}
			for _, key := range keys {
				ttls = append(ttls, redis.NewIntCmd(ctx, "pttl", key))
			}
			return runPipeline(ctx, client, ttls)
		})
		for i := 0; err == nil && i < len(keys); i++ {
			// PTTL is -1 for a key that does not expire, and -2 for a missing one.
			if key, ms := keys[i][len(s.prefix):], ttls[i].Val(); (ms > 0 || ms == -1) && !strings.HasPrefix(key, probePrefix) {
				err = visit(key, time.Duration(max(ms, 0))*time.Millisecond)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// GetIdleTimes implements kv.Store.
func (s *Store) GetIdleTimes(ctx context.Context, keys []string) ([]time.Duration, error) {
	idleTimes := make([]time.Duration, len(keys))
	return idleTimes, s.call(ctx, "idle times", func(ctx context.Context, client redis.UniversalClient) error {
		commands := make([]*redis.IntCmd, len(keys))
		for i, key := range keys {
			commands[i] = redis.NewIntCmd(ctx, "object", "idletime", s.prefix+key)
			commands[i].SetFirstKeyPos(2)
		}
		_ = runPipeline(ctx, client, commands) // each command has its own error
		for i, command := range commands {
			var refusal redis.Error
			switch seconds, err := command.Result(); {
			case err == nil:
				idleTimes[i] = time.Duration(seconds) * time.Second
			case errors.Is(err, redis.Nil):
				idleTimes[i] = kv.MissingKey
			case errors.As(err, &refusal): // an LFU policy, an ACL or a proxy
				return errors.Join(errors.ErrUnsupported, err)
			default:
				return err
			}
		}
		return nil
	})
}
