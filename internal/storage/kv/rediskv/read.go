package rediskv

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// pendingRead is a read, and the packs that are fetched atomically with it.
type pendingRead struct {
	*kv.Read
	packFields []string
}

// Read implements kv.Store.
func (s *Store) Read(ctx context.Context, reads []kv.Read) error {
	pending := make([]pendingRead, len(reads))
	for i := range reads {
		reads[i].Values, pending[i].Read = reads[i].Values[:0], &reads[i]
		if name := predictPackField(reads[i].Fields); name != "" {
			pending[i].packFields = []string{name}
		}
	}
	return s.call(ctx, "read", func(ctx context.Context, client redis.UniversalClient) (firstErr error) {
		for len(pending) > 0 {
			var err error
			pending, err = s.readPending(ctx, client, pending)
			firstErr = cmp.Or(firstErr, err)
		}
		return firstErr
	})
}

// readPending makes one round trip, and returns the reads that found pointers to further packs.
func (s *Store) readPending(ctx context.Context, client redis.UniversalClient, pending []pendingRead) ([]pendingRead, error) {
	size := 0
	for _, read := range pending {
		size += 2 + len(read.Fields) + len(read.packFields)
	}
	arguments := make([]any, 0, size)
	commands := make([]*redis.SliceCmd, len(pending))
	for i, read := range pending {
		start := len(arguments)
		arguments = append(arguments, "hmget", s.prefix+read.Key)
		for _, names := range [...][]string{read.Fields, read.packFields} {
			for f := range names {
				arguments = append(arguments, &names[f]) // a pointer is boxed without allocating
			}
		}
		commands[i] = redis.NewSliceCmd(ctx, arguments[start:]...)
	}
	err := runPipeline(ctx, client, commands)
	unresolved := pending[:0]
	for i, read := range pending {
		if reply := commands[i].Val(); len(reply) == len(read.Fields)+len(read.packFields) && !read.applyReply(reply) {
			read.Values, unresolved = read.Values[:0], append(unresolved, read)
		}
	}
	return unresolved, err
}

// applyReply sets r.Values, and reports whether r.packFields had every pack that they point to. If not, it adds them.
func (r *pendingRead) applyReply(reply []any) (isComplete bool) {
	for _, value := range reply[:len(r.Fields)] {
		text, _ := value.(string)
		r.Values = append(r.Values, toReadOnlyBytes(text))
	}
	var indexes map[string]int
	for _, value := range reply[len(r.Fields):] {
		pack, _ := value.(string)
		indexes = fillFromPack(r.Read, pack, indexes)
	}
	requestedCount := len(r.packFields)
	for i, value := range r.Values {
		if id, isPointer := parsePointer(value); isPointer {
			r.Values[i] = id // if the pack is damaged, the caller finds a truncated value that it can overwrite
			if name := packPrefix + string(id); !slices.Contains(r.packFields, name) {
				r.packFields = append(r.packFields, name)
			}
		}
	}
	return len(r.packFields) == requestedCount
}

func toReadOnlyBytes(text string) []byte {
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

// Count implements kv.Store.
func (s *Store) Count(ctx context.Context, keys []string) ([]int, error) {
	counts := make([]int, len(keys))
	return counts, s.call(ctx, "count", func(ctx context.Context, client redis.UniversalClient) error {
		lengths, packCounts := make([]*redis.IntCmd, len(keys)), make([]*redis.SliceCmd, len(keys))
		_, err := client.Pipelined(ctx, func(pipeline redis.Pipeliner) error {
			for i, key := range keys {
				lengths[i], packCounts[i] = pipeline.HLen(ctx, s.prefix+key), pipeline.HMGet(ctx, s.prefix+key, packCountField)
			}
			return nil
		})
		for i := 0; err == nil && i < len(keys); i++ {
			counts[i] = int(lengths[i].Val())
			if text, hasPacks := packCounts[i].Val()[0].(string); hasPacks {
				packCount, _ := strconv.Atoi(text)
				counts[i] = max(counts[i]-2*packCount-1, 0)
			}
		}
		return err
	})
}
