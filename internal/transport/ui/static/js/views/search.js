// Lists of series: all, those that match a search, or those of one resource.
import { h } from "../dom.js";
import { find } from "../find.js";
import { plural } from "../format.js";
import { linkWith, resourceLink } from "../routes.js";
import { card, choice, empty, name, rowLimit, showMore, stateOf } from "./parts.js";
import { seriesTable } from "./rows.js";

const usualRows = 50;
const resourcesShown = 12;
const states = [["", "All"], ["firing", "Firing"], ["held_back", "Held back"], ["learning", "Learning"], ["no_points", "No points"]];
const firstPage = { after: null, page: null };

export const title = (params) => params.resource ?? params.q ?? "Series";

export function load(params, signal, showPart) {
  const { q: query, resource, state, after } = params;
  return find({ query, resource, state, after, limit: rowLimit(params, usualRows) }, signal, showPart);
}

export function render(params, { resources, series, nextPageToken, searching }) {
  const rows = series.map((one) => ({ series: one, verdict: one.last, state: stateOf(one) }));
  const total = `${params.after ? "Next " : nextPageToken ? "First " : ""}${plural(rows.length, "series", "series")}`;
  return [
    h("div.heading", h("div", params.resource != null && h("p.crumb", "Resource"), h("h1", heading(params))), params.resource != null && filter(params)),
    resources.length > 0 && h("nav.resources", { "aria-label": "Matching resources" },
      h("span.note", "Resources"),
      resources.slice(0, resourcesShown).map((resource) => h("a", { key: resource, href: resourceLink(resource) }, name(resource)))),
    card(h("span", { role: "status", "aria-busy": searching && "true" }, searching ? `${total} so far, searching…` : total),
      choice("State", "state", states, params.state ?? "", firstPage),
      rows.length > 0 && seriesTable("State", rows),
      rows.length === 0 && !searching && empty("No series found", params.q && "Each word must be in the resource, the metric or a label."),
      showMore(params, rowLimit(params, usualRows), nextPageToken)),
  ];
}

function heading({ resource, q }) {
  if (resource != null) return name(resource);
  return q ? ["Results for ", name(q)] : "Series";
}

// filter narrows one resource's series, of which there may be thousands.
function filter(params) {
  const oninput = (event) => location.replace(linkWith({ q: event.target.value.trim(), limit: null, ...firstPage }));
  return h("input.filter", { type: "search", value: params.q, maxlength: 250, placeholder: "Filter this resource", "aria-label": "Filter this resource", oninput });
}
