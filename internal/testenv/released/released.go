// Package released holds data that the binary of release 0.1.0 wrote, which every later build must open.
// It was made with: ./generate.sh PATH/TO/anomalyd-0.1.0 v0.1.0
//
//	web-1                  daily, weekly{region="eu"} and the counter requests_total; 5 weeks at 5 minutes
//	db-1                   latency (spike) and disk_used_percent (hard limit), both firing
//	wide                   1,100 series queue_depth{queue="qN"}, so it has spill keys
//	GET /users/{id} 100%   heartbeat, watched for silence
//
// There are also rankings, and a maintenance window on batch-*.
package released

import (
	"bytes"
	"compress/gzip"
	"embed"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// SeriesCount is the number of series in each fixture.
const SeriesCount = 1106

//go:embed v0.1.0
var files embed.FS

// ReadFile returns a fixture, decompressed: rules.yaml, export.jsonl.gz, anomalyd.db.gz, or the
// API replies of 0.1.0 and their time (capturedMs) in export.json and embedded.json.
func ReadFile(t testing.TB, name string) []byte {
	t.Helper()
	content, err := files.ReadFile("v0.1.0/" + name)
	if err == nil && filepath.Ext(name) == ".gz" {
		var reader io.Reader
		if reader, err = gzip.NewReader(bytes.NewReader(content)); err == nil {
			content, err = io.ReadAll(reader)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// OpenExport returns the output of `anomalyd state export` from Redis, for seriesstore.Import.
func OpenExport(t testing.TB) io.Reader {
	t.Helper()
	return bytes.NewReader(ReadFile(t, "export.jsonl.gz"))
}

// CopyDataDirectory returns a new --data-dir with the embedded file. Open it with --state-ttl 36500d, as it was written.
func CopyDataDirectory(t testing.TB) string {
	t.Helper()
	directory := t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, "anomalyd.db"), ReadFile(t, "anomalyd.db.gz"), 0o600); err != nil {
		t.Fatal(err)
	}
	return directory
}
