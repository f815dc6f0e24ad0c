package rediskv

import (
	"encoding/binary"
	"iter"
	"maps"
	"math"
	"math/bits"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

// Redis spends most of a write on each field, not on each byte. So guards that are written together, such as
// the series of one resource from one sender, are stored in one field, a pack. Callers never see packs.
//
//	~p ID    the pack: for each guard its name and its value, each behind a 2-byte length
//	~d ID    the digest of the guards' names and tokens, which checks all of them at once
//	~packs   the number of packs in the key
//	guard    a pointer: ID and pointerSuffix
//
// ID is 8 bytes, a hash of the set of names. A write to any other set dissolves the packs that it touches.
const (
	packPrefix, digestPrefix = "~p", "~d"
	packCountField           = "~packs"
	// pointerSuffix is an empty record of format version 255, which release 0.1.0 leaves untouched.
	pointerSuffix = "\xff\x00\x00\x00\x00"
	// A pack of fewer guards saves nothing. The maximum is within what write.lua can unpack.
	minPackGuards, maxPackGuards = 4, 1024
)

// isPackable reports whether write may be sent in the packed form.
func isPackable(write *kv.Write) bool {
	if !write.IsRecurring || len(write.Changes) < minPackGuards || len(write.Changes) > maxPackGuards {
		return false
	}
	for i := range write.Changes {
		if guard := &write.Changes[i].Fields[0]; len(guard.Name) > math.MaxUint16 || len(guard.Value) > math.MaxUint16 {
			return false
		}
	}
	return true
}

// hashGuards returns a pack's ID, and its digests before and after write. None depends on the changes' order.
func hashGuards(write *kv.Write) (id, expectedDigest, nextDigest kv.Token) {
	for i := range write.Changes {
		change := &write.Changes[i]
		nameHash := xxhash.Sum64String(change.Fields[0].Name)
		id += kv.Token(nameHash)
		expectedDigest += mixToken(nameHash, change.Expect)
		nextDigest += mixToken(nameHash, kv.ParseToken(change.Fields[0].Value))
	}
	return id, expectedDigest, nextDigest
}

// mixToken is two rounds of a folded 128-bit multiplication, so that differences in two tokens do not cancel in a sum.
func mixToken(nameHash uint64, token kv.Token) kv.Token {
	const oddMultiplier = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(nameHash^uint64(token), oddMultiplier)
	high, low = bits.Mul64(high^low, oddMultiplier)
	return kv.Token(high ^ low)
}

func appendPack(dst []byte, write *kv.Write) []byte {
	for i := range write.Changes {
		guard := &write.Changes[i].Fields[0]
		dst = append(binary.LittleEndian.AppendUint16(dst, uint16(len(guard.Name))), guard.Name...)
		dst = append(binary.LittleEndian.AppendUint16(dst, uint16(len(guard.Value))), guard.Value...)
	}
	return dst
}

// iteratePack yields the names and values in pack, up to any damage.
func iteratePack(pack string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := pack; ; {
			var entry [2]string
			for i := range entry {
				if len(rest) < 2 || len(rest) < 2+int(rest[0])+int(rest[1])<<8 {
					return
				}
				end := 2 + int(rest[0]) + int(rest[1])<<8
				entry[i], rest = rest[2:end], rest[end:]
			}
			if !yield(entry[0], entry[1]) {
				return
			}
		}
	}
}

// predictPackField returns the name of the pack that has exactly these fields, or "" if they are too few or many.
func predictPackField(names []string) string {
	if len(names) < minPackGuards || len(names) > maxPackGuards+1 {
		return ""
	}
	var id kv.Token
	for _, name := range names {
		if name != kv.SealField {
			id += kv.Token(xxhash.Sum64String(name))
		}
	}
	return string(id.Append([]byte(packPrefix)))
}

// parsePointer returns the ID of the pack that value points to, if it is a pointer.
func parsePointer(value []byte) (id []byte, isPointer bool) {
	if len(value) != kv.TokenBytes+len(pointerSuffix) || string(value[kv.TokenBytes:]) != pointerSuffix {
		return nil, false
	}
	return value[:kv.TokenBytes], true
}

// fillFromPack sets the values of the read's fields that pack has. indexes is scratch space, built if the orders differ.
func fillFromPack(read *kv.Read, pack string, indexes map[string]int) map[string]int {
	index := 0
	for name, value := range iteratePack(pack) {
		if index >= len(read.Fields) || read.Fields[index] != name {
			if indexes == nil {
				indexes = make(map[string]int, len(read.Fields))
				for i, field := range read.Fields {
					indexes[field] = i
				}
			}
			var isRequested bool
			if index, isRequested = indexes[name]; !isRequested {
				continue
			}
		}
		read.Values[index] = toReadOnlyBytes(value)
		index++
	}
	return indexes
}

// isInternalField reports whether a scan hides the field.
func isInternalField(name string) bool {
	return strings.HasPrefix(name, "~") && name != kv.SealField
}

// expandPacks replaces the pointers among all fields of a key by their values.
func expandPacks(fields map[string]string) map[string]string {
	for field, pack := range fields {
		if strings.HasPrefix(field, packPrefix) && field != packCountField {
			maps.Insert(fields, iteratePack(pack))
		}
	}
	return fields
}
