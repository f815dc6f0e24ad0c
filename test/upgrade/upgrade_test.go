//go:build upgrade

package upgrade

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/anomalyd/anomalyd/client"
	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

const (
	// downtime is added between the exit of the last old pod and the start of the first new one.
	downtime = 2 * time.Second
	// maxForecastError is a tenth of the season's amplitude.
	maxForecastError = 5
	secondsPerDay    = 86_400
)

func TestUpgradeLosesNoPointModelOrAlert(t *testing.T) {
	t.Run("server", func(t *testing.T) { checkUpgrade(t, 2, "--redis-url", testenv.StartRedis(t).URL) })
	t.Run("cluster", func(t *testing.T) { checkUpgrade(t, 2, "--redis-url", testenv.StartCluster(t, false).URL) })
	t.Run("embedded", func(t *testing.T) { checkUpgrade(t, 1, "--data-dir", t.TempDir()) })
}

func checkUpgrade(t *testing.T, podCount int, storeFlag, storeLocation string) {
	newBinary := testenv.BuildBinary(t)
	alertmanager := startMockAlertmanager(t)
	configPath := testenv.WriteFile(t, "anomalyd.yaml", "rules:\n  - notify: true\n")
	d := startOldDeployment(t, podCount, storeFlag, storeLocation, "--config", configPath, "--alertmanager-url", alertmanager.url)
	l := newLoad(t, d.pods)
	sendHistory(t, l.client)
	const upgradeStart = outageStart + 30
	l.sendRounds(historyRounds, upgradeStart)
	waitForNotification(t, alertmanager, "a firing notification from release 0.1.0", func(n notification) bool { return !n.isResolved() })
	oldAlert := getOnlyAlert(t, l.client)
	checkSeries(t, l.client, upgradeStart)

	waitForRounds := l.startRounds(upgradeStart, outageEnd)
	testenv.WaitUntil(t, "load on release 0.1.0", func() error {
		if round := l.grpcRound.Load(); round < upgradeStart+20 {
			return fmt.Errorf("the sender is at round %d", round)
		}
		return nil
	})
	d.stopPods()
	lastOldRound, stoppedAt := l.grpcRound.Load(), time.Now()
	time.Sleep(downtime)
	d.startPods(newBinary)
	waitForRounds()
	if lastOldRound >= outageEnd-1 || l.remoteWriteRetryCount.Load() == 0 {
		t.Fatalf("the upgrade was not under load: last round on 0.1.0 %d, remote write retries %d", lastOldRound, l.remoteWriteRetryCount.Load())
	}

	if alert := getOnlyAlert(t, l.client); alert.SinceMs != oldAlert.SinceMs || alert.SeriesId != oldAlert.SeriesId || alert.Reason != oldAlert.Reason {
		t.Errorf("the alert is %v, expected %v", alert, oldAlert)
	}
	waitForNotification(t, alertmanager, "a firing notification from the new version", func(n notification) bool { return n.receivedAt.After(stoppedAt) })
	recoveredAt := time.Now()
	l.sendRounds(outageEnd, finalRound)
	waitForNotification(t, alertmanager, "a resolved notification", notification.isResolved)

	checkVerdicts(t, l.verdicts, int(lastOldRound))
	checkSeries(t, l.client, finalRound)
	checkNotifications(t, alertmanager.listNotifications(), recoveredAt)
	t.Logf("%d series: %d points on 0.1.0 and %d after the upgrade; %d remote write retries", seriesCount,
		(lastOldRound+1)*seriesCount, (finalRound-lastOldRound-1)*seriesCount, l.remoteWriteRetryCount.Load())
}

// This is the reason why the upgrade stops every old pod first: senders do not retry a refusal.
func TestOldPodRefusesSeriesThatANewPodWrote(t *testing.T) {
	redisURL := testenv.StartRedis(t).URL
	oldLoad := newLoad(t, startOldDeployment(t, 1, "--redis-url", redisURL).pods)
	sendHistory(t, oldLoad.client)
	upgradedLoad := newLoad(t, []*testenv.Pod{testenv.StartPod(t, "--redis-url", redisURL)})

	// After 1 round the hot fields are separate, and after 20 they are packed.
	round := historyRounds
	for _, roundCount := range []int{1, 20} {
		upgradedLoad.sendRounds(round, round+roundCount)
		round += roundCount
		if err := oldLoad.sendByGRPC(round); err != nil {
			t.Fatal(err)
		}
		for index, verdict := range oldLoad.verdicts[round] {
			if verdict.Status != "refused" {
				t.Fatalf("series %d, round %d: verdict %v, expected the status refused", index, round, verdict)
			}
		}
		if statusCode, err := postRound(t.Context(), oldLoad.podURL, round); err != nil || statusCode != http.StatusBadRequest {
			t.Fatalf("round %d: remote write got status %d and error %v, expected 400", round, statusCode, err)
		}
		checkSeries(t, upgradedLoad.client, round)
	}
}

func TestRollbackRestoresTheExport(t *testing.T) {
	redisURL := testenv.StartRedis(t).URL
	exportPath := filepath.Join(t.TempDir(), "backup.jsonl")
	d := startOldDeployment(t, 2, "--redis-url", redisURL)
	l := newLoad(t, d.pods)
	sendHistory(t, l.client)
	runOldBinary(t, "state", "export", "--redis-url", redisURL, exportPath)
	d.stopPods()
	d.startPods(testenv.BuildBinary(t))
	l.sendRounds(historyRounds, historyRounds+20)

	// Release 0.1.0 cannot delete the fields that the new version added, so the rollback uses another namespace.
	const namespace = "anomalyd-rollback"
	d.stopPods()
	d = startOldDeployment(t, 2, "--redis-url", redisURL, "--redis-namespace", namespace)
	l = newLoad(t, d.pods)
	l.sendRounds(historyRounds+20, historyRounds+25) // senders recreate the series before the import
	runOldBinary(t, "state", "import", "--overwrite", "--redis-url", redisURL, "--redis-namespace", namespace, exportPath)
	checkSeries(t, l.client, historyRounds)
	l.sendRounds(historyRounds, historyRounds+30)
	checkSeries(t, l.client, historyRounds+30)

	// A second upgrade must not find the state that the first one wrote.
	d.stopPods()
	d.startPods(testenv.BuildBinary(t))
	l.sendRounds(historyRounds+30, outageStart)
	checkSeries(t, l.client, outageStart)
}

func waitForNotification(t *testing.T, alertmanager *mockAlertmanager, description string, matches func(notification) bool) {
	t.Helper()
	testenv.WaitUntil(t, description, func() error {
		if !slices.ContainsFunc(alertmanager.listNotifications(), matches) {
			return errors.New("no notification matches")
		}
		return nil
	})
}

func getOnlyAlert(t *testing.T, c *client.Client) *pb.Alert {
	t.Helper()
	response, err := c.Service.ListAlerts(t.Context(), &pb.ListAlertsRequest{})
	if err != nil || len(response.Alerts) != 1 {
		t.Fatalf("ListAlerts returned %v and error %v, expected 1 alert", response, err)
	}
	return response.Alerts[0]
}

// checkSeries checks that every series has its daily season, and one point for each of roundCount rounds.
func checkSeries(t *testing.T, c *client.Client, roundCount int) {
	t.Helper()
	response, err := c.Service.ListSeries(t.Context(), &pb.ListSeriesRequest{PageSize: 1000})
	if err != nil || len(response.Series) != seriesCount {
		t.Fatalf("ListSeries returned %d series and error %v, expected %d", len(response.GetSeries()), err, seriesCount)
	}
	lastTimeMs := newPoint(0, roundCount-1).Time.UnixMilli()
	for _, s := range response.Series {
		hasDailySeason := slices.ContainsFunc(s.Seasons, func(season *pb.Season) bool { return season.PeriodSeconds == secondsPerDay })
		if s.Points != uint64(roundCount) || s.Last.TimestampMs != lastTimeMs || !hasDailySeason {
			t.Fatalf("series is %v, expected %d points, the last at %d ms, and a daily season", s, roundCount, lastTimeMs)
		}
	}
}

// checkVerdicts checks that every point was scored against the seasonal model, and that only the outage alerted.
func checkVerdicts(t *testing.T, verdicts map[int][]*client.Verdict, lastOldRound int) {
	t.Helper()
	const transitionRounds = 10 // an alert may take this long to open or to end
	for round := historyRounds; round < finalRound; round++ {
		if len(verdicts[round]) != grpcSeriesCount {
			t.Fatalf("round %d has %d verdicts, expected %d", round, len(verdicts[round]), grpcSeriesCount)
		}
		isTransition := round >= outageStart && round < outageStart+transitionRounds || round >= outageEnd && round < outageEnd+transitionRounds
		for index, verdict := range verdicts[round] {
			isFailing := index == failingSeries && round >= outageStart && round < outageEnd
			isRetry := verdict.Status == "duplicate" && round == lastOldRound+1
			switch seasonalValue := getSeasonalValue(index, round); {
			case verdict.Status != "scored" && !isRetry:
				t.Fatalf("series %d, round %d: verdict %v, expected the status scored", index, round, verdict)
			case index == failingSeries && isTransition:
			case verdict.Alert != isFailing:
				t.Fatalf("series %d, round %d (last on 0.1.0: %d): verdict %v, expected alert=%t", index, round, lastOldRound, verdict, isFailing)
			case !isFailing && math.Abs(verdict.GetExpected()-seasonalValue) > maxForecastError:
				t.Fatalf("series %d, round %d (last on 0.1.0: %d): verdict %v, expected a forecast near %.1f", index, round, lastOldRound, verdict, seasonalValue)
			}
		}
	}
}

// checkNotifications checks that Alertmanager saw one alert, which fired without a gap until recoveredAt.
func checkNotifications(t *testing.T, notifications []notification, recoveredAt time.Time) {
	t.Helper()
	first := notifications[0]
	for i, n := range notifications[1:] {
		switch previous := notifications[i]; {
		case !maps.Equal(n.Labels, first.Labels) || !n.StartsAt.Equal(first.StartsAt):
			t.Errorf("notification %+v differs in labels or startsAt from the first, %+v", n, first)
		case n.receivedAt.Before(recoveredAt) && (n.isResolved() || previous.EndsAt.Before(n.receivedAt)):
			t.Errorf("the alert resolved or expired during the outage: %+v, then %+v", previous, n)
		}
	}
	t.Logf("Alertmanager received %d notifications of one alert; 0.1.0's expired after %v", len(notifications), first.EndsAt.Sub(first.receivedAt).Round(time.Second))
}
