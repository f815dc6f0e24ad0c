package envelope_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/anomalyd/anomalyd/internal/storage/envelope"
)

func FuzzOpen(f *testing.F) {
	f.Add([]byte("body"), uint(3))
	f.Add([]byte{}, uint(0))
	f.Fuzz(func(t *testing.T, body []byte, bit uint) {
		record := envelope.Append(nil, 2, body)
		if opened, err := envelope.Open(record, 2); err != nil || !bytes.Equal(opened, body) {
			t.Errorf("round trip: %q, %v", opened, err)
		}
		if _, err := envelope.Open(record, 1); !errors.Is(err, envelope.ErrNewerVersion) {
			t.Errorf("newer version: %v", err)
		}
		record[1+bit/8%uint(len(record)-1)] ^= 1 << (bit % 8)
		if _, err := envelope.Open(record, 1); !errors.Is(err, envelope.ErrCorrupt) {
			t.Errorf("flipped bit: %v", err)
		}
	})
}
