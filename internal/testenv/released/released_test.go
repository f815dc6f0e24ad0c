package released_test

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/testenv/released"
)

// reply is the part of the API's replies that must survive an upgrade.
type reply struct {
	Series []struct {
		ID, Metric, Kind, Points, StepMs string
		Labels                           map[string]string
		Last                             struct {
			TimestampMs int64 `json:",string"`
			Value       float64
			Alert       bool
		}
		Seasons []struct{ PeriodSeconds int }
	}
	Alerts []struct {
		Resource, Metric, SinceMs, Reason string
	}
	Windows []struct {
		ID, Resource, StartMs, EndMs, Comment string
	}
}

type recording struct{ Alerts, Maintenance, Web, DB reply }

func TestReleasedDataOpens(t *testing.T) {
	rulesPath := testenv.WriteFile(t, "rules.yaml", string(released.ReadFile(t, "rules.yaml")))
	t.Run("export", func(t *testing.T) {
		server := testenv.StartRedis(t)
		command := exec.Command(testenv.BuildBinary(t), "state", "import", "--redis-url", server.URL)
		command.Stdin = released.OpenExport(t)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		checkPod(t, testenv.StartPod(t, "--config", rulesPath, "--redis-url", server.URL), "export.json")
	})
	t.Run("embedded", func(t *testing.T) {
		checkPod(t, testenv.StartPod(t, "--config", rulesPath, "--data-dir", released.CopyDataDirectory(t), "--state-ttl", "36500d"), "embedded.json")
	})
}

func checkPod(t *testing.T, pod *testenv.Pod, recordingName string) {
	var expected recording
	if err := json.Unmarshal(released.ReadFile(t, recordingName), &expected, json.MatchCaseInsensitiveNames(true)); err != nil {
		t.Fatal(err)
	}
	if len(expected.Alerts.Alerts) != 2 || len(expected.Maintenance.Windows) != 1 || len(expected.Web.Series) != 3 {
		t.Fatalf("%s is incomplete: %+v", recordingName, expected)
	}
	for path, expected := range map[string]reply{
		"/v1/alerts": expected.Alerts, "/v1/maintenance-windows": expected.Maintenance,
		"/v1/series?resource=web-1": expected.Web, "/v1/series?resource=db-1": expected.DB,
	} {
		testenv.WaitUntil(t, path, func() error { return compareReply(pod.URL+path, expected) })
	}

	client := pb.NewAnomalyServiceClient(pod.Dial())
	seriesCount := 0
	for request, more := (&pb.ListSeriesRequest{PageSize: 1000}), true; more; more = request.PageToken != "" {
		page, err := client.ListSeries(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		seriesCount, request.PageToken = seriesCount+len(page.Series), page.NextPageToken
	}
	if seriesCount != released.SeriesCount {
		t.Errorf("listed %d series, expected %d", seriesCount, released.SeriesCount)
	}

	// A day of further points follows the stored season, so the models were kept.
	const stepMs, dayMs = 300_000, 86_400_000
	request := &pb.EvaluateRequest{}
	for i := range int64(dayMs / stepMs) {
		timeMs := expected.Web.Series[0].Last.TimestampMs + (i+1)*stepMs
		value := 100 + 40*math.Sin(2*math.Pi*float64(timeMs%dayMs)/dayMs)
		request.Points = append(request.Points, &pb.Point{Resource: "web-1", Metric: "daily", TimestampMs: &timeMs, Value: &value})
	}
	response, err := client.Evaluate(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	scoredCount := 0
	for _, verdict := range response.Verdicts {
		if verdict.Status == "invalid" {
			continue // in the future, if the fixture is under a day old
		}
		if scoredCount++; verdict.Status != "scored" || verdict.Anomaly || math.Abs(verdict.GetExpected()-verdict.Value) > 8 {
			t.Fatalf("a point on the learned season has the verdict %v", verdict)
		}
	}
	if corruptCount := pod.SumMetric("anomalyd_corrupt_records_total"); scoredCount == 0 || corruptCount != 0 {
		t.Errorf("%d points were scored, and %v records were corrupt", scoredCount, corruptCount)
	}
}

func compareReply(url string, expected reply) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var actual reply
	if err := json.UnmarshalRead(response.Body, &actual, json.MatchCaseInsensitiveNames(true)); err != nil {
		return fmt.Errorf("%s: %w", response.Status, err)
	}
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		return errors.New(diff)
	}
	return nil
}
