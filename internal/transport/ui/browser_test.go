package ui_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// chromium is one browser for all tests, started by the first that needs it.
var chromium struct {
	sync.Mutex
	ctx  context.Context
	stop context.CancelFunc
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func getBrowser(t testing.TB) context.Context {
	chromium.Lock()
	defer chromium.Unlock()
	if chromium.ctx == nil {
		options := append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(testenv.FindProgram(t, "chromium")),
			chromedp.Env("TZ=UTC"),
			chromedp.Flag("no-sandbox", os.Geteuid() == 0),
			chromedp.Flag("disable-quic", true),
			chromedp.Flag("disable-component-update", true),
			chromedp.Flag("no-proxy-server", true),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
		allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, _ := chromedp.NewContext(allocator)
		if err := chromedp.Do(ctx); err != nil {
			stop()
			t.Fatalf("start Chromium: %v", err)
		}
		chromium.ctx, chromium.stop = ctx, func() { _ = chromedp.Cancel(ctx); stop() }
	}
	return chromium.ctx
}

// tab fails its test if the page throws, or breaks its Content-Security-Policy.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func newTab(t testing.TB) *tab {
	if testing.Short() {
		t.Skip("needs a browser")
	}
	ctx, closeTab := chromedp.NewContext(getBrowser(t))
	ctx, cancel := context.WithTimeout(ctx, 8*time.Minute)
	messages := chromedp.Console(ctx)
	var consoleReader sync.WaitGroup
	consoleReader.Go(func() {
		for message, err := range messages {
			if err == nil && message.Type != "debug" && message.Source != "network" {
				t.Errorf("browser console: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		cancel()
		consoleReader.Wait()
	})
	b := &tab{t, ctx}
	b.resizeViewport(1280, 800, 1)
	return b
}

func (b *tab) runActions(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval returns the value of an expression, or of the promise that it gives.
func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b *tab) openURL(address string) {
	b.t.Helper()
	b.runActions(chromedp.Navigate(address))
}

func (b *tab) resizeViewport(width, height int64, scale float64) {
	b.t.Helper()
	b.runActions(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(scale)))
}

func (b *tab) setColorScheme(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// waitUntil waits until an expression is truthy.
func (b *tab) waitUntil(expression string) {
	b.t.Helper()
	waitUntil(b.t, expression, func() error {
		// It fails while a page is being replaced.
		isTrue, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if err != nil || isTrue {
			return err
		}
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		return fmt.Errorf("page text:\n%.2000s", text)
	})
}

func querySelector(selector string) string {
	return fmt.Sprintf("document.querySelector(%q)", selector)
}

// waitForText waits until the first element that matches has each of the texts in it.
func (b *tab) waitForText(selector string, texts ...string) {
	b.t.Helper()
	conditions := []string{querySelector(selector)}
	for _, text := range texts {
		conditions = append(conditions, fmt.Sprintf("%s.textContent.includes(%q)", querySelector(selector), text))
	}
	b.waitUntil(strings.Join(conditions, " && "))
}

func (b *tab) waitForAbsence(selector string) {
	b.t.Helper()
	b.waitUntil("!" + querySelector(selector))
}

func (b *tab) getTexts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.textContent)", selector))
}

// getCenter scrolls to an element, and returns where it is.
func (b *tab) getCenter(selector string) (x, y float64) {
	b.t.Helper()
	b.waitForText(selector)
	at := eval[[]float64](b, `((e) => {
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+querySelector(selector)+")")
	return at[0], at[1]
}

func (b *tab) clickElement(selector string) {
	b.t.Helper()
	b.runActions(chromedp.MouseClickXY(b.getCenter(selector)))
}

// dragAcross drags the mouse over an element, between two shares of its width.
func (b *tab) dragAcross(selector string, fromShare, toShare float64) {
	b.t.Helper()
	x, y := b.getCenter(selector)
	width := eval[float64](b, querySelector(selector)+".clientWidth")
	fromX, toX := x+(fromShare-0.5)*width, x+(toShare-0.5)*width
	b.runActions(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, fromX, y, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, toX, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, toX, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
}

// fillField replaces the value of an input or a select.
func (b *tab) fillField(selector, value string) {
	b.t.Helper()
	b.waitForText(selector)
	eval[bool](b, fmt.Sprintf(`((field) => (field.value = %q, field.dispatchEvent(new Event("input", {bubbles: true}))))(%s)`, value, querySelector(selector)))
}

// checkPhoneWidth waits until the page fits a phone's width without scrolling sideways.
func (b *tab) checkPhoneWidth() {
	b.t.Helper()
	for _, width := range []int64{360, 1280} {
		b.resizeViewport(width, 800, 1)
		b.waitUntil("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
	}
}

func (b *tab) pressKeys(keys string) {
	b.t.Helper()
	b.runActions(chromedp.KeyEvent(keys))
}

// typeQuery goes to the search box by its shortcut, and types. The slash is sent as a keyboard does it,
// in one event: press would type it even if the page took the key.
func (b *tab) typeQuery(keys string) {
	b.t.Helper()
	slash := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, slash); err != nil {
		b.t.Fatal(err)
	}
	b.pressKeys(keys)
}

func (b *tab) saveScreenshot(path string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(path, png, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
