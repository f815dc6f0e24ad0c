package memlimit

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"pgregory.net/rapid"
)

type pipeListener struct{ net.Listener }

func (pipeListener) Accept() (net.Conn, error) {
	end, _ := net.Pipe()
	return end, nil
}

func newLimiter() (l *Limiter, accept func() *conn) {
	l = New(minMemory, prometheus.NewRegistry())
	return l, func() *conn {
		c, _ := l.GRPCListener(pipeListener{}).Accept()
		return c.(*conn)
	}
}

func TestHeldBytesAreTheSumOfOpenConnectionsAndWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, accept := newLimiter()
		conns := []*conn{accept()}
		size := rapid.IntRange(0, MaxMessageBytes)
		pick := func(t *rapid.T) *conn { return conns[rapid.IntRange(0, len(conns)-1).Draw(t, "conn")] }
		t.Repeat(map[string]func(*rapid.T){
			"accept":  func(*rapid.T) { conns = append(conns, accept()) },
			"close":   func(t *rapid.T) { pick(t).Close() },
			"receive": func(t *rapid.T) { c := pick(t); c.holdBytes(&c.received, size.Draw(t, "size")) },
			"decode":  func(t *rapid.T) { c := pick(t); c.adjustCount(&c.received, -size.Draw(t, "size")) },
			"buffer":  func(t *rapid.T) { _ = pick(t).tryHoldBytes(size.Draw(t, "size")) },
			"": func(t *rapid.T) {
				var sum int64
				for _, c := range l.listConnections() {
					bytes, _ := c.getHeldBytes()
					sum += int64(bytes)
				}
				if held := l.held.Load(); held != sum || held > l.maxHeld {
					t.Fatalf("%d held, %d on the connections, and room for %d", held, sum, l.maxHeld)
				}
			},
		})
	})
}

func TestALargeRequestDisplacesOnlySlowConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, accept := newLimiter()
		slow, idle, other := accept(), accept(), accept()
		if err := errors.Join(slow.tryHoldBytes(2*MaxMessageBytes), idle.tryHoldBytes(smallBytes)); err != nil {
			t.Fatal(err)
		}
		if err := other.tryHoldBytes(MaxMessageBytes); !errors.Is(err, ErrOverloaded) || slow.closed {
			t.Errorf("at once: %v, closed %v", err, slow.closed)
		}
		time.Sleep(slowClientTimeout + time.Second)
		if err := other.tryHoldBytes(MaxMessageBytes); err != nil || !slow.closed || idle.closed {
			t.Errorf("later: %v, closed %v and %v", err, slow.closed, idle.closed)
		}
	})
}

func TestWorkQueuesUntilTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, accept := newLimiter()
		c := accept()
		all, err := l.startWork(t.Context(), 2*l.maxWork, c, 0)
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		if _, err := l.startWork(t.Context(), baseWork, c, 100); !errors.Is(err, ErrOverloaded) || time.Since(start) != queueTimeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		time.AfterFunc(queueTimeout/2, func() { l.endWork(all) })
		if _, err := l.startWork(t.Context(), baseWork, c, 100); err != nil || l.held.Load() != 0 {
			t.Errorf("got %v, with %d bytes held", err, l.held.Load())
		}
	})
}

type idleStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s idleStream) Context() context.Context { return s.ctx }

func TestStreamsAreCounted(t *testing.T) {
	l, accept := newLimiter()
	stream, opened := idleStream{ctx: peer.NewContext(t.Context(), &peer.Peer{LocalAddr: accept().LocalAddr()})}, 0
	var openAnother grpc.StreamHandler
	openAnother = func(any, grpc.ServerStream) error {
		opened++
		return l.Stream(nil, stream, &grpc.StreamServerInfo{}, openAnother)
	}
	if err := l.Stream(nil, stream, &grpc.StreamServerInfo{}, openAnother); !errors.Is(err, ErrOverloaded) || opened != l.maxConnections || l.streams.Load() != 0 {
		t.Errorf("%v after %d streams, with %d left", err, opened, l.streams.Load())
	}
}

func FuzzCountOutsideStrings(f *testing.F) {
	f.Add([]byte(`{"a\\":[{},"{,\"{",{"b":1,"c":2}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		braces, commas := countOutsideStrings(text)
		indented := jsontext.Value(bytes.Clone(text))
		if indented.Indent() != nil {
			return
		}
		// Indenting puts each element on its own line, so these are the commas outside strings.
		expectedBraces, expectedCommas := 0, bytes.Count(indented, []byte(",\n"))
		decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
			if token.Kind() == '{' {
				expectedBraces++
			}
		}
		if braces != expectedBraces || commas != expectedCommas {
			t.Errorf("actual %d and %d, expected %d and %d", braces, commas, expectedBraces, expectedCommas)
		}
	})
}
