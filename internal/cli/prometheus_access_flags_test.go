package cli

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/testenv"
	"github.com/anomalyd/anomalyd/internal/transport/promquery"
)

func TestPrometheusCredentialsAreReadFromFiles(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"status":"success","data":{"result":[{"metric":{"headers":%q}}]}}`, r.Header.Get("Authorization")+" "+r.Header.Get("X-Scope-OrgID"))
	}))
	defer server.Close()
	caFile := testenv.WriteFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	secretFile := testenv.WriteFile(t, "secret", "first\n")
	newClient := func(flags prometheusAccessFlags) *promquery.Client {
		client, err := flags.newClient("--prometheus-url", server.URL)
		if err != nil {
			t.Fatal(err)
		}
		return client
	}
	expectHeaders := func(client *promquery.Client, expected string) {
		t.Helper()
		result, err := client.QueryInstant(t.Context(), "up", time.Now(), promquery.Limits{MaxSeries: 1})
		if err != nil || result.Series[0].Labels["headers"] != expected {
			t.Errorf("got %+v, %v; expected %q", result, err, expected)
		}
	}
	bearer := newClient(prometheusAccessFlags{
		PrometheusCAFile: caFile, PrometheusBearerTokenFile: secretFile,
		PrometheusHeaderFile: testenv.WriteFile(t, "headers", "X-Scope-OrgID: shop\n"),
	})
	expectHeaders(bearer, "Bearer first shop")
	if err := os.WriteFile(secretFile, []byte("rotated"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectHeaders(bearer, "Bearer rotated shop")
	expectHeaders(newClient(prometheusAccessFlags{PrometheusCAFile: caFile, PrometheusUsername: "me", PrometheusPasswordFile: secretFile}), "Basic bWU6cm90YXRlZA== ")

	if _, err := newClient(prometheusAccessFlags{}).QueryInstant(t.Context(), "up", time.Now(), promquery.Limits{}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("expected a certificate error without the CA, got %v", err)
	}
	for _, flags := range []prometheusAccessFlags{{PrometheusBearerTokenFile: secretFile + ".missing"}, {PrometheusUsername: "me"}, {PrometheusCertFile: caFile}} {
		if _, err := flags.newClient("--prometheus-url", server.URL); err == nil {
			t.Errorf("%+v was accepted", flags)
		}
	}
}
