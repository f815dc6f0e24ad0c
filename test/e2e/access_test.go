package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const accessBatch = `{"points":[{"resource":"db","metric":"load","timestampMs":1700000000000,"value":1}]}`

// accessRequest makes a request, whose headers are names and values in turn, and returns the status and the body.
func accessRequest(t *testing.T, client *http.Client, method, url, body string, headers ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(reply)
}

// accessCall sends an empty request to a method.
func accessCall(t *testing.T, connection *grpc.ClientConn, method, token string) codes.Code {
	ctx := t.Context()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return status.Code(connection.Invoke(ctx, method, &emptypb.Empty{}, &emptypb.Empty{}))
}

func accessFile(t *testing.T, path, content string) string {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachRoleIsLimitedToItsCalls(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t, "--log-level=debug", "--write-token=write-s3cret", "--read-token=old-s3cret,read-s3cret", "--admin-token=admin-s3cret")
	connection := pod.Dial()
	// outcome is 401, 403, or 0 for a request that got through, whatever then became of it.
	check := func(name, role string, try func(token string) int) {
		for _, holder := range []string{"", "unknown", "write", "read", "admin"} {
			expected, token := http.StatusForbidden, holder+"-s3cret"
			switch {
			case role == "" || holder == role || holder == "admin":
				expected = 0
			case holder == "" || holder == "unknown":
				expected = http.StatusUnauthorized
			}
			if holder == "" {
				token = ""
			}
			if outcome := try(token); outcome != expected {
				t.Errorf("%s with the token %q: got %d, expected %d", name, token, outcome, expected)
			}
		}
	}

	methods := map[string]string{
		"/grpc.health.v1.Health/Check":                                    "",
		"/opentelemetry.proto.collector.metrics.v1.MetricsService/Export": "write",
		"/added.later.Service/Call":                                       "admin",
	}
	for _, method := range pb.AnomalyService_ServiceDesc.Methods {
		role := "read"
		switch name := method.MethodName; {
		case name == "Evaluate" || name == "ImportHistory":
			role = "write"
		case name == "AcceptLevel" || strings.HasPrefix(name, "Delete") || strings.HasPrefix(name, "Create"):
			role = "admin"
		}
		methods["/anomalyd.v1.AnomalyService/"+method.MethodName] = role
	}
	methods[pb.AnomalyService_EvaluateStream_FullMethodName] = "write"
	for method, role := range methods {
		check(method, role, func(token string) int {
			return map[codes.Code]int{codes.Unauthenticated: 401, codes.PermissionDenied: 403}[accessCall(t, connection, method, token)]
		})
	}
	for _, method := range []string{pb.AnomalyService_WatchAlerts_FullMethodName, pb.AnomalyService_WatchTopResources_FullMethodName} {
		if code := accessCall(t, connection, method, "write-s3cret"); code != codes.PermissionDenied {
			t.Errorf("%s with a write token: %v", method, code)
		}
	}

	for route, role := range map[string]string{
		"GET /": "", "GET /static/logo.svg": "", "GET /healthz": "", "GET /readyz": "",
		"POST /v1/evaluate": "write", "POST /v1/series/import": "write", "POST /api/v1/write": "write", "POST /v1/metrics": "write",
		"GET /metrics": "read", "GET /v1/series": "read", "GET /v1/alerts": "read", "GET /v1/top-resources": "read",
		"DELETE /v1/series": "admin", "POST /v1/series/accept": "admin", "POST /v1/maintenance-windows": "admin",
	} {
		check(route, role, func(token string) int {
			method, path, _ := strings.Cut(route, " ")
			code, body := accessRequest(t, http.DefaultClient, method, pod.URL+path, map[string]string{"POST": "{}"}[method], "Authorization", "bearer "+token)
			if code == 0 || strings.Contains(body, "s3cret") {
				t.Errorf("%s: %s", route, body)
			}
			return map[int]int{401: 401, 403: 403}[code]
		})
	}
	if strings.Contains(pod.Output(), "s3cret") {
		t.Error("the log has a token")
	}
}

func TestTokenFilesAreReloaded(t *testing.T) {
	t.Parallel()
	path := accessFile(t, filepath.Join(t.TempDir(), "tokens"), "\uFEFF# the first\r\n old-s3cret \r\n")
	pod := testenv.StartPod(t, "--read-token-file", path, "--admin-token", "admin")
	await := func(token string, expected int, text string) {
		t.Helper()
		testenv.WaitUntil(t, token, func() error {
			if code, body := accessRequest(t, http.DefaultClient, "GET", pod.URL+"/metrics", "", "Authorization", "Bearer "+token); code != expected || !strings.Contains(body, text) {
				return fmt.Errorf("got %d, expected %d and %q", code, expected, text)
			}
			return nil
		})
	}
	await("old-s3cret", 200, "")
	accessFile(t, path, "two s3cret words\n")
	await("old-s3cret", 200, "\nanomalyd_credentials_last_reload_successful 0")
	accessFile(t, path, "new-s3cret\n")
	await("new-s3cret", 200, "\nanomalyd_credentials_last_reload_successful 1")
	await("old-s3cret", 401, "")
	accessFile(t, path, "")
	await("new-s3cret", 401, "")
	if log := pod.Output(); strings.Contains(log, "s3cret") || !strings.Contains(log, "--read-token-file, line 1") {
		t.Error("the log has a token, or does not name the bad line")
	}
}

func TestUnsafeOrBrokenAccessFlagsStopTheStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for text, flags := range map[string][]string{
		"--http-listen: \":0\" reaches beyond loopback":        {"--http-listen", ":0"},
		"--grpc-listen: \"0.0.0.0:0\" reaches beyond loopback": {"--grpc-listen", "0.0.0.0:0"},
		"--read-token-file: no such file":                      {"--read-token-file", "s3cret"},
		"hold no token":                                        {"--read-token-file", accessFile(t, filepath.Join(dir, "empty"), "\n")},
		"--admin-token: a token must be":                       {"--admin-token", "s3cret with spaces"},
		"go together":                                          {"--tls-cert", "a.pem"},
	} {
		output := runExpecting(t, false, text, append([]string{"serve", "--data-dir", filepath.Join(dir, "data")}, flags...)...)
		if strings.Contains(string(output), "s3cret") {
			t.Errorf("a secret is in %q", output)
		}
	}
}

func TestOtherSitesCannotUseTheBrowser(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t, "--allowed-host", "anomalyd.example.org")
	for _, c := range []struct {
		expected int
		headers  []string
	}{
		{403, []string{"Origin", "https://other.example", "Content-Type", "text/plain"}},
		{403, []string{"Origin", "null"}},
		{403, []string{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"}},
		{403, []string{"Host", "rebound.example:7461", "Origin", "http://rebound.example:7461"}},
		{403, []string{"Host", "localhost.rebound.example"}},
		{200, nil},
		{200, []string{"Origin", pod.URL, "Sec-Fetch-Site", "same-origin"}},
		{200, []string{"Host", "localhost:8080"}},
		{200, []string{"Host", "[::1]:8080"}},
		{200, []string{"Host", "anomalyd.monitoring.svc.cluster.local.:7461"}},
		{200, []string{"Host", "Anomalyd.example.org:443"}},
	} {
		if code, body := accessRequest(t, http.DefaultClient, "POST", pod.URL+"/v1/evaluate", accessBatch, c.headers...); code != c.expected {
			t.Errorf("%q: got %d, expected %d: %s", c.headers, code, c.expected, body)
		}
	}
	for _, path := range []string{"/v1/series", "/metrics", "/"} {
		if code, _ := accessRequest(t, http.DefaultClient, "GET", pod.URL+path, "", "Host", "rebound.example"); code != http.StatusForbidden {
			t.Errorf("%s under a rebound name: %d", path, code)
		}
	}
}

func TestAWrongRedisPasswordIsLoggedOnceAndNotQuoted(t *testing.T) {
	t.Parallel()
	redis, address := testenv.StartRedis(t, "--requirepass", "right"), testenv.FindFreeAddress(t)
	pod := testenv.Start(t, testenv.BuildBinary(t), "serve", "--grpc-listen", "127.0.0.1:0", "--http-listen", address,
		"--log-level=debug", "--redis-url", "redis://:s3cret@"+redis.Address)
	await := func(expected int, line string) {
		testenv.WaitUntil(t, line, func() error {
			if code, _ := accessRequest(t, http.DefaultClient, "GET", "http://"+address+"/readyz", ""); code != expected || !strings.Contains(pod.Output(), line) {
				return fmt.Errorf("/readyz says %d", code)
			}
			return nil
		})
	}
	await(http.StatusServiceUnavailable, "WRONGPASS")
	if _, body := accessRequest(t, http.DefaultClient, "POST", "http://"+address+"/v1/evaluate", accessBatch); strings.Contains(body, "s3cret") {
		t.Errorf("the password is in %s", body)
	}
	connection := redis.Client.Conn()
	defer connection.Close()
	if err := errors.Join(connection.Auth(t.Context(), "right").Err(), connection.ConfigSet(t.Context(), "requirepass", "s3cret").Err()); err != nil {
		t.Fatal(err)
	}
	await(http.StatusOK, "the store answers")
	if log := pod.Output(); strings.Count(log, "the store does not answer") != 1 || strings.Contains(log, "s3cret") {
		t.Error("want one line about the outage, and no password")
	}
}
