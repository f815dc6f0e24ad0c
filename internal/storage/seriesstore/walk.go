package seriesstore

import (
	"context"
	"errors"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// walkFields is about how many fields a walk brings in one round trip: a few megabytes.
const walkFields = 8000

// errStop ends a walk early, and is not returned by it.
var errStop = errors.New("stop")

// contents is what a walk finds in one key.
type contents struct {
	partID
	keys   []series.Key
	fields []kv.Field // the names of all fields
	hot    []kv.Field // if asked for; in another order than keys
}

// mapKeysByHotName returns the keys by the names of their hot fields.
func (c *contents) mapKeysByHotName() map[string]series.Key {
	keys := make(map[string]series.Key, len(c.keys))
	for _, key := range c.keys {
		keys[formatHotName(key.ID())] = key
	}
	return keys
}

type visitor func(*contents) error

// walk visits the keys of the resources in order, each resource's home first.
// Of the first resource, it leaves out the parts before from.
func (r *Records) walk(ctx context.Context, resources []string, from partNumber, withHot bool, visit visitor) error {
	const stride = 256 // resources whose sizes are asked at once
	for len(resources) > 0 {
		n := min(stride, len(resources))
		parts, err := r.listParts(ctx, resources[:n], from)
		if err == nil {
			err = r.scanParts(ctx, parts, withHot, visit)
		}
		if err != nil {
			return ignoreStop(err)
		}
		resources, from = resources[n:], home
	}
	return nil
}

func ignoreStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

func (r *Records) listParts(ctx context.Context, resources []string, from partNumber) ([]partID, error) {
	reads := make([]kv.Read, len(resources))
	for i, resource := range resources {
		reads[i] = kv.Read{Key: formatPartKey(resource, home), Fields: []string{kv.SealField}}
	}
	if err := r.store.Read(ctx, reads); err != nil {
		return nil, err
	}
	var parts []partID
	for i, resource := range resources {
		sealed := len(reads[i].Values[0]) > 0
		for number := from; number == home || sealed && number <= spillKeys; number++ {
			parts = append(parts, partID{resource, number})
		}
		from = home
	}
	return parts, nil
}

func (r *Records) scanParts(ctx context.Context, parts []partID, withHot bool, visit visitor) error {
	keys := make([]string, len(parts))
	for i, part := range parts {
		keys[i] = formatPartKey(part.resource, part.number)
	}
	kinds := []kv.Scan{{NamesOnly: true}}
	if withHot {
		kinds = append(kinds, kv.Scan{Prefix: hotPrefix})
	}
	return scanInChunks(ctx, r.store, keys, kinds, func(k int, scans []kv.Scan) error {
		found := contents{partID: parts[k], fields: scans[0].Fields}
		for _, field := range scans[0].Fields {
			if key, ok := parseColdName(found.resource, field.Name); ok {
				found.keys = append(found.keys, key)
			}
		}
		if withHot {
			found.hot = scans[1].Fields
		}
		return visit(&found)
	})
}

// scanInChunks makes each kind of scan of each key, in round trips of about walkFields, and visits the keys in order.
func scanInChunks(ctx context.Context, s kv.Store, keys []string, kinds []kv.Scan, visit func(k int, scans []kv.Scan) error) error {
	counts, err := s.Count(ctx, keys)
	for k := 0; err == nil && k < len(keys); {
		var scans []kv.Scan
		for next, fields := k, 0; next < len(keys) && fields < walkFields; next++ {
			for _, scan := range kinds {
				scan.Key = keys[next]
				scans = append(scans, scan)
			}
			fields += counts[next]
		}
		for err = s.Scan(ctx, scans); err == nil && len(scans) > 0; k++ {
			err, scans = visit(k, scans[:len(kinds)]), scans[len(kinds):]
		}
	}
	return err
}
