package correlator

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/klauspost/compress/snappy"

	"github.com/anomalyd/anomalyd/internal/incident"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
)

// A block is stored in an envelope, compressed with Snappy. Numbers are little-endian:
//
//	timeMs 8 | episode count 4 | that many fixed parts | each episode's resource, metric and labels
//
// A fixed part is 16 numbers of 8 bytes, the 3 text lengths of 4 bytes, the kind and the flags.
const (
	formatVersion    = 1
	blockHeaderBytes = 8 + 4
	fixedPartBytes   = 16*8 + 3*4 + 2
	// maxSnappyRatio is above the highest ratio that the format can reach: 64 bytes from a copy of 3.
	maxSnappyRatio = 32
)

// block is a list of episodes and a time: a log entry and its watermark, a partition, or an incident and its opening.
type block struct {
	timeMs   int64
	episodes []incident.Episode
}

// listFields returns an episode's fields in their stored order.
func listFields(e *incident.Episode) (integers [6]*int64, floats [9]*float64, flags [4]*bool) {
	return [...]*int64{&e.OnsetMs, &e.LastMs, &e.AlertMs, &e.StepMs, &e.ArrivalMs, &e.Peak.TimeMs},
		[...]*float64{&e.Peak.Score, &e.Peak.Observed, &e.Peak.Expected, &e.Peak.Lower, &e.Peak.Upper, &e.OnsetScore, &e.AlertScore, &e.PriorScore, &e.RecurringScore},
		[...]*bool{&e.IsRecovered, &e.Notifies, &e.IsTrigger, &e.IsHeartbeat}
}

func encodeBlock(b block) []byte {
	order := binary.LittleEndian
	const typicalTextBytes = 64
	data := make([]byte, 0, blockHeaderBytes+len(b.episodes)*(fixedPartBytes+typicalTextBytes))
	data = order.AppendUint32(order.AppendUint64(data, uint64(b.timeMs)), uint32(len(b.episodes)))
	for i := range b.episodes {
		e := &b.episodes[i]
		integers, floats, flags := listFields(e)
		data = order.AppendUint64(data, e.Hash)
		for _, value := range integers {
			data = order.AppendUint64(data, uint64(*value))
		}
		for _, value := range floats {
			data = order.AppendUint64(data, math.Float64bits(*value))
		}
		for _, length := range [...]int{len(e.Key.Resource), len(e.Key.Metric), len(e.Key.Labels)} {
			data = order.AppendUint32(data, uint32(length))
		}
		var bits byte
		for bit, flag := range flags {
			if *flag {
				bits |= 1 << bit
			}
		}
		data = append(data, byte(e.Kind), bits)
	}
	for i := range b.episodes {
		key := &b.episodes[i].Key
		data = append(append(append(data, key.Resource...), key.Metric...), key.Labels...)
	}
	return envelope.Append(nil, formatVersion, snappy.Encode(nil, data))
}

func decodeBlock(record []byte) (block, error) {
	body, err := envelope.Open(record, formatVersion)
	if err != nil {
		return block{}, err
	}
	if size, err := snappy.DecodedLen(body); err != nil || size < blockHeaderBytes || size > maxSnappyRatio*len(body) {
		return block{}, fmt.Errorf("%w: invalid length in a block of %d bytes", envelope.ErrCorrupt, len(body))
	}
	data, err := snappy.Decode(nil, body)
	if err != nil {
		return block{}, fmt.Errorf("%w: %w", envelope.ErrCorrupt, err)
	}
	return parseBlock(data)
}

// parseBlock parses at least blockHeaderBytes of uncompressed data.
func parseBlock(data []byte) (block, error) {
	readUint64 := func() (value uint64) {
		value, data = binary.LittleEndian.Uint64(data), data[8:]
		return value
	}
	readUint32 := func() (value uint32) {
		value, data = binary.LittleEndian.Uint32(data), data[4:]
		return value
	}
	timeMs, count := int64(readUint64()), int(readUint32())
	if count > len(data)/fixedPartBytes {
		return block{}, fmt.Errorf("%w: %d episodes in %d bytes", envelope.ErrCorrupt, count, len(data))
	}
	text, episodes := string(data[count*fixedPartBytes:]), make([]incident.Episode, count)
	for i := range episodes {
		e := &episodes[i]
		integers, floats, flags := listFields(e)
		e.Hash = readUint64()
		for _, value := range integers {
			*value = int64(readUint64())
		}
		for _, value := range floats {
			*value = math.Float64frombits(readUint64())
		}
		var names [3]string
		for j := range names {
			length := int(readUint32())
			if length > len(text) {
				return block{}, fmt.Errorf("%w: a name of %d bytes where %d remain", envelope.ErrCorrupt, length, len(text))
			}
			names[j], text = text[:length], text[length:]
		}
		e.Key, e.Kind = series.Key{Resource: names[0], Metric: names[1], Labels: series.Labels(names[2])}, series.Kind(data[0])
		for bit, flag := range flags {
			*flag = data[1]&(1<<bit) != 0
		}
		if data = data[2:]; e.StepMs <= 0 || e.OnsetMs < 0 || e.LastMs < e.OnsetMs || e.Kind > series.KindMean {
			return block{}, fmt.Errorf("%w: an episode of kind %d from %d to %d with a step of %d ms", envelope.ErrCorrupt, e.Kind, e.OnsetMs, e.LastMs, e.StepMs)
		}
	}
	return block{timeMs, episodes}, nil
}
