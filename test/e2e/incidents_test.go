package e2e

import (
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// startIncidentReceiver starts a real Alertmanager. listPages returns what its webhook has received, sorted.
func startIncidentReceiver(t *testing.T) (url string, listPages func() []string) {
	var mutex sync.Mutex
	var pages []string
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var body struct {
			Alerts []struct {
				Status      string
				Labels      map[string]string
				Annotations map[string]string
			}
		}
		if err := json.UnmarshalRead(request.Body, &body, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Error(err)
		}
		mutex.Lock()
		defer mutex.Unlock()
		for _, alert := range body.Alerts {
			pages = append(pages, strings.Join([]string{alert.Labels["alertname"], alert.Annotations["suspect"], alert.Status}, " "))
		}
	}))
	t.Cleanup(webhook.Close)
	address := testenv.FindFreeAddress(t)
	config := testenv.WriteFile(t, "alertmanager.yaml", `
route: {receiver: hook, group_by: ['...'], group_wait: 1s, group_interval: 1s, repeat_interval: 1h}
receivers: [{name: hook, webhook_configs: [{url: "`+webhook.URL+`"}]}]`)
	testenv.Start(t, testenv.FindProgram(t, "prometheus-alertmanager"),
		"--config.file="+config, "--storage.path=data", "--web.listen-address="+address, "--cluster.listen-address=")
	return "http://" + address, func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Sorted(slices.Values(pages))
	}
}

func TestIncidentsEqualDetectWhilePodsAreKilledInAStorm(t *testing.T) {
	t.Parallel()
	// A fault of svc-7 spreads to 29 other resources and ends. Then svc-35 fails alone, until the end.
	const resourceCount, metricCount, stormMinute, stormLength, secondMinute, minuteCount = 40, 5, 400, 14, 460, 470
	startMs, rng := time.Now().Add(-10*time.Hour).Truncate(time.Hour).UnixMilli(), rand.New(rand.NewPCG(1, 2))
	csv := []byte("timestamp,resource,metric,value\n")
	pointsByMinute := make([][]*pb.Point, minuteCount)
	for minute := range minuteCount {
		for i := range resourceCount * metricCount {
			resource, value := i/metricCount, 100+4*rng.Float64()
			onset := stormMinute + 2 + resource%3
			if resource == 7 {
				onset = stormMinute
			}
			if resource < 30 && onset <= minute && minute < stormMinute+stormLength || resource == 35 && minute >= secondMinute {
				value *= 10
			}
			point := &pb.Point{Resource: fmt.Sprint("svc-", resource), Metric: fmt.Sprint("m", i%metricCount), TimestampMs: new(startMs + int64(minute)*60_000), Value: &value}
			pointsByMinute[minute] = append(pointsByMinute[minute], point)
			csv = fmt.Appendf(csv, "%d,%s,%s,%v\n", *point.TimestampMs/1000, point.Resource, point.Metric, value)
		}
	}
	config := testenv.WriteFile(t, "anomalyd.yaml", `rules: [{match: {resource: "svc-*"}, notify: incident}]`)
	file := testenv.WriteFile(t, "fleet.csv", string(csv))
	runDetect := func(flags ...string) []string {
		output, err := exec.Command(testenv.BuildBinary(t), append([]string{"detect", "--config", config, file}, flags...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.Fields(string(output))[1:]
	}
	expected := runDetect("--output", "incidents")
	if len(expected) != 2 || !strings.HasSuffix(expected[0], ",150,30,svc-7") || !strings.HasSuffix(expected[1], ",,5,1,svc-35") {
		t.Fatalf("detect reports %q", expected)
	}

	alertmanagerURL, listPages := startIncidentReceiver(t)
	args := []string{"--redis-url", testenv.StartRedis(t).URL, "--config", config, "--alertmanager-url", alertmanagerURL}
	pods := []*testenv.Pod{testenv.StartPod(t, args...), testenv.StartPod(t, args...)}
	clients := []pb.AnomalyServiceClient{pb.NewAnomalyServiceClient(pods[0].Dial()), pb.NewAnomalyServiceClient(pods[1].Dial())}
	requestCount := 0
	send := func(points []*pb.Point) {
		testenv.WaitUntil(t, "the points to be evaluated", func() error {
			requestCount++
			_, err := clients[requestCount%2].Evaluate(t.Context(), &pb.EvaluateRequest{Points: points})
			return err
		})
	}
	for minutes := range slices.Chunk(pointsByMinute[:stormMinute], 50) {
		send(slices.Concat(minutes...))
	}
	for minute := stormMinute; minute < minuteCount; minute++ {
		var kill sync.WaitGroup
		if minute%3 == 0 && minute <= stormMinute+stormLength {
			pod, delay := pods[(requestCount+1)%2], time.Duration(rng.IntN(4000))*time.Microsecond
			kill.Go(func() { time.Sleep(delay); pod.Kill() }) // during its request
			send(pointsByMinute[minute])
			kill.Wait()
			pod.Restart()
		} else {
			send(pointsByMinute[minute])
		}
		if minute == stormMinute+5 {
			testenv.WaitUntil(t, "the first page", func() error { return compareLines(listPages(), []string{"Incident svc-7 firing"}) })
		}
	}

	for _, client := range clients {
		testenv.WaitUntil(t, "the incidents of detect", func() error {
			response, err := client.ListIncidents(t.Context(), &pb.ListIncidentsRequest{SinceMs: &startMs})
			if err != nil {
				return err
			}
			var actual []string
			for _, in := range slices.Backward(response.Incidents) {
				end := ""
				if in.EndMs != nil {
					end = fmt.Sprint(*in.EndMs / 1000)
				}
				actual = append(actual, fmt.Sprintf("%d,%d,%s,%d,%d,%s", in.StartMs/1000, in.OpenedMs/1000, end, in.AlertCount, in.ResourceCount, in.Suspects[0].Resource))
			}
			return compareLines(actual, expected)
		})
	}
	stormMs := startMs + stormMinute*60_000
	expected = runDetect("--output", "suspects", "--suspects-from", fmt.Sprint(stormMs/1000))
	testenv.WaitUntil(t, "the suspects of detect", func() error {
		response, err := clients[0].ListSuspects(t.Context(), &pb.ListSuspectsRequest{StartMs: stormMs})
		if err != nil {
			return err
		}
		var actual []string
		for i, suspect := range response.Suspects {
			actual = append(actual, fmt.Sprintf("%d,%s,%.6g,%s", i+1, suspect.Resource, suspect.Score, suspect.Metric))
		}
		return compareLines(actual, expected)
	})
	testenv.WaitUntil(t, "one page for each incident", func() error {
		return compareLines(listPages(), []string{"Incident svc-35 firing", "Incident svc-7 firing", "Incident svc-7 resolved"})
	})
}

func compareLines(actual, expected []string) error {
	if !slices.Equal(actual, expected) {
		return fmt.Errorf("got %q, expected %q", actual, expected)
	}
	return nil
}
