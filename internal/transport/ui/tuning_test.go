package ui_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/anomalyd/anomalyd/internal/series"
)

func TestPreviewRedrawsBandAndPrintsValidRule(t *testing.T) {
	b, s := newTab(t), startService(t)
	key := series.Key{Resource: "db[12]", Metric: "load", Labels: series.LabelsFromMap(map[string]string{"path": `a|b.*"c\d: #{e}$HOME`})}
	s.sendPoints(generatePoints(key, func(int) float64 { return 0 })...)
	b.openURL(s.getSeriesURL(key) + "&range=6h")
	b.clickElement("#tune")
	b.waitForText(".preview", "too coarse to be exact before")
	b.waitForAbsence("series-chart .anomaly")

	b.fillField("[name=sensitivity]", "500")
	b.waitForText(".preview", "Expected 0.01 to 100")
	b.fillField("[name=sensitivity]", "8")
	b.waitForText("series-chart .anomaly")
	b.fillField("[name=minRelative]", "50")
	b.waitForAbsence("series-chart .anomaly")
	b.fillField("[name=direction]", "up")
	b.runActions(chromedp.Reload())
	b.waitForText(".preview pre", "direction: up")
	b.checkPhoneWidth()

	s = startService(t, "--config", writeConfig(t, b.getTexts(".preview pre")[0]))
	other := series.Key{Resource: "db1", Metric: key.Metric, Labels: key.Labels}
	s.sendPoints(generatePoints(key, func(int) float64 { return 0 })[0], generatePoints(other, func(int) float64 { return 0 })[0])
	b.openURL(s.getSeriesURL(key))
	b.waitForText(".details", "Sensitivity8", "Rises only", "deviation50%")
	b.openURL(s.getSeriesURL(other))
	b.waitForText(".details", "Sensitivity1", "Rises and falls")
}

func TestPreviewBandArithmetic(t *testing.T) {
	b := openModules(t, "preview")
	const rule = `{sensitivity: 2, direction: "both", minRelativeDeviation: 0, minAbsoluteDeviation: 0, max: 125}`
	for changes, expected := range map[string]string{
		``:                                "90 110 true",
		`sensitivity: 1`:                  "80 120 false",
		`sensitivity: 0.1`:                "0 125 false",
		`sensitivity: 4`:                  "95 105 true",
		`direction: "down"`:               "90 110 false",
		`minAbsoluteDeviation: 12`:        "88 112 true",
		`minRelativeDeviation: 0.2`:       "80 120 false",
		`sensitivity: 4, direction: "up"`: "95 105 true",
	} {
		got := eval[string](b, `((point) => [point.lower, point.upper, point.anomaly].join(" "))(
			applyTuning({min: 100, max: 115, expected: 100, lower: 90, upper: 110, anomaly: true}, `+rule+`, {...`+rule+`, `+changes+`}))`)
		if got != expected {
			t.Errorf("{%s} gives %q, expected %q", changes, got, expected)
		}
	}
}

func TestTwoAlertsMinutesApartAreDrawnAsTwo(t *testing.T) {
	b, s := newTab(t), startService(t, "--config", writeConfig(t, "rules:\n  - {hard-limit: {above: 300}, clear-after: 1m}\n"))
	points := generatePoints(cpu, func(int) float64 { return 0 })
	*points[len(points)-30].Value, *points[len(points)-24].Value = 511, 987
	s.sendPoints(points...)
	for _, chartRange := range []string{"hour", "day"} {
		b.openURL(s.getSeriesURL(cpu) + "&range=" + chartRange)
		b.waitForText(".choice [aria-current]", strings.ToUpper(chartRange[:1]))
		b.waitUntil(`document.querySelectorAll("series-chart .alerting").length === 2`)
	}
	b.waitForText(".past-alerts li:first-child", "Hard limit", "reached 987")
	b.waitForText(".past-alerts li:last-child", "Hard limit", "reached 511")
	b.waitForAbsence(".past-alerts button") // feedback cannot suppress a hard limit
}

func TestFeedbackIsListedAndUndone(t *testing.T) {
	b, s := newTab(t), startService(t)
	s.sendOutage(cpu)
	b.openURL(s.getSeriesURL(cpu))
	b.clickElement(".false-alarm")
	b.clickElement("dialog [type=submit]")
	b.waitForText(".feedback", "False alarm")
	b.waitForText(".details", "Sensitivity × 0.")
	b.waitForAbsence(".false-alarm")
	b.clickElement(".feedback button")
	b.clickElement("dialog [type=submit]")
	b.waitForAbsence(".feedback")

	for range 2 {
		b.clickElement("#missed")
		b.clickElement("dialog [type=submit]")
		b.waitForAbsence("dialog")
		b.waitForAbsence("main[aria-busy]")
		b.waitForText(".feedback", "Missed")
	}
	if entries := b.getTexts(".feedback li"); len(entries) != 1 {
		t.Errorf("the same feedback twice gives %q", entries)
	}
}
