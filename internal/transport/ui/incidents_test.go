package ui_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
)

// sendCascade sends a fault that begins at the resource db and spreads to api and web, a minute apart.
// The same fault occurred 6 hours earlier, and ended.
func (s *service) sendCascade() {
	var points []*pb.Point
	for delay, resource := range []string{"db", "api", "web"} {
		points = append(points, generatePoints(series.Key{Resource: resource, Metric: "latency"}, func(ageMinutes int) float64 {
			switch onsetAge := 10 - delay; {
			case ageMinutes <= onsetAge:
				return 3000 / float64(1+3*delay)
			case ageMinutes >= 360 && ageMinutes <= 360+onsetAge:
				return 600 / float64(1+3*delay)
			}
			return 0
		})...)
	}
	slices.SortStableFunc(points, func(a, b *pb.Point) int { return cmp.Compare(*a.TimestampMs, *b.TimestampMs) })
	s.sendPoints(points...)
}

func TestIncidentFromOverviewToSelection(t *testing.T) {
	b, s := newTab(t), startService(t)
	s.sendCascade()
	b.openURL(s.URL)
	b.waitForText(".incidents tbody tr:first-child", "db", "3 resources", "Open")
	b.waitForText(".incidents tbody tr:last-child", "db", "Ended")

	b.clickElement(".incidents tbody tr")
	b.waitForText("h1", "db")
	b.waitForText(".timeline", "web")
	if resources := b.getTexts(".timeline .metric"); !slices.Equal(resources, []string{"db", "api", "web"}) {
		t.Errorf("the timeline has %q", resources)
	}
	b.waitForText(".incidents", "Ended") // the earlier incident with this origin
	b.waitUntil(`document.querySelectorAll(".suspects .alerting").length === 3`)
	if axes := eval[[]string](b, `[...document.querySelectorAll("series-chart")].map((chart) =>
		[...chart.querySelectorAll(".time-label")].map((label) => label.getAttribute("x") + label.textContent).join())`); axes[0] == "" || len(slices.Compact(axes)) != 1 {
		t.Errorf("the charts have the time axes %q", axes)
	}
	b.checkPhoneWidth()

	b.dragAcross("series-chart", 0.7, 0.99)
	b.waitForText(".selection-card .rows", "db", "api", "web")
	link := eval[string](b, querySelector(".share-link input")+".value")
	if !strings.HasPrefix(link, s.URL+"/#/incident?id=") {
		t.Errorf("the link is %s", link)
	}
	b.openURL(link)
	b.waitForAbsence(".selection-card")

	// On a series' own chart, by keyboard, the list omits that series.
	b.clickElement(".suspects .row-link")
	b.waitForText(".past-alerts", "Firing")
	b.runActions(chromedp.Focus("series-chart"))
	b.pressKeys(kb.Enter + strings.Repeat(kb.ArrowLeft, 12) + kb.Enter)
	b.waitForText(".selection-card .rows")
	if resources := slices.Sorted(slices.Values(b.getTexts(".selection-card .resource"))); !slices.Equal(resources, []string{"api", "web"}) {
		t.Errorf("the selection lists %q", resources)
	}

	b.openURL(s.URL + "/#/incident?id=none")
	b.waitForText("main", "There is no such incident")
}
