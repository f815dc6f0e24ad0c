package compress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
)

// The last stages, as the first byte names them. Huffman takes half the time, and codes noise as tightly.
// But it spends at least a bit a byte and finds no repeats, so flat and large arrays go through Zstandard.
const (
	stageZstandard = 1
	stageHuffman   = 2 // behind its length in two bytes, since its stream has no end mark

	// flatPercent is the share of zeros past which arrays are flat.
	flatPercent = 60
	// largeBytes is the size after Huffman past which they are large.
	largeBytes = 1024
)

// The options cannot be refused. Records have their own checksum, and most of the gain is from entropy coding.
var (
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(1<<13))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(1<<16), zstd.WithDecoderConcurrency(0))
)

// headerBytes is the last stage's name, and a bit for each array that has high bytes.
const headerBytes = 3

// planeBytes holds the planes of any model, so that the buffers grow only once.
const planeBytes = 4096

// Packer writes arrays as the differences between neighbours, with low and high bytes apart,
// through a last stage. It keeps its buffers between calls.
type Packer struct {
	low, high      []byte
	writer, reader huff0.Scratch
}

// Append appends up to 16 arrays. Their lengths are not stored.
func (p *Packer) Append(dst []byte, arrays []Array) []byte {
	p.low, p.high = slices.Grow(p.low[:0], planeBytes), slices.Grow(p.high[:0], planeBytes)
	var hasHigh uint16
	for k, a := range arrays {
		n := len(a.Values)
		p.low, p.high = slices.Grow(p.low, n), slices.Grow(p.high, n)
		low, high := p.low[len(p.low):][:n], p.high[len(p.high):][:n]
		var previous Half
		var all uint16
		for i, h := range a.Values {
			delta := (h - previous) >> (a.Drop & 15)
			zigzag := uint16(delta<<1 ^ delta>>15)
			low[i], high[i] = byte(zigzag), byte(zigzag>>8)
			previous, all = h, all|zigzag
		}
		p.low = p.low[:len(p.low)+n]
		if all > 0xff {
			p.high, hasHigh = p.high[:len(p.high)+n], hasHigh|1<<k
		}
	}
	p.low = append(p.low, p.high...)
	header := func(stage byte) []byte { return binary.LittleEndian.AppendUint16(append(dst, stage), hasHigh) }
	if 100*bytes.Count(p.low, []byte{0}) <= flatPercent*len(p.low) {
		p.writer.Reuse = huff0.ReusePolicyNone
		// Its errors are for what it cannot shrink.
		if coded, _, err := huff0.Compress1X(p.low, &p.writer); err == nil && len(coded) <= largeBytes {
			return append(binary.LittleEndian.AppendUint16(header(stageHuffman), uint16(len(coded))), coded...)
		}
	}
	return encoder.EncodeAll(p.low, header(stageZstandard))
}

// undoStage fills p.low, which has room for the planes.
func (p *Packer) undoStage(stage byte, coded []byte) ([]byte, error) {
	switch stage {
	case stageZstandard:
		return decoder.DecodeAll(coded, p.low)
	case stageHuffman:
		if len(coded) < 2 || int(binary.LittleEndian.Uint16(coded)) != len(coded)-2 {
			return nil, fmt.Errorf("%d bytes are not the stated length", len(coded))
		}
		_, coded, err := huff0.ReadTable(coded[2:], &p.reader)
		if err != nil {
			return nil, err
		}
		return p.reader.Decoder().Decompress1X(p.low, coded)
	}
	return nil, fmt.Errorf("unknown last stage %d", stage)
}

// Decode fills arrays that have the lengths and dropped bits that Append was given.
func (p *Packer) Decode(b []byte, arrays []Array) error {
	if len(b) < headerBytes {
		return errors.New("arrays have no header")
	}
	stage, hasHigh, planes := b[0], binary.LittleEndian.Uint16(b[1:]), b[headerBytes:]
	lows, highs := 0, 0
	for k, a := range arrays {
		lows += len(a.Values)
		highs += len(a.Values) * int(hasHigh>>k&1)
	}
	p.low = slices.Grow(p.low[:0], max(lows+highs, planeBytes))
	planes, err := p.undoStage(stage, planes)
	if err != nil {
		return fmt.Errorf("decompress arrays: %w", err)
	}
	if len(planes) != lows+highs {
		return fmt.Errorf("arrays have %d bytes, want %d", len(planes), lows+highs)
	}
	low, high := planes[:lows], planes[lows:]
	for k, a := range arrays {
		n := len(a.Values)
		var h Half
		for i, b := range low[:n] {
			zigzag := uint16(b)
			if hasHigh>>k&1 != 0 {
				zigzag |= uint16(high[i]) << 8
			}
			h += Half(zigzag>>1^-(zigzag&1)) << (a.Drop & 15)
			a.Values[i] = h
		}
		low, high = low[n:], high[n*int(hasHigh>>k&1):]
	}
	return nil
}
