package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// Each round kills the consumer at another moment: an alert has just opened, and the one before has just ended.
func TestAlertsAreNotifiedOnceThroughKills(t *testing.T) {
	t.Parallel()
	const roundCount = 4
	alertmanager, redis := alertsStartPager(t), testenv.StartRedis(t)
	args := []string{"--redis-url", redis.URL, "--config", testenv.WriteFile(t, "file.yaml", alertRules), "--alertmanager-url", alertmanager.URL}
	pods := []alertPod{startAlertPod(t, args...), startAlertPod(t, args...)}
	lasting := newAlertSeries("paged-lasting")
	pods[0].sendPoints(lasting.generateHistory(), lasting.generateSpike())
	previous := newAlertSeries("paged-0")
	pods[0].sendPoints(previous.generateHistory(), previous.generateSpike())
	for round := 1; round <= roundCount; round++ {
		var consumer alertPod
		testenv.WaitUntil(t, "a consumer", func() error {
			for _, consumer = range pods {
				if consumer.SumMetric("anomalyd_alerts_checker") == 1 {
					return nil
				}
			}
			return fmt.Errorf("none in round %d", round)
		})
		next := newAlertSeries(fmt.Sprint("paged-", round))
		consumer.sendPoints(previous.generateRecovery(), next.generateHistory(), next.generateSpike())
		time.Sleep(time.Duration(round-1) * 250 * time.Millisecond)
		consumer.Restart()
		previous = next
	}
	pods[1].sendPoints(previous.generateRecovery())
	for round := range roundCount + 1 {
		alertmanager.await(fmt.Sprint("paged-", round), "firing", "resolved")
	}
	alertmanager.await("paged-lasting", "firing")
	pods[0].expectFiring("paged-lasting")
}

func TestAlertsOutliveAlertmanagerAndTheEmbeddedPod(t *testing.T) {
	t.Parallel()
	alertmanager := alertsStartPager(t)
	alertmanager.Signal(syscall.SIGSTOP)
	pod := startAlertPod(t, "--config", testenv.WriteFile(t, "file.yaml", alertRules), "--alertmanager-url", alertmanager.URL)
	db := newAlertSeries("paged")
	pod.sendPoints(db.generateHistory(), db.generateSpike())
	pod.waitForMetric("anomalyd_alerts_undelivered", 1)
	pod.sendPoints(db.generateRecovery())
	alertmanager.Kill()
	pod.waitForMetric("anomalyd_alertmanager_failures_total", 1)
	pod.Restart()
	alertmanager.Restart()
	alertmanager.await("paged", "firing", "resolved")
}

func TestAlertsDoNotCountRedisOutageAsSilence(t *testing.T) {
	t.Parallel()
	const silence = 6 * time.Second
	outages := map[string]func(*testenv.Redis, bool){
		"stalled": func(r *testenv.Redis, down bool) {
			r.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[down])
		},
		"full": func(r *testenv.Redis, down bool) {
			r.Client.ConfigSet(t.Context(), "maxmemory", map[bool]string{true: "1", false: "0"}[down])
		},
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := testenv.StartRedis(t)
			pod := startAlertPod(t, "--redis-url", redis.URL, "--config", testenv.WriteFile(t, "file.yaml", "rules: [{silence-after: "+silence.String()+"}]"))
			db := newAlertSeries("db")
			pod.sendPoints(db.generatePoints(100, 1))
			pod.waitForMetric("anomalyd_alerts_watched_series", 1)
			pod.sendPoints(db.generatePoints(100, 1))
			outage(redis, true)
			time.Sleep(silence + time.Second)
			back := time.Now()
			outage(redis, false)
			pod.waitForFiring("db silent")
			if waited := time.Since(back); waited < silence/2 { // load can only make it later
				t.Errorf("the series was called silent %s after Redis came back", waited)
			}
		})
	}
}
