// Package series holds the types that every other package shares: keys, points, rules and verdicts.
package series

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// Limits on a key. Kubernetes names end at 253 bytes, and Mimir allows 30 labels by default.
const (
	MaxNameBytes   = 1024    // a resource or a metric
	MaxLabels      = 128     // labels of one series
	MaxLabelsBytes = 8 << 10 // all label names and values of one series together
)

// Key identifies a series.
type Key struct {
	Resource string
	Metric   string
	Labels   Labels
}

// ID distinguishes the series of one resource. It is stored, so its hash must never change.
type ID uint64

// ID hashes the metric and the labels. Two of a resource's 100,000 series collide with a chance of 3 in 10^10.
func (k Key) ID() ID {
	id := xxhash.Sum64String(k.Metric)
	if k.Labels != "" {
		id = combineHashes(id, xxhash.Sum64String(string(k.Labels)))
	}
	return ID(id)
}

// Hash identifies the series across resources. It seeds whatever is spread across series.
func (k Key) Hash() uint64 {
	return k.ID().CombineWithResource(xxhash.Sum64String(k.Resource))
}

// CombineWithResource is Key.Hash for a caller that already has the resource's xxhash.
func (id ID) CombineWithResource(resourceHash uint64) uint64 {
	return combineHashes(resourceHash, uint64(id))
}

// combineHashes combines two well-spread hashes so that their order matters.
func combineHashes(first, second uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return first*goldenRatio + second
}

// Check returns why the key cannot name a series, or "" if it can.
func (k Key) Check() Reason {
	switch {
	case k.Resource == "":
		return "resource is empty"
	case k.Metric == "":
		return "metric is empty"
	case len(k.Resource) > MaxNameBytes:
		return "resource is longer than 1024 bytes"
	case len(k.Metric) > MaxNameBytes:
		return "metric is longer than 1024 bytes"
	case !utf8.ValidString(k.Resource) || !utf8.ValidString(k.Metric):
		return "resource or metric is not valid UTF-8"
	}
	return k.Labels.check()
}

// Clone returns a key that shares no memory with k, for keeping one that was decoded in place.
func (k Key) Clone() Key {
	return Key{strings.Clone(k.Resource), strings.Clone(k.Metric), Labels(strings.Clone(string(k.Labels)))}
}

// String formats the key: web-1 cpu{mode="idle"}.
func (k Key) String() string {
	return k.Resource + " " + k.Metric + k.Labels.String()
}

// AppendName appends the metric and labels: the key less its resource.
func (k Key) AppendName(dst []byte) []byte {
	return append(appendText(dst, k.Metric), k.Labels...)
}

// ParseName reverses AppendName.
func ParseName(resource, name string) (Key, error) {
	metric, labels, ok := cutText(name)
	if !ok {
		return Key{}, errors.New("series name is cut short")
	}
	key := Key{resource, metric, Labels(labels)}
	if reason := key.Check(); reason != "" {
		return Key{}, errors.New(string(reason))
	}
	return key, nil
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// cutText splits off one text that appendText wrote.
func cutText(s string) (text, rest string, ok bool) {
	if s == "" {
		return "", "", false
	}
	size, width := uint64(s[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint([]byte(s[:min(len(s), binary.MaxVarintLen64)]))
	}
	if width <= 0 || size > uint64(len(s)-width) {
		return "", "", false
	}
	end := width + int(size)
	return s[width:end], s[end:], true
}
