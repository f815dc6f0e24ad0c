package ui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/anomalyd/anomalyd/internal/transport/ui"
)

// openModules returns a tab in which the modules' exports are global.
func openModules(t *testing.T, modules ...string) *tab {
	b, mux := newTab(t), http.NewServeMux()
	ui.Register(mux)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	b.openURL(server.URL)
	for _, module := range modules {
		eval[bool](b, fmt.Sprintf(`import("./static/js/%s.js").then((exports) => Boolean(Object.assign(window, exports)))`, module))
	}
	return b
}

func TestNumbersAndDurations(t *testing.T) {
	b := openModules(t, "format")
	for expression, expected := range map[string]string{
		`valueFormat({metric: "x"})(0)`:                                       "0",
		`valueFormat({metric: "x"})(-0.012345)`:                               "−0.0123",
		`valueFormat({metric: "x"})(999.7)`:                                   "1k",
		`valueFormat({metric: "x"})(1.5e-9)`:                                  "1.5e-9",
		`valueFormat({metric: "x"})(1e300)`:                                   "1e+300",
		`valueFormat({metric: "x"})(undefined)`:                               "–",
		`valueFormat({metric: "x"}, 1)(1000003)`:                              "1.000003M",
		`valueFormat({metric: "x_seconds"})(0.2417)`:                          "242 ms",
		`valueFormat({metric: "x_seconds"})(0)`:                               "0 s",
		`valueFormat({metric: "x_seconds_total", kind: "counter"})(0.25)`:     "0.25/s",
		`valueFormat({metric: "x_bytes_total", kind: "counter"})(22e6)`:       "22 MB/s",
		`valueFormat({metric: "x_percent"})(99.95)`:                           "100%",
		`bandFormat({metric: "x_percent"}, {lower: 99.9, upper: 100})(99.95)`: "99.95%",
		`duration(15e3)`:    "15 s",
		`duration(12000e3)`: "3 h 20 min",
		`seasonName(43200)`: "Season of 12 h",
	} {
		if got := eval[string](b, expression); got != expected {
			t.Errorf("%s is %q, not %q", expression, got, expected)
		}
	}
}

func TestValueAxisCoversExtremeValues(t *testing.T) {
	b := openModules(t, "format", "chart/scales")
	for _, values := range []string{"0", "7", "-7", "0, 1e-300", "5e-324", "-1.7e308, 1.7e308", "1e15, 1e15 + 1", "0.1, 0.30000000000000004", "999.999, 1000.001"} {
		drawn := eval[bool](b, `((values) => {
			const domain = valueDomain(values.map((value) => ({min: value, max: value})));
			const {ticks, step} = valueTicks(domain, 6), y = linear(domain, [300, 0]);
			return ticks.length >= 2 && ticks.length <= 7 && new Set(ticks.map(valueFormat({metric: "x"}, step))).size === ticks.length &&
				[...values, ...ticks].every((value) => y(value) >= 0 && y(value) <= 300);
		})([`+values+`])`)
		if !drawn {
			t.Errorf("no sound axis for %s", values)
		}
	}
}

func TestTimeTicksFollowTheWallClock(t *testing.T) {
	b := openModules(t, "chart/scales")
	if _, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Australia/Adelaide"}); err != nil {
		t.Fatal(err)
	}
	// Half an hour off UTC, and its clocks change in this week.
	const hours = `timeTicks([Date.UTC(2025, 3, 2), Date.UTC(2025, 3, 9)], 10).map((tick) => new Date(tick.timeMs).toTimeString().slice(0, 5)).join()`
	if got := eval[string](b, hours); got != "00:00,00:00,00:00,00:00,00:00,00:00,00:00" {
		t.Error(got)
	}
}
