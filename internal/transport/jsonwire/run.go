package jsonwire

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	"encoding/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxDepth is far above the nesting depth of real senders.
	maxDepth = 64
	// lengthBytes is left for a message's length, which is padded to fill them. They reach 256 MiB.
	lengthBytes = 4
)

// translation is the state of one call. Its methods report whether the fast path accepts the JSON.
type translation struct {
	decoder        jsontext.Decoder
	wire           []byte
	unquoted       []byte
	discardUnknown bool
}

func (r *translation) consumeToken(kind jsontext.Kind) bool {
	token, err := r.decoder.ReadToken()
	return err == nil && token.Kind() == kind
}

// text returns the content of a JSON string, which is valid until the next read.
func (r *translation) text(value jsontext.Value) (text []byte, ok bool) {
	if len(value) == 0 || value[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], true
	}
	var err error
	r.unquoted, err = jsontext.AppendUnquote(r.unquoted[:0], value)
	return r.unquoted, err == nil
}

func (r *translation) message(m *message) bool {
	if !r.consumeToken('{') || r.decoder.StackDepth() > maxDepth {
		return false
	}
	for seen := uint64(0); r.decoder.PeekKind() == '"'; {
		quoted, _ := r.decoder.ReadValue() // nil after an error
		name, ok := r.text(quoted)
		switch f := m.field(name); {
		case f == nil:
			ok = ok && r.discardUnknown && r.decoder.SkipValue() == nil
		case seen&f.bit != 0:
			ok = false
		default:
			ok, seen = r.field(f), seen|f.bit
		}
		if !ok {
			return false
		}
	}
	return r.consumeToken('}')
}

func (r *translation) field(f *field) bool {
	switch kind := r.decoder.PeekKind(); {
	case kind == 'n':
		return r.consumeToken('n')
	case f.isMap:
		return r.entries(f)
	case !f.isList:
		return r.value(f)
	}
	ok := r.consumeToken('[')
	for ok && r.decoder.PeekKind() != ']' {
		ok = r.value(f)
	}
	return ok && r.consumeToken(']')
}

// entries passes a repeated key on, as the wire form may.
func (r *translation) entries(f *field) bool {
	key, value := &f.message.fields[0], &f.message.fields[1]
	ok := key.kind == protoreflect.StringKind && r.consumeToken('{')
	for ok && r.decoder.PeekKind() == '"' {
		start := r.begin(f)
		ok = r.value(key) && r.value(value) && r.end(start)
	}
	return ok && r.consumeToken('}')
}

func (r *translation) begin(f *field) (start int) {
	r.wire = append(protowire.AppendTag(r.wire, f.number, protowire.BytesType), make([]byte, lengthBytes)...)
	return len(r.wire)
}

func (r *translation) end(start int) bool {
	const more = 0x80
	size, length := len(r.wire)-start, (*[lengthBytes]byte)(r.wire[start-lengthBytes:])
	*length = [...]byte{byte(size) | more, byte(size>>7) | more, byte(size>>14) | more, byte(size >> 21)}
	return size>>21 < more
}

func (r *translation) value(f *field) bool {
	if f.message != nil {
		start := r.begin(f)
		return r.message(f.message) && r.end(start)
	}
	value, err := r.decoder.ReadValue()
	if err != nil {
		return false
	}
	text, quoted := r.text(value)
	switch f.kind {
	case protoreflect.BytesKind:
		text, err = base64.StdEncoding.AppendDecode(nil, text)
		fallthrough
	case protoreflect.StringKind:
		r.wire = protowire.AppendBytes(protowire.AppendTag(r.wire, f.number, protowire.BytesType), text)
		return quoted && err == nil && (f.kind == protoreflect.StringKind || bytes.IndexByte(value, '\\') < 0)
	case protoreflect.DoubleKind:
		number, err := strconv.ParseFloat(string(value), 64)
		r.wire = protowire.AppendFixed64(protowire.AppendTag(r.wire, f.number, protowire.Fixed64Type), math.Float64bits(number))
		return err == nil
	case protoreflect.BoolKind:
		r.varint(f, protowire.EncodeBool(value[0] == 't'))
		return value[0] == 't' || value[0] == 'f'
	case protoreflect.EnumKind:
		if quoted {
			named := f.enum.ByName(protoreflect.Name(text))
			if named != nil {
				r.varint(f, uint64(named.Number()))
			}
			return named != nil
		}
	}
	if !quoted {
		text = value
	}
	return r.integer(f, text)
}

func (r *translation) varint(f *field, n uint64) {
	r.wire = protowire.AppendVarint(protowire.AppendTag(r.wire, f.number, protowire.VarintType), n)
}

// integer takes the range that a kind's signed and unsigned forms share, and negative numbers where they are signed.
func (r *translation) integer(f *field, digits []byte) bool {
	n, err := strconv.ParseInt(string(digits), 10, 64)
	if magnitude := bytes.TrimPrefix(digits, []byte("-")); err != nil || digits[0] == '+' || magnitude[0] == '0' && len(digits) > 1 {
		return false
	}
	narrow := n == int64(int32(n))
	switch f.kind {
	case protoreflect.Int64Kind:
		r.varint(f, uint64(n))
		return true
	case protoreflect.Int32Kind, protoreflect.EnumKind:
		r.varint(f, uint64(n))
		return narrow
	case protoreflect.Sint32Kind:
		r.varint(f, protowire.EncodeZigZag(n))
		return narrow
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind:
		r.varint(f, uint64(n))
		return n >= 0 && (narrow || f.kind == protoreflect.Uint64Kind)
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		r.wire = protowire.AppendFixed64(protowire.AppendTag(r.wire, f.number, protowire.Fixed64Type), uint64(n))
		return n >= 0 || f.kind == protoreflect.Sfixed64Kind
	}
	return false
}
