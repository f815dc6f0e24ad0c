package ui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// startGatedProxy forwards to the service, but delays the response to each POST until the test sends its status.
func startGatedProxy(t *testing.T, s *service) (proxyURL string, statuses chan<- int) {
	target, err := url.Parse(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	gate, proxy := make(chan int), httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method == http.MethodPost {
			select {
			case response.StatusCode = <-gate:
			case <-t.Context().Done():
			}
		}
		return nil
	}
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {} // the page cancels requests
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL, gate
}

func (s *service) waitForWindowCount(expected int) {
	s.t.Helper()
	waitUntil(s.t, fmt.Sprint(expected, " maintenance windows"), func() error {
		response, err := s.client.ListMaintenanceWindows(s.t.Context(), &pb.ListMaintenanceWindowsRequest{})
		if err == nil && len(response.Windows) != expected {
			err = fmt.Errorf("the windows are %v", response.Windows)
		}
		return err
	})
}

func TestMaintenanceDialogCreatesAtMostOneWindow(t *testing.T) {
	b, s := newTab(t), startService(t)
	s.sendPoints(newPoint(cpu, time.Now(), 1))
	proxyURL, statuses := startGatedProxy(t, s)
	b.openURL(strings.Replace(s.getSeriesURL(cpu), s.URL, proxyURL, 1))

	// Cancel while the request is pending.
	b.clickElement("#maintain")
	b.clickElement("dialog [type=submit]")
	s.waitForWindowCount(1)
	b.clickElement("dialog [type=button]")
	b.waitForAbsence("dialog")
	statuses <- http.StatusOK
	s.waitForWindowCount(0)

	// The window is created but its response is lost, twice. The last attempt has another length.
	b.clickElement("#maintain")
	for range 2 {
		b.clickElement("dialog [type=submit]")
		statuses <- http.StatusBadGateway
		b.waitForText("dialog", "Could not start the maintenance window", "Check the proxy")
		s.waitForWindowCount(1)
	}
	b.fillField("dialog [name=length]", fmt.Sprint((4 * time.Hour).Milliseconds()))
	b.clickElement("dialog [type=submit]")
	statuses <- http.StatusOK
	b.waitForAbsence("dialog")
	s.waitForWindowCount(1)
}

func TestConfiguredWindowIsNamed(t *testing.T) {
	now := time.Now().UTC()
	config := fmt.Sprintf("maintenance:\n  - {name: datacenter move, match: {resource: web-1}, start: %s, end: %s}\n",
		now.Add(-time.Hour).Format(time.RFC3339), now.Add(time.Hour).Format(time.RFC3339))
	b, s := newTab(t), startService(t, "--config", writeConfig(t, config))
	s.sendPoints(newPoint(cpu, now, 1))
	b.openURL(s.getSeriesURL(cpu))
	b.waitForText(".explanation", "Learning", "datacenter move", "pauses alerts and learning")
	b.waitForText(".windows", "datacenter move", "In the configuration file")
}
