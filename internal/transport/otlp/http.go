package otlp

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/transport/ingest"
	"github.com/anomalyd/anomalyd/internal/transport/jsonwire"
)

const protobufType, jsonType = "application/x-protobuf", "application/json"

// OTLP writes trace and span ids in hex where protobuf's JSON has base64, but hex of those lengths is
// valid base64 too, and the ids are not used.
var requestsFromJSON = jsonwire.New(&collectorpb.ExportMetricsServiceRequest{}, protojson.UnmarshalOptions{DiscardUnknown: true})

// ServeHTTP responds in the content type of the request.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	request := r.newRequest(httpRequest.Context(), r.httpPipeline, httpRequest.RemoteAddr)
	defer r.requests.Put(request)
	contentType, _, _ := mime.ParseMediaType(httpRequest.Header.Get("Content-Type"))
	request.message = request.message[:0]
	request.Fail(request.readHTTP(httpRequest, contentType))

	response, err := request.submit(r.httpPipeline)
	if err != nil {
		grpcapi.WriteHTTPError(w, err, contentType == protobufType)
		return
	}
	marshal := proto.Marshal
	if contentType != protobufType {
		contentType, marshal = jsonType, protojson.Marshal
	}
	body, _ := marshal(response) // fails only on text that is not UTF-8
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(body)
}

// readHTTP leaves the request in r.message, as protobuf.
func (r *request) readHTTP(from *http.Request, contentType string) error {
	if contentType != protobufType && contentType != jsonType {
		return fmt.Errorf("%w: Content-Type must be %s or %s", ingest.ErrUnsupported, protobufType, jsonType)
	}
	if encoding := from.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return fmt.Errorf("%w: Content-Encoding is %.40q; use gzip, zstd or none", ingest.ErrUnsupported, encoding)
	}
	if contentType == protobufType {
		return readInto(&r.message, from.Body)
	}
	if err := readInto(&r.json, from.Body); err != nil {
		return err
	}
	var err error
	if r.message, err = requestsFromJSON.Append(r.message[:0], r.json); err != nil {
		return fmt.Errorf("%w: not OTLP JSON: %.300s", ingest.ErrMalformed, err.Error())
	}
	return nil
}

func readInto(reused *[]byte, from io.Reader) error {
	buffer := bytes.NewBuffer((*reused)[:0])
	_, err := buffer.ReadFrom(from)
	*reused = buffer.Bytes()
	return err
}
