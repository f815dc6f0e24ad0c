package memlimit

import (
	"io"
	"runtime"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip" // the OpenTelemetry Collector compresses by default
)

// gRPC decompresses a message before anyone can count it, and a small one can become MaxMessageBytes.
// So only as many are decompressed at once as there are processors to do it.
func init() {
	encoding.RegisterCompressor(limitedCompressor{encoding.GetCompressor(gzip.Name), make(chan struct{}, runtime.GOMAXPROCS(0))})
}

type limitedCompressor struct {
	encoding.Compressor
	slots chan struct{}
}

func (t limitedCompressor) Decompress(compressed io.Reader) (io.Reader, error) {
	t.slots <- struct{}{}
	plain, err := t.Compressor.Decompress(compressed)
	if err != nil {
		<-t.slots
		return nil, err
	}
	return slotReader{plain.(io.ReadCloser), t.slots}, nil
}

type slotReader struct {
	io.ReadCloser
	slots chan struct{}
}

// Close is called by gRPC once it has read the message.
func (t slotReader) Close() error {
	<-t.slots
	return t.ReadCloser.Close()
}
