// Package e2e tests the real binary, with real servers around it.
package e2e

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

type evaluateStream = grpc.BidiStreamingClient[pb.EvaluateStreamRequest, pb.EvaluateStreamResponse]

func streamTo(t *testing.T, pod *testenv.Pod) evaluateStream {
	stream, err := pb.NewAnomalyServiceClient(pod.Dial()).EvaluateStream(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func streamBatch(stream evaluateStream, points []*pb.Point) ([]*pb.Verdict, error) {
	_ = stream.Send(&pb.EvaluateStreamRequest{Points: points}) // Recv gives the status
	response, err := stream.Recv()
	return response.GetVerdicts(), err
}

// streamedSeries are the CSV files in the folder that TEST_DATA names, or generated series if it has none.
func streamedSeries(t *testing.T) []testenv.SeriesFile {
	if dir := os.Getenv("TEST_DATA"); dir != "" {
		if files := testenv.ReadSeriesFiles(t, dir); len(files) > 0 {
			t.Logf("streaming the %d files of %s", len(files), dir)
			return files
		}
	}
	files := make([]testenv.SeriesFile, 16)
	for i := range files {
		for minute, value := range testenv.Shape(uint64(i), 25*24*60) {
			if minute%5 == 0 {
				files[i].TimesMs, files[i].Values = append(files[i].TimesMs, 1700000000_000+int64(minute)*60_000), append(files[i].Values, value)
			}
		}
		files[i].TimesMs[100], files[i].TimesMs[200] = files[i].TimesMs[99], files[i].TimesMs[150]
	}
	return files
}

func TestStreamThroughTwoPodsEqualsDetect(t *testing.T) {
	t.Parallel()
	files := streamedSeries(t)
	var points []*pb.Point
	for row, more := 0, true; more; row++ {
		more = false
		for i, file := range files {
			if row < len(file.Values) {
				more = true
				points = append(points, &pb.Point{Resource: fmt.Sprint("host-", i%7), Metric: strconv.Itoa(i), TimestampMs: &file.TimesMs[row], Value: &file.Values[row]})
			}
		}
	}
	cluster := testenv.StartCluster(t, false)
	pods := []*testenv.Pod{testenv.StartPod(t, "--redis-url", cluster.URL), testenv.StartPod(t, "--redis-url", cluster.Masters[1].URL)}
	streams := []evaluateStream{streamTo(t, pods[0]), streamTo(t, pods[1])}
	served := make([][]*pb.Verdict, len(files))
	batches := slices.Collect(slices.Chunk(points, 499))
	for n, batch := range batches {
		if n == len(batches)/2 {
			pods[0].Restart() // by kill -9
			streams[0] = streamTo(t, pods[0])
		}
		verdicts, err := streamBatch(streams[n%2], batch)
		if err != nil {
			t.Fatalf("batch %d: %v", n, err)
		}
		for v, verdict := range verdicts {
			i, _ := strconv.Atoi(batch[v].Metric)
			served[i] = append(served[i], verdict)
		}
	}

	for i, file := range files {
		rows := detectRows(t, file, "--resource", fmt.Sprint("host-", i%7), "--metric", strconv.Itoa(i))
		if len(rows)-1 != len(served[i]) {
			t.Fatalf("series %d: %d rows and %d verdicts", i, len(rows)-1, len(served[i]))
		}
		for row, v := range served[i] {
			for column, actual := range map[string]any{
				"status": v.Status, "observed": v.Observed, "expected": v.Expected, "lower": v.Lower, "upper": v.Upper, "score": v.Score,
				"priority": v.Priority, "anomaly": v.Anomaly, "alert": v.Alert, "reason": v.Reason, "periods": strings.Trim(fmt.Sprint(v.Periods), "[]"),
			} {
				if cell := rows[row+1][slices.Index(rows[0], column)]; !isCellEqual(cell, actual) {
					t.Fatalf("series %d, row %d: detect has %s %q, and the service said %v", i, row, column, cell, v)
				}
			}
		}
	}
}

func detectRows(t *testing.T, file testenv.SeriesFile, flags ...string) [][]string {
	input := bytes.NewBufferString("timestamp,value\n")
	for row, value := range file.Values {
		fmt.Fprintf(input, "%d,%v\n", file.TimesMs[row]/1000, value)
	}
	command := exec.Command(testenv.BuildBinary(t), append([]string{"detect", "--output", "csv", "-"}, flags...)...)
	command.Stdin, command.Stderr = input, t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(bytes.NewReader(output)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func isCellEqual(cell string, value any) bool {
	number, isNumber := value.(*float64)
	if !isNumber {
		return cell == fmt.Sprint(value)
	}
	parsed, err := strconv.ParseFloat(cell, 64)
	return number == nil && cell == "" || number != nil && err == nil && parsed == *number
}

func TestShutdownEndsStreamsAndARestartForgetsNothing(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t)
	stream := streamTo(t, pod)
	batch := []*pb.Point{{Resource: "web-1", Metric: "cpu", TimestampMs: new(int64(0)), Value: new(0.0)}}
	if verdicts, err := streamBatch(stream, batch); err != nil || verdicts[0].Status != "learning" {
		t.Fatalf("got %v, %v", verdicts, err)
	}
	if code := pod.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("the stream ended with %v", err)
	}
	pod.Restart()
	if verdicts, err := streamBatch(streamTo(t, pod), batch); err != nil || verdicts[0].Status != "duplicate" {
		t.Errorf("after the restart: %v, %v", verdicts, err)
	}
}

func TestStoreFailureIsUnavailable(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	stream := streamTo(t, testenv.StartPod(t, "--redis-url", redis.URL))
	redis.Kill()
	if _, err := streamBatch(stream, []*pb.Point{{Resource: "r", Metric: "m", TimestampMs: new(int64(1)), Value: new(1.0)}}); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}
