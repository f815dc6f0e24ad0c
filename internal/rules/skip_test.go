package rules

import (
	"testing"

	"github.com/anomalyd/anomalyd/internal/series"
)

const unixSeconds = nowMs / 1000

func admitValue(set *Set, metric string, value float64) series.Reason {
	p := newPoint(metric, map[string]string{"job": "shop"})
	p.Value = value
	_, _, reason := set.Admit(&p, nowMs, new([]byte))
	return reason
}

func TestMetadataIsSkippedByDefault(t *testing.T) {
	for metric, value := range map[string]float64{
		"http_requests_created": unixSeconds, "go_info": 1, "target_info": 1, "process_start_time_seconds": unixSeconds,
		"go_memstats_last_gc_time_seconds": unixSeconds, "kube_pod_start_time": unixSeconds, "last_success_timestamp_seconds": 0,
		"prometheus_tsdb_lowest_timestamp": nowMs, "lowest_timestamp_seconds": 9e15, "scrape_duration_seconds": 0.01, "scrape_samples_scraped": 260,
	} {
		if reason := admitValue(NewDefaultSet(), metric, value); reason != ReasonMetadata {
			t.Errorf("%s %g: reason %q", metric, value, reason)
		}
	}
}

func TestMeasurementsWithSimilarNamesAreAdmitted(t *testing.T) {
	for metric, value := range map[string]float64{
		"up": 1, "orders_created": 42, "users_created": 0, "jobs_created": 1, "mysql_global_status_threads_created": unixSeconds,
		"log_lines_info": 300, "response_time_seconds": 1, "queue_time_seconds": 0, "node_memory_Active_bytes": unixSeconds,
		"scrape_errors_total": 3, "scrape_queue_length": 1, "duplicate_timestamp_total": 0, "seconds_behind_timestamp": 12,
	} {
		if reason := admitValue(NewDefaultSet(), metric, value); reason != "" {
			t.Errorf("%s %g: reason %q", metric, value, reason)
		}
	}
}

func TestARuleThatNamesTheMetricKeepsIt(t *testing.T) {
	for name, c := range map[string]struct {
		set      *Set
		expected series.Reason
	}{
		"exact name":        {New([]Spec{newSpec("go_info", "max=1")}, nil), ""},
		"silence-after":     {New([]Spec{newSpec("", "silence-after=5m")}, nil), ""},
		"pattern":           {New([]Spec{newSpec("*_info", "min=0")}, nil), ""},
		"keep all":          {New([]Spec{{Action: Keep}}, nil), ""},
		"query":             {NewDefaultSet().WithQueries(map[string][]*Matcher{"go_info": {{}}}).WithSpec(newSpec("")), ""},
		"query, allowlist":  {New([]Spec{{Match: newSpec("up").Match, Action: Keep}}, nil).WithQueries(map[string][]*Matcher{"go_info": {{}}}), ""},
		"query, other team": {NewDefaultSet().WithQueries(map[string][]*Matcher{"go_info": {new(must(NewMatcher("db-*", "", nil)))}}), ReasonMetadata},
		"no metric pattern": {New([]Spec{newSpec("", "min=0"), newSpec("*", "max=1")}, nil), ReasonMetadata},
		"other metric":      {New([]Spec{newSpec("up", "min=0")}, nil), ReasonMetadata},
	} {
		if reason := admitValue(c.set, "go_info", 1); reason != c.expected {
			t.Errorf("%s: reason %q, expected %q", name, reason, c.expected)
		}
	}
}
