package units

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ParseURL parses the address of an HTTP server. Its errors never quote it, since it may hold a password.
func ParseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch lower := strings.ToLower(text); {
	case !strings.HasPrefix(lower, "http://") && !strings.HasPrefix(lower, "https://"):
		return nil, errors.New("it must begin with http:// or https://")
	// An unescaped / ? or # in a password would turn the rest of it into the path, and so into logs.
	case err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return nil, errors.New("it is malformed: write http://[USER:PASSWORD@]HOST:PORT, with punctuation in the password percent-encoded")
	}
	return u, nil
}

// ParseHeaders parses "Name: value" strings. Its errors never quote one.
func ParseHeaders(texts []string) (http.Header, error) {
	headers := http.Header{}
	for _, text := range texts {
		name, value, found := strings.Cut(text, ":")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("it must be a header such as 'X-Scope-OrgID: team-a'")
		}
		headers.Add(name, value)
	}
	return headers, nil
}

// ReadEntries reads a file with one entry per line and comments that begin with #. entryName is for the error if it has none.
func ReadEntries(path, entryName string) (entries []string, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			entries = append(entries, line)
		}
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s holds no %s", path, entryName)
	}
	return entries, nil
}
