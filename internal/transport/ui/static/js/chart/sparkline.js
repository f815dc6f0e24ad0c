// <spark-line> draws a series' last hours. It loads them only while it is on screen.
import { get } from "../api.js";
import { h, patch } from "../dom.js";
import { hour, minute } from "../format.js";
import { area, line, stretch } from "./marks.js";
import { alertStretches, pastPoints } from "./points.js";
import { linear, valueDomain } from "./scales.js";

const [width, height] = [160, 36];
const spanMs = 3 * hour;
const minPoints = 12; // a slow series shows more than spanMs
const freshMs = minute / 2;

export const sparkline = ({ resource, id }) => h("spark-line", { "aria-hidden": "true", data: { resource, id } });

const watcher = new IntersectionObserver((entries) => entries.forEach((entry) => entry.target.setVisible(entry.isIntersecting)));

customElements.define("spark-line", class extends HTMLElement {
  #series;
  #visible = false;
  #loadedMs = 0;
  #loading;

  connectedCallback() {
    watcher.observe(this);
  }

  disconnectedCallback() {
    watcher.unobserve(this);
    this.#loading?.abort();
  }

  set data(series) {
    this.#series = series;
    this.#refresh();
  }

  setVisible(visible) {
    this.#visible = visible;
    this.#refresh();
  }

  async #refresh() {
    if (!this.#visible || Date.now() - this.#loadedMs < freshMs) return;
    this.#loadedMs = Date.now();
    this.#loading = new AbortController();
    try {
      patch(this, draw((await get("series/history", this.#series, this.#loading.signal)).slots));
    } catch {
      this.#loadedMs = 0; // the view reports the failure, and its next refresh tries again
    }
  }
});

function draw(slots) {
  if (slots.length === 0) return null;
  const points = pastPoints(slots, null, Math.min(slots.at(-1).startMs - spanMs, slots.at(-minPoints)?.startMs ?? 0));
  if (points.length === 0) return null;
  const scales = {
    x: linear([points[0].timeMs - 1, points.at(-1).timeMs], [0, width - 2]),
    y: linear(valueDomain(points), [height - 2, 2]),
  };
  return h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
    alertStretches(points).map((alert) => stretch("alerting", alert, scales, 0, height)),
    area("band", points, "lower", "upper", scales),
    line("value", points, "value", scales));
}
