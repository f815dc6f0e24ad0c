package e2e

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	writev2 "github.com/prometheus/client_golang/exp/api/remote/genproto/v2"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// Requests alternate between two pods, and each is sent twice.
func TestPushedStreamsAcrossPods(t *testing.T) {
	t.Parallel()
	redisURL := testenv.StartRedis(t).URL
	pods := []*testenv.Pod{testenv.StartPod(t, "--redis-url", redisURL), testenv.StartPod(t, "--redis-url", redisURL)}
	service, origin := pb.NewAnomalyServiceClient(pods[0].Dial()), time.Now().Add(-time.Hour).Truncate(time.Second)
	formatNs := func(seconds int) string {
		return fmt.Sprintf(`"%d"`, origin.Add(time.Duration(seconds)*time.Second).UnixNano())
	}
	// sendMetric takes the metric's data with POINT in place of the point's times. A negative start is omitted.
	sendMetric := func(t *testing.T, name string, start, end int, data string) {
		t.Helper()
		times := `"timeUnixNano":` + formatNs(end)
		if start >= 0 {
			times += `,"startTimeUnixNano":` + formatNs(start)
		}
		body := `{"resourceMetrics":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"api"}}]},"scopeMetrics":[{"metrics":[{"name":"` +
			name + `",` + strings.Replace(data, "POINT", times, 1) + `}]}]}]}`
		for _, pod := range pods {
			if reply := testenv.Post(t, pod.URL+"/v1/metrics", "application/json", "", []byte(body)); reply.Status != http.StatusOK || strings.Contains(string(reply.Body), "rejected") {
				t.Fatalf("status %d: %s", reply.Status, reply.Body)
			}
		}
		pods[0], pods[1] = pods[1], pods[0]
	}
	// assertObserved checks the series' last observed value, for which NaN means none.
	assertObserved := func(t *testing.T, metric string, expected float64) {
		t.Helper()
		response, err := service.GetSeries(t.Context(), &pb.GetSeriesRequest{Resource: "api", Metric: metric})
		if err != nil {
			t.Fatal(err)
		}
		last := response.Series.Last
		if (last.Observed == nil) != math.IsNaN(expected) || math.Abs(last.GetObserved()-expected) > 0.001*expected {
			t.Errorf("%s: last verdict %v, expected the observed value %g", metric, last, expected)
		}
	}
	formatCounter := func(value int) string {
		return fmt.Sprintf(`"sum":{"aggregationTemporality":2,"isMonotonic":true,"dataPoints":[{POINT,"asInt":%d}]}`, value)
	}

	t.Run("replicas that share a name", func(t *testing.T) {
		for second := 100; second < 300; second += 20 {
			sendMetric(t, "replicated", 0, second, formatCounter(10*second))
			sendMetric(t, "replicated", 50, second+7, formatCounter(3*second))
			if second > 100 {
				assertObserved(t, "replicated", 10)
			}
		}
		// The followed replica restarts.
		sendMetric(t, "replicated", 295, 300, formatCounter(5))
		sendMetric(t, "replicated", 295, 320, formatCounter(25))
		sendMetric(t, "replicated", 295, 340, formatCounter(45))
		assertObserved(t, "replicated", 1)
	})
	t.Run("an unknown start", func(t *testing.T) {
		sendMetric(t, "scraped", 0, 60, formatCounter(600))
		sendMetric(t, "scraped", 120, 120, formatCounter(1200))
		assertObserved(t, "scraped", math.NaN())
		sendMetric(t, "scraped", 120, 180, formatCounter(1800))
		assertObserved(t, "scraped", 10)
	})
	t.Run("deltas with no start", func(t *testing.T) {
		previous := 0
		for i, second := range []int{1, 31, 32, 34, 41, 100} {
			sendMetric(t, "counted", -1, second, fmt.Sprintf(`"sum":{"aggregationTemporality":1,"isMonotonic":true,"dataPoints":[{POINT,"asInt":%d}]}`, 4*(second-previous)))
			if previous = second; i > 0 {
				assertObserved(t, "counted", 4)
			}
		}
	})
	t.Run("explicit buckets", func(t *testing.T) {
		const format = `"histogram":{"aggregationTemporality":2,"dataPoints":[{POINT,"count":%d,"explicitBounds":[1,2],"bucketCounts":[1000,%d,0]}]}`
		sendMetric(t, "explicit", 0, 60, fmt.Sprintf(format, 1000, 0))
		sendMetric(t, "explicit", 0, 120, fmt.Sprintf(format, 1100, 100))
		assertObserved(t, "explicit_p50", 1.5)
		assertObserved(t, "explicit_p99", 1.99)
	})
	t.Run("exponential buckets whose scale falls", func(t *testing.T) {
		const format = `"exponentialHistogram":{"aggregationTemporality":2,"dataPoints":[{POINT,"count":%d,"scale":%d,"positive":{"offset":%d,"bucketCounts":[%s]}}]}`
		sendMetric(t, "exponential", 0, 60, fmt.Sprintf(format, 1000, 20, 1<<20, "1000"))   // just above 2
		sendMetric(t, "exponential", 0, 120, fmt.Sprintf(format, 1100, 0, 1, "1000,0,100")) // 100 more, from 8 to 16
		assertObserved(t, "exponential_p50", 8*math.Sqrt2)
	})
	t.Run("native histograms", func(t *testing.T) {
		for minute, deltas := range [][]int64{{1000, -1000}, {1000, -900}} { // from 2 to 4, and from 4 to 8
			var request testenv.WriteRequest
			request.Add("__name__", "native", "instance", "api").Histograms = []*writev2.Histogram{{
				Timestamp: origin.UnixMilli() + int64(minute)*60_000, Count: &writev2.Histogram_CountInt{CountInt: uint64(1000 + 100*minute)},
				PositiveSpans: []*writev2.BucketSpan{{Offset: 2, Length: 2}}, PositiveDeltas: deltas,
			}}
			for i, pod := range pods {
				if reply := request.Post(t, pod.URL, 1+(i+minute)%2); reply.Status >= http.StatusMultipleChoices {
					t.Fatalf("status %d: %s", reply.Status, reply.Body)
				}
			}
		}
		assertObserved(t, "native_p50", 4*math.Sqrt2)
		assertObserved(t, "native_p99", 4*math.Exp2(0.99))
	})
}
