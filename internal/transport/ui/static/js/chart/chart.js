// <series-chart> draws values, band, forecast, anomalies and alerts, with a cursor for pointer and keys.
// Its data is {series, rule, past, future, alerts, fromMs, toMs, selection, onSelect}. A preview adds direction.
// Compact charts have the same left margin, so that stacked ones share a time axis.
import { h, patch } from "../dom.js";
import { valueFormat } from "../format.js";
import { area, line, stretch } from "./marks.js";
import { furthest } from "./points.js";
import { linear, timeTicks, valueDomain, valueTicks } from "./scales.js";
import { tooltip } from "./tooltip.js";

// In pixels.
const margin = { top: 22, right: 1, bottom: 26 };
const labelCharWidth = 6.8, labelGap = 10, valueTickGap = 32, timeTickGap = 68, tooltipGap = 14, forecastLabelWidth = 64, dotGap = 18;
const compactLeft = 64, minDragPx = 6;

let chartCount = 0;

export const chart = (data) => h("series-chart", {
  data, tabindex: 0, role: "application", class: data.compact && "compact",
  "aria-label": "Chart. Left and right arrows read its values; Page Up and Page Down go to anomalies; Enter starts and ends a selection.",
});

customElements.define("series-chart", class extends HTMLElement {
  #data;
  #points = []; // those that the cursor can stand on
  #scales;
  #cursorMs = null;
  #anchorMs = null; // where the selection in progress began
  #pointerMs = null; // its other end, while the pointer drags
  #clipId = `plot-${chartCount++}`;
  #resizes = new ResizeObserver(() => this.#draw());

  constructor() {
    super();
    this.onpointermove = (event) => {
      const timeMs = this.#getTimeAt(event);
      this.#moveTo(nearest(this.#points, (point) => point.timeMs - timeMs));
      if (this.#pointerMs != null) this.#setDragRange(this.#anchorMs, timeMs);
    };
    this.onpointerdown = (event) => {
      this.onpointermove(event);
      if (event.button !== 0) return;
      this.setPointerCapture(event.pointerId);
      this.#setDragRange(this.#getTimeAt(event), this.#getTimeAt(event));
    };
    this.onpointerup = () => this.#pointerMs != null && this.#endSelection();
    this.onpointercancel = () => this.#setDragRange(null, null);
    this.onpointerleave = (event) => event.pointerType === "mouse" && this.#moveTo(null);
    this.onfocus = () => this.#moveTo(this.#cursor() ?? this.#data.past.at(-1));
    this.onblur = () => {
      this.#moveTo(null);
      if (this.#pointerMs == null) this.#setDragRange(null, null);
    };
    this.onkeydown = (event) => this.#press(event);
  }

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  set data(data) {
    this.#data = data;
    this.#points = [...data.past, ...data.future].filter((point) => point.timeMs >= data.fromMs);
    this.#draw();
  }

  #cursor() {
    return this.#cursorMs == null ? null : nearest(this.#points, (point) => point.timeMs - this.#cursorMs);
  }

  #moveTo(point) {
    if (this.#cursorMs === (point?.timeMs ?? null)) return;
    this.#cursorMs = point?.timeMs ?? null;
    this.#draw();
  }

  #getTimeAt(event) {
    const { left, right } = this.#scales, { fromMs, toMs } = this.#data;
    const share = (event.clientX - this.getBoundingClientRect().left - left) / (right - left);
    return fromMs + (toMs - fromMs) * Math.min(Math.max(share, 0), 1);
  }

  #setDragRange(anchorMs, pointerMs) {
    [this.#anchorMs, this.#pointerMs] = [anchorMs, pointerMs];
    this.#draw();
  }

  #getPendingSelection() {
    const endMs = this.#pointerMs ?? this.#cursorMs;
    if (this.#anchorMs == null || endMs == null) return null;
    const range = { fromMs: Math.min(this.#anchorMs, endMs), toMs: Math.max(this.#anchorMs, endMs) };
    const isClick = this.#pointerMs != null && this.#scales.x(range.toMs) - this.#scales.x(range.fromMs) < minDragPx;
    return isClick ? null : range;
  }

  #endSelection() {
    const selection = this.#getPendingSelection();
    if (selection) this.#data = { ...this.#data, selection };
    this.#setDragRange(null, null);
    if (selection) this.#data.onSelect(selection);
  }

  #press(event) {
    if (event.key === "Enter") return this.#anchorMs == null ? this.#setDragRange(this.#cursorMs, null) : this.#endSelection();
    if (event.key === "Escape") this.#setDragRange(null, null);
    const points = this.#points;
    const at = points.indexOf(this.#cursor() ?? this.#data.past.at(-1));
    const stride = event.shiftKey ? 10 : 1;
    const targets = {
      ArrowLeft: points[Math.max(at - stride, 0)],
      ArrowRight: points[Math.min(at + stride, points.length - 1)],
      PageUp: points.findLast((point, i) => i < at && point.anomaly) ?? points[at],
      PageDown: points.find((point, i) => i > at && point.anomaly) ?? points[at],
      Home: points[0],
      End: points.at(-1),
      Escape: null,
    };
    if (!(event.key in targets) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#moveTo(targets[event.key]);
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this;
    if (width === 0) return;
    const { series, fromMs, toMs } = this.#data;
    const domain = valueDomain(this.#points);
    const [top, bottom, right] = [this.#data.compact ? margin.top / 2 : margin.top, height - margin.bottom, width - margin.right];
    const { ticks, step } = valueTicks(domain, Math.max((bottom - top) / valueTickGap, 3));
    const labels = ticks.map(valueFormat(series, step));
    const left = this.#data.compact ? compactLeft : labelGap + Math.ceil(labelCharWidth * Math.max(1, ...labels.map((label) => label.length)));
    const frame = { left, right, top, bottom, x: linear([fromMs, toMs], [left, right]), y: linear(domain, [bottom, top]) };
    const cursor = this.#cursor();
    this.#scales = frame;
    const selection = this.#getPendingSelection() ?? this.#data.selection;

    patch(this,
      h("svg", { width, height, "aria-hidden": "true" },
        h("clipPath", { id: this.#clipId }, h("rect", { x: left, y: top - 6, width: width - left, height: bottom - top + 10 })),
        forecastZone(this.#data, frame),
        ticks.map((tick, i) => [
          h("line.grid", { x1: left, x2: right, y1: frame.y(tick), y2: frame.y(tick) }),
          h("text.value-label", { x: left - labelGap + 2, y: frame.y(tick) }, labels[i]),
        ]),
        timeAxis(this.#data, frame),
        h("g", { "clip-path": `url(#${this.#clipId})` },
          plot(this.#data, frame, domain), limits(this.#data, domain, frame), selection && stretch("selection", selection, frame, top, bottom - top)),
        cursor && crosshair(cursor, frame)),
      h("div.tooltip", { role: "status", class: !cursor && "idle" }, cursor && tooltip(cursor, series)));
    if (cursor) placeBeside(this.lastChild, frame.x(cursor.timeMs), width);
  }
});

function nearest(points, distance) {
  return points.reduce((best, point) => (Math.abs(distance(point)) < Math.abs(distance(best)) ? point : best), points[0]);
}

function placeBeside(box, x, width) {
  const left = x > width / 2 ? x - tooltipGap - box.offsetWidth : x + tooltipGap;
  box.style.left = `${Math.max(Math.min(left, width - box.offsetWidth), 0)}px`;
}

function timeAxis({ fromMs, toMs }, { x, left, right, bottom }) {
  const fits = (tick) => x(tick.timeMs) + (tick.label.length * labelCharWidth) / 2 <= right;
  return [
    h("line.axis", { x1: left, x2: right, y1: bottom, y2: bottom }),
    timeTicks([fromMs, toMs], (right - left) / timeTickGap).filter(fits).map((tick) => [
      h("line.axis", { x1: x(tick.timeMs), x2: x(tick.timeMs), y1: bottom, y2: bottom + 4 }),
      h("text.time-label", { x: x(tick.timeMs), y: bottom + 18, class: tick.midnight && "midnight" }, tick.label),
    ]),
  ];
}

function forecastZone({ series, future }, { x, right, top, bottom }) {
  const start = x(series.last.timestampMs);
  return future.length > 0 && [
    h("rect.future", { x: start, y: top, width: right - start, height: bottom - top }),
    h("line.now", { x1: start, x2: start, y1: top, y2: bottom }),
    right - start > forecastLabelWidth && h("text.future-label", { x: right, y: top - 8 }, "Forecast"),
  ];
}

function plot({ series, past, future, alerts, direction }, frame, [low, high]) {
  // In a preview, the band has no bound on a side that is not watched.
  const unbounded = { up: { lower: low }, down: { upper: high } }[direction];
  const removeUnwatchedBound = (points) => (unbounded ? points.map((point) => (point.expected == null ? point : { ...point, ...unbounded })) : points);
  const { x, y, top, bottom } = frame;
  const latest = past.at(-1);
  const ahead = future.length > 0 ? [{ ...future[0], timeMs: series.last.timestampMs }, ...future] : [];
  return [
    alerts.filter((alert) => alert.toMs >= past[0]?.fromMs).map((alert) => [
      stretch("alerting", alert, frame, top, bottom - top),
      stretch("alerting-cap", alert, frame, top - 3, 3),
    ]),
    area("band", removeUnwatchedBound(past), "lower", "upper", frame),
    area("forecast-band", removeUnwatchedBound(ahead), "lower", "upper", frame),
    direction && ["currentLower", "currentUpper"].map((field) => line("current-band", past, field, frame)),
    area("spread", past, "min", "max", frame),
    line("expected", past, "expected", frame),
    line("forecast", ahead, "expected", frame),
    line("value", past, "value", frame),
    line("value.outside", past.map((point) => (point.alert && (point.value > point.upper || point.value < point.lower) ? point : {})), "value", frame),
    latest?.latest && h("circle.latest", { cx: x(latest.timeMs), cy: y(latest.value), r: 3.5, class: latest.alert && "outside" }),
    anomalyDots(past, frame),
  ];
}

// Where anomalies crowd, some dots stand for all, so that the line stays visible.
function anomalyDots(points, { x, y }) {
  const dots = [];
  for (const point of points.filter(({ anomaly }) => anomaly)) {
    const dot = { cx: x(point.timeMs), cy: y(furthest(point)), r: 3.2, class: !point.alert && "held" };
    const crowds = (other) => other.class === dot.class && Math.hypot(other.cx - dot.cx, other.cy - dot.cy) < dotGap;
    if (!dots.some(crowds)) dots.push(dot);
  }
  return dots.map((dot) => h("circle.anomaly", dot));
}

function limits({ rule }, [low, high], { y, left, right }) {
  return [["Threshold", rule.thresholdBelow], ["Threshold", rule.thresholdAbove], ["Hard limit", rule.hardLimitBelow], ["Hard limit", rule.hardLimitAbove]]
    .filter(([, value]) => value >= low && value <= high)
    .map(([name, value]) => [
      h("line.limit", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      h("text.limit-label", { x: left + 4, y: y(value) + 13 }, name),
    ]);
}

function crosshair(point, { x, y, top, bottom }) {
  const at = x(point.timeMs);
  return [
    h("line.cursor", { x1: at, x2: at, y1: top, y2: bottom }),
    h("circle.cursor-dot", { cx: at, cy: y(point.value ?? point.expected), r: 4, class: point.forecast && "ahead" }),
  ];
}
