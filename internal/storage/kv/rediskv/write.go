package rediskv

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/anomalyd/anomalyd/internal/storage/kv"
)

//go:embed write.lua
var scriptSource string

var scriptHash any = redis.NewScript(scriptSource).Hash()

const (
	// maxFastPathFields keeps the fields within what Lua's unpack takes.
	maxFastPathFields = 3000
	// replyPrefix tells a reply from the empty value of a command that was never sent.
	replyPrefix = "+"
)

// The forms of a script call.
const (
	formPlain byte = iota
	// formPacked updates the pack if it exists, and otherwise writes plain fields.
	formPacked
	// formPackIfPlain also creates the pack if no guard is in another.
	formPackIfPlain
)

// bufferPool recycles the packs and headers of finished calls.
var bufferPool = sync.Pool{New: func() any { return new([]byte) }}

// Write implements kv.Store. Each key has a script call of its own, so no command crosses slots.
func (s *Store) Write(ctx context.Context, writes []kv.Write) error {
	return s.call(ctx, "write", func(ctx context.Context, client redis.UniversalClient) error {
		return s.runScripts(ctx, client, writes)
	})
}

func (s *Store) runScripts(ctx context.Context, client redis.UniversalClient, writes []kv.Write) error {
	const usualArguments, usualEncoded = 12, 7 // of a call
	buffer := bufferPool.Get().(*[]byte)
	defer bufferPool.Put(buffer)
	builder := callBuilder{make([]any, 0, usualArguments*len(writes)), make([]bytesArgument, 0, usualEncoded*len(writes)), (*buffer)[:0]}
	commands := make([]*redis.StringCmd, len(writes))
	for i := range writes {
		commands[i] = builder.buildCall(ctx, s.prefix+writes[i].Key, &writes[i])
	}
	*buffer = builder.buffer
	pipelineErr := runPipeline(ctx, client, commands)
	var retries []*redis.StringCmd
	for i, command := range commands {
		if err := command.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			arguments := command.Args()
			arguments[0], arguments[1] = "eval", scriptSource
			commands[i] = redis.NewStringCmd(ctx, arguments...)
			retries = append(retries, commands[i])
		}
	}
	if len(retries) > 0 {
		pipelineErr = runPipeline(ctx, client, retries)
	}
	var firstErr error
	for i, command := range commands {
		if !applyReply(&writes[i], command.Val()) && firstErr == nil {
			firstErr = cmp.Or(command.Err(), pipelineErr, errors.New("the write script returned no reply"))
		}
	}
	return firstErr
}

// applyReply sets the results of write, and reports whether reply is the script's.
func applyReply(write *kv.Write, reply string) bool {
	rejected, isValid := strings.CutPrefix(reply, replyPrefix)
	for i := range write.Changes {
		write.Changes[i].Applied = isValid
	}
	for ; isValid && len(rejected) >= 4; rejected = rejected[4:] {
		write.Changes[binary.LittleEndian.Uint32(toReadOnlyBytes(rejected))].Applied = false
	}
	return isValid
}

// callBuilder shares a few allocations among the script calls of a Write. write.lua describes the arguments.
type callBuilder struct {
	arguments []any
	encoded   []bytesArgument
	buffer    []byte
}

// addEncoded adds, as an argument, what was appended to b.buffer to give extended.
func (b *callBuilder) addEncoded(extended []byte) {
	b.encoded, b.buffer = append(b.encoded, extended[len(b.buffer):]), extended
	b.arguments = append(b.arguments, &b.encoded[len(b.encoded)-1])
}

func (b *callBuilder) buildCall(ctx context.Context, key string, write *kv.Write) *redis.StringCmd {
	start, form := len(b.arguments), formPlain
	hasDeletions, isUpdate := classifyWrite(write)
	var packID, expected, nextDigest kv.Token
	switch {
	case isUpdate && isPackable(write):
		// Half of the writes try to create a pack: a recurring set soon has one, and sets that vary dissolve fewer.
		form = [...]byte{formPacked, formPackIfPlain}[rand.N(2)]
		packID, expected, nextDigest = hashGuards(write)
	case isUpdate && len(write.Changes) == 1:
		expected = write.Changes[0].Expect
	}
	b.arguments = append(b.arguments, "evalsha", scriptHash, 1, key)
	b.addEncoded(appendToken(b.buffer, expected))
	b.addEncoded(appendTTL(b.buffer, write))
	b.addEncoded(appendHeader(b.buffer, write, form, hasDeletions))
	firstField := 0
	if form != formPlain {
		firstField = 1
		b.addEncoded(packID.Append(append(b.buffer, digestPrefix...)))
		b.addEncoded(nextDigest.Append(b.buffer))
		b.addEncoded(packID.Append(append(b.buffer, packPrefix...)))
		b.addEncoded(appendPack(b.buffer, write))
	}
	for c := range write.Changes {
		for fields := write.Changes[c].Fields[firstField:]; len(fields) > 0; fields = fields[1:] {
			b.arguments = append(b.arguments, &fields[0].Name, (*bytesArgument)(&fields[0].Value))
		}
	}
	return redis.NewStringCmd(ctx, slices.Clip(b.arguments[start:])...)
}

func appendHeader(dst []byte, write *kv.Write, form byte, hasDeletions bool) []byte {
	dst = binary.LittleEndian.AppendUint32(appendBool(append(dst, form), hasDeletions), uint32(write.MaxFields))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(write.Changes)))
	for i := range write.Changes {
		change := &write.Changes[i]
		dst = binary.LittleEndian.AppendUint32(change.Expect.Append(appendBool(dst, change.Always)), uint32(len(change.Fields)))
	}
	return dst
}

func appendTTL(dst []byte, write *kv.Write) []byte {
	if write.TTL <= 0 {
		return dst
	}
	return strconv.AppendInt(dst, max(write.TTL.Milliseconds(), 1), 10)
}

func appendToken(dst []byte, token kv.Token) []byte {
	if token == kv.Absent {
		return dst
	}
	return token.Append(dst)
}

func appendBool(dst []byte, value bool) []byte {
	if value {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// classifyWrite reports whether write deletes fields, and whether it only updates guards that must exist.
func classifyWrite(write *kv.Write) (hasDeletions, isUpdate bool) {
	fieldCount, isUpdate := 0, true
	for c := range write.Changes {
		change := &write.Changes[c]
		fieldCount, isUpdate = fieldCount+len(change.Fields), isUpdate && !change.Always && change.Expect != kv.Absent
		for f := range change.Fields {
			hasDeletions = hasDeletions || len(change.Fields[f].Value) == 0
		}
	}
	return hasDeletions, isUpdate && !hasDeletions && fieldCount <= maxFastPathFields
}

// bytesArgument passes bytes by pointer: boxing a slice in an interface would allocate.
type bytesArgument []byte

func (b *bytesArgument) MarshalBinary() ([]byte, error) {
	return *b, nil
}
