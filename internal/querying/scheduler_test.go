package querying

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/anomalyd/anomalyd/internal/config"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
)

// settleTime exceeds maxOffset. A bubble's clock starts on a whole minute.
const settleTime = 20 * time.Second

func TestPodsShareQueriesAndTakeOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t), time.Now()
		var queries []config.Query
		for i := range 40 {
			queries = append(queries, newQuery(fmt.Sprint("query_", i), "1 1", 0))
		}
		var inFlight, requestCount atomic.Int32
		f.setIntercept(func(http.ResponseWriter, *http.Request, int64, int64) bool {
			requestCount.Add(1)
			if count := inFlight.Add(1); count > 4 {
				t.Errorf("%d requests run at once, for 2 pods with a concurrency of 2", count)
			}
			time.Sleep(100 * time.Millisecond)
			inFlight.Add(-1)
			return false
		})
		pods := []testPod{f.startPod(queries...), f.startPod(queries...)}
		time.Sleep(3*time.Minute + settleTime)
		for i, pod := range pods {
			var ownedCount int
			for _, query := range queries {
				if testutil.ToFloat64(pod.evaluations.WithLabelValues(query.Name, "success")) >= 3 {
					ownedCount++
				}
			}
			if ownedCount < 3 {
				t.Errorf("pod %d evaluates %d of %d queries", i, ownedCount, len(queries))
			}
		}
		if first, second := pods[0].getStatus(t), pods[1].getStatus(t); first.LastSuccessMs != second.LastSuccessMs || second.SeriesCount != 1 {
			t.Errorf("the pods report %+v and %+v", first, second)
		}
		pods[0].stop()
		time.Sleep(time.Minute)
		for _, query := range queries {
			f.expectEveryMinute(query.Name, start)
		}
		if got, expected := int(requestCount.Load()), 5*len(queries); got != expected {
			t.Errorf("%d requests, expected %d", got, expected)
		}
	})
}

func TestCatchUpAfterOutages(t *testing.T) {
	for name, intercept := range map[string]func(http.ResponseWriter, *http.Request, int64, int64) bool{
		"503": func(w http.ResponseWriter, _ *http.Request, _, _ int64) bool {
			return writeError(w, http.StatusServiceUnavailable, "not ready")
		},
		"store-1": func(w http.ResponseWriter, _ *http.Request, _, _ int64) bool {
			fmt.Fprint(w, `{"status":"success","data":{"result":[{"metric":{"shop":"shop-0"},"value":[1,"0"]}]},"warnings":["store-1 is down"]}`)
			return true
		},
		"query-timeout": func(_ http.ResponseWriter, r *http.Request, _, _ int64) bool {
			<-r.Context().Done()
			return true
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, start, query := newFixture(t), time.Now(), newQuery("orders", "2 1", 0)
			pod := f.startPod(query)
			time.Sleep(2*time.Minute + settleTime)
			pod.expectSourceDown(t, "orders", false)

			f.setIntercept(intercept)
			time.Sleep(10 * time.Minute)
			if status := pod.getStatus(t); !strings.Contains(status.LastError, name) || status.SeriesCount != 2 {
				t.Errorf("%s: got %+v", name, status)
			}
			pod.expectSourceDown(t, "orders", true)
			pod.expectSourceDown(t, "pushed", false)

			f.setIntercept(nil)
			time.Sleep(time.Minute)
			f.expectEveryMinute("orders", start)
			pod.expectSourceDown(t, "orders", true)
			time.Sleep(maxRecovery + time.Minute)
			pod.expectSourceDown(t, "orders", false)

			pod.stop()
			time.Sleep(30 * time.Hour) // several pages
			pod.expectSourceDown(t, "orders", true)
			pod = f.startPod(query)
			time.Sleep(time.Second)
			f.expectEveryMinute("orders", start)
			if status := pod.getStatus(t); status.LastError != "" || status.LastWarning != "" {
				t.Errorf("%s: got %+v", name, status)
			}
		})
	}
}

func TestPermanentlyFailingTimesAreSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t), time.Now()
		failingMs := start.Add(3 * time.Minute).UnixMilli()
		f.setIntercept(func(w http.ResponseWriter, _ *http.Request, startMs, endMs int64) bool {
			return startMs <= failingMs && failingMs <= endMs && writeError(w, http.StatusUnprocessableEntity, "many-to-many matching")
		})
		pod := f.startPod(newQuery("orders", "1 1", 0))
		time.Sleep((4+maxStallCount)*time.Minute + settleTime)
		if status := pod.getStatus(t); status.LastError != "" || !strings.Contains(status.LastWarning, "many-to-many") {
			t.Errorf("got %+v", status)
		}
		pod.stop()
		if got := len(f.timesByKey[getKey("orders")]); got != 4+maxStallCount {
			t.Errorf("%d points, expected all but one of %d", got, 5+maxStallCount)
		}
	})
}

func TestBackfillTrainsWithoutAlerts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t), time.Now()
		f.setIntercept(func(w http.ResponseWriter, r *http.Request, startMs, endMs int64) bool {
			return endMs-startMs > 1000*minuteMs && writeError(w, http.StatusUnprocessableEntity, "too many samples")
		})
		pod := f.startPod(newQuery("orders", "2 1", 8*24*time.Hour))
		time.Sleep(time.Second)
		snapshot := pod.getSnapshot(t, getKey("orders"))
		if snapshot.Verdict.Status != series.StatusScored || len(snapshot.Seasons) == 0 || pod.getStatus(t).BackfillPhase != BackfillDone {
			t.Errorf("got %+v, %+v", snapshot, pod.getStatus(t))
		}
		time.Sleep(10*time.Minute + settleTime)
		f.expectEveryMinute("orders", start)
		f.expectNoAlerts()
	})
}

func TestBackfillInSeveralPassesReadsEachPointOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := newFixture(t).startPod()
		w := newWorker(pod.Scheduler, newQuery("orders", "3 1", 72*time.Hour))
		const pointsPerSeries = fineStepCount + 24*12 + 1
		job := backfillJob{worker: w, endMs: time.Now().UnixMilli(), maxHeldSamples: pointsPerSeries}
		requireNoError(t, job.importHistory(t.Context()))
		if len(job.imported) != 3 || job.pointCount != 3*pointsPerSeries {
			t.Errorf("%d points of %d series, expected %d of 3", job.pointCount, len(job.imported), 3*pointsPerSeries)
		}
	})
}

func TestFailingBackfillDoesNotBlockEvaluationsAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t), time.Now()
		f.setIntercept(func(w http.ResponseWriter, _ *http.Request, startMs, _ int64) bool {
			return startMs < start.Add(-24*time.Hour).UnixMilli() && writeError(w, http.StatusInternalServerError, "bucket is unavailable")
		})
		pod := f.startPod(newQuery("orders", "1 1", 72*time.Hour))
		time.Sleep(settleTime)
		f.expectEveryMinute("orders", start)
		status, verdict := pod.getStatus(t), pod.getSnapshot(t, getKey("orders")).Verdict
		if status.BackfillPhase != BackfillFailed || !strings.Contains(status.BackfillError, "bucket") || verdict.Status != series.StatusScored {
			t.Errorf("got %+v, %+v", status, verdict)
		}
		f.setIntercept(nil)
		time.Sleep(2 * time.Minute)
		if status := pod.getStatus(t); status.BackfillPhase != BackfillDone {
			t.Errorf("got %+v", status)
		}
	})
}

func TestReloadOfChangedExpressionOpensNoAlert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t), time.Now()
		original := newQuery("orders", "1 1", 24*time.Hour)
		reloaded, outdated := f.startPod(original), f.startPod(original)
		time.Sleep(2*time.Minute + settleTime)

		reloaded.SetQueries([]config.Query{newQuery("orders", "1 1000", 24*time.Hour)})
		time.Sleep(5 * time.Minute)
		if verdict := outdated.getSnapshot(t, getKey("orders")).Verdict; verdict.Status != series.StatusScored || verdict.Lower < 100_000 {
			t.Errorf("the model has the previous scale: %+v", verdict)
		}
		// An equivalent expression keeps the model, which no backfill could restore here.
		reloaded.SetQueries([]config.Query{newQuery("orders", "1 1e3", 0)})
		outdated.SetQueries(nil)
		time.Sleep(2 * time.Minute)
		if verdict := reloaded.getSnapshot(t, getKey("orders")).Verdict; verdict.Status != series.StatusScored {
			t.Errorf("the model was lost: %+v", verdict)
		}
		f.expectEveryMinute("orders", start)
		f.expectNoAlerts()
	})
}

func TestAbsentResultEndsItsSeriesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFixture(t), time.Now()
		pod := f.startPod(newQuery("orders", "1 1", 0))
		time.Sleep(settleTime)
		f.setIntercept(func(w http.ResponseWriter, _ *http.Request, _, _ int64) bool {
			fmt.Fprint(w, `{"status":"success","data":{"result":[]}}`)
			return true
		})
		time.Sleep(3 * time.Minute)
		pod.stop()
		if len(f.endTimes) != 1 || f.endTimes[0] != start.UnixMilli()+minuteMs {
			t.Errorf("the series ended at %v", f.endTimes)
		}
	})
}

func TestResultLimitsAndScope(t *testing.T) {
	scope, err := rules.NewMatcher("shop-0", "", nil)
	requireNoError(t, err)
	scoped := newQuery("orders", "3 1", 0)
	scoped.Team, scoped.Scope = "shop", scope
	for _, c := range []struct {
		query                          config.Query
		response                       string
		expectedError, expectedWarning string
		expectedKeyCount               int
	}{
		{query: newQuery("orders", "11 1", 0), expectedError: "more than 10 series"},
		{query: scoped, expectedWarning: "2 result series were discarded", expectedKeyCount: 1},
		{query: newQuery("orders", "1 NaN", 0)},
		{query: newQuery("orders", "", 0), response: `{"metric":{"__name__":"a"}},{"metric":{"__name__":"b"}}`, expectedError: "differ only"},
		{query: newQuery("orders", "", 0), response: `{"histogram":[1,{}]}`, expectedError: "native histogram"},
		{query: newQuery("orders", "1 1\nor histogram_count(x) # native\n", 0), expectedKeyCount: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.setIntercept(func(w http.ResponseWriter, r *http.Request, _, _ int64) bool {
				if strings.Contains(r.FormValue("query"), "histogram_count") {
					return writeError(w, http.StatusUnprocessableEntity, `cannot execute query: unknown func "histogram_count"`)
				}
				if c.response != "" {
					fmt.Fprintf(w, `{"status":"success","data":{"result":[%s]}}`, c.response)
				}
				return c.response != ""
			})
			pod := f.startPod(c.query)
			time.Sleep(settleTime)
			pod.stop()
			status := pod.getStatus(t)
			if !strings.Contains(status.LastError, c.expectedError) || (status.LastError == "") != (c.expectedError == "") ||
				!strings.Contains(status.LastWarning, c.expectedWarning) || len(f.timesByKey) != c.expectedKeyCount {
				t.Errorf("%q: %d keys, %+v", c.query.Expr, len(f.timesByKey), status)
			}
		})
	}
}
