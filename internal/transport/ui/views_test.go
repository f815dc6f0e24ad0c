package ui_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

var cpu = series.Key{Resource: "web-1", Metric: "cpu", Labels: series.LabelsFromMap(map[string]string{"mode": "user"})}

func TestWelcomeViewSnippets(t *testing.T) {
	b, s := newTab(t), startService(t)
	b.openURL(s.URL)
	b.waitForText(".welcome", "url: "+s.URL+"/api/v1/write", "endpoint: "+s.URL+"\n", "prometheus-url")
	checkConfig(t, b.getTexts("pre")[0])
	command := exec.Command("sh", "-c", b.getTexts("pre")[3])
	command.Env = append(command.Environ(), "no_proxy=*")
	if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), "learning") {
		t.Fatalf("%v: %s", err, output)
	}
	b.runActions(chromedp.Reload())
	b.waitForText(".tiles")
	if counts := b.getTexts(".tile strong"); !slices.Equal(counts, []string{"0", "0", "1", "1"}) {
		t.Errorf("the counts of firing, held back, learning and all series are %q", counts)
	}
	b.waitForText(".columns", "Nothing is firing")
}

func TestAlertLinksToChart(t *testing.T) {
	b := newTab(t)
	s := startService(t, "--config", writeConfig(t, "rules:\n  - name: processors\n    match: {metric: cpu}\n    direction: up\n    hard-limit: {above: 1234.5}\n"))
	s.sendOutage(cpu)
	b.openURL(s.URL)
	b.waitForText(".series tbody tr", "web-1", "cpu", "mode=user", "400")
	b.waitForText("spark-line .alerting")
	b.waitForText(".ranking", "web-1")
	b.waitUntil(`document.title === "1 firing · anomalyd"`)

	b.clickElement(".series tbody tr")
	b.waitForText(".explanation", "Firing for")
	b.waitForText(".details", "processors", "Rises only", "Above 1.2345k", "one every 1 min")
	for _, mark := range []string{"value", "band", "expected", "forecast", "forecast-band"} {
		b.waitUntil(querySelector("series-chart path."+mark) + ".getBBox().width > 100")
	}
	b.waitForText("series-chart .anomaly")
	b.waitForText("series-chart .alerting")

	x, y := b.getCenter("series-chart")
	b.runActions(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.waitForText(".tooltip", "Expected", "Band")
	b.runActions(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	b.waitForText(".tooltip.idle")

	b.runActions(chromedp.Focus("series-chart"))
	b.waitForText(".tooltip", "Value400", "Alert")
	b.pressKeys(kb.ArrowRight)
	b.waitForText(".tooltip", "Forecast")
	b.pressKeys(kb.Home + kb.PageDown)
	b.waitForText(".tooltip", "Anomaly")

	b.clickElement(".choice a[href$='range=week']")
	b.waitForText(".choice [aria-current]", "Week")
	b.runActions(chromedp.Reload())
	b.waitForText(".choice [aria-current]", "Week")
}

func TestSilenceAlert(t *testing.T) {
	b := newTab(t)
	s := startService(t, "--config", writeConfig(t, "rules:\n  - {name: watched, silence-after: 1s}\n"))
	s.sendPoints(newPoint(cpu, time.Now(), 1))
	b.openURL(s.getSeriesURL(cpu))
	b.waitForText(".explanation", "Firing", "Points have stopped arriving")
	b.waitForText(".actions", "does not end a silence alert")
	b.waitForAbsence("#accept")
	b.clickElement(".crumb a")
	b.waitForText(".series .pill", "Silent")
}

func TestAlertValueUsesSeriesUnit(t *testing.T) {
	b := newTab(t)
	s := startService(t, "--config", writeConfig(t, "rules:\n  - {hard-limit: {above: 1}}\n  - {match: {metric: orders}, kind: counter}\n  - {match: {metric: disks_total}, kind: gauge}\n"))
	for _, metric := range []string{"orders", "disks_total"} {
		key, now := series.Key{Resource: "shop", Metric: metric}, time.Now()
		s.sendPoints(newPoint(key, now.Add(-time.Second), 3), newPoint(key, now, 10))
	}
	b.openURL(s.URL)
	b.waitForText(".series", "orders", "disks_total")
	if got := slices.Sorted(slices.Values(b.getTexts(".series td.reading"))); !slices.Equal(got, []string{"10", "7/s"}) {
		t.Errorf("the values are %q", got)
	}
	b.clickElement(".series tbody tr")
	b.waitForText(".actions", "does not end a hard-limit alert")
	b.waitForAbsence("#accept")
}

func TestSeriesActions(t *testing.T) {
	b, s := newTab(t), startService(t)
	// Its window must cover it, and not the series that its name would match as a pattern.
	key, other := series.Key{Resource: "db[12]", Metric: "load*"}, series.Key{Resource: "db1", Metric: "load5"}
	s.sendOutage(key)
	s.sendOutage(other)
	b.openURL(s.getSeriesURL(key))
	b.waitForText(".explanation", "Firing")

	b.clickElement("#accept")
	b.clickElement("dialog [type=submit]")
	b.waitUntil("!" + querySelector(".explanation.firing"))

	b.clickElement("#maintain")
	b.clickElement("dialog input")
	b.pressKeys("kernel <b>upgrade</b>" + kb.Enter)
	b.waitForText(".windows", "kernel <b>upgrade</b>", "From ", "no alerts, no learning")
	at := time.Now()
	for i := range 10 {
		at = at.Add(30 * time.Second)
		if verdict := s.sendPoints(newPoint(key, at, 9000+float64(i))); verdict.Alert {
			t.Fatalf("an alert in the window: %v", verdict)
		}
	}
	if verdict := s.sendPoints(newPoint(other, at, 400)); !verdict.Alert {
		t.Errorf("the window covers another series: %v", verdict)
	}
	b.clickElement(".windows button")
	b.clickElement("dialog [type=submit]")
	b.waitForAbsence(".windows")

	b.clickElement("#reset")
	b.waitForText("dialog", "deleted for good")
	b.pressKeys(kb.Enter) // Cancel has the focus
	b.waitForAbsence("dialog")
	b.runActions(chromedp.Reload())
	b.clickElement("#reset")
	b.clickElement("dialog [type=submit]")
	b.waitForText("main", "There is no such series")
}

func TestSearch(t *testing.T) {
	b, s := newTab(t), startService(t)
	var points []*pb.Point
	for host := range 300 {
		for _, metric := range []string{"cpu", "memory"} {
			points = append(points, newPoint(series.Key{Resource: fmt.Sprint("web-", host), Metric: metric}, time.Now(), 1))
		}
	}
	s.sendPoints(append(points, newPoint(series.Key{Resource: "zoo", Metric: "Rare_Metric"}, time.Now(), 1))...)
	search := func(text, status string) []string {
		b.typeQuery(text)
		b.waitForText("h1", text)
		b.waitForText(".card h2", status)
		b.waitForAbsence("[aria-busy]")
		defer b.runActions(chromedp.Blur("#query"))
		return b.getTexts(".row-link")
	}
	b.openURL(s.URL)
	b.waitForText(".tiles")
	if found := search("web-17 cpu", "11 series"); found[0] != "cpuweb-17" {
		t.Errorf("the resource of that very name is not first: %q", found)
	}
	if found := search("rare_m", "1 series"); !slices.Equal(found, []string{"Rare_Metriczoo"}) {
		t.Errorf("found %q", found)
	}
	search("no such thing", "0 series")
	search("memory", "First 50 series")
	b.clickElement(".more a")
	b.waitForText(".card h2", "First 200 series")

	search("CPU web-299", "1 series")
	b.typeQuery(kb.ArrowDown + kb.Enter)
	b.waitForText(".explanation", "Learning")
	b.clickElement(".crumb a")
	b.waitForText(".card h2", "2 series")
	b.clickElement(".filter")
	b.pressKeys("mem")
	b.waitForText(".card h2", "1 series")
	b.clickElement(".choice a[href$=held_back]")
	b.waitForText(".card", "No series found")
}

func TestSearchFollowsPageTokens(t *testing.T) {
	b, s := newTab(t), startService(t)
	const hosts = 12_000 // that have both words, though in no one series: more than one call looks at
	points := []*pb.Point{newPoint(series.Key{Resource: "zoo", Metric: "disk_errors"}, time.Now(), 1)}
	for host := range hosts {
		for _, metric := range []string{"disk", "errors"} {
			points = append(points, newPoint(series.Key{Resource: fmt.Sprint("web-", host), Metric: metric}, time.Now(), 1))
		}
	}
	s.sendPoints(points...)
	b.openURL(s.URL + "/#/search?q=disk+errors")
	b.waitForText(".series", "zoo")
	b.waitForText(".card h2", "1 series")
}

func TestNamesAreEscaped(t *testing.T) {
	b, s := newTab(t), startService(t)
	names := []string{
		`<img src=x onerror="document.title='ran'">`, `"><script>alert(1)</script>`, "a&id=b#c?d=%41+ e/../\\", "__proto__",
		strings.Repeat("W", series.MaxNameBytes), "خادم-١ שרת", "\u2069\u202egnp.exe",
	}
	var keys []series.Key
	for _, name := range names {
		keys = append(keys, series.Key{Resource: name, Metric: name, Labels: series.LabelsFromMap(map[string]string{name: name, "points": "007", "sinceMs": "x"})})
		s.sendOutage(keys[len(keys)-1])
	}
	check := func() {
		t.Helper()
		b.checkPhoneWidth()
		b.waitForAbsence("main img, main script")
	}
	b.openURL(s.URL)
	b.waitForText(".series", append(names, "points=007", "sinceMs=x")...)
	b.waitForText(".ranking", names...)
	check()
	for _, key := range keys {
		b.openURL(s.getSeriesURL(key))
		b.waitForText("h1", key.Metric)
		b.waitForText(".labels", key.Metric+"="+key.Metric)
		check()
		b.clickElement(".crumb a")
		b.waitForText(".series", key.Metric)
		check()
	}
}

func TestRefreshKeepsFocusAndPausesWhenHidden(t *testing.T) {
	b, s := newTab(t), startService(t)
	s.sendOutage(cpu)
	b.openURL(s.URL)
	b.waitForText("spark-line svg")
	eval[bool](b, `window.link = document.querySelector(".series .row-link"), window.drawing = document.querySelector("spark-line svg"), link.focus(), true`)
	s.sendOutage(series.Key{Resource: "web-2", Metric: "cpu"})
	b.waitForText(".series", "web-2")
	b.waitUntil("document.activeElement === link && drawing.isConnected")

	// With timers that are due at once, the refreshes would never stop if being hidden did not stop them.
	const run = `(async () => {
		const { keepFresh } = await import("./static/js/live.js");
		const wait = setTimeout, pause = () => new Promise((resolve) => wait(resolve, 100)), stop = new AbortController();
		let refreshes = 0, hidden = true;
		Object.defineProperty(document, "hidden", { get: () => hidden });
		window.setTimeout = (callback) => wait(callback);
		keepFresh(async () => (hidden = true, ++refreshes), stop.signal);
		await pause();
		const whileHidden = refreshes;
		hidden = false;
		document.dispatchEvent(new Event("visibilitychange"));
		await pause();
		stop.abort();
		return [whileHidden, refreshes];
	})()`
	if counts := eval[[]int](b, run); !slices.Equal(counts, []int{1, 2}) {
		t.Errorf("refreshes while hidden, and after being shown once: %v", counts)
	}
}

func TestColorSchemes(t *testing.T) {
	b, s := newTab(t), startService(t)
	b.openURL(s.URL)
	const brightness = "parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4))"
	b.setColorScheme("dark")
	b.waitUntil(brightness + " < 50")
	b.setColorScheme("light")
	b.waitUntil(brightness + " > 200")
}

func TestFailureBanner(t *testing.T) {
	b, redis := newTab(t), testenv.StartRedis(t)
	s := startService(t, "--redis-url", redis.URL)
	s.sendOutage(cpu)
	b.openURL(s.getSeriesURL(cpu))
	b.waitForText("series-chart svg")
	redis.Signal(syscall.SIGSTOP) // a store that hangs is slower to detect than one that refuses connections
	stoppedAt := time.Now()
	b.waitForText("#problem", "Could not refresh the page", "What you see is from")
	t.Logf("the banner appeared after %s", time.Since(stoppedAt))
	redis.Kill()
	b.clickElement(".choice a[href$='range=week']")
	b.waitForAbsence("main[aria-busy]")
	b.waitForText("#problem", "What you see is from")
	b.waitForText("#problem", "cannot use its store", "Check that Redis is running")
	b.waitForText("main.stale series-chart svg")
	redis.Restart()
	b.runActions(chromedp.Reload())
	b.waitForText("main", "There is no such series")
	b.waitForAbsence("#problem p")
	s.Kill()
	b.clickElement(".brand")
	b.waitForText("#problem", "anomalyd does not answer")
	s.Restart()
	b.waitForText(".welcome")
	b.waitForAbsence("#problem p")
}

func TestSignIn(t *testing.T) {
	b, s := newTab(t), startService(t, "--admin-token", adminToken, "--read-token", readToken, "--write-token", writeToken)
	s.sendOutage(cpu)
	signIn := func(token string) {
		b.waitUntil(`document.activeElement.id === "token"`)
		b.pressKeys(token + kb.Enter)
	}
	b.openURL(s.getSeriesURL(cpu))
	signIn("wrong")
	b.waitForText(".sign-in", "not accepted")
	signIn(writeToken)
	b.waitForText("#problem", "needs a read or admin token")
	b.clickElement("#session button")

	signIn(" " + readToken + " ")
	b.waitForText(".explanation", "Firing")
	b.runActions(chromedp.Reload())
	b.waitForText(".actions", "Changes need an admin token")
	if enabled := b.getTexts("main button:enabled"); !slices.Equal(enabled, []string{"Preview a rule"}) {
		t.Errorf("a read token has the buttons %q", enabled)
	}
	b.clickElement("#session button")
	b.waitForText(".sign-in")
	b.waitUntil(`sessionStorage.length + localStorage.length + document.cookie.length === 0`)

	signIn(adminToken)
	b.clickElement("#reset")
	b.clickElement("dialog [type=submit]")
	b.waitForText("main", "There is no such series")
}
