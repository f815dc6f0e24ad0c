package memlimit

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBytes is as much as a usual batch takes. A connection that holds no more is neither refused nor slow.
	smallBytes = 256 << 10
	// slowClientTimeout is how long a connection may hold more than that, once others need the capacity.
	slowClientTimeout = 10 * time.Second
)

// conn is a connection, and the account of the bytes that wait on its client.
type conn struct {
	net.Conn
	limiter  *Limiter
	accepted time.Time
	// unarySlots is set for gRPC, whose library does the buffering, so that the bytes are counted as they pass.
	unarySlots *semaphore.Weighted
	lastReadNs atomic.Int64

	mu sync.Mutex
	// received is read and not yet decoded, unsent is queued for writing, and buffered is whatever else a call holds.
	received, unsent, buffered int
	largeSince                 time.Time // zero while it holds smallBytes or less
	closed                     bool
}

// localAddr leads from a request back to its connection: both servers pass the local address on, through TLS too.
type localAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) LocalAddr() net.Addr {
	return localAddr{c.Conn.LocalAddr(), c}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.lastReadNs.Store(time.Now().UnixNano())
	if c.unarySlots != nil {
		c.holdBytes(&c.received, n)
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.adjustCount(&c.unsent, -n)
	return n, err
}

func (c *conn) Close() error {
	c.mu.Lock()
	c.limiter.held.Add(-int64(c.received + c.unsent + c.buffered))
	c.received, c.unsent, c.buffered, c.closed = 0, 0, 0, true
	c.mu.Unlock()
	c.limiter.mu.Lock()
	delete(c.limiter.connections, c)
	c.limiter.mu.Unlock()
	return c.Conn.Close()
}

// adjustCount changes one of the connection's three counts, which stops at zero, and returns their sum.
func (c *conn) adjustCount(count *int, delta int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delta = max(delta, -*count); delta != 0 && !c.closed {
		*count += delta
		c.limiter.held.Add(int64(delta))
	}
	sum := c.received + c.unsent + c.buffered
	if sum <= smallBytes {
		c.largeSince = time.Time{}
	} else if c.largeSince.IsZero() {
		c.largeSince = time.Now()
	}
	return sum
}

func (c *conn) getHeldBytes() (bytes int, slow bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.received + c.unsent + c.buffered, !c.largeSince.IsZero() && time.Since(c.largeSince) > slowClientTimeout
}

// getUnsentBytes returns how many bytes wait to be written.
func (c *conn) getUnsentBytes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unsent
}

// holdBytes counts bytes that are already in memory. If they are too many, it closes the connections that hold most.
func (c *conn) holdBytes(count *int, bytes int) {
	c.adjustCount(count, bytes)
	if l := c.limiter; l.held.Load() > l.maxHeld {
		l.closeLargestConnections(l.maxHeld, false)
	}
}

// tryHoldBytes counts buffered bytes, or refuses them while capacity remains for small requests and for replies.
func (c *conn) tryHoldBytes(bytes int) error {
	l := c.limiter
	capacity := l.maxHeld * 3 / 4
	if c.adjustCount(&c.buffered, bytes) <= smallBytes {
		c.holdBytes(&c.buffered, 0)
		return nil
	}
	if l.held.Load() > capacity && !l.closeLargestConnections(capacity, true) {
		c.adjustCount(&c.buffered, -bytes)
		return l.recordRefusal(limitHeld)
	}
	return nil
}

// closeLargestConnections closes connections, the one that holds most first, and reports whether the rest fit in capacity.
// Their clients see a failure that they retry.
func (l *Limiter) closeLargestConnections(capacity int64, onlySlow bool) bool {
	for l.held.Load() > capacity {
		var largest *conn
		var largestBytes int
		for _, c := range l.listConnections() {
			if bytes, slow := c.getHeldBytes(); bytes > largestBytes && (slow || !onlySlow) {
				largest, largestBytes = c, bytes
			}
		}
		if largest == nil {
			return false
		}
		l.closed.WithLabelValues(limitHeld).Inc()
		largest.Close()
	}
	return true
}

func (l *Limiter) listConnections() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.connections))
}

type listener struct {
	net.Listener
	limiter *Limiter
	grpc    bool
}

// Accept closes the connection that has been idle longest when the limit is reached, so that a probe is always accepted.
func (s listener) Accept() (net.Conn, error) {
	accepted, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l := s.limiter
	c := &conn{Conn: accepted, limiter: l, accepted: time.Now()}
	c.lastReadNs.Store(c.accepted.UnixNano())
	if s.grpc {
		c.unarySlots = semaphore.NewWeighted(unaryReceivers)
	}
	l.mu.Lock()
	l.connections[c] = struct{}{}
	full := len(l.connections) > l.maxConnections
	l.mu.Unlock()
	if full {
		l.closed.WithLabelValues(limitConnections).Inc()
		slices.MinFunc(append(l.listConnections(), c), func(a, b *conn) int { return cmp.Compare(a.lastReadNs.Load(), b.lastReadNs.Load()) }).Close()
	}
	return c, nil
}
