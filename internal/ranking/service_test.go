package ranking_test

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var firstPointMs = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC).UnixMilli()

// sendPoints gives a resource points at minutes from to just before to, with a spike at the last, and
// returns how many the service found anomalous.
func sendPoints(t *testing.T, pod *testenv.Pod, resource string, from, to int) (anomalies int) {
	t.Helper()
	request := &pb.EvaluateRequest{}
	for minute := from; minute < to; minute++ {
		timeMs, value := firstPointMs+int64(minute)*60_000, float64(100+minute*7%5)
		if minute == to-1 {
			value = 1e6
		}
		request.Points = append(request.Points, &pb.Point{Resource: resource, Metric: "cpu", TimestampMs: &timeMs, Value: &value})
	}
	response, err := pb.NewAnomalyServiceClient(pod.Dial()).Evaluate(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	for _, verdict := range response.Verdicts {
		if verdict.Anomaly && verdict.Status == "scored" {
			anomalies++
		}
	}
	return anomalies
}

func getPath(t *testing.T, pod *testenv.Pod, path string) (status int, body string) {
	t.Helper()
	response, err := http.Get(pod.URL + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	b, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(b)
}

// checkTop compares a pod's list with one written like "[{a 2} {b 1}]".
func checkTop(t *testing.T, pod *testenv.Pod, query, expected string) error {
	var list struct {
		Resources []struct {
			Resource string
			Count    int
		}
	}
	_, body := getPath(t, pod, "/v1/top-resources"+query)
	if err := json.Unmarshal([]byte(body), &list, json.MatchCaseInsensitiveNames(true)); err != nil || fmt.Sprint(list.Resources) != expected {
		return fmt.Errorf("%s: got %s, expected %s", query, body, expected)
	}
	return nil
}

func awaitTop(t *testing.T, pod *testenv.Pod, query, expected string) {
	t.Helper()
	testenv.WaitUntil(t, "the ranking", func() error { return checkTop(t, pod, query, expected) })
}

func TestPodsAgreeAsTheyComeAndGo(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	first, second := testenv.StartPod(t, "--redis-url", redis.URL), testenv.StartPod(t, "--redis-url", redis.URL)
	const hostile = `db "1"\` + "\n<b>"

	anomalies := sendPoints(t, first, "web", 0, 600)
	if err := checkTop(t, first, "", fmt.Sprintf("[{web %d}]", anomalies)); err != nil || anomalies == 0 {
		t.Fatalf("%d anomalies: %v", anomalies, err)
	}
	awaitTop(t, second, "?by=points", "[{web 600}]")
	sendPoints(t, second, "web", 0, 600) // a resend
	sendPoints(t, second, hostile, 0, 5)
	awaitTop(t, first, "?by=points&window=5m", "[{web 600} {"+hostile+" 5}]")
	if _, metrics := getPath(t, second, "/metrics"); !strings.Contains(metrics, `anomalyd_top_resource{by="points",resource="db \"1\"\\\n<b>"} 5`) {
		t.Errorf("metrics lack the list:\n%s", metrics)
	}

	first.Kill() // it was the one folding
	sendPoints(t, second, "web", 600, 610)
	second.Stop()
	first.Restart()
	awaitTop(t, first, "?by=points&window=1d&k=1", "[{web 610}]")
}

func TestEmbeddedStoreKeepsRankingsOverARestart(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t, "--data-dir", t.TempDir())
	if err := checkTop(t, pod, "", "[]"); err != nil {
		t.Error(err)
	}
	sendPoints(t, pod, "web", 0, 20)
	pod.Stop()
	pod.Restart()
	if err := checkTop(t, pod, "?by=points", "[{web 20}]"); err != nil {
		t.Error(err)
	}
	if code, body := getPath(t, pod, "/v1/top-resources?window=2h"); code != http.StatusBadRequest || !strings.Contains(body, "5m, 1h or 1d") {
		t.Errorf("a bad window got %d %s", code, body)
	}
}

func TestWatchReportsEnteringAndLeaving(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, false)
	sender, watcher := testenv.StartPod(t, "--redis-url", cluster.URL), testenv.StartPod(t, "--redis-url", cluster.URL)
	stream, err := pb.NewAnomalyServiceClient(watcher.Dial()).WatchTopResources(t.Context(), &pb.WatchTopResourcesRequest{K: 1, By: "points"})
	if err != nil {
		t.Fatal(err)
	}
	expect := func(entered []string, left ...string) {
		t.Helper()
		message, err := stream.Recv()
		var got []string
		for _, resource := range message.GetEntered() {
			got = append(got, fmt.Sprint(resource.Resource, "=", resource.Count))
		}
		if err != nil || !slices.Equal(got, entered) || !slices.Equal(message.Left, left) {
			t.Fatalf("got %v, %v; expected %v entered and %v left", message, err, entered, left)
		}
	}
	expect(nil)
	sendPoints(t, sender, "web", 0, 3)
	expect([]string{"web=3"})
	sendPoints(t, sender, "db", 0, 5)
	expect([]string{"db=5"}, "web")
	watcher.Stop()
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("a pod that shut down ended the stream with %v", err)
	}
}
