// Package boltkv is a kv.Store in one bbolt file.
package boltkv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	fileName = "anomalyd.db"
	// lockTimeout lets a process that is shutting down finish before its successor gives up.
	lockTimeout = 2 * time.Second
	// scanStride is the keys read in one transaction.
	scanStride = 2000
)

var (
	// keysBucket maps a key to its keyHeader.
	keysBucket = []byte("keys")
	// fieldsBucket maps a key's length as a uvarint, the key and a field's name to the field's value.
	fieldsBucket = []byte("fields")
)

// Store is a kv.Store in one file, for a single process. A write returns once it is on disk.
type Store struct {
	db      *bbolt.DB
	pending chan *pendingWrite
	closing chan struct{}
	writer  sync.WaitGroup
	close   func() error
	// lastCommitFailed makes Ping try a write. A healthy store is spared the fsync.
	lastCommitFailed atomic.Bool
}

// Open opens or creates the store in directory.
func Open(directory string) (*Store, error) {
	return openFile(directory, false)
}

// OpenTemporary returns an empty store that does not wait for the disk, and is deleted when closed.
func OpenTemporary() (*Store, error) {
	directory, err := os.MkdirTemp("", "anomalyd-")
	if err != nil {
		return nil, err
	}
	return openFile(directory, true)
}

func openFile(directory string, temporary bool) (*Store, error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	path := filepath.Join(directory, fileName)
	db, err := openVerified(path, temporary)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("the data directory %s is in use by another process; processes share state only through Redis", directory)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, keysErr := tx.CreateBucketIfNotExists(keysBucket)
		_, fieldsErr := tx.CreateBucketIfNotExists(fieldsBucket)
		return errors.Join(keysErr, fieldsErr)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("prepare %s: %w", path, err), db.Close())
	}
	s := &Store{db: db, pending: make(chan *pendingWrite), closing: make(chan struct{})}
	s.writer.Go(s.runWriter)
	s.close = sync.OnceValue(func() error {
		close(s.closing)
		s.writer.Wait()
		if temporary {
			return errors.Join(db.Close(), os.RemoveAll(directory))
		}
		return db.Close()
	})
	return s, nil
}

func openVerified(path string, temporary bool) (db *bbolt.DB, err error) {
	if err := verifyFile(path); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil { // bbolt's own check, while it rebuilds the freelist
			err = newDamageError(fmt.Errorf("%v", cause))
		}
	}()
	return bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockTimeout, NoSync: temporary, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

// keyHeader is stored as two little-endian 64-bit numbers.
type keyHeader struct {
	expiresMs  int64 // Unix time, or 0 for never
	fieldCount int
}

func parseKeyHeader(b []byte) keyHeader {
	if len(b) < 16 {
		return keyHeader{}
	}
	return keyHeader{int64(binary.LittleEndian.Uint64(b)), int(binary.LittleEndian.Uint64(b[8:]))}
}

func (h keyHeader) encode() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(h.expiresMs)), uint64(h.fieldCount))
}

func (h keyHeader) isExpired(nowMs int64) bool {
	return h.expiresMs != 0 && h.expiresMs <= nowMs
}

// transaction is a transaction at one moment. Bytes that it returns are valid until it ends.
type transaction struct {
	keys, fields *bbolt.Bucket
	seeker       *bbolt.Cursor // on fields; Get would allocate one each time
	nowMs        int64
	scratch      []byte
}

func beginTransaction(tx *bbolt.Tx) *transaction {
	fields := tx.Bucket(fieldsBucket)
	return &transaction{keys: tx.Bucket(keysBucket), fields: fields, seeker: fields.Cursor(), nowMs: time.Now().UnixMilli()}
}

func (t *transaction) getHeader(key string) keyHeader {
	return parseKeyHeader(t.keys.Get([]byte(key)))
}

// countLiveFields returns how many fields the key has, which is none once it has expired.
func (t *transaction) countLiveFields(key string) int {
	if header := t.getHeader(key); !header.isExpired(t.nowMs) {
		return header.fieldCount
	}
	return 0
}

// encodeAddress returns where a field is kept. It is valid until the next call.
func (t *transaction) encodeAddress(key, field string) []byte {
	t.scratch = append(append(binary.AppendUvarint(t.scratch[:0], uint64(len(key))), key...), field...)
	return t.scratch
}

// getValue returns what is at an address, or nil.
func (t *transaction) getValue(address []byte) []byte {
	if found, value := t.seeker.Seek(address); bytes.Equal(found, address) {
		return value
	}
	return nil
}

// iterateFields yields the names and values of the key's fields that begin with prefix.
func (t *transaction) iterateFields(key, prefix string) iter.Seq2[[]byte, []byte] {
	start := bytes.Clone(t.encodeAddress(key, prefix))
	return func(yield func([]byte, []byte) bool) {
		cursor := t.fields.Cursor()
		address, value := cursor.Seek(start)
		for bytes.HasPrefix(address, start) && yield(address[len(start)-len(prefix):], value) {
			address, value = cursor.Next()
		}
	}
}

func (s *Store) view(read func(*transaction)) error {
	return kv.WrapUnavailable("read the data file", s.db.View(func(tx *bbolt.Tx) error {
		read(beginTransaction(tx))
		return nil
	}))
}

// Read implements kv.Store.
func (s *Store) Read(_ context.Context, reads []kv.Read) error {
	return s.view(func(tx *transaction) {
		for i := range reads {
			read := &reads[i]
			read.Values = read.Values[:0]
			live := tx.countLiveFields(read.Key) > 0
			for _, field := range read.Fields {
				var value []byte
				if live {
					value = bytes.Clone(tx.getValue(tx.encodeAddress(read.Key, field)))
				}
				read.Values = append(read.Values, value)
			}
		}
	})
}

// Scan implements kv.Store.
func (s *Store) Scan(_ context.Context, scans []kv.Scan) error {
	return s.view(func(tx *transaction) {
		for i := range scans {
			scan := &scans[i]
			if scan.Fields = nil; tx.countLiveFields(scan.Key) == 0 {
				continue
			}
			for name, value := range tx.iterateFields(scan.Key, scan.Prefix) {
				if scan.NamesOnly {
					value = nil
				}
				scan.Fields = append(scan.Fields, kv.Field{Name: string(name), Value: bytes.Clone(value)})
			}
		}
	})
}

// Count implements kv.Store.
func (s *Store) Count(_ context.Context, keys []string) ([]int, error) {
	counts := make([]int, len(keys))
	return counts, s.view(func(tx *transaction) {
		for i, key := range keys {
			counts[i] = tx.countLiveFields(key)
		}
	})
}

// Keys implements kv.Store.
func (s *Store) Keys(_ context.Context, visit func(key string, ttl time.Duration) error) error {
	return s.forEachHeader(func(key string, header keyHeader, nowMs int64) error {
		if header.isExpired(nowMs) {
			return nil
		}
		return visit(key, time.Duration(max(header.expiresMs-nowMs, 0))*time.Millisecond)
	})
}

// forEachHeader visits every key outside any transaction, since an open one would block the file's growth.
func (s *Store) forEachHeader(visit func(key string, header keyHeader, nowMs int64) error) error {
	for from := ""; ; {
		var keys []string
		var headers []keyHeader
		var nowMs int64
		err := s.view(func(tx *transaction) {
			nowMs = tx.nowMs
			cursor := tx.keys.Cursor()
			for key, value := cursor.Seek([]byte(from)); key != nil && len(keys) < scanStride; key, value = cursor.Next() {
				keys, headers = append(keys, string(key)), append(headers, parseKeyHeader(value))
			}
		})
		for i := 0; err == nil && i < len(keys); i++ {
			err = visit(keys[i], headers[i], nowMs)
		}
		if err != nil || len(keys) < scanStride {
			return err
		}
		from = keys[len(keys)-1] + "\x00"
	}
}

// GetIdleTimes implements kv.Store. The file evicts nothing, so it keeps no access times.
func (*Store) GetIdleTimes(context.Context, []string) ([]time.Duration, error) {
	return nil, errors.ErrUnsupported
}

// Ping implements kv.Store.
func (s *Store) Ping(ctx context.Context) error {
	if s.lastCommitFailed.Load() {
		return s.Write(ctx, nil) // an empty commit still writes and syncs a page
	}
	return s.view(func(*transaction) {})
}

// Close implements kv.Store.
func (s *Store) Close() error {
	return s.close()
}
