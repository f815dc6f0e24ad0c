package ui_test

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

var screenshot = flag.String("screenshot", "", "where TestDemo saves a picture of the page")

func TestDemo(t *testing.T) {
	b := newTab(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the demo sent its data to %s", r.URL)
	}))
	defer receiver.Close()
	dataDir := filepath.Join(t.TempDir(), "data")
	s := startService(t, "--demo", "--config", writeConfig(t, fmt.Sprintf(`
data-dir: %s
alertmanager-url: %[2]s
write-back-url: %[2]s/api/v1/write
rules:
  - {name: real, notify: true, sensitivity: 0.01}
  - {name: unwanted, match: {resource: checkout}, action: drop}
`, dataDir, receiver.URL)))
	waitUntil(t, "the address to open", func() error {
		if !strings.Contains(s.Output(), "ready: open "+s.URL+"\n") {
			return errors.New(s.Output())
		}
		return nil
	})

	b.openURL(s.URL)
	b.waitForText("#session", "generated data")
	b.waitForText(".series", "checkout", "http_request_duration_seconds")
	b.waitForText(".ranking", "checkout")
	b.waitForText(".incidents tbody tr", "postgres-1", "Open")
	b.clickElement(".incidents tbody tr")
	b.waitForText(".suspects", "postgres-1", "checkout")
	if *screenshot != "" {
		b.resizeViewport(1200, 1040, 1.25)
		b.runActions(chromedp.Reload())
		b.waitForText("series-chart svg")
		b.saveScreenshot(*screenshot)
	}
	b.clickElement(".brand")
	b.clickElement("a.tile[href$=held_back]")
	b.waitForText(".series", "redis-1")
	b.clickElement(".choice a[href$=learning]")
	b.waitForText(".series", "backups")
	b.clickElement(".choice a[href$=firing]")
	b.waitForText(".choice [aria-current]", "Firing")
	b.typeQuery("checkout requests")
	b.waitForText("h1", "checkout requests")
	b.waitForText(".series tbody tr", "checkout", "http_requests_total")
	b.waitForAbsence("[aria-busy]")
	b.clickElement(".series tbody tr")
	b.waitForText(".explanation", "Firing")
	b.waitForText(".details", "Weekly season", "Namedefault", "Sensitivity1")

	if code := s.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if _, err := os.Stat(dataDir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the demo touched the real store: %v", err)
	}
}
