package series

import "testing"

func TestKindByName(t *testing.T) {
	for metric, expected := range map[string]Kind{
		"http_requests_total":          KindLikelyCounter,
		"node_netstat_Tcp_RetransSegs": KindLikelyCounter,
		"node_vmstat_pgfault":          KindLikelyCounter,
		"node_load1":                   KindGauge,
		"rpc_duration_seconds_count":   KindLikelyCounter,
		"healthy_host_count":           KindLikelyGauge,
		"total":                        KindGauge,
	} {
		if got := GuessKind(metric); got != expected {
			t.Errorf("%s is kind %d, expected %d", metric, got, expected)
		}
	}
}
