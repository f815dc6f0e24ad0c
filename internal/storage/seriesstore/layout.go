// Package seriesstore keeps the records of series in a store: where each lives, its bytes, and the
// read, change and conditional write that lets any pod take any point. docs/storage.md has the layout.
package seriesstore

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// A resource's first series live in its home key. Once that is full the store seals it, and later
// series go to the spill key that their ID picks. So a usual resource is one key, and no key grows
// large enough to stall Redis when it migrates.
const (
	homeSeries = 1024
	spillKeys  = 32
)

// partNumber is 0 for a resource's home key, and from 1 for its spill keys.
type partNumber uint8

const home partNumber = 0

const (
	homePrefix  = "series:"
	spillPrefix = "spill:"
	indexPrefix = "index:"
)

// Redis Cluster would put all keys with the same text in braces, such as GET /users/{id}, in one slot.
var keyEscaper = strings.NewReplacer("%", "%25", "{", "%7B")

func formatPartKey(resource string, number partNumber) string {
	if number == home {
		return homePrefix + keyEscaper.Replace(resource)
	}
	return spillPrefix + strconv.Itoa(int(number)) + ":" + keyEscaper.Replace(resource)
}

// parsePartKey reverses formatPartKey, and reports whether the key is one that holds series.
func parsePartKey(key string) (partID, bool) {
	escaped, isHome := strings.CutPrefix(key, homePrefix)
	var number int
	if !isHome {
		rest, isSpill := strings.CutPrefix(key, spillPrefix)
		digits, after, _ := strings.Cut(rest, ":")
		if number, _ = strconv.Atoi(digits); !isSpill || number < 1 || number > spillKeys {
			return partID{}, false
		}
		escaped = after
	}
	resource, err := url.PathUnescape(escaped)
	return partID{resource, partNumber(number)}, err == nil
}

func holdsSeries(key string) bool {
	_, holds := parsePartKey(key)
	return holds
}

func getSpillPart(id series.ID) partNumber {
	return partNumber(1 + id%spillKeys)
}

// A series is two fields of one key, so eviction and resharding never separate them.
const (
	// The hot field is named after the series' ID. It is read and written for every point, and its token guards both.
	hotPrefix = "h"
	// The cold field is named after the metric and labels, and is accessed about every 2 hours.
	coldPrefix = "c"

	fieldsPerSeries = 2
	idTextBytes     = 11
)

// hotName is room for a hot field's name, so that a point needs no allocation for it.
type hotName [len(hotPrefix) + idTextBytes]byte

// set returns the name, which is valid until the next call.
func (n *hotName) set(id series.ID) string {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(id))
	base64.RawURLEncoding.Encode(n[copy(n[:], hotPrefix):], raw[:])
	return unsafe.String(&n[0], len(n))
}

func formatHotName(id series.ID) string {
	return new(hotName).set(id)
}

func formatColdName(key series.Key) string {
	return string(key.AppendName([]byte(coldPrefix)))
}

// parseColdName reverses formatColdName, and reports whether the field is a cold one.
func parseColdName(resource, field string) (series.Key, bool) {
	name, isCold := strings.CutPrefix(field, coldPrefix)
	if !isCold {
		return series.Key{}, false
	}
	key, err := series.ParseName(resource, name)
	return key, err == nil
}

// FormatID gives an ID as the API and the hot fields' names do.
func FormatID(id series.ID) string {
	return formatHotName(id)[len(hotPrefix):]
}

// ParseID reverses FormatID.
func ParseID(text string) (series.ID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != 8 {
		return 0, errors.New("not a series id")
	}
	return series.ID(binary.BigEndian.Uint64(raw)), nil
}

// unlimited disables a cap.
const unlimited = math.MaxInt

// Limits are the lifetime and the caps of series.
type Limits struct {
	// TTL is how long a series is kept after its last point arrived.
	TTL time.Duration
	// MaxSeriesPerResource is exact, unless batches that create series overlap.
	MaxSeriesPerResource int
	// MaxSeries is shared by all pods. It is exceeded by 0.1% for each pod at most.
	MaxSeries int
	// CacheBytes bounds the cache of hot fields. 0 disables it.
	CacheBytes int64
}

// DefaultLimits are the limits that apply without flags, with no cache.
func DefaultLimits() Limits {
	return Limits{TTL: 7 * 24 * time.Hour, MaxSeriesPerResource: 100_000, MaxSeries: 5_000_000}
}

// Records is the series kept in one store. It is safe for concurrent use.
type Records struct {
	store  kv.Store
	limits Limits
	quota  fleetQuota
	cache  *hotCache // nil if disabled
}

// New returns the series in s.
func New(s kv.Store, limits Limits) *Records {
	r := &Records{store: s, limits: limits}
	if limits.CacheBytes > 0 {
		r.cache = &hotCache{maxBytes: limits.CacheBytes}
	}
	return r
}
