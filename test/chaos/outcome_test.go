//go:build linux

package chaos

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// finish sends what is left, and compares the state and the alerts of every unaffected series with the undisturbed pod's.
func (f *fleet) finish() {
	f.t.Helper()
	for f.minute < len(f.expected[0]) {
		f.round(noFault)
	}
	for s := range f.series {
		if f.affected[s] {
			continue
		}
		got, expected := f.getState(f.pickClient(), s), f.getState(f.reference, s)
		for part := range expected {
			if !proto.Equal(got[part], expected[part]) {
				f.t.Fatalf("series %d differs from the undisturbed pod's (-):\n%.3000s", s, cmp.Diff(expected[part], got[part], protocmp.Transform()))
			}
		}
	}
	testenv.WaitUntil(f.t, "the list of alerts", f.compareFiring)
	var notified, opened int
	testenv.WaitUntil(f.t, "Alertmanager to have the alerts", func() (err error) {
		notified, opened, err = f.compareNotified()
		return err
	})
	f.t.Logf("%d series and %d verdicts equal; %d retries, %d points already taken; %d of %d openings sent to Alertmanager",
		f.series-len(f.affected), f.compared.Load(), f.retries.Load(), f.repeated.Load(), notified, opened)
}

// getState returns a series, its chart and its forecast.
func (f *fleet) getState(client pb.AnomalyServiceClient, s int) (state []proto.Message) {
	ctx, resource, metric := f.t.Context(), f.resource(s), formatMetric(s)
	testenv.WaitUntil(f.t, "the state of a series", func() error {
		series, seriesErr := client.GetSeries(ctx, &pb.GetSeriesRequest{Resource: resource, Metric: metric})
		chart, chartErr := client.GetHistory(ctx, &pb.GetHistoryRequest{Resource: resource, Metric: metric})
		forecast, forecastErr := client.Forecast(ctx, &pb.ForecastRequest{Resource: resource, Metric: metric})
		if seriesErr == nil {
			series.Series.ArrivedMs = 0
			for _, alert := range series.Series.Alerts {
				// IDs are random, and the undisturbed pod has no Alertmanager. compareNotified checks delivery.
				alert.Id, alert.Notification, alert.NotifiedMs = "", "", nil
			}
		}
		state = []proto.Message{series.GetSeries(), chart, forecast}
		return errors.Join(seriesErr, chartErr, forecastErr)
	})
	return state
}

func formatTime(ms int64) string {
	return time.UnixMilli(ms).UTC().Format(time.RFC3339)
}

// isAffected also covers the series of other fleets.
func (f *fleet) isAffected(alert opening) bool {
	var s int
	_, _ = fmt.Sscanf(alert.metric, "metric-%d", &s)
	return f.affected[s] || !f.ownsResource(alert.resource)
}

func (f *fleet) compareFiring() error {
	firing := [2]map[opening]bool{{}, {}}
	for i, client := range []pb.AnomalyServiceClient{f.pickClient(), f.reference} {
		reply, err := client.ListAlerts(f.t.Context(), &pb.ListAlertsRequest{PageSize: 1000})
		if err != nil {
			return err
		}
		for _, alert := range reply.Alerts {
			if o := (opening{alert.Resource, alert.Metric, formatTime(alert.SinceMs)}); !f.isAffected(o) {
				firing[i][o] = true
			}
		}
	}
	if !maps.Equal(firing[0], firing[1]) || len(firing[1]) == 0 {
		return fmt.Errorf("firing are %v, and undisturbed %v", firing[0], firing[1])
	}
	return nil
}

// compareNotified expects each series' last opening, which stands for any that came just before it, and none that never happened.
func (f *fleet) compareNotified() (notified, opened int, err error) {
	happened := map[opening]bool{}
	for s, verdicts := range f.expected {
		var last opening
		for minute, verdict := range verdicts {
			if !f.affected[s] && verdict.Alert && !verdicts[minute-1].Alert {
				last = opening{f.resource(s), formatMetric(s), formatTime(verdict.TimestampMs)}
				happened[last] = true
			}
		}
		if _, isNotified := f.notified.Load(last); happened[last] && !isNotified {
			return 0, 0, fmt.Errorf("%v is lost", last)
		}
	}
	for alert := range f.notified.Range {
		if happened[alert.(opening)] {
			notified++
		} else if !f.isAffected(alert.(opening)) {
			return 0, 0, fmt.Errorf("%v never happened", alert)
		}
	}
	if unaffected := f.series - len(f.affected); len(happened) < unaffected/2 {
		f.t.Fatalf("%d incidents opened only %d alerts, too few to test with", unaffected, len(happened))
	}
	return notified, len(happened), nil
}
