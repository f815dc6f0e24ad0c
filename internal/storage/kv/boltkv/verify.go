package boltkv

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// verifyFile reads an existing file without changing it. bbolt would take an empty file for a new one,
// and panics on a damaged one in a goroutine of its own, where the caller cannot recover.
func verifyFile(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = verifyPages(path, info.Size())
	}
	if _, isPathError := errors.AsType[*fs.PathError](err); err == nil || isPathError || errors.Is(err, bolterrors.ErrTimeout) {
		return err
	}
	return newDamageError(err)
}

func newDamageError(cause error) error {
	return fmt.Errorf("the file is damaged (%w), and was not modified. Restore it from a backup, or move it away "+
		"to start empty; `anomalyd state import` then loads an export", cause)
}

func verifyPages(path string, fileBytes int64) (err error) {
	if fileBytes == 0 {
		return errors.New("it has 0 bytes")
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("invalid page: %v", cause)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockTimeout, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		// The previous holder of the lock may have grown the file since the caller's Stat.
		if info, err := os.Stat(path); err != nil {
			return err
		} else if info.Size() < tx.Size() {
			return fmt.Errorf("it is truncated to %d of %d bytes", info.Size(), tx.Size())
		}
		return verifyBuckets(tx)
	})
}

func verifyBuckets(tx *bbolt.Tx) error {
	keys, fields := tx.Bucket(keysBucket), tx.Bucket(fieldsBucket)
	if keys == nil || fields == nil {
		if tx.ID() > 1 { // 1 is a file whose creator stopped before its first commit
			return errors.New("a bucket is missing")
		}
		return nil
	}
	// bbolt allocates memory for each page that a damaged overflow count claims.
	stats, pageCount := tx.Cursor().Bucket().Stats(), tx.Size()/int64(tx.DB().Info().PageSize)
	if used := stats.BranchPageN + stats.BranchOverflowN + stats.LeafPageN + stats.LeafOverflowN; int64(used) > pageCount {
		return fmt.Errorf("its buckets use %d of %d pages", used, pageCount)
	}
	expectedCount, fieldCount := 0, 0
	if err := verifyBucket(keys, func(header []byte) { expectedCount += parseKeyHeader(header).fieldCount }); err != nil {
		return err
	}
	if err := verifyBucket(fields, func([]byte) { fieldCount++ }); err != nil {
		return err
	}
	if fieldCount != expectedCount {
		return fmt.Errorf("it has %d fields, and its keys count %d", fieldCount, expectedCount)
	}
	return nil
}

// verifyBucket checks that the entries are in order, are reachable from the root, and lie inside the mapping.
func verifyBucket(bucket *bbolt.Bucket, visit func(value []byte)) error {
	var previous []byte
	return bucket.ForEach(func(key, value []byte) error {
		if bytes.Compare(previous, key) >= 0 || len(value) == 0 || int64(len(value)) > bucket.Tx().Size() || !bytes.Equal(bucket.Get(key), value) {
			return fmt.Errorf("the entry after %.60q is invalid", previous)
		}
		previous = key
		visit(value)
		return nil
	})
}
