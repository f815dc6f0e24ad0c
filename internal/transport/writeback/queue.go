package writeback

import (
	"sync"
	"unsafe"
)

// One request holds at most this many results (3,000 samples), and about this much of their keys.
const (
	maxRequestResults  = 500
	maxRequestKeyBytes = 512 << 10
)

// queue holds results in order, up to a size. It has one reader.
type queue struct {
	mutex           sync.Mutex
	changed         sync.Cond
	results         []result
	bytes, maxBytes int
	closed          bool
}

func newQueue(maxBytes int) *queue {
	q := &queue{maxBytes: maxBytes}
	q.changed.L = &q.mutex
	return q
}

func (r *result) countBytes() int {
	return int(unsafe.Sizeof(*r)) + len(r.key.Resource) + len(r.key.Metric) + len(r.key.Labels)
}

// push adds the results that fit, and returns how many did.
func (q *queue) push(results []result) (count int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for ; count < len(results) && q.bytes+results[count].countBytes() <= q.maxBytes; count++ {
		q.bytes += results[count].countBytes()
	}
	q.results = append(q.results, results[:count]...)
	q.changed.Signal()
	return count
}

// pop waits for results, and moves those of one request into buffer: all old or all recent, so that a
// rejection of old samples loses no recent ones. It returns none once the queue is closed and empty.
func (q *queue) pop(buffer []result) []result {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for len(q.results) == 0 && !q.closed {
		q.changed.Wait()
	}
	count, bytes := 0, 0
	for ; count < min(len(q.results), maxRequestResults) && bytes < maxRequestKeyBytes && q.results[count].isOld == q.results[0].isOld; count++ {
		bytes += q.results[count].countBytes()
	}
	buffer = append(buffer[:0], q.results[:count]...)
	clear(q.results[:count])
	q.results, q.bytes = q.results[count:], q.bytes-bytes
	return buffer
}

func (q *queue) close() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.closed = true
	q.changed.Signal()
}
