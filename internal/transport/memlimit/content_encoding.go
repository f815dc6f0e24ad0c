package memlimit

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	gzipEncoding, zstdEncoding = "gzip", "zstd"
	// maxZstdWindowBytes is the limit that RFC 9659 sets for HTTP.
	maxZstdWindowBytes = 8 << 20
)

// IsSupportedEncoding reports whether Serve passes a body of this Content-Encoding on uncompressed.
func IsSupportedEncoding(contentEncoding string) bool {
	return slices.Contains([]string{"", "identity", gzipEncoding, zstdEncoding}, strings.ToLower(contentEncoding))
}

var (
	// zstdSlots bounds the memory of decoders' windows, which is on no connection's account.
	zstdSlots    = make(chan struct{}, runtime.GOMAXPROCS(0))
	zstdDecoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowBytes)) // the options are valid
		return decoder
	}}
)

// decompressZstd returns at most MaxMessageBytes+1 bytes, which it adds to c's account. It takes
// the whole compressed body, so that a slow client cannot occupy a slot.
func decompressZstd(compressed []byte, c *conn) ([]byte, error) {
	zstdSlots <- struct{}{}
	defer func() { <-zstdSlots }()
	decoder := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(decoder)
	// Given a *bytes.Buffer, the decoder would decompress all of it at once, with no limit.
	if err := decoder.Reset(bytes.NewReader(compressed)); err != nil {
		return nil, err
	}
	return io.ReadAll(&holdingReader{io.LimitReader(decoder, MaxMessageBytes+1), c, 0})
}
