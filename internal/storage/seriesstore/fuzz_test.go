package seriesstore

import (
	"bytes"
	"testing"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/envelope"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// The bodies get a valid checksum, so that they reach the decoders.
func FuzzEventAndSummaryBodies(f *testing.F) {
	f.Add(appendEvent(nil, series.Key{Metric: "m"}, 1, 2, []byte("payload"))[kv.TokenBytes+envelope.HeaderBytes:])
	f.Add([]byte("12345678\x01\x01\x01\x01\x20\x01\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		event, err := decodeEvent("series:r", "e", envelope.Append(kv.Token(1).Append(nil), eventVersion, body))
		if err == nil && (event.Key.Resource != "r" || !bytes.HasSuffix(body, event.Payload)) {
			t.Errorf("%q decodes to %+v", body, event)
		}
		summaries := map[uint64]resourceSummary{}
		(&idleShard{stored: body}).decodeSummaries(summaries)
		for _, summary := range summaries {
			if summary.lastPart < 0 || summary.lastPart > spillKeys {
				t.Errorf("%q decodes to %+v", body, summary)
			}
		}
	})
}
