package seriesstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"

	"github.com/anomalyd/anomalyd/internal/series"
)

// searchBudget is how many series one page may scan before it comes back short.
// A key counts as keyCost of them.
const searchBudget, keyCost = 50_000, 4

// ErrPageToken is returned for a page token that no listing gave.
var ErrPageToken = errors.New("page_token is not one that this call returned")

// cursor is where a listing resumes. The index is read in ranges of shards, each sorted by name.
type cursor struct {
	Shard    int        `json:"Shard"`
	Shards   int        `json:"Shards"`
	Resource string     `json:"Resource"` // the last one visited
	Part     partNumber `json:"Part"`     // of Resource
	Metric   string     `json:"Metric"`   // with Labels, the last series visited in Part, if any
	Labels   []byte     `json:"Labels"`
}

func (p *cursor) encodeToken() string {
	text, _ := json.Marshal(p) // fails only for invalid UTF-8, which series.Key.Check refuses
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(token string) (p cursor, err error) {
	if token == "" {
		return p, nil
	}
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &p) != nil ||
		p.Shard < 0 || p.Shard >= indexShards || p.Shards < 0 || p.Shards > indexShards-p.Shard {
		return p, ErrPageToken
	}
	return p, nil
}

// listShardRange returns the sorted resources in the cursor's range of shards whose entries pass, from its own resource on.
func (r *Records) listShardRange(ctx context.Context, position *cursor, isMatch func(resource, words []byte) bool) (names []string, err error) {
	if position.Shards == 0 {
		if position.Shards, err = r.getShardsPerRange(ctx); err != nil {
			return nil, err
		}
	}
	err = r.readIndex(ctx, position.Shard, min(position.Shards, indexShards-position.Shard), func(_ int, d *digest) {
		for resource, words := range d.iterateEntries() {
			if string(resource) >= position.Resource && isMatch(resource, words) {
				names = append(names, string(resource))
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// getShardsPerRange returns how many shards a listing reads and sorts at once. It divides indexShards.
func (r *Records) getShardsPerRange(ctx context.Context) (int, error) {
	const resourcesPerRange, seriesPerRange = 20_000, 1_000_000 // some tens of milliseconds
	counts, err := r.ReadSweepCounts(ctx)
	rangeCount := 1
	for rangeCount < indexShards && (counts.Resources > rangeCount*resourcesPerRange || counts.Series > rangeCount*seriesPerRange) {
		rangeCount *= 2
	}
	return indexShards / rangeCount, err
}

// advanceRange moves to the start of the next range, and reports whether there is one.
func (p *cursor) advanceRange() bool {
	*p = cursor{Shard: p.Shard + p.Shards, Shards: p.Shards}
	return p.Shard < indexShards
}

// ListResources returns a page of the resources whose names contain the text, and the next page's token.
func (r *Records) ListResources(ctx context.Context, contains, token string, size int) (page []string, next string, err error) {
	position, err := parseCursor(token)
	pattern := bytes.ToLower([]byte(contains))
	isMatch := func(resource, _ []byte) bool {
		return len(pattern) == 0 || bytes.Contains(bytes.ToLower(resource), pattern)
	}
	for more := err == nil; more; more = position.advanceRange() {
		names, err := r.listShardRange(ctx, &position, isMatch)
		if err != nil {
			return nil, "", err
		}
		for _, name := range names {
			if name == position.Resource {
				continue
			}
			if len(page) == size {
				return page, position.encodeToken(), nil
			}
			page, position.Resource = append(page, name), name
		}
	}
	return page, "", err
}

// Filter picks series.
type Filter struct {
	// Resource is "" for all.
	Resource string
	// Query is words that a series' key must all contain, in any letter case.
	Query string
	// Record, if set, gets a sound record with no cold part.
	Record func(*Record) bool
}

// ListKeys returns a page of the series that pass, and the next page's token. It may include series that have just expired.
func (r *Records) ListKeys(ctx context.Context, filter Filter, token string, size int) (page []series.Key, next string, err error) {
	position, err := parseCursor(token)
	if err != nil {
		return nil, "", err
	}
	scannedCount, pattern, withHot, record := 0, parseQuery(filter.Query), filter.Record != nil, new(Record)
	visit := func(found *contents) error {
		if found.partID != (partID{position.Resource, position.Part}) {
			position.Resource, position.Part, position.Metric, position.Labels = found.resource, found.number, "", nil
		}
		if scannedCount >= searchBudget {
			next = position.encodeToken()
			return errStop
		}
		scannedCount += keyCost + len(found.keys)
		if withHot {
			found.filterKeys(record, filter.Record)
		}
		last := series.Key{Metric: position.Metric, Labels: series.Labels(position.Labels)}
		keys := slices.DeleteFunc(found.keys, func(key series.Key) bool { return compareByName(key, last) <= 0 || !pattern.matches(key) })
		slices.SortFunc(keys, compareByName)
		for _, key := range keys {
			if len(page) == size {
				next = position.encodeToken()
				return errStop
			}
			page, position.Metric, position.Labels = append(page, key), key.Metric, []byte(key.Labels)
		}
		return nil
	}
	if filter.Resource != "" {
		err = r.walk(ctx, []string{filter.Resource}, position.Part, withHot, visit)
		return page, next, err
	}
	for more := true; more && err == nil && next == ""; more = position.advanceRange() {
		var names []string
		if names, err = r.listShardRange(ctx, &position, func(_, words []byte) bool { return pattern.mayMatch(words) }); len(names) > 0 {
			from := home
			if names[0] == position.Resource {
				from = position.Part
			}
			err = r.walk(ctx, names, from, withHot, visit)
		}
	}
	return page, next, err
}

// filterKeys leaves the keys of the series whose hot parts pass. It decodes them into record.
func (c *contents) filterKeys(record *Record, isMatch func(*Record) bool) {
	passed := map[string]bool{}
	for _, hot := range c.hot {
		if record.decodeHot(hot.Value, 0); record.Condition == Valid && isMatch(record) {
			passed[hot.Name] = true
		}
	}
	var name hotName
	c.keys = slices.DeleteFunc(c.keys, func(key series.Key) bool { return len(passed) == 0 || !passed[name.set(key.ID())] })
}

func compareByName(a, b series.Key) int {
	return cmp.Or(strings.Compare(a.Metric, b.Metric), cmp.Compare(a.Labels, b.Labels))
}

// FindKey returns the key of the resource's series with this ID, and whether there is one.
func (r *Records) FindKey(ctx context.Context, resource string, id series.ID) (key series.Key, exists bool, err error) {
	err = r.scanParts(ctx, []partID{{resource, home}, {resource, getSpillPart(id)}}, false, func(found *contents) error {
		if i := slices.IndexFunc(found.keys, func(key series.Key) bool { return key.ID() == id }); i >= 0 {
			key, exists = found.keys[i], true
		}
		return nil
	})
	return key, exists, err
}
