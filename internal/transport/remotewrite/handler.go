// Package remotewrite receives Prometheus remote write 1.0 and 2.0.
package remotewrite

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/client_golang/exp/api/remote"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/status"

	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
	"github.com/anomalyd/anomalyd/internal/transport/promlabels"
)

type receiver struct {
	pipeline *ingest.Pipeline
	maxBytes int
	requests sync.Pool
}

// request is the memory of one request, reused for the next.
type request struct {
	decoder
	compressed bytes.Buffer
	message    []byte
}

// NewHandler returns the handler of POST /api/v1/write. The server bounds the body as it was sent;
// this rejects one that decompresses to more than maxBytes.
func NewHandler(e *engine.Engine, store kv.Store, mapping *promlabels.Mapping, maxBytes int, registry prometheus.Registerer) http.Handler {
	r := &receiver{pipeline: ingest.New(e, store, "remote_write", registry), maxBytes: maxBytes}
	r.requests.New = func() any { return &request{decoder: decoder{mapping: mapping}} }
	// The library's own middleware would decompress into new memory for each request.
	return remote.NewWriteHandler(r, remote.MessageTypes{remote.WriteV1MessageType, remote.WriteV2MessageType}, remote.WithWriteHandlerMiddlewares())
}

// Store is called by the library's handler, which has checked the content type.
func (r *receiver) Store(httpRequest *http.Request, version remote.WriteMessageType, _ remote.WriteMode) (*remote.WriteResponse, error) {
	request := r.requests.Get().(*request)
	defer r.requests.Put(request)
	r.pipeline.Begin(httpRequest.Context(), &request.Batch)
	if err := request.read(httpRequest, r.maxBytes); err != nil {
		request.Fail(err)
	} else if version == remote.WriteV2MessageType {
		request.decodeV2(request.message)
	} else {
		request.decodeV1(request.message)
	}

	report, err := r.pipeline.Finish(&request.Batch)
	response := remote.NewWriteResponse()
	response.Samples, response.Histograms = report.Accepted.Samples, report.Accepted.Histograms
	if err != nil {
		response.SetStatusCode(grpcapi.GetHTTPStatus(status.Code(grpcapi.ConvertToStatus(err))))
		return response, err
	}
	response.Exemplars = request.exemplars
	if report.Rejected.Total() > 0 {
		// The specifications forbid a 2xx here. The sender logs a 400, and does not retry.
		response.SetStatusCode(http.StatusBadRequest)
		return response, errors.New(report.Message())
	}
	return response, nil
}

func (r *request) read(from *http.Request, maxBytes int) error {
	if encoding := from.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "snappy") {
		return fmt.Errorf("%w: Content-Encoding is %.40q, and remote write uses snappy", ingest.ErrUnsupported, encoding)
	}
	r.compressed.Reset()
	if _, err := r.compressed.ReadFrom(from.Body); err != nil {
		return err
	}
	size, err := snappy.DecodedLen(r.compressed.Bytes())
	if err == nil && size > maxBytes {
		return fmt.Errorf("%w: it decompresses to over %d bytes; send smaller batches", ingest.ErrTooLarge, maxBytes)
	}
	if r.message, err = snappy.Decode(r.message[:cap(r.message)], r.compressed.Bytes()); err != nil {
		return fmt.Errorf("%w: the body is not in Snappy's block format", ingest.ErrMalformed)
	}
	return nil
}
