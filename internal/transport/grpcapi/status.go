package grpcapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/internal/engine"
)

// ConvertToStatus returns err as a gRPC status, for every protocol. An error that has a status keeps it.
func ConvertToStatus(err error) error {
	if _, hasStatus := status.FromError(err); hasStatus {
		return err
	}
	code := codes.Internal
	switch {
	case errors.Is(err, engine.ErrUnavailable):
		code = codes.Unavailable
	case errors.Is(err, engine.ErrInvalid):
		code = codes.InvalidArgument
	case errors.Is(err, engine.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, engine.ErrRefused):
		code = codes.FailedPrecondition
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	default:
		slog.Error("call failed", "error", err)
	}
	return status.Error(code, err.Error())
}

var httpStatusByCode = map[codes.Code]int{
	codes.OK:                 http.StatusOK,
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.ResourceExhausted:  http.StatusRequestEntityTooLarge,
	codes.Unimplemented:      http.StatusUnsupportedMediaType, // gRPC's code for an unknown compression
	codes.Internal:           http.StatusInternalServerError,
}

// GetHTTPStatus returns the HTTP status of code. Unavailable, Canceled and DeadlineExceeded
// give 503, which both Prometheus and the OpenTelemetry Collector retry.
func GetHTTPStatus(code codes.Code) int {
	return cmp.Or(httpStatusByCode[code], http.StatusServiceUnavailable)
}

// WriteHTTPError writes Status(err) as a google.rpc.Status, in JSON unless asProtobuf is set.
func WriteHTTPError(w http.ResponseWriter, err error, asProtobuf bool) {
	result := status.Convert(ConvertToStatus(err))
	switch result.Code() {
	case codes.Unauthenticated:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case codes.Unavailable:
		w.Header().Set("Retry-After", "1")
	}
	contentType, encode := "application/json", protojson.Marshal
	if asProtobuf {
		contentType, encode = "application/x-protobuf", proto.Marshal
	}
	body, _ := encode(status.New(result.Code(), strings.ToValidUTF8(result.Message(), "?")).Proto()) // fails only on invalid UTF-8
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(GetHTTPStatus(result.Code()))
	_, _ = w.Write(body)
}
