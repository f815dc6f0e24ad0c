package promquery

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/series"
)

// newTestClient serves handler in memory. The tests of the commands query a real Prometheus.
func newTestClient(t *testing.T, address string, header http.Header, handler http.HandlerFunc) *Client {
	client, err := NewClient(address, header, httptest.NewTestServer(t, handler).Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestCredentialsPathPrefixAndRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requestCount int
		handler := func(w http.ResponseWriter, r *http.Request) {
			switch _, password, _ := r.BasicAuth(); {
			case password != "hunter2" || r.Header.Get("X-Scope-OrgID") != "a:b":
				w.WriteHeader(http.StatusUnauthorized)
			case r.URL.Path != "/prometheus/api/v1/series":
				http.NotFound(w, r)
			case requestCount == 0:
				requestCount++
				w.WriteHeader(http.StatusTooManyRequests)
			default:
				fmt.Fprint(w, `{"status":"success","data":[{"__name__":"up"}]}`)
			}
		}
		const address = "me:hunter2@example.com/prometheus/"
		client := newTestClient(t, address, http.Header{"X-Scope-Orgid": {"a:b"}}, handler)
		if parts, err := client.SplitQuery(t.Context(), "up", Range{Step: time.Minute}); err != nil || len(parts) != 1 || parts[0].SeriesCount != 1 {
			t.Errorf("got %+v, %v", parts, err)
		}
		_, err := newTestClient(t, address, nil, handler).ReadRemoteWriteConfig(t.Context())
		if err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	})
}

func TestUnavailableConfigIsAnError(t *testing.T) {
	for _, c := range []struct {
		code, failureCount int
		isError            bool
		expectedCluster    string
	}{
		{http.StatusForbidden, maxAttempts, true, ""},
		{http.StatusBadGateway, maxAttempts, true, ""},
		{http.StatusBadGateway, 2, false, "a"},
		{http.StatusNotFound, 1, false, ""},
		{http.StatusBadRequest, 1, false, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			var requestCount int
			config, err := newTestClient(t, "example.com", nil, func(w http.ResponseWriter, _ *http.Request) {
				if requestCount++; requestCount <= c.failureCount {
					w.WriteHeader(c.code)
					return
				}
				fmt.Fprint(w, `{"status":"success","data":{"yaml":"global: {external_labels: {cluster: a}}"}}`)
			}).ReadRemoteWriteConfig(t.Context())
			if (err != nil) != c.isError || config.Global.ExternalLabels["cluster"] != c.expectedCluster {
				t.Errorf("%+v: got %+v, %v", c, config, err)
			}
		})
	}
}

func TestPartialResponseIsAnError(t *testing.T) {
	for _, c := range []struct {
		members, expectedWarning string
		expectedErr              error
	}{
		{`"warnings":["receive series from store-1: connection refused"]`, "", ErrPartialResponse},
		{`"isPartial":true`, "", ErrPartialResponse},
		{`"warnings":["PromQL warning: bucket label \"le\" is missing"]`, `PromQL warning: bucket label "le" is missing`, nil},
		{`"warnings":["PromQL info: metric might not be a counter"],"isPartial":false`, "", nil},
	} {
		client := newTestClient(t, "example.com", nil, func(w http.ResponseWriter, r *http.Request) {
			data := `{"resultType":"matrix","result":[]}`
			if r.URL.Path == "/api/v1/series" {
				data = "[]"
			}
			fmt.Fprintf(w, `{"status":"success","data":%s,%s}`, data, c.members)
		})
		r := Range{Step: time.Minute}
		result, instantErr := client.QueryInstant(t.Context(), "up", time.Now(), Limits{})
		pageWarning, pagesErr := client.ReadPages(t.Context(), "up", r, func(io.Reader) error { return nil })
		_, splitErr := client.SplitQuery(t.Context(), "up", r)
		for _, err := range []error{instantErr, pagesErr, splitErr} {
			if !errors.Is(err, c.expectedErr) || result.Warning != c.expectedWarning || pageWarning != c.expectedWarning {
				t.Errorf("%s: got %v, and the warnings %q and %q", c.members, err, result.Warning, pageWarning)
			}
		}
	}
}

func TestSelectorsAreRecognized(t *testing.T) {
	for expr, expected := range map[string]string{
		`{"http.server.duration"}`:         `{__name__="http.server.duration"}`,
		`{"a.b", "k8s.pod"=~'x}', c!="",}`: `{__name__="a.b","k8s.pod"=~"x}",c!=""}`,
		"up{job=`a`} # comment":            `{job="a",__name__="up"}`,
		`up offset 5m`:                     "",
		`rate(up[5m])`:                     "",
		`up / 2`:                           "",
	} {
		var got string
		if matchers, ok := parseSelector(expr); ok {
			got = FormatSelector(matchers)
		}
		if got != expected {
			t.Errorf("%s: got %s, expected %s", expr, got, expected)
		}
	}
}

var decodeCases = []struct {
	result      string
	expected    []Series
	expectedErr string
}{
	{`[1.5,"+Inf"]`, []Series{{Samples: []Sample{{1500, math.Inf(1)}}}}, ""},
	{`[{"metric":{"a":"b"},"value":[1767571200.001,"2"]}]`, []Series{{Labels: map[string]string{"a": "b"}, Samples: []Sample{{1767571200001, 2}}}}, ""},
	{`[{"values":[[1,"2"],[2,"3"]]},{"histogram":[1,{}]}]`, []Series{{Samples: []Sample{{1000, 2}, {2000, 3}}}, {HasHistograms: true}}, ""},
	{`null`, nil, ""},
	{`[{},{},{}]`, nil, "more than 2 series"},
	{`[{"values":[[1,"1"],[2,"1"],[3,"1"]]}]`, nil, "more than 2 samples"},
	{`[{"value":[1,2]}]`, nil, "a sample is not"},
	{`[{"value":[1,"2"`, nil, "not that of a Prometheus API"},
}

func wrapResult(result string) string {
	return `{"status":"success","data":{"result":` + result + "}}"
}

func TestDecodeResult(t *testing.T) {
	for _, c := range decodeCases {
		got, err := decodeResult(strings.NewReader(wrapResult(c.result)), Limits{2, 2})
		if diff := cmp.Diff(c.expected, got.Series); diff != "" || (err == nil) != (c.expectedErr == "") || !strings.Contains(fmt.Sprint(err), c.expectedErr) {
			t.Errorf("%s: %v\n%s", c.result, err, diff)
		}
	}
}

func FuzzDecodeResult(f *testing.F) {
	for _, c := range decodeCases {
		f.Add(wrapResult(c.result))
	}
	f.Fuzz(func(t *testing.T, body string) {
		if result, _ := decodeResult(strings.NewReader(body), Limits{2, 2}); len(result.Series) > 2 {
			t.Errorf("%d series passed the limit", len(result.Series))
		}
	})
}

func TestRelabelerAppliesOnlyAnomalydEndpoint(t *testing.T) {
	const (
		other = `{url: "http://metrics:8428/api/v1/write", write_relabel_configs: [{action: drop}]}`
		keep  = `{url: "http://%s/api/v1/write", write_relabel_configs: [{source_labels: [job], regex: %s, action: keep}, {target_label: pod, replacement: p}]}`
		// printed omits an empty separator and an empty replacement, as Prometheus does.
		printed = `{name: anomalyd, write_relabel_configs: [{source_labels: [job, job], target_label: a, replacement: $1, action: replace},
			{source_labels: [job], separator: ";", target_label: job, action: replace}]}`
	)
	for _, c := range []struct{ endpoints, filter, expected string }{
		{other + "," + fmt.Sprintf(keep, "anomalyd", "node"), "", `{job="node",pod="p"}`},
		{fmt.Sprintf(keep+","+keep, "a:7461", "db", "b:7461", "node"), "", `{job="node",pod="p"}`},
		{fmt.Sprintf(keep, "a:7461", "db"), "", ""},
		{other + "," + fmt.Sprintf(keep, "proxy", "node"), "proxy", `{job="node",pod="p"}`},
		{printed, "", `{a="nodenode"}`},
		{other, "", "pass --remote-write"},
		{other, "typo", "none of"},
		{other, "none", "unchanged"},
	} {
		var config RemoteWriteConfig
		if err := yaml.Unmarshal([]byte("remote_write: ["+c.endpoints+"]"), &config); err != nil {
			t.Fatal(err)
		}
		got := "unchanged"
		if relabel, err := config.NewRelabeler(c.filter); err != nil {
			got = err.Error()
		} else if relabel != nil {
			got = series.Labels(series.AppendLabels(nil, relabel([]series.Label{{Name: "job", Value: "node"}}))).String()
		}
		if !strings.Contains(got, c.expected) || (got == "") != (c.expected == "") {
			t.Errorf("%s, %q: got %q", c.endpoints, c.filter, got)
		}
	}
}
