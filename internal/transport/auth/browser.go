package auth

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
)

// privateDomains cannot be registered in public DNS, so no other site can point a name in them at this service.
var privateDomains = []string{"localhost", "local", "internal", "svc"}

// checkOrigin keeps other sites from acting through the user's browser.
func (g *Guard) checkOrigin(r *http.Request) error {
	if g.crossOrigin.Check(r) != nil {
		return g.denyRequest("cross_origin", codes.PermissionDenied, "a page of another site may not call this service")
	}
	// A site that rebinds its own name to this address is the same origin, but it has no credentials.
	if host := (&url.URL{Host: r.Host}).Hostname(); g.IsAnonymous() && !g.isOwnHost(host) {
		return g.denyRequest("unknown_host", codes.PermissionDenied,
			fmt.Sprintf("%.255q is not known as a name of this service: add it with --allowed-host, or set tokens", host))
	}
	return nil
}

func (g *Guard) isOwnHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	lastDot := strings.LastIndexByte(host, '.')
	return lastDot < 0 || slices.Contains(privateDomains, host[lastDot+1:]) ||
		slices.ContainsFunc(g.config.Hosts, func(own string) bool { return strings.EqualFold((&url.URL{Host: own}).Hostname(), host) })
}

// SetBrowserHeaders keeps other sites from framing a response, or loading it as a script or an image.
func SetBrowserHeaders(header http.Header) {
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
}
