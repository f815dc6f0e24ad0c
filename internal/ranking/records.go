package ranking

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// formatVersion covers every record in storeKey, since the key is read and written atomically.
// A key without versionField is from release 0.1.0, and has version 1.
const formatVersion = 1

var (
	formatVersionField = kv.Field{Name: versionField, Value: envelope.Append(nil, formatVersion, nil)}
	errNewerFormat     = fmt.Errorf("%w: the rankings are stored in a newer format: upgrade this pod", engine.ErrRefused)
)

// readFields returns fields of storeKey, or errNewerFormat.
func readFields(ctx context.Context, store kv.Store, names ...string) ([][]byte, error) {
	reads := []kv.Read{{Key: storeKey, Fields: append([]string{versionField}, names...)}}
	if err := store.Read(ctx, reads); err != nil {
		return nil, err
	}
	if _, err := envelope.Open(reads[0].Values[0], formatVersion); errors.Is(err, envelope.ErrNewerVersion) {
		return nil, errNewerFormat
	}
	return reads[0].Values[1:], nil
}

// head describes the last aggregation, and guards the next.
type head struct {
	Token      kv.Token
	Aggregator kv.Token // the pod that aggregated
	Posted     kv.Token // what postedField held before that pod looked for posts
	TimeMs     int64
	DueMs      int64 // when the lists will change even with no posts
}

// sender describes a pod's last post, and guards its next.
type sender struct {
	Token  kv.Token
	Posts  uint64
	TimeMs int64
}

func encode[T head | sender](record T) []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, record) // fails only for types of no fixed size
	return b
}

// decode gives a record that is missing or damaged its token alone, so that it can be written over.
func decode[T head | sender](b []byte) (record T) {
	if len(b) != binary.Size(record) {
		b = kv.ParseToken(b).Append(make([]byte, 0, binary.Size(record)))
	}
	_, _ = binary.Decode(b[:binary.Size(record)], binary.LittleEndian, &record)
	return record
}

// counts holds a number for each measure.
type counts [measureCount]uint32

// appendTally appends the length of the name and the counts, as varints, and then the name.
func appendTally(dst []byte, resource string, c counts) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(resource)))
	for _, n := range c {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return append(dst, resource...)
}

// tallies yields what appendTally wrote, as far as it is whole.
func tallies(b []byte) iter.Seq2[string, counts] {
	return func(yield func(string, counts) bool) {
		for text, at := string(b), 0; at < len(b); {
			var numbers [1 + measureCount]uint32
			for i := range numbers {
				x, n := binary.Uvarint(b[at:])
				if n <= 0 {
					return
				}
				numbers[i], at = uint32(x), at+n
			}
			end := int64(at) + int64(numbers[0])
			if end > int64(len(b)) || !yield(text[at:end], counts(numbers[1:])) {
				return
			}
			at = int(end)
		}
	}
}

// post is what one pod committed in one tick.
type post struct {
	timeMs  int64
	tallies []byte
}

func (p post) encode() []byte {
	return append(binary.AppendVarint(make([]byte, 0, binary.MaxVarintLen64+len(p.tallies)), p.timeMs), p.tallies...)
}

func decodePost(b []byte) post {
	timeMs, n := binary.Varint(b)
	if n <= 0 {
		return post{}
	}
	return post{timeMs, b[n:]}
}
