// Package ui serves the web page: static files that use only the public JSON API.
package ui

import (
	"embed"
	"fmt"
	"net/http"

	"github.com/cespare/xxhash/v2"
)

//go:embed static
var static embed.FS

// contentSecurityPolicy allows the page's own files and calls, and nothing else. Trusted types make the browser
// refuse any string as markup, so a name from a collector can only ever be text.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Register adds the page at / and its files under /static/.
func Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, "static/index.html") })
	mux.HandleFunc("GET /static/", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.URL.Path[1:]) })
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := static.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-cache") // revalidate each time, so that an upgrade never mixes old and new modules
	header.Set("ETag", fmt.Sprintf(`"%x"`, xxhash.Sum64(content)))
	http.ServeFileFS(w, r, static, name)
}
