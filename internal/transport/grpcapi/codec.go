package grpcapi

import (
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// WireUnmarshaler is a request that decodes itself, to avoid the allocations of a generated type.
type WireUnmarshaler interface {
	// UnmarshalWire must copy what it keeps of data. An error becomes INTERNAL.
	UnmarshalWire(data mem.BufferSlice) error
}

// ServerCodec is the protobuf codec, extended to the messages that encode and decode themselves.
func ServerCodec() grpc.ServerOption {
	return grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)})
}

type codec struct{ encoding.CodecV2 }

// batchPool lends a batch from when a request is decoded until its response is encoded.
var batchPool = sync.Pool{New: func() any { return new(wireBatch) }}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	if request, ok := message.(WireUnmarshaler); ok {
		return request.UnmarshalWire(data)
	}
	return c.CodecV2.Unmarshal(data, message)
}

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	batch, ok := message.(*wireBatch)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	response := responsePool.Get(len(batch.verdicts) * typicalVerdictBytes)
	*response = batch.appendResponse((*response)[:0])
	batchPool.Put(batch)
	return mem.BufferSlice{mem.NewBuffer(response, responsePool)}, nil
}

const typicalVerdictBytes = 96

// responsePool replaces gRPC's default pool, which clears a whole size class of memory for each use.
var responsePool = new(unclearedPool)

type unclearedPool struct{ pool sync.Pool }

func (p *unclearedPool) Put(buffer *[]byte) { p.pool.Put(buffer) }

func (p *unclearedPool) Get(length int) *[]byte {
	if !mem.IsBelowBufferPoolingThreshold(length) {
		if buffer, _ := p.pool.Get().(*[]byte); buffer != nil && cap(*buffer) >= length {
			*buffer = (*buffer)[:length]
			return buffer
		}
	}
	return new(make([]byte, length))
}

// UnmarshalWire implements WireUnmarshaler.
func (b *wireBatch) UnmarshalWire(data mem.BufferSlice) error {
	b.request = slices.Grow(b.request[:0], data.Len())[:data.Len()]
	data.CopyTo(b.request)
	b.decodeErr = b.decodeRequest()
	return nil
}

// wireReceiver takes a batch from the pool only once a request has arrived.
type wireReceiver struct{ batch *wireBatch }

// UnmarshalWire implements WireUnmarshaler.
func (r *wireReceiver) UnmarshalWire(data mem.BufferSlice) error {
	r.batch = batchPool.Get().(*wireBatch)
	return r.batch.UnmarshalWire(data)
}
