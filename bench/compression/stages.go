package main

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/fse"
	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"

	"github.com/anomalyd/anomalyd/bench/harness"
)

// maxStageBytes holds the JSON of any array here.
const maxStageBytes = 32 * arrayValues

// stage is a candidate for the array codec's last stage. Its results are valid until its next call.
// One that cannot shrink its input returns nil.
type stage struct {
	name           string
	encode, decode func([]byte) []byte
}

func stages(s *harness.Scope) []stage {
	var fseWriter, fseReader fse.Scratch
	return []stage{
		zstandardStage(s),
		huffmanStage(s),
		{
			"FSE",
			func(b []byte) []byte { out, _ := fse.Compress(b, &fseWriter); return out },
			func(b []byte) []byte { return must[[]byte](s)(fse.Decompress(b, &fseReader)) },
		},
		deflateStage(s),
		lz4Stage(s),
	}
}

func zstandardStage(s *harness.Scope) stage {
	writer := must[*zstd.Encoder](s)(zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true)))
	reader := must[*zstd.Decoder](s)(zstd.NewReader(nil))
	s.Cleanup(reader.Close)
	coded, plain := make([]byte, maxStageBytes), make([]byte, maxStageBytes)
	return stage{
		"Zstandard",
		func(b []byte) []byte { return writer.EncodeAll(b, coded[:0]) },
		func(b []byte) []byte { return must[[]byte](s)(reader.DecodeAll(b, plain[:0])) },
	}
}

func huffmanStage(s *harness.Scope) stage {
	var writer, reader huff0.Scratch
	plain := make([]byte, maxStageBytes)
	return stage{
		"Huffman",
		func(b []byte) []byte {
			writer.Reuse = huff0.ReusePolicyNone
			out, _, _ := huff0.Compress1X(b, &writer)
			return out
		},
		func(b []byte) []byte {
			table, rest, err := huff0.ReadTable(b, &reader)
			s.Must(err)
			return must[[]byte](s)(table.Decoder().Decompress1X(plain[:0], rest))
		},
	}
}

func deflateStage(s *harness.Scope) stage {
	var coded, plain bytes.Buffer
	writer, reader := must[*flate.Writer](s)(flate.NewWriter(&coded, flate.DefaultCompression)), flate.NewReader(nil)
	return stage{
		"Deflate",
		func(b []byte) []byte {
			coded.Reset()
			writer.Reset(&coded)
			must[int](s)(writer.Write(b))
			s.Must(writer.Close())
			return coded.Bytes()
		},
		func(b []byte) []byte {
			plain.Reset()
			s.Must(reader.(flate.Resetter).Reset(bytes.NewReader(b), nil))
			must[int64](s)(io.Copy(&plain, reader))
			return plain.Bytes()
		},
	}
}

const packerHeaderBytes = 3

// headerBytes come before the last stage's own.
var headerBytes = binary.Size(arrayHeader{}) + packerHeaderBytes

// planes returns what the array codec gave its last stage, by undoing that stage.
func planes(s *harness.Scope, stored []byte) []byte {
	const huffman, lengthBytes = 2, 2
	if stored[headerBytes-packerHeaderBytes] == huffman {
		return huffmanStage(s).decode(stored[headerBytes+lengthBytes:])
	}
	return zstandardStage(s).decode(stored[headerBytes:])
}
