package rediskv

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// CheckSettings describes each setting of a Redis master that puts state at risk, with the servers that have it.
func (s *Store) CheckSettings(ctx context.Context) (map[string][]string, error) {
	risks := map[string][]string{}
	masters, err := s.listMasters(ctx)
	for _, master := range masters {
		err = errors.Join(err, s.call(ctx, "settings", func(ctx context.Context, _ redis.UniversalClient) error {
			var found []string
			switch info, err := master.InfoMap(ctx).Result(); {
			case redis.HasErrorPrefix(err, "NOPERM"), redis.HasErrorPrefix(err, "unknown command"):
				found = []string{"INFO is not permitted: memory and persistence settings are not checked, and evictions are not reported"}
			case err != nil:
				return err
			default:
				// Hosted services often refuse CONFIG. They are assumed to take hasSnapshots.
				save, isKnown := master.ConfigGet(ctx, "save").Val()["save"]
				found = listRisks(info, save != "" || !isKnown)
			}
			for _, risk := range found {
				risks[risk] = append(risks[risk], s.getServerName(master))
			}
			return nil
		}))
	}
	return risks, err
}

func listRisks(info map[string]map[string]string, hasSnapshots bool) (risks []string) {
	switch policy := info["Memory"]["maxmemory_policy"]; {
	case info["Memory"]["maxmemory"] == "0":
		risks = append(risks, "maxmemory is not set: Redis can grow until it is killed")
	case policy == "noeviction":
		risks = append(risks, "maxmemory-policy is noeviction: once Redis is full, no point is taken; use volatile-lru")
	case !strings.HasSuffix(policy, "-lru"):
		risks = append(risks, "maxmemory-policy is "+policy+": once Redis is full, it evicts live state and alerts before dead series; use volatile-lru")
	}
	if !hasSnapshots && info["Persistence"]["aof_enabled"] == "0" {
		risks = append(risks, "neither save nor appendonly is set: a restart of Redis forgets all that was learned")
	}
	return risks
}

// GetMemoryUsage returns the bytes that a key takes, as Redis counts them, or 0 if it is gone.
func (s *Store) GetMemoryUsage(ctx context.Context, key string) (bytes int64, err error) {
	err = s.call(ctx, "memory usage", func(ctx context.Context, client redis.UniversalClient) error {
		const everyField = 0
		if bytes, err = client.MemoryUsage(ctx, s.prefix+key, everyField).Result(); errors.Is(err, redis.Nil) {
			return nil
		}
		return err
	})
	return bytes, err
}
