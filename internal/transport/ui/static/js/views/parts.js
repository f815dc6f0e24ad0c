// Small pieces that several views share.
import { maxPageSize } from "../api.js";
import { h } from "../dom.js";
import { minute, percent, since } from "../format.js";
import { capitalized } from "../reasons.js";
import { linkWith } from "../routes.js";
import { renderPagination } from "./widgets.js";

// name sets a collector's text apart, so that its writing direction cannot affect its neighbours.
export const name = (text) => h("bdi.name", { title: text }, text);

const labelPairs = (labels) => Object.entries(labels).sort(([a], [b]) => (a < b ? -1 : 1));
export const labelChips = (labels) => labelPairs(labels).map(([label, value]) => h("span.label", name(label), "=", name(value)));

export const pill = (kind, text) => h(`span.pill.${kind}`, text);

// A series is overdue after this many steps with no point, and never sooner than senders may batch.
const overdueSteps = 5, minOverdueMs = 5 * minute;

export const isOverdue = (series) => Date.now() - series.arrivedMs > Math.max(overdueSteps * series.stepMs, minOverdueMs);

export function stateOf(series) {
  if (series.alerts.length > 0) return pill("firing", capitalized(series.alerts.at(-1).reason));
  if (isOverdue(series)) return [pill("held", "No points"), h("small", `for ${since(series.arrivedMs)}`)];
  if (series.last.status === "learning") return pill("learning", `Learning ${percent(series.progress)}`);
  return series.heldBack ? pill("held", "Held back") : pill("normal", "Normal");
}

export const card = (title, controls, ...content) => h("section.card", h("header", h("h2", title), controls), content);

export const empty = (title, ...text) => h("div.empty", h("p.empty-title", title), h("p", text));

// facts lists [term, description] pairs, skipping any that is falsy.
export const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([term, text]) => h("div", h("dt", term), h("dd", text))));

// choice is a row of links that set one parameter of the address. Options are [value, text].
export function choice(label, parameter, options, chosen, otherChanges) {
  return h("nav.choice", { "aria-label": label }, options.map(([value, text]) =>
    h("a", { href: linkWith({ [parameter]: value, ...otherChanges }), "aria-current": value === chosen && "true" }, text)));
}

export const bar = (share) => h("svg.bar", { "aria-hidden": "true" }, h("rect", { width: `${100 * share}%`, height: "100%", rx: 2 }));

// rowLimit is how many rows the address asks for.
export const rowLimit = (params, usual) => Math.min(Math.max(Math.floor(params.limit) || usual, 1), maxPageSize);

export const getPageNumber = (params) => (params.after ? Math.max(Math.floor(params.page) || 2, 2) : 1);

export function showMore(params, limit, nextPageToken) {
  return renderPagination(getPageNumber(params), nextPageToken,
    limit < maxPageSize && h("a", { href: linkWith({ limit: Math.min(4 * limit, maxPageSize) }) }, "Show more"));
}
