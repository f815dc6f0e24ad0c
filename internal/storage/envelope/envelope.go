// Package envelope frames a stored record with a format version and a checksum:
//
//	version 1 byte | CRC-32C of the body, little-endian, 4 bytes | body
//
// The header is the same in every version, so a newer record is distinguishable from a corrupt one.
package envelope

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// HeaderBytes is the size of the version and the checksum.
const HeaderBytes = 1 + 4

// The errors of Open.
var (
	ErrCorrupt      = errors.New("the record is corrupt")
	ErrNewerVersion = errors.New("the record has a newer format version")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Begin appends a header to dst. The caller appends the body, and passes bodyOffset to End.
func Begin(dst []byte, version byte) (extended []byte, bodyOffset int) {
	return append(dst, version, 0, 0, 0, 0), len(dst) + HeaderBytes
}

// End writes the checksum of dst[bodyOffset:] into its header.
func End(dst []byte, bodyOffset int) []byte {
	binary.LittleEndian.PutUint32(dst[bodyOffset-4:], crc32.Checksum(dst[bodyOffset:], castagnoli))
	return dst
}

// Append appends a header and body to dst. version must be at least 1.
func Append(dst []byte, version byte, body []byte) []byte {
	dst, bodyOffset := Begin(dst, version)
	return End(append(dst, body...), bodyOffset)
}

// Open verifies a record and returns its body. The record's version is record[0], from 1 to maxVersion.
func Open(record []byte, maxVersion byte) (body []byte, err error) {
	switch {
	case len(record) < HeaderBytes || record[0] == 0,
		binary.LittleEndian.Uint32(record[1:]) != crc32.Checksum(record[HeaderBytes:], castagnoli):
		return nil, ErrCorrupt
	case record[0] > maxVersion:
		return nil, ErrNewerVersion
	}
	return record[HeaderBytes:], nil
}
