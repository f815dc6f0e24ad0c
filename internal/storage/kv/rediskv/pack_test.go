package rediskv

import (
	"bytes"
	"testing"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

func FuzzIteratePack(f *testing.F) {
	f.Add([]byte("\x01\x00a\x02\x00bc\x01\x00d\xff\xff"))
	f.Fuzz(func(t *testing.T, pack []byte) {
		var write kv.Write
		for name, value := range iteratePack(string(pack)) {
			write.Changes = append(write.Changes, kv.Change{Fields: []kv.Field{{Name: name, Value: []byte(value)}}})
		}
		if encoded := appendPack(nil, &write); !bytes.HasPrefix(pack, encoded) {
			t.Errorf("%q decodes to %q", pack, encoded)
		}
	})
}
