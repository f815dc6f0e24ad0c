package memlimit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// maxJSONObjects is above the 200,001 of the largest batch. Two bytes, "{}", can become a struct of jsonObjectWork.
	maxJSONObjects = 500_000
	jsonObjectWork = 200
	// maxJSONValues fits the largest batch with 10 labels a point. Values are counted by their commas,
	// and each label takes about jsonValueWork on its way through a map.
	maxJSONValues = 1_500_000
	jsonValueWork = 100
	// bodyCopies allows for io.ReadAll, which ends by joining its pieces.
	bodyCopies = 2
)

var (
	errTooLarge      = status.Errorf(codes.ResourceExhausted, "a request holds at most %d MiB, after decompression", MaxMessageBytes>>20)
	errTooManyValues = status.Errorf(codes.ResourceExhausted,
		"a request holds at most %d JSON objects and %d values: send smaller batches", maxJSONObjects, maxJSONValues)
)

// Format is what a route's handler takes its body for.
type Format uint8

// The formats.
const (
	Protobuf Format = iota
	SnappyProtobuf
	JSON
)

// HTTPListener counts the listener's connections.
func (l *Limiter) HTTPListener(inner net.Listener) net.Listener {
	return listener{inner, l, false}
}

func getHTTPConn(r *http.Request) *conn {
	return r.Context().Value(http.LocalAddrContextKey).(localAddr).conn
}

// ConnectionAge is how long ago an HTTPListener accepted the request's connection.
func ConnectionAge(r *http.Request) time.Duration {
	return time.Since(getHTTPConn(r).accepted)
}

// Serve reads and decompresses the whole body, and runs the handler under the limits.
// If it refuses the request, it writes nothing and returns a gRPC status.
func (l *Limiter) Serve(w http.ResponseWriter, r *http.Request, format Format, handler http.Handler) error {
	c := getHTTPConn(r)
	defer c.adjustCount(&c.buffered, -math.MaxInt) // a connection has one request at a time
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	if encoding == zstdEncoding && format == SnappyProtobuf {
		encoding = "" // another protocol, vmagent's, which falls back to Snappy when the handler answers 415
	}
	body, err := readBody(w, r, c, encoding)
	if err != nil {
		return err
	}
	work, err := estimateBodyWork(body, format)
	if err != nil {
		return err
	}
	if work, err = l.startWork(r.Context(), work, c, 0); err != nil {
		return err
	}
	reply := &heldReply{w, c, work}
	defer reply.endWork()
	r = r.Clone(r.Context())
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	if encoding == gzipEncoding || encoding == zstdEncoding {
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
	}
	handler.ServeHTTP(reply, r)
	return nil
}

func readBody(w http.ResponseWriter, r *http.Request, c *conn, encoding string) (body []byte, err error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength > MaxMessageBytes {
		return nil, errTooLarge
	}
	wire := http.MaxBytesReader(w, r.Body, MaxMessageBytes)
	recorder := &errorRecordingReader{Reader: wire}
	var plain io.Reader = recorder
	// Holding the stated length at once lets some of many large bodies arrive whole, and not all of them in part.
	contentLength := int(max(r.ContentLength, 0))
	if err = c.tryHoldBytes(bodyCopies * contentLength); err == nil && encoding == gzipEncoding {
		plain, err = gzip.NewReader(plain)
	}
	if err == nil {
		body, err = io.ReadAll(&holdingReader{io.LimitReader(plain, MaxMessageBytes+1), c, contentLength})
	}
	if err == nil && encoding == zstdEncoding {
		body, err = decompressZstd(body, c)
	}
	_, wireTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case wireTooLarge || len(body) > MaxMessageBytes:
		return nil, errTooLarge
	case errors.Is(err, ErrOverloaded):
		c.adjustCount(&c.buffered, -math.MaxInt)
		_, _ = io.Copy(io.Discard, wire) // a client that is still sending would miss the answer
		return nil, err
	case recorder.readErr != nil:
		return nil, status.Errorf(codes.Unavailable, "the body did not arrive: %v", recorder.readErr)
	case err != nil:
		return nil, status.Errorf(codes.InvalidArgument, "the body is not valid %s: %v", encoding, err)
	}
	return body, nil
}

// errorRecordingReader distinguishes network errors, which are retryable, from content errors.
type errorRecordingReader struct {
	io.Reader
	readErr error
}

func (w *errorRecordingReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && err != io.EOF {
		w.readErr = err
	}
	return n, err
}

// holdingReader holds what it reads beyond reservedBytes.
type holdingReader struct {
	io.Reader
	conn          *conn
	reservedBytes int
}

func (h *holdingReader) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	if h.reservedBytes -= n; h.reservedBytes < 0 {
		err, h.reservedBytes = cmp.Or(h.conn.tryHoldBytes(bodyCopies*-h.reservedBytes), err), 0
	}
	return n, err
}

func estimateBodyWork(body []byte, format Format) (int64, error) {
	switch format {
	case JSON:
		objects, values := bytes.Count(body, []byte("{")), bytes.Count(body, []byte(","))
		if objects > maxJSONObjects || values > maxJSONValues {
			objects, values = countOutsideStrings(body) // slower, and seldom needed
		}
		if objects > maxJSONObjects || values > maxJSONValues {
			return 0, errTooManyValues
		}
		return estimateBatchWork(len(body), generatedGrowth) + int64(objects)*jsonObjectWork + int64(values)*jsonValueWork, nil
	case SnappyProtobuf:
		size, _ := binary.Uvarint(body) // a Snappy block begins with its plain size, which the handler checks
		return estimateBatchWork(int(min(size, MaxMessageBytes)), inPlaceGrowth), nil
	default:
		return estimateBatchWork(len(body), inPlaceGrowth), nil
	}
}

func countOutsideStrings(json []byte) (braces, commas int) {
	quoted := false
	for i := 0; i < len(json); i++ {
		switch {
		case json[i] == '\\':
			i++
		case json[i] == '"':
			quoted = !quoted
		case json[i] == '{' && !quoted:
			braces++
		case json[i] == ',' && !quoted:
			commas++
		}
	}
	return braces, commas
}

// heldReply trades working memory for held bytes once the answer is ready, since writing waits on the client.
type heldReply struct {
	http.ResponseWriter
	conn *conn
	work int64
}

func (h *heldReply) endWork() {
	h.conn.limiter.endWork(h.work)
	h.work = 0
}

func (h *heldReply) Write(p []byte) (int, error) {
	const copies = 2 // a handler still has the reply in the form that it encoded
	h.conn.holdBytes(&h.conn.buffered, copies*len(p))
	defer h.conn.adjustCount(&h.conn.buffered, -copies*len(p))
	h.endWork()
	return h.ResponseWriter.Write(p)
}

// Flush is required by the JSON transcoder.
func (h *heldReply) Flush() {
	_ = http.NewResponseController(h.ResponseWriter).Flush()
}
