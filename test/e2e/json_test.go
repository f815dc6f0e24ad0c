package e2e

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	openapi "github.com/google/gnostic/openapiv3"
	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/httproutes"
)

func TestJSONTranscript(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t)
	const cpu = `"resource":"web 1/a","metric":"cpu"`
	for _, step := range []struct {
		method, path, body string
		status             int
		contains           string
	}{
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"timestampMs":1700000000000,"value":0}]}`, 200, `"status":"learning"`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"timestamp_ms":"1700000000000","value":0}]}`, 200, `"status":"duplicate"`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"timestampMs":1,"value":0}]}`, 200, `"status":"late"`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"timestampMs":1700000060000}]}`, 200, `valueismissing`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"value":"NaN","timestampMs":1700000060000}]}`, 200, `"status":"invalid"`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"value":1}]}`, 200, `timestampismissing`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"timestamp":1}]}`, 400, `unknownfield\"timestamp\"`},
		{"POST", "/v1/evaluate", `{"points":[`, 400, `"code":3`},
		{"GET", "/v1/evaluate", "", 405, ""},
		{"GET", "/v1/series?resource=web+1%2Fa", "", 200, `"metric":"cpu"`},
		{"GET", "/v1/series?resource=other", "", 200, `"series":[]`},
		{"GET", "/v1/series?host=other", "", 400, `host`},
		{"GET", "/v1/series?pageSize=many", "", 400, `page_size`},
		{"GET", "/v1/resources?query=WEB", "", 200, `["web1/a"]`},
		{"GET", "/v1/series/state?resource=web+1%2Fa&metric=cpu", "", 200, `"timezone":"UTC"`},
		{"GET", "/v1/series/history?resource=web+1%2Fa&metric=cpu", "", 200, `"max":0`},
		{"GET", "/v1/series/forecast?resource=web+1%2Fa&metric=cpu", "", 200, `"bands":[]`},
		{"GET", "/v1/series/forecast?resource=web+1%2Fa&metric=cpu&horizonMs=9999999000", "", 400, `7days`},
		{"POST", "/v1/series/import", `{` + cpu + `,"timestampsMs":[1],"values":[]}`, 400, `1timestamps,0values`},
		{"POST", "/v1/series/accept", `{` + cpu + `}`, 200, `{}`},
		{"DELETE", "/v1/series?resource=web+1%2Fa", "", 400, `metricisempty`},
		{"DELETE", "/v1/series?resource=web+1%2Fa&metric=cpu", "", 200, `{}`},
		{"GET", "/v1/series/state?resource=web+1%2Fa&metric=cpu", "", 404, `notfound`},
		{"GET", "/metrics", "", 200, `anomalyd_points_total{status="invalid"}3`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"timestampMs":1700000000,"value":0}]}`, 200, `"reason":"timestamplookslikeseconds`},
		{"POST", "/v1/evaluate", `{"points":[{},{"labels":{"job":"a","code":200}}]}`, 400, `label\"code\"mustbeastringinquotes,at/points/1/labels/code`},
		{"POST", "/v1/series/accept", `{"labels":{"ready":true}}`, 400, `label\"ready\"`},
		{"POST", "/v1/maintenance-windows", `{"labels":{"code":null}}`, 400, `label\"code\"`},
		{"POST", "/v1/evaluate", `{"points":[{"labels":{"a":"b",`, 400, `"code":3`},
		{"POST", "/v1/evaluate", `{"points":[{"resource":"r","metric":"bytes","kind":"counter","timestampMs":0,"value":0},` +
			`{"resource":"r","metric":"bytes","kind":"counter","timestampMs":10000,"value":50}]}`, 200, `"observed":5,`},
		{"POST", "/v1/evaluate", `{"points":[{"resource":"r","metric":"a_total","kind":"gauge","timestampMs":0,"value":7}]}`, 200, `"observed":7,`},
		{"POST", "/v1/evaluate", `{"points":[{` + cpu + `,"kind":"histogram","timestampMs":0,"value":0}]}`, 200, `"reason":"kindisnot`},
	} {
		request, err := http.NewRequestWithContext(t.Context(), step.method, pod.URL+step.path, strings.NewReader(step.body))
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		// protojson varies its spaces on purpose.
		if response.StatusCode != step.status || !strings.Contains(strings.ReplaceAll(string(body), " ", ""), step.contains) {
			t.Errorf("%s %s %s: %s %s", step.method, step.path, step.body, response.Status, body)
		}
	}
}

func TestOpenAPIDocumentDescribesTheServedRoutes(t *testing.T) {
	t.Parallel()
	pod := testenv.StartPod(t, "--admin-token", "secret")
	code, text := accessRequest(t, http.DefaultClient, "GET", pod.URL+"/openapi.yaml", "")
	if _, err := openapi.ParseDocument([]byte(text)); code != http.StatusOK || err != nil {
		t.Fatalf("status %d: %v", code, err)
	}
	var document struct {
		Paths map[string]map[string]struct{ Parameters []struct{ Name, In string } }
	}
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	operationCount := 0
	for path, operations := range document.Paths {
		for method, operation := range operations {
			operationCount++
			query := url.Values{}
			for _, parameter := range operation.Parameters {
				if parameter.In == "query" {
					query.Set(parameter.Name, "0")
				}
			}
			target := pod.URL + strings.ReplaceAll(path, "{id}", "0") + "?" + query.Encode()
			code, body := accessRequest(t, http.DefaultClient, strings.ToUpper(method), target, "", "Authorization", "Bearer secret")
			if !strings.HasPrefix(body, "{") || strings.Contains(body, "not a query parameter") {
				t.Errorf("%s %s: %d %s", method, target, code, body)
			}
		}
	}
	if operationCount != len(httproutes.All) {
		t.Errorf("%d operations, expected %d: run make generate", operationCount, len(httproutes.All))
	}
}
