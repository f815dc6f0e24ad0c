//go:build linux

// Package chaos injects faults into real pods and stores, and compares the outcome with an undisturbed replay.
package chaos

import (
	"context"
	"encoding/json/v2"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var full = flag.Bool("full", false, "repeat each fault many times, and check how soon the service recovers")

// getRepeatCount returns how often to repeat a fault.
func getRepeatCount(short, long int) int {
	if *full {
		return long
	}
	return short
}

// environment is the pods under test, and one that nothing disturbs.
type environment struct {
	pods      []*testenv.Pod
	clients   []pb.AnomalyServiceClient
	reference pb.AnomalyServiceClient
	// notified holds each opening that reached Alertmanager.
	notified sync.Map
}

// opening is an alert's series, and the time of its first point.
type opening struct{ resource, metric, since string }

func newEnvironment(t *testing.T, pods int, flags ...string) *environment {
	if testing.Short() {
		t.Skip("starts many servers")
	}
	r := &environment{reference: connect(testenv.StartPod(t, "--redis-url", testenv.StartRedis(t).URL))}
	alertmanager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var alerts []struct{ Labels, Annotations map[string]string }
		_ = json.UnmarshalRead(request.Body, &alerts, json.MatchCaseInsensitiveNames(true))
		for _, alert := range alerts {
			r.notified.Store(opening{alert.Labels["resource"], alert.Labels["metric"], alert.Annotations["since"]}, true)
		}
		_, _ = io.WriteString(w, "[]")
	}))
	t.Cleanup(alertmanager.Close)
	config := filepath.Join(t.TempDir(), "anomalyd.yaml")
	must(t, os.WriteFile(config, []byte("rules: [{notify: true}]"), 0o600))
	for range pods {
		pod := testenv.StartPod(t, append([]string{"--config", config, "--alertmanager-url", alertmanager.URL}, flags...)...)
		r.pods, r.clients = append(r.pods, pod), append(r.clients, connect(pod))
	}
	return r
}

func connect(pod *testenv.Pod) pb.AnomalyServiceClient {
	const soon = 20 * time.Millisecond
	return pb.NewAnomalyServiceClient(pod.Dial(grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: soon, MaxDelay: soon}, MinConnectTimeout: time.Minute,
	})))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fetch gets a URL, or posts to it if there is a body. The status of a failed request is 0.
func fetch(ctx context.Context, url, body string) (int, string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(reply)
}

// sumMetric sums one of the pods' own metrics.
func sumMetric(t *testing.T, name string, pods ...*testenv.Pod) (sum float64) {
	t.Helper()
	for _, pod := range pods {
		_, body := fetch(t.Context(), pod.URL+"/metrics", "")
		_, rest, _ := strings.Cut(body, "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(text, 64)
		must(t, err)
		sum += value
	}
	return sum
}
