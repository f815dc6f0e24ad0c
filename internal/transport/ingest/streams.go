package ingest

import (
	"context"
	"strconv"
	"time"

	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// A stream is one sender's reports of one series. Its state is one field of its own key: a token and an envelope.
const (
	streamField   = "s"
	streamVersion = 1
	// streamTTL is the longest interval between two reports that still gives a point.
	streamTTL = time.Hour + 10*time.Minute
)

// StreamStore is one request's access to the state of streams, which any pod may have written.
type StreamStore struct {
	ctx   context.Context
	store kv.Store
	rules *rules.Set
	nowMs int64
	arena []byte
}

// NewStreamStore returns the access for a request that starts now.
func NewStreamStore(ctx context.Context, store kv.Store, set *rules.Set) *StreamStore {
	return &StreamStore{ctx: ctx, store: store, rules: set, nowMs: time.Now().UnixMilli()}
}

// isAdmitted reports whether the point is valid and kept by the rules. Other points get no state.
func (s *StreamStore) isAdmitted(key series.Key, sample series.Sample) bool {
	s.arena = s.arena[:0]
	rule, _, _ := s.rules.AdmitKey(&series.Point{Key: key, Sample: sample}, &s.arena)
	return rule != nil && sample.Check(s.nowMs) == ""
}

// formatStreamKey separates senders by source and epoch, so that concurrent replicas each have their own state.
func formatStreamKey(prefix string, key series.Key, sample *series.Sample) string {
	return prefix + strconv.FormatUint(key.Hash(), 36) + ":" + strconv.FormatUint(uint64(sample.Source)<<32|uint64(sample.Epoch), 36)
}

// streamState is a stream's stored state. body is nil if that is absent, corrupt or of a newer version.
type streamState struct {
	token kv.Token
	body  []byte
}

func (s *StreamStore) readStates(keys []string) ([]streamState, error) {
	reads, fields := make([]kv.Read, len(keys)), []string{streamField}
	for i, key := range keys {
		reads[i] = kv.Read{Key: key, Fields: fields}
	}
	if err := s.store.Read(s.ctx, reads); err != nil {
		return nil, err
	}
	states := make([]streamState, len(keys))
	for i, read := range reads {
		value := read.Values[0]
		states[i].token = kv.ParseToken(value)
		if body, err := envelope.Open(value[min(kv.TokenBytes, len(value)):], streamVersion); err == nil {
			states[i].body = body
		}
	}
	return states, nil
}

// newStreamWrite returns the write that replaces the state if it still has the expected token.
func newStreamWrite(key string, expected kv.Token, body []byte) kv.Write {
	value := envelope.Append(kv.NewToken().Append(nil), streamVersion, body)
	return kv.Write{Key: key, TTL: streamTTL, Changes: []kv.Change{{Fields: []kv.Field{{Name: streamField, Value: value}}, Expect: expected}}}
}

// groupByStream returns the distinct stream keys in order of appearance, and the reports of each.
func groupByStream[T any](reports []T, formatKey func(*T) string) (keys []string, byKey map[string][]*T) {
	byKey = make(map[string][]*T, len(reports))
	for i := range reports {
		key := formatKey(&reports[i])
		if byKey[key] == nil {
			keys = append(keys, key)
		}
		byKey[key] = append(byKey[key], &reports[i])
	}
	return keys, byKey
}
