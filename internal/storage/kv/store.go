// Package kv keeps opaque fields under keys, with conditional writes, expiry and scans,
// in Redis or in a file. Everything that pods share is built on these few operations.
package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// ErrUnavailable wraps every failure of a store. Trying again is safe, and may succeed.
var ErrUnavailable = errors.New("store unavailable")

// Store is a set of keys, each holding named fields. A key exists while it has a field and
// has not expired. Each call takes many keys in one round trip, in no set order, and is atomic for each key alone.
type Store interface {
	// Read fills in each Read's results. After an error, a Read that failed has no Values.
	Read(ctx context.Context, reads []Read) error
	// Write sets Applied on the changes that it made. After an error, others may have been made too.
	Write(ctx context.Context, writes []Write) error
	// Scan fills in each Scan's Fields. One for the values behind a Prefix is not atomic.
	// After an error, a Scan that failed has no Fields.
	Scan(ctx context.Context, scans []Scan) error
	// Count returns about how many fields each key holds: up to two of the store's own are included.
	Count(ctx context.Context, keys []string) ([]int, error)
	// Keys visits every key at least once, with the time it has left, or 0 if it does not expire.
	Keys(ctx context.Context, visit func(key string, ttl time.Duration) error) error
	// GetIdleTimes returns the time since each key was last read or written, to the second, or MissingKey.
	// It does not count as an access. A store that keeps no access times returns errors.ErrUnsupported.
	GetIdleTimes(ctx context.Context, keys []string) ([]time.Duration, error)
	// Ping reports whether the store accepts writes: in a sharded store, on at least one shard.
	Ping(ctx context.Context) error
	Close() error
}

// MissingKey is the idle time of a key that does not exist.
const MissingKey time.Duration = -1

// Field is a name and its value. Names that begin with '~' are the store's own.
type Field struct {
	Name  string
	Value []byte
}

// SealField exists in a key that has reached a Write's MaxFields, for as long as the key does.
const SealField = "~sealed"

// Read asks for some fields of a key.
type Read struct {
	Key    string
	Fields []string

	// Values holds a value for each field, empty where there is none. Its capacity is reused.
	// The bytes must not be changed.
	Values [][]byte
}

// Write is a set of changes to one key. No two of them may touch the same field.
type Write struct {
	Key     string
	Changes []Change
	// TTL is the key's new lifetime if a change is applied. Zero leaves the lifetime as it is.
	TTL time.Duration
	// IsRecurring hints that the same guards will be written together again, so a store may keep them together.
	// They must then be used only as guards, or in changes that are Always made.
	IsRecurring bool
	// MaxFields, if set, rejects changes that expect Absent once the key holds that many
	// fields. The key is then sealed, and rejects them even after fields are deleted.
	MaxFields int
}

// Change sets some fields together if the first of them, the guard, still has the expected token.
type Change struct {
	// Fields with an empty value are deleted.
	Fields []Field
	Expect Token
	// Always makes the change whatever the guard holds.
	Always bool

	// Applied is also set if the guard already has its new token: a reply was lost, and the write repeated.
	Applied bool
}

// Scan asks for the fields of a key, in no particular order.
type Scan struct {
	Key string
	// Prefix must begin a field's name.
	Prefix string
	// NamesOnly leaves the values out.
	NamesOnly bool

	Fields []Field
}

// Token is the first eight bytes of a guard's value. It is random for each write,
// because a counter would repeat after an eviction or a failover.
type Token uint64

const (
	// Absent is the token of a field that does not exist, or is too short to have one.
	Absent Token = 0
	// TokenBytes is the length of a token.
	TokenBytes = 8
)

// NewToken returns a random token other than Absent.
func NewToken() Token {
	return Token(rand.Uint64() | 1)
}

// ParseToken returns the token that a value begins with.
func ParseToken(value []byte) Token {
	if len(value) < TokenBytes {
		return Absent
	}
	return Token(binary.LittleEndian.Uint64(value))
}

// Append appends the token, as the start of a guard's value.
func (t Token) Append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(t))
}

// Get reads one field.
func Get(ctx context.Context, s Store, key, field string) ([]byte, error) {
	reads := []Read{{Key: key, Fields: []string{field}}}
	if err := s.Read(ctx, reads); err != nil {
		return nil, err
	}
	return reads[0].Values[0], nil
}

// Overwrite is the Write that sets fields of one key, or deletes those with an empty value, whatever they held.
func Overwrite(key string, ttl time.Duration, fields ...Field) Write {
	return Write{Key: key, TTL: ttl, Changes: []Change{{Fields: fields, Always: true}}}
}

// Put makes one Overwrite.
func Put(ctx context.Context, s Store, key string, ttl time.Duration, fields ...Field) error {
	return s.Write(ctx, []Write{Overwrite(key, ttl, fields...)})
}

// Swap sets one field if it still has the expected token, and reports whether it did.
func Swap(ctx context.Context, s Store, key string, ttl time.Duration, expect Token, field Field) (bool, error) {
	changes := []Change{{Fields: []Field{field}, Expect: expect}}
	err := s.Write(ctx, []Write{{Key: key, TTL: ttl, Changes: changes}})
	return changes[0].Applied, err
}

// WrapUnavailable wraps a store's failure in ErrUnavailable. It returns nil if err is nil.
func WrapUnavailable(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", ErrUnavailable, operation, err)
}
