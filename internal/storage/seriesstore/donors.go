package seriesstore

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// The donor index has one key per inheritance group. Its fields name up to len(donorFields) mature members,
// each in the field that its hash selects, so terminated pods are overwritten and the key never grows.
// An entry is only a hint: the member's record says whether it still exists.
const (
	donorPrefix = "donors:"
	// DonorRefreshInterval is how often, in the points' own time, a mature series rewrites its entry.
	DonorRefreshInterval = time.Hour
)

var donorFields = []string{"0", "1", "2", "3"}

// DonorEntry is a mature series, split as inherit.SplitKey does.
type DonorEntry struct{ Group, Member series.Key }

func formatDonorKey(group series.Key) string {
	return donorPrefix + FormatID(series.ID(group.Hash()))
}

// WriteDonors adds the entries to the donor index in one round trip.
func (r *Records) WriteDonors(ctx context.Context, entries []DonorEntry) error {
	writes := make([]kv.Write, len(entries))
	for i, entry := range entries {
		// The value is the length of the resource in decimal, a colon, the resource and the labels.
		value := strconv.Itoa(len(entry.Member.Resource)) + ":" + entry.Member.Resource + string(entry.Member.Labels)
		field := kv.Field{Name: donorFields[xxhash.Sum64String(value)%uint64(len(donorFields))], Value: []byte(value)}
		writes[i] = kv.Overwrite(formatDonorKey(entry.Group), r.limits.TTL+DonorRefreshInterval, field)
	}
	return r.store.Write(ctx, writes)
}

// ReadDonors returns the indexed members of each group in one round trip. It omits corrupt entries.
func (r *Records) ReadDonors(ctx context.Context, groups []series.Key) ([][]series.Key, error) {
	reads := make([]kv.Read, len(groups))
	for i, group := range groups {
		reads[i] = kv.Read{Key: formatDonorKey(group), Fields: donorFields}
	}
	if err := r.store.Read(ctx, reads); err != nil {
		return nil, err
	}
	members := make([][]series.Key, len(groups))
	for i, read := range reads {
		for _, value := range read.Values {
			digits, rest, _ := strings.Cut(string(value), ":")
			if length, err := strconv.Atoi(digits); err == nil && 0 <= length && length <= len(rest) {
				members[i] = append(members[i], series.Key{Resource: rest[:length], Labels: series.Labels(rest[length:])})
			}
		}
	}
	return members, nil
}
