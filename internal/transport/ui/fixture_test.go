package ui_test

import (
	"math"
	"math/rand/v2"
	"net/url"
	"os/exec"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/engine"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const adminToken, readToken, writeToken = "admin-0123456789abcdef", "read-0123456789abcdef", "write-0123456789abcdef"

// service is a real pod, and a client that fills it.
type service struct {
	*testenv.Pod
	t      testing.TB
	client pb.AnomalyServiceClient
}

func startService(t testing.TB, args ...string) *service {
	pod := testenv.StartPod(t, args...)
	return &service{pod, t, pb.NewAnomalyServiceClient(pod.Dial())}
}

func writeConfig(t testing.TB, content string) string {
	return testenv.WriteFile(t, "anomalyd.yaml", content)
}

// checkConfig runs `anomalyd check-config` on a file with this content, and returns its output.
func checkConfig(t testing.TB, content string, args ...string) string {
	t.Helper()
	output, err := exec.Command(testenv.BuildBinary(t), append([]string{"check-config", writeConfig(t, content)}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("check-config: %v: %s\n%s", err, output, content)
	}
	return string(output)
}

func newPoint(key series.Key, at time.Time, value float64) *pb.Point {
	return &pb.Point{Resource: key.Resource, Metric: key.Metric, Labels: key.Labels.Map(), TimestampMs: new(at.UnixMilli()), Value: &value}
}

// sendPoints returns the last point's verdict.
func (s *service) sendPoints(points ...*pb.Point) *pb.Verdict {
	s.t.Helper()
	ctx := metadata.AppendToOutgoingContext(s.t.Context(), "authorization", "Bearer "+writeToken)
	response, err := s.client.Evaluate(ctx, &pb.EvaluateRequest{Points: points})
	if err != nil {
		s.t.Fatal(err)
	}
	return response.Verdicts[len(points)-1]
}

// generatePoints returns two days of values near 100, one a minute up to the present. It adds getOffset
// of each point's age in minutes.
func generatePoints(key series.Key, getOffset func(ageMinutes int) float64) (points []*pb.Point) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	for age := 2 * 24 * 60; age > 0; age-- {
		value := 100 + 10*math.Sin(2*math.Pi*float64(age)/(24*60)) + getOffset(age)
		points = append(points, newPoint(key, now.Add(-time.Duration(age)*time.Minute), value+random.NormFloat64()))
	}
	return points
}

// sendOutage sends a series that has been at 400 for its last 15 minutes.
func (s *service) sendOutage(key series.Key) {
	s.t.Helper()
	const outageMinutes = 15
	points := generatePoints(key, func(int) float64 { return 0 })
	for i, point := range points[len(points)-outageMinutes:] {
		*point.Value = 400 + float64(i%3)/16
	}
	if verdict := s.sendPoints(points...); !verdict.Alert {
		s.t.Fatalf("no alert for %s: %v", key, verdict)
	}
}

// getSeriesURL returns the address that alerts link to.
func (s *service) getSeriesURL(key series.Key) string {
	return s.URL + "/#/series?" + url.Values{"resource": {key.Resource}, "id": {engine.FormatID(key)}}.Encode()
}

var waitUntil = testenv.WaitUntil
