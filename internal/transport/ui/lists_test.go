package ui_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
)

const hardLimitConfig = "rules:\n  - {hard-limit: {above: 10}}\n"

// sendHosts sends one point of the metric for each of hostCount resources.
func (s *service) sendHosts(hostCount int, metric string, value float64) {
	s.t.Helper()
	var points []*pb.Point
	for host := range hostCount {
		points = append(points, newPoint(series.Key{Resource: fmt.Sprint("web-", host), Metric: metric}, time.Now(), value))
	}
	s.sendPoints(points...)
}

func TestPaginationReachesEveryRow(t *testing.T) {
	const rowCount, pageSize = 2100, 1000
	b, s := newTab(t), startService(t, "--config", writeConfig(t, hardLimitConfig))
	s.sendHosts(rowCount, "cpu", 99)
	b.openURL(s.URL)
	b.waitForText(".tile.urgent", "2,100")
	for _, address := range []string{"/#/?limit=1000", "/#/search?limit=1000", "/#/search?limit=1000&state=firing&q=cpu"} {
		b.openURL(s.URL + address)
		rows := map[string]bool{}
		for page := 1; page <= 3; page++ {
			if page > 1 {
				b.clickElement(".more [rel=next]")
				b.waitForText(".more", fmt.Sprint("Page ", page))
			}
			b.waitUntil(fmt.Sprintf(`!document.querySelector("[aria-busy]") && document.querySelectorAll(".series .row-link").length === %d`,
				min(pageSize, rowCount-(page-1)*pageSize)))
			for _, row := range b.getTexts(".series .row-link") {
				rows[row] = true
			}
		}
		b.waitForAbsence(".more [rel=next]")
		if len(rows) != rowCount {
			t.Errorf("%s has %d distinct rows, expected %d", address, len(rows), rowCount)
		}
	}
}

func TestFiltersCombineAndSurviveNavigation(t *testing.T) {
	b, s := newTab(t), startService(t, "--config", writeConfig(t, hardLimitConfig))
	s.sendHosts(40, "cpu", 99)
	s.sendHosts(40, "cpu_idle", 1)
	s.sendHosts(1, "memory", 99)
	b.openURL(s.URL + "/#/search")
	b.clickElement(".choice a[href$=no_points]")
	b.waitForText(".card", "No series found")
	b.clickElement(".choice a[href$=firing]")
	b.waitForText(".card h2", "41 series")
	b.typeQuery("cpu")
	b.waitForText(".card h2", "40 series")
	b.waitForAbsence("[aria-busy]")

	const row = ".rows tbody tr:nth-child(30)"
	b.getCenter(row)
	scrollTop := eval[float64](b, "scrollY")
	b.clickElement(row)
	b.waitForText(".explanation")
	b.waitUntil("scrollY === 0")
	eval[bool](b, "history.back(), true")
	b.waitForText(".card h2", "40 series")
	b.waitForText(".choice [aria-current]", "Firing")
	b.waitUntil(fmt.Sprintf(`scrollY > 0 && scrollY === %g && query.value === "cpu" && %s.contains(document.activeElement)`, scrollTop, querySelector(row)))
}

func TestSearchMatchesLabelsAndSpecialCharacters(t *testing.T) {
	b, s := newTab(t), startService(t)
	for metric, job := range map[string]string{"plain": "prometheus", "quoted": `say"hi`, "escaped": `C:\temp`} {
		s.sendPoints(newPoint(series.Key{Resource: "web", Metric: metric, Labels: series.LabelsFromMap(map[string]string{"job": job})}, time.Now(), 1))
	}
	b.openURL(s.URL)
	for query, metric := range map[string]string{"job=prom": "plain", `y"h`: "quoted", `job=c:\t`: "escaped"} {
		b.typeQuery(query)
		b.waitForText("h1", query)
		b.waitForAbsence("[aria-busy]")
		if found := b.getTexts(".row-link .metric"); !slices.Equal(found, []string{metric}) {
			t.Errorf("%s finds %q, expected %s", query, found, metric)
		}
		b.runActions(chromedp.Blur("#query"))
	}
}

func TestAllLabelsAreVisible(t *testing.T) {
	b, s := newTab(t), startService(t)
	labels := map[string]string{}
	for i := range 40 {
		labels[fmt.Sprint("label_", i)] = strings.Repeat("v", 3*i+1)
	}
	key := series.Key{Resource: "web", Metric: "cpu", Labels: series.LabelsFromMap(labels)}
	s.sendPoints(newPoint(key, time.Now(), 1))
	b.resizeViewport(360, 800, 1)
	for address, container := range map[string]string{s.URL + "/#/search": ".where", s.getSeriesURL(key): ".labels"} {
		b.openURL(address)
		b.waitForText(container, "label_39")
		clipped := fmt.Sprintf(`[...document.querySelectorAll("%[1]s, %[1]s .name")].filter((e) => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1).length`, container)
		if count := eval[int](b, clipped); count > 0 {
			t.Errorf("%s has %d clipped elements", address, count)
		}
	}
}
