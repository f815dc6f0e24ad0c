package auth

import (
	"context"
	"strings"

	"google.golang.org/grpc/metadata"
)

// CanAdminister reports whether the caller of a gRPC or JSON call may use the admin calls.
// It informs clients, and enforces nothing.
func (g *Guard) CanAdminister(ctx context.Context) bool {
	if !g.needsToken {
		return true
	}
	authorization := metadata.ValueFromIncomingContext(ctx, "authorization")
	if len(authorization) != 1 {
		return false
	}
	_, token, _ := strings.Cut(authorization[0], " ")
	return g.secrets.Load().getRoles(strings.TrimSpace(token))&Admin != 0
}
