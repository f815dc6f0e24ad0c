package ingest

import (
	"fmt"

	"github.com/VictoriaMetrics/easyproto"
)

// Fields walks a protobuf message in place. Anything malformed fails the batch, which ends every walk.
type Fields struct {
	easyproto.FieldContext
	rest  []byte
	batch *Batch
}

// Fields starts before the message's first field.
func (b *Batch) Fields(message []byte) Fields {
	return Fields{rest: message, batch: b}
}

// Next moves to the next field, and reports whether there is one.
func (f *Fields) Next() bool {
	if len(f.rest) == 0 || f.batch.err != nil {
		return false
	}
	var err error
	if f.rest, err = f.NextField(f.rest); err != nil {
		f.batch.Fail(fmt.Errorf("%w: not valid protobuf: %w", ErrMalformed, err))
	}
	return err == nil
}

// Message returns the field as an embedded message, or as bytes.
func (f *Fields) Message() []byte {
	message, ok := f.MessageData()
	f.requireType(ok)
	return message
}

// Text returns the field as a string that refers to the message.
func (f *Fields) Text() string {
	text, ok := f.String()
	f.requireType(ok)
	return text
}

// Varint returns the field as an integer, enum or bool.
func (f *Fields) Varint() uint64 {
	number, ok := f.Uint64()
	f.requireType(ok)
	return number
}

// Fixed returns the field as a fixed64.
func (f *Fields) Fixed() uint64 {
	number, ok := f.Fixed64()
	f.requireType(ok)
	return number
}

// Float returns the field as a double.
func (f *Fields) Float() float64 {
	number, ok := f.Double()
	f.requireType(ok)
	return number
}

func (f *Fields) requireType(ok bool) {
	if !ok {
		f.failType()
	}
}

func (f *Fields) failType() {
	f.batch.Fail(fmt.Errorf("%w: protobuf field %d has the wrong type: is this another kind of message?", ErrMalformed, f.FieldNum))
}
