package seriesstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

const (
	// maxAttempts bounds the retries of a series that other pods keep writing. Each lost
	// attempt means that another pod won, so this many contenders all get through.
	maxAttempts = 64
	// backoffStep, times the attempt's number, bounds the random pause that separates contenders.
	backoffStep = 500 * time.Microsecond
)

// Why a series is refused.
const (
	ReasonNewerFormat  series.Reason = "the series is stored in a newer format: upgrade this pod"
	ReasonResourceFull series.Reason = "the resource has reached --max-series-per-resource"
	ReasonFleetFull    series.Reason = "the service has reached --max-series"
)

// Step is the action that an Editor requests for a record.
type Step uint8

const (
	// Keep leaves the stored record as it is.
	Keep Step = iota
	// Save writes the record, as one for which a point has just arrived.
	Save
	// Amend writes the record, and leaves its arrival time if it has one.
	Amend
	// Delete removes the series.
	Delete
	// LoadCold asks to be called again, with the stored record and its cold part.
	LoadCold
)

// Editor is the work that a Batch does on its series, which it knows by the numbers that Add gave.
type Editor interface {
	// Edit gets a series' stored record, which is valid during the call. After a conflict
	// it is called again with the newer record, and only its last call counts.
	Edit(slot int, record *Record) Step
	// Refuse comes in place of Edit, or after it, when the series cannot be written.
	Refuse(slot int, reason series.Reason)
	// BeforeWrite comes before each attempt to save these series. An error ends the batch.
	BeforeWrite(ctx context.Context, slots []int) error
}

// Stats is what a Batch did.
type Stats struct {
	Created, Conflicts int
	// CacheHits counts series written without a read, and CacheStale those whose cached record was outdated.
	CacheHits, CacheStale int
	// Damaged counts records whose hot or cold field was corrupt, and was replaced.
	Damaged int
	// RawBytes and StoredBytes are the sizes, before and after compression, of the records that were written whole.
	RawBytes, StoredBytes int
}

// Batch reads, edits and conditionally writes a set of series in a fixed number of round trips,
// and repeats that for those that another pod wrote in between. It is meant to be reused.
type Batch struct {
	Stats Stats

	records     *Records
	cache       *hotCache    // nil unless the running editor allows it
	importChunk *importChunk // set in an import, which bypasses decoding
	nowMs       int64
	slots       []slot
	slotIndexes map[uint64]int
	// Points mostly come resource by resource, so the last one's hash is kept.
	resource     string
	resourceHash uint64

	pending, staged, subset, misses []int
	parts                           []part
	partIndexes                     map[partID]int
	record                          Record

	// Requests to the store, and the memory behind them.
	reads                []kv.Read
	names                []string
	values               [][]byte
	writes               []kv.Write
	changes              []kv.Change
	encoded, cachedBytes []byte
}

// slot is one series of a batch.
type slot struct {
	key          series.Key
	id           series.ID
	resourceHash uint64
	written      bool
	hasQuota     bool // counted against MaxSeries, and not created yet
	attempt
}

// attempt is what one try at a series has read and staged.
type attempt struct {
	part          int // index of the key that has the series, or would
	hot, cold     []byte
	hasCold       bool
	isCached      bool     // hot is from the cache
	cachedSetHash uint64   // 0 if the series is not cached
	cachedToken   kv.Token // of the cached hot field, used or not
	nameBytes     hotName
	hotName       string

	fields       [fieldsPerSeries]kv.Field
	change       kv.Change
	isDeletion   bool
	hasEvent     bool // the event is the change's last field
	needsListing bool // the series is due in the index
	stats        Stats
}

type partID struct {
	resource string
	number   partNumber
}

// NewBatch returns an empty batch.
func (r *Records) NewBatch() *Batch {
	return &Batch{records: r, slotIndexes: map[uint64]int{}, partIndexes: map[partID]int{}}
}

// Reset empties the batch, whose changes will count as having arrived at nowMs.
func (b *Batch) Reset(nowMs int64) {
	b.nowMs, b.slots, b.resource, b.Stats = nowMs, b.slots[:0], "", Stats{}
	clear(b.slotIndexes)
}

// Add returns the number of the series' slot. They count up from 0 as series are first added.
func (b *Batch) Add(key series.Key) int {
	if key.Resource != b.resource {
		b.resource, b.resourceHash = key.Resource, xxhash.Sum64String(key.Resource)
	}
	id := key.ID()
	keyHash := id.CombineWithResource(b.resourceHash)
	index, isKnown := b.slotIndexes[keyHash]
	if !isKnown {
		index = len(b.slots)
		b.slotIndexes[keyHash] = index
		b.slots = extend(b.slots)
		s := &b.slots[index]
		s.key, s.id, s.resourceHash, s.written, s.hasQuota = key, id, b.resourceHash, false, false
	}
	return index
}

// IsWritten reports whether Run wrote the series. After an error, others may have been written too.
func (b *Batch) IsWritten(slot int) bool {
	return b.slots[slot].written
}

// Run has the editor work on every series, and returns once all changes are stored.
func (b *Batch) Run(ctx context.Context, editor Editor) error {
	b.pending, b.cache = b.pending[:0], nil
	for i := range b.slots {
		b.pending = append(b.pending, i)
	}
	if _, isCaching := editor.(CachingEditor); isCaching {
		b.cache = b.records.cache
	}
	defer b.releaseUnusedQuota()
	for attempt := 0; len(b.pending) > 0; attempt++ {
		if attempt == maxAttempts {
			return fmt.Errorf("%w: %s is being written by too many pods at once", kv.ErrUnavailable, b.slots[b.pending[0]].key)
		}
		if attempt > 1 {
			time.Sleep(rand.N(time.Duration(attempt) * backoffStep))
		}
		if err := b.loadHot(ctx, b.cache != nil && attempt == 0); err != nil {
			return err
		}
		if err := b.editPending(ctx, editor); err != nil {
			return err
		}
		if err := b.writeStaged(ctx, editor); err != nil {
			return err
		}
	}
	return nil
}

// editPending stages the editor's changes. It leaves in b.pending the cached series that no write will verify.
func (b *Batch) editPending(ctx context.Context, editor Editor) error {
	b.staged, b.subset, b.encoded = b.staged[:0], b.subset[:0], b.encoded[:0]
	unverified := b.pending[:0]
	for _, i := range b.pending {
		if step := b.editSlot(i, editor); step == LoadCold {
			b.subset = append(b.subset, i)
		} else if step == Keep && b.slots[i].isCached {
			unverified = append(unverified, i)
		}
	}
	if err := b.loadCold(ctx, b.subset); err != nil {
		return err
	}
	for _, i := range b.subset {
		if b.editSlot(i, editor) == Keep && b.slots[i].isCached {
			unverified = append(unverified, i)
		}
	}
	b.pending = unverified
	return nil
}

// writeStaged adds to b.pending the series whose write met a conflict.
func (b *Batch) writeStaged(ctx context.Context, editor Editor) error {
	if err := b.applyCaps(ctx, editor); err != nil || len(b.staged) == 0 {
		return err
	}
	if err := b.listSeries(ctx); err != nil {
		return err
	}
	if err := b.writePointers(ctx); err != nil {
		return err
	}
	if err := editor.BeforeWrite(ctx, b.staged); err != nil {
		return err
	}
	return b.commit(ctx)
}

func (b *Batch) editSlot(index int, editor Editor) Step {
	if b.importChunk != nil {
		b.stageImport(index)
		return Keep
	}
	s, record := &b.slots[index], &b.record
	record.decodeHot(s.hot, b.records.getOldestMs(b.nowMs))
	if s.hasCold {
		record.decodeCold(s.cold)
	}
	if record.Condition == Newer {
		editor.Refuse(index, ReasonNewerFormat)
		return Keep
	}
	record.hasEvent = false
	step := editor.Edit(index, record)
	switch step {
	case Save, Amend:
		b.stageSave(index, step)
	case Delete:
		b.stageDelete(index)
	}
	return step
}

// getOldestMs returns the arrival time before which a series has expired.
func (r *Records) getOldestMs(nowMs int64) int64 {
	return nowMs - r.limits.TTL.Milliseconds()
}

// extend adds an element without clearing it, so that the memory it refers to can be reused.
func extend[T any](list []T) []T {
	if len(list) == cap(list) {
		return append(list, *new(T))
	}
	return list[:len(list)+1]
}
