package report

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
	"os"
	"slices"

	"github.com/anomalyd/anomalyd/internal/cli/replay"
)

// maxCharts is how many series are drawn: those with the most alerts.
const maxCharts = 20

// The layout, in pixels.
const (
	plotWidth, chartHeight, legendHeight = 1200, 280, 34
	marginLeft, marginRight              = 76, 40
	marginTop, marginBottom              = 34, 34
)

const plotStyle = `<style>
text{font:12px system-ui,sans-serif;fill:#57606a}.title{font-size:14px;font-weight:600;fill:#1f2328}
.paper{fill:#fff}.grid{stroke:#e4e7eb}.band{fill:#3b82f6;opacity:.18}.alert{fill:#ef4444;opacity:.16}.anomaly,.opened{fill:#dc2626}
.value,.expected{fill:none;stroke-linejoin:round;stroke-linecap:round}.value{stroke:#1f2328;stroke-width:.8}.expected{stroke:#2563eb;opacity:.7}
</style>
`

const plotLegend = `<g transform="translate(76 20)"><path class="value" d="M0-4h22"/><text x="28">observed</text>
<path class="expected" d="M110-4h22"/><text x="138">expected</text><path class="band" d="M220-10h22v12h-22z"/><text x="248">band</text>
<circle class="anomaly" cx="314" cy="-4" r="2.5"/><text x="324">anomaly</text><path class="alert" d="M404-10h22v12h-22z"/><text x="432">alert</text></g>
`

type plot struct {
	path   string
	traces []*trace
}

// NewPlot returns the report that, when closed, writes an SVG file with a chart for each series.
func NewPlot(path string) Report {
	return &plot{path: path}
}

func (p *plot) Add(results []replay.Result) error {
	for i := range results {
		r := &results[i]
		if r.Series.Index == len(p.traces) {
			p.traces = append(p.traces, &trace{Series: r.Series})
		}
		p.traces[r.Series.Index].add(r)
	}
	return nil
}

func (p *plot) Close() error {
	traces := slices.DeleteFunc(p.traces, func(t *trace) bool { return len(t.buckets) == 0 })
	var caption string
	if len(traces) > maxCharts {
		caption = fmt.Sprintf("The %d of %s with the most alerts", maxCharts, FormatCount(len(traces), "series"))
		slices.SortStableFunc(traces, func(a, b *trace) int { return cmp.Compare(b.opened, a.opened) })
		traces = traces[:maxCharts]
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n",
		plotWidth, legendHeight+len(traces)*chartHeight)
	fmt.Fprintf(&svg, `%s<rect class="paper" width="100%%" height="100%%"/>%s<text x="%d" y="20" text-anchor="end">%s</text>`,
		plotStyle, plotLegend, plotWidth-marginRight, caption)
	for i, t := range traces {
		fmt.Fprintf(&svg, "\n"+`<g transform="translate(0 %d)">`, legendHeight+i*chartHeight)
		newChart(&svg, t).draw()
		svg.WriteString("</g>")
	}
	svg.WriteString("\n</svg>\n")
	return os.WriteFile(p.path, svg.Bytes(), 0o666)
}

type chart struct {
	*trace
	svg  *bytes.Buffer
	x, y scale
}

func newChart(svg *bytes.Buffer, t *trace) *chart {
	low, high := math.Inf(1), math.Inf(-1)
	for _, b := range t.buckets {
		low, high = min(low, b.low), max(high, b.high)
	}
	// The values set the scale. The band may widen it by this much, and is cut off beyond.
	margin := cmp.Or(high/8-low/8, math.Abs(high)/10, 1)
	bottom, top := low, high
	for _, b := range t.buckets {
		if !math.IsNaN(b.lower) {
			bottom, top = min(bottom, b.lower), max(top, b.upper)
		}
	}
	bottom = max(max(bottom, low-2*margin)-margin/4, -math.MaxFloat64)
	top = min(min(top, high+2*margin)+margin/4, math.MaxFloat64)
	firstMs := t.buckets[0].firstMs
	return &chart{t, svg,
		scale{float64(firstMs), float64(max(t.buckets[len(t.buckets)-1].lastMs, firstMs+1)), marginLeft, plotWidth - marginRight},
		scale{bottom, top, chartHeight - marginBottom, marginTop}}
}

func (c *chart) printf(format string, args ...any) {
	fmt.Fprintf(c.svg, format, args...)
}

func (c *chart) draw() {
	c.printf(`<text class="title" x="%d" y="20">%s</text>`, marginLeft, html.EscapeString(fmt.Sprintf("%.120s", EscapeText(c.Key.String()))))
	c.printf(`<text x="%g" y="20" text-anchor="end">%s, times in %s</text>`, c.x.to, FormatCount(c.opened, "alert"), html.EscapeString(c.Rule.Zone.String()))
	for _, t := range computeValueTicks(c.y) {
		c.printf(`<path class="grid" d="M%g %.1fH%g"/><text x="%g" y="%.1[2]f" dy="4" text-anchor="end">%[5]s</text>`, c.x.from, c.y.toPixel(t.at), c.x.to, c.x.from-8, t.label)
	}
	for _, t := range computeTimeTicks(c.x, c.Rule.Zone) {
		c.printf(`<path class="grid" d="M%.1f %gV%g"/><text x="%.1[1]f" y="%[2]g" dy="18" text-anchor="middle">%[4]s</text>`, c.x.toPixel(t.at), c.y.from, c.y.to, t.label)
	}
	c.drawRuns(func(b *bucket) bool { return b.alert }, func(run []bucket) {
		from, to := c.x.toPixel(float64(run[0].firstMs)), c.x.toPixel(float64(run[len(run)-1].lastMs))
		c.printf(`<path class="alert" d="M%.1f %gH%.1fV%gH%.1[1]fz"/>`, from-1.5, c.y.from, to+1.5, c.y.to)
	})
	c.drawRuns(func(b *bucket) bool { return !math.IsNaN(b.expected) }, c.drawBand)
	c.drawRuns(func(*bucket) bool { return true }, c.drawValues)
	for _, b := range c.buckets {
		if !math.IsNaN(b.anomaly) {
			c.printf(`<circle class="anomaly" cx="%.1f" cy="%.1f" r="2.5"/>`, c.getCenterX(&b), c.y.toPixel(b.anomaly))
		}
	}
	for _, r := range c.alerts {
		c.printf(`<path class="opened" d="M%.1f %gl-5-8h10z"><title>%s: %s, %s where %s was expected</title></path>`,
			c.x.toPixel(float64(r.TimeMs)), c.y.to, FormatTime(r.TimeMs, c.Rule.Zone), html.EscapeString(string(r.Reason)), FormatNumber(r.Observed), FormatNumber(r.Expected))
	}
}

// drawRuns calls draw with each run of included buckets that has no gap.
func (c *chart) drawRuns(includes func(*bucket) bool, draw func([]bucket)) {
	const gapSteps = 8
	gapMs := gapSteps * int64(c.x.high-c.x.low) / int64(len(c.buckets))
	for start := 0; start < len(c.buckets); {
		end := start
		for end < len(c.buckets) && includes(&c.buckets[end]) && (end == start || c.buckets[end].firstMs-c.buckets[end-1].lastMs <= gapMs) {
			end++
		}
		if end > start {
			draw(c.buckets[start:end])
		}
		start = max(end, start+1)
	}
}

func (c *chart) getCenterX(b *bucket) float64 {
	return c.x.toPixel(float64(b.firstMs+b.lastMs) / 2)
}

func (c *chart) writeVertex(b *bucket, value float64) {
	c.printf("%.1f %.1f ", c.getCenterX(b), c.y.toPixel(value))
}

func (c *chart) drawBand(run []bucket) {
	c.printf(`<path class="band" d="M`)
	for _, b := range run {
		c.writeVertex(&b, b.upper)
	}
	for _, b := range slices.Backward(run) {
		c.writeVertex(&b, b.lower)
	}
	c.printf(`z"/><path class="expected" d="M`)
	for _, b := range run {
		c.writeVertex(&b, b.expected)
	}
	c.printf(`"/>`)
}

func (c *chart) drawValues(run []bucket) {
	c.printf(`<path class="value" d="M`)
	for _, b := range run {
		if c.writeVertex(&b, b.low); b.high != b.low || len(run) == 1 {
			c.writeVertex(&b, b.high)
		}
	}
	c.printf(`"/>`)
}
