//go:build upgrade

// Package upgrade tests the upgrade and rollback steps of CHANGELOG.md, from the binary of release 0.1.0.
package upgrade

import (
	"encoding/json/v2"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

var oldBinary = flag.String("old", "", "absolute path of the binary of release 0.1.0")

// deployment is a set of pods that keep their addresses across versions, as they do behind a Service.
type deployment struct {
	t    *testing.T
	pods []*testenv.Pod
	// binaryLink is the symbolic link that the pods execute.
	binaryLink string
}

func startOldDeployment(t *testing.T, podCount int, args ...string) *deployment {
	if *oldBinary == "" {
		t.Fatal("-old is not set: run make test-upgrade")
	}
	d := &deployment{t: t, binaryLink: filepath.Join(t.TempDir(), "anomalyd")}
	if err := os.Symlink(*oldBinary, d.binaryLink); err != nil {
		t.Fatal(err)
	}
	for range podCount {
		d.pods = append(d.pods, testenv.StartPodBinary(t, d.binaryLink, args...))
	}
	return d
}

// stopPods sends SIGTERM to every pod, and waits until all have exited.
func (d *deployment) stopPods() {
	var group sync.WaitGroup
	for i, pod := range d.pods {
		group.Go(func() {
			if exitCode := pod.Stop(); exitCode != 0 {
				d.t.Errorf("pod %d exited with code %d, expected 0", i, exitCode)
			}
		})
	}
	group.Wait()
}

func (d *deployment) startPods(binary string) {
	if err := os.Remove(d.binaryLink); err != nil {
		d.t.Fatal(err)
	}
	if err := os.Symlink(binary, d.binaryLink); err != nil {
		d.t.Fatal(err)
	}
	for _, pod := range d.pods {
		pod.Restart()
	}
}

func runOldBinary(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), *oldBinary, args...).CombinedOutput(); err != nil {
		t.Fatalf("anomalyd %q: %v\n%s", args, err, output)
	}
}

// notification is an alert as Alertmanager receives it.
type notification struct {
	Labels     map[string]string `json:"labels"`
	StartsAt   time.Time         `json:"startsAt"`
	EndsAt     time.Time         `json:"endsAt"`
	receivedAt time.Time
}

func (n notification) isResolved() bool {
	return !n.EndsAt.After(n.receivedAt)
}

// mockAlertmanager records every notification.
type mockAlertmanager struct {
	url           string
	mutex         sync.Mutex
	notifications []notification
}

func startMockAlertmanager(t *testing.T) *mockAlertmanager {
	mock := &mockAlertmanager{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var batch []notification
		if err := json.UnmarshalRead(request.Body, &batch); err != nil {
			t.Errorf("decode the request to Alertmanager: %v", err)
		}
		mock.mutex.Lock()
		defer mock.mutex.Unlock()
		for _, received := range batch {
			received.receivedAt = time.Now()
			mock.notifications = append(mock.notifications, received)
		}
	}))
	t.Cleanup(server.Close)
	mock.url = server.URL
	return mock
}

func (m *mockAlertmanager) listNotifications() []notification {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.Clone(m.notifications)
}
