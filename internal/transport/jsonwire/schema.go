// Package jsonwire turns protobuf's JSON form into its wire form, so that JSON shares the decoders of protobuf.
//
// JSON as programs usually write it is translated token by token, at a fraction of the cost of building a
// message. Anything else goes through protojson, which therefore defines validity and every error message.
package jsonwire

import (
	"bytes"
	"sync"

	"encoding/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Translator translates one type of message. It is safe for concurrent use.
type Translator struct {
	messageType protoreflect.MessageType
	options     protojson.UnmarshalOptions
	root        *message
	runs        sync.Pool
}

// New returns the translator of a message that has none of protobuf's well-known types in it.
func New(prototype proto.Message, options protojson.UnmarshalOptions) *Translator {
	return &Translator{
		messageType: prototype.ProtoReflect().Type(), options: options,
		root: compile(prototype.ProtoReflect().Descriptor(), map[protoreflect.FullName]*message{}),
		runs: sync.Pool{New: func() any { return &translation{discardUnknown: options.DiscardUnknown} }},
	}
}

// Append appends the wire form of a message.
func (t *Translator) Append(dst, json []byte) ([]byte, error) {
	if wire, ok := t.appendFastPath(dst, json); ok {
		return wire, nil
	}
	parsed := t.messageType.New().Interface()
	if err := t.options.Unmarshal(json, parsed); err != nil {
		return dst, err
	}
	return proto.MarshalOptions{}.MarshalAppend(dst, parsed)
}

func (t *Translator) appendFastPath(dst, json []byte) ([]byte, bool) {
	r := t.runs.Get().(*translation)
	defer t.runs.Put(r)
	// The decoder reads a bytes.Buffer in place. Its own search for repeated names would take a third of its time.
	r.decoder.Reset(bytes.NewBuffer(json), jsontext.AllowDuplicateNames(true))
	r.wire = dst
	ok := r.message(t.root) && len(bytes.TrimLeft(r.decoder.UnreadBuffer(), " \t\r\n")) == 0 && r.decoder.PeekKind() == 0
	dst, r.wire = r.wire, nil
	r.decoder.Reset(new(bytes.Buffer))
	return dst, ok
}

// message is a descriptor in a form that is quick to use.
type message struct {
	fields []field
}

type field struct {
	jsonName, protoName string
	number              protowire.Number
	kind                protoreflect.Kind
	isList, isMap       bool
	// bit is the same for the fields of one oneof, of which a message may name only one.
	bit     uint64
	message *message
	enum    protoreflect.EnumValueDescriptors
}

func compile(descriptor protoreflect.MessageDescriptor, known map[protoreflect.FullName]*message) *message {
	if m := known[descriptor.FullName()]; m != nil {
		return m
	}
	m := new(message)
	known[descriptor.FullName()] = m
	for i := range descriptor.Fields().Len() {
		d := descriptor.Fields().Get(i)
		f := field{jsonName: d.JSONName(), protoName: d.TextName(), number: d.Number(), kind: d.Kind(), isList: d.IsList(), isMap: d.IsMap(), bit: 1 << (i % 64)}
		if oneof := d.ContainingOneof(); oneof != nil {
			f.bit = 1 << (oneof.Fields().Get(0).Index() % 64)
		}
		if d.Message() != nil {
			f.message = compile(d.Message(), known)
		}
		if d.Enum() != nil {
			f.enum = d.Enum().Values()
		}
		m.fields = append(m.fields, f)
	}
	return m
}

func (m *message) field(name []byte) *field {
	for i := range m.fields {
		if f := &m.fields[i]; f.jsonName == string(name) || f.protoName == string(name) {
			return f
		}
	}
	return nil
}
