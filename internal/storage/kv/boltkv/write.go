package boltkv

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// purgeInterval is how long expired keys, already invisible, may keep their space.
	purgeInterval = time.Minute
	// purgeStride is the keys purged in one transaction.
	purgeStride = 100
	// maxWritesPerCommit bounds the dirty pages of one transaction.
	maxWritesPerCommit = 64
	// pageFill leaves less capacity in split pages than bbolt's half, since values are mostly replaced in place.
	pageFill = 0.9
)

type pendingWrite struct {
	writes []kv.Write
	done   chan error
}

// Write implements kv.Store.
func (s *Store) Write(ctx context.Context, writes []kv.Write) error {
	pending := &pendingWrite{writes, make(chan error, 1)}
	var err error
	select {
	case s.pending <- pending:
		err = <-pending.done
	case <-s.closing:
		err = bolterrors.ErrDatabaseNotOpen
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		for _, write := range writes {
			for i := range write.Changes {
				write.Changes[i].Applied = false
			}
		}
	}
	return kv.WrapUnavailable("write the data file", err)
}

// runWriter commits together all writes that are waiting, so that they share the wait for the disk.
// bbolt's own Batch would hold a lone write back for its whole delay.
func (s *Store) runWriter() {
	purge := time.NewTicker(purgeInterval)
	defer purge.Stop()
	for {
		select {
		case <-s.closing:
			return
		case <-purge.C:
			if err := s.purgeExpired(); err != nil {
				slog.Warn("expired keys were not removed from the data file", "error", err)
			}
		case first := <-s.pending:
			s.commit(s.collectPending(first))
		}
	}
}

func (s *Store) collectPending(first *pendingWrite) []*pendingWrite {
	group := []*pendingWrite{first}
	for len(group) < maxWritesPerCommit {
		select {
		case next := <-s.pending:
			group = append(group, next)
		default:
			return group
		}
	}
	return group
}

func (s *Store) commit(group []*pendingWrite) {
	err := s.db.Update(func(bolt *bbolt.Tx) error {
		tx := beginTransaction(bolt)
		tx.fields.FillPercent = pageFill
		for _, pending := range group {
			for i := range pending.writes {
				if err := tx.applyWrite(&pending.writes[i]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	s.lastCommitFailed.Store(err != nil)
	for _, pending := range group {
		pending.done <- err
	}
}

// applyWrite does what write.lua does in Redis.
func (t *transaction) applyWrite(write *kv.Write) error {
	header := t.getHeader(write.Key)
	if header.isExpired(t.nowMs) {
		if err := t.purgeKey(write.Key); err != nil {
			return err
		}
		header = keyHeader{}
	}
	capacity := math.MaxInt
	if write.MaxFields > 0 {
		if capacity = write.MaxFields - header.fieldCount; t.getValue(t.encodeAddress(write.Key, kv.SealField)) != nil {
			capacity = 0
		}
	}
	for i := range write.Changes {
		change := &write.Changes[i]
		guard := t.getValue(t.encodeAddress(write.Key, change.Fields[0].Name))
		actual := kv.ParseToken(guard)
		fields := change.Fields
		change.Applied = true
		switch {
		case change.Always:
		case actual != change.Expect:
			fields, change.Applied = nil, actual != kv.Absent && actual == kv.ParseToken(change.Fields[0].Value)
		case actual == kv.Absent && capacity <= 0:
			fields, change.Applied = []kv.Field{{Name: kv.SealField, Value: []byte("1")}}, false
		case actual == kv.Absent:
			capacity -= len(fields)
		}
		for f, field := range fields {
			address := t.encodeAddress(write.Key, field.Name)
			if f == 0 && change.Applied && guard != nil || t.getValue(address) != nil {
				header.fieldCount--
			}
			if err := t.setField(address, field.Value, &header); err != nil {
				return err
			}
		}
		if change.Applied && write.TTL > 0 {
			header.expiresMs = t.nowMs + max(write.TTL.Milliseconds(), 1)
		}
	}
	if header.fieldCount == 0 {
		return t.keys.Delete([]byte(write.Key))
	}
	return t.keys.Put([]byte(write.Key), header.encode())
}

func (t *transaction) setField(address, value []byte, header *keyHeader) error {
	if len(value) == 0 {
		return t.fields.Delete(address)
	}
	header.fieldCount++
	return t.fields.Put(address, value)
}

func (t *transaction) purgeKey(key string) error {
	var names []string
	for name := range t.iterateFields(key, "") {
		names = append(names, string(name))
	}
	for _, name := range names {
		if err := t.fields.Delete(t.encodeAddress(key, name)); err != nil {
			return err
		}
	}
	return t.keys.Delete([]byte(key))
}

// purgeExpired runs in the writer, so no key is renewed between finding and removing it.
func (s *Store) purgeExpired() error {
	var expired []string
	err := s.forEachHeader(func(key string, header keyHeader, nowMs int64) error {
		if header.isExpired(nowMs) {
			expired = append(expired, key)
		}
		return nil
	})
	for keys := range slices.Chunk(expired, purgeStride) {
		err = errors.Join(err, s.db.Update(func(bolt *bbolt.Tx) error {
			tx := beginTransaction(bolt)
			for _, key := range keys {
				if err := tx.purgeKey(key); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	return err
}
