package grpcapi

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"slices"

	"connectrpc.com/connect"
	"connectrpc.com/vanguard"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/transport/httproutes"
)

// JSONHandler serves the service's unary calls as JSON over HTTP, by passing them through the gRPC
// server and so through its interceptors. It refuses a body of more than maxBodyBytes.
func JSONHandler(server *grpc.Server, maxBodyBytes uint32) (http.Handler, error) {
	schema, err := buildUnarySchema()
	if err != nil {
		return nil, err
	}
	service := vanguard.NewServiceWithSchema(schema, server,
		vanguard.WithTypeResolver(protoregistry.GlobalTypes),
		vanguard.WithTargetProtocols(vanguard.ProtocolGRPC),
		vanguard.WithTargetCodecs(vanguard.CodecProto),
		vanguard.WithNoTargetCompression(),
		vanguard.WithMaxMessageBufferBytes(maxBodyBytes))
	options := []vanguard.TranscoderOption{vanguard.WithCodec(func(vanguard.TypeResolver) vanguard.Codec {
		return jsonCodec{vanguard.JSONCodec{MarshalOptions: protojson.MarshalOptions{EmitUnpopulated: true}}}
	})}
	for _, route := range httproutes.All {
		options = append(options, vanguard.WithRules(route.NewRule(string(schema.FullName()))))
	}
	transcoder, err := vanguard.NewTranscoder([]*vanguard.Service{service}, options...)
	mux := http.NewServeMux()
	for _, route := range httproutes.All {
		fields := schema.Methods().ByName(protoreflect.Name(route.Call)).Input().Fields()
		mux.Handle(route.Method+" "+route.Path, validateQuery(transcoder, fields))
	}
	return mux, err
}

// validateQuery refuses an unknown query parameter, which the transcoder would report as a server error.
func validateQuery(transcoder http.Handler, fields protoreflect.FieldDescriptors) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for name := range r.URL.Query() {
			field := cmp.Or(fields.ByJSONName(name), fields.ByTextName(name))
			if field == nil || field.Message() != nil {
				WriteHTTPError(w, status.Errorf(codes.InvalidArgument, "%q is not a query parameter of this call", name), false)
				return
			}
		}
		r.Header.Set("Content-Type", "application/json") // curl -d sends the type of a form
		transcoder.ServeHTTP(w, r)
	}
}

// jsonCodec reports malformed JSON as a client error. A misspelt field is malformed too,
// since ignoring it would misread the request.
type jsonCodec struct{ vanguard.JSONCodec }

func (c jsonCodec) Unmarshal(data []byte, message proto.Message) error {
	return newJSONError(data, c.JSONCodec.Unmarshal(data, message))
}

func (c jsonCodec) UnmarshalField(data []byte, message proto.Message, field protoreflect.FieldDescriptor) error {
	return newJSONError(data, c.JSONCodec.UnmarshalField(data, message, field))
}

func newJSONError(data []byte, err error) error {
	if err == nil {
		return nil
	}
	return connect.NewError(connect.CodeInvalidArgument, cmp.Or(findLabelTypeError(data), err))
}

// findLabelTypeError returns an error for the first label in data whose value is not a string, or nil.
// The error of protojson names only the map entry's field, "value".
func findLabelTypeError(data []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil //nolint:nilerr // the caller reports a syntax error
		}
		if token.Kind() != '"' || token.String() != "labels" || decoder.PeekKind() != '{' {
			continue
		}
		// A failed read leaves the decoder in place, so the outer loop sees the same error.
		for _, err = decoder.ReadToken(); err == nil && decoder.PeekKind() == '"'; err = decoder.SkipValue() {
			if decoder.SkipValue() == nil && decoder.PeekKind() != '"' && decoder.PeekKind() != 0 {
				pointer := decoder.StackPointer()
				return fmt.Errorf("the value of the label %.100q must be a string in quotes, at %.150s", pointer.LastToken(), pointer)
			}
		}
	}
}

// buildUnarySchema returns the service without its streams. They have no JSON form, and the transcoder
// matches a rule by prefix, so it would give EvaluateStream the route of Evaluate.
func buildUnarySchema() (protoreflect.ServiceDescriptor, error) {
	file := protodesc.ToFileDescriptorProto(pb.File_anomalyd_v1_service_proto)
	service := file.Service[0]
	service.Method = slices.DeleteFunc(service.Method, (*descriptorpb.MethodDescriptorProto).GetServerStreaming)
	schema, err := protodesc.NewFile(file, protoregistry.GlobalFiles)
	if err != nil {
		return nil, err
	}
	return schema.Services().Get(0), nil
}
