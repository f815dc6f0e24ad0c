// The table of series, for alerts and for search results.
import { sparkline } from "../chart/sparkline.js";
import { h } from "../dom.js";
import { bandFormat } from "../format.js";
import { seriesLink } from "../routes.js";
import { labelChips, name } from "./parts.js";

// seriesTable takes rows of {series, verdict, state}, where state fills the last column.
export function seriesTable(stateTitle, rows, readingTitle = "Value") {
  return h("table.rows.series",
    h("thead", h("tr", h("th", "Series"), h("th.trend", "Recent"), h("th.reading", readingTitle), h("th.state", stateTitle))),
    h("tbody", rows.map(row)));
}

function row({ series, verdict, state }) {
  const format = bandFormat(series, verdict);
  return h("tr", { key: `${series.id} ${series.reason} ${series.resource}` },
    h("td.subject", h("a.row-link", { href: seriesLink(series) },
      h("span.metric", name(series.metric)),
      h("span.where", h("span.resource", name(series.resource)), labelChips(series.labels)))),
    h("td.trend", sparkline(series)),
    h("td.reading", h("strong", format(verdict.observed)), verdict.expected != null && h("small", `expected ${format(verdict.expected)}`)),
    h("td.state", state));
}
