package ui_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/transport/ui"
)

func TestStaticFileHeaders(t *testing.T) {
	mux := http.NewServeMux()
	ui.Register(mux)
	get := func(path, tag string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("If-None-Match", tag)
		mux.ServeHTTP(response, request)
		return response
	}
	for path, kind := range map[string]string{"/": "text/html", "/static/js/main.js": "text/javascript", "/static/css/base.css": "text/css", "/static/logo.svg": "image/svg"} {
		response := get(path, "")
		header := response.Header()
		if response.Code != http.StatusOK || !strings.HasPrefix(header.Get("Content-Type"), kind) {
			t.Errorf("%s: %d %s", path, response.Code, header.Get("Content-Type"))
		}
		if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
		if again := get(path, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s is sent again: %d", path, again.Code)
		}
	}
	for _, path := range []string{"/other", "/static/", "/static/js", "/static/js/", "/static/none.js"} {
		if response := get(path, ""); response.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, response.Code)
		}
	}
}
