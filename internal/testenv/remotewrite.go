package testenv

import (
	"bytes"
	"io"
	"net/http"

	"github.com/klauspost/compress/snappy"
	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// WriteRequest is a remote write request that can be encoded in either version.
type WriteRequest struct {
	symbols *writev2.SymbolsTable
	Series  []*writev2.TimeSeries
}

// Add adds a series whose labels are given as names and values in turn, and returns it to be filled in.
func (w *WriteRequest) Add(labels ...string) *writev2.TimeSeries {
	if w.symbols == nil {
		w.symbols = new(writev2.NewSymbolTable())
	}
	added := &writev2.TimeSeries{LabelsRefs: w.symbols.SymbolizeLabels(labels, nil)}
	w.Series = append(w.Series, added)
	return added
}

// AddSample adds a series with one sample.
func (w *WriteRequest) AddSample(timeMs int64, value float64, labels ...string) {
	w.Add(labels...).Samples = []*writev2.Sample{{Timestamp: timeMs, Value: value}}
}

// Encode returns the request as protobuf. Version 1 has no generated types outside Prometheus
// itself, but shares its samples and histograms with version 2.
func (w *WriteRequest) Encode(version int) (message []byte) {
	if w.symbols == nil {
		return nil
	}
	marshal := func(m proto.Message) []byte {
		encoded, _ := proto.Marshal(m) // fails only on text that is not UTF-8
		return encoded
	}
	if version == 2 {
		return marshal(&writev2.Request{Symbols: w.symbols.Symbols(), Timeseries: w.Series})
	}
	field := func(dst []byte, number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), content)
	}
	symbols := w.symbols.Symbols()
	for _, s := range w.Series {
		var encoded []byte
		for refs := s.LabelsRefs; len(refs) > 0; refs = refs[2:] {
			encoded = field(encoded, 1, field(field(nil, 1, []byte(symbols[refs[0]])), 2, []byte(symbols[refs[1]])))
		}
		for _, sample := range s.Samples {
			encoded = field(encoded, 2, marshal(sample))
		}
		for _, histogram := range s.Histograms {
			encoded = field(encoded, 4, marshal(histogram))
		}
		message = field(message, 1, encoded)
	}
	return message
}

// Post sends the request to a pod in version 1 or 2.
func (w *WriteRequest) Post(t T, podURL string, version int) Reply {
	t.Helper()
	contentType := "application/x-protobuf"
	if version == 2 {
		contentType += ";proto=io.prometheus.write.v2.Request"
	}
	return Post(t, podURL+"/api/v1/write", contentType, "snappy", snappy.Encode(nil, w.Encode(version)))
}

// Reply is an HTTP response that has been read.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Post sends a body that is already in the given content encoding, or in none if that is "".
func Post(t T, url, contentType, encoding string, body []byte) Reply {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		t.Fatalf("%v", err)
	}
	request.Header.Set("Content-Type", contentType)
	if encoding != "" {
		request.Header.Set("Content-Encoding", encoding)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		t.Fatalf("%v", err)
	}
	return Reply{response.StatusCode, response.Header, body}
}
