// The state of each query and of each Alertmanager.
/** @import {AlertmanagerStatus, Content, Params, QueryStatus, Result} from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { duration, plural, since } from "../format.js";
import { captureFailure } from "../result.js";
import { link } from "../routes.js";
import { card, empty, name, pill } from "./parts.js";
import { renderFailure } from "./widgets.js";

/** @typedef {[Result<{queries: QueryStatus[]}>, Result<{alertmanagers: AlertmanagerStatus[]}>]} StatusData */

export const title = () => "Status";

/**
 * @param {Params} _params
 * @param {AbortSignal} signal
 * @returns {Promise<StatusData>}
 */
export const load = (_params, signal) => Promise.all([captureFailure(get("queries", {}, signal)), captureFailure(get("alertmanagers", {}, signal))]);

/**
 * @param {Params} _params
 * @param {StatusData} data
 * @returns {Content}
 */
export function render(_params, [queries, alertmanagers]) {
  return [
    h("h1", "Status"),
    card("Alertmanagers", null, alertmanagers.error ? renderFailure(alertmanagers.error) : renderList(alertmanagers.value.alertmanagers, renderAlertmanager,
      empty("No Alertmanager is configured", "Nobody is notified of alerts. Set ", h("code", "alertmanager-url"), ", and ", h("code", "notify"), " in a rule."))),
    card("Queries", null, queries.error ? renderFailure(queries.error) : renderList(queries.value.queries, renderQuery,
      empty("No query is configured", "To read series from Prometheus, set ", h("code", "prometheus-url"), ", and ", h("code", "presets"), " or ", h("code", "queries"), "."))),
  ];
}

/**
 * Lists the failing entries first.
 * @template {{lastError: string}} Entry
 * @param {Entry[]} entries
 * @param {(entry: Entry) => Content} renderEntry
 * @param {Content} placeholder Shown if there are no entries.
 * @returns {Content}
 */
function renderList(entries, renderEntry, placeholder) {
  if (entries.length === 0) return placeholder;
  return h("ul.items.status", entries.toSorted((a, b) => Number(!a.lastError) - Number(!b.lastError)).map(renderEntry));
}

/**
 * @param {{lastSuccessMs: number, lastError: string}} status
 * @returns {Content}
 */
function renderHealth({ lastSuccessMs, lastError }) {
  return h("div.health",
    lastError ? pill("firing", "Failing") : lastSuccessMs > 0 ? pill("healthy", "OK") : pill("normal", "Not used yet"),
    h("small", lastSuccessMs > 0 ? `last success ${since(lastSuccessMs)} ago` : "no success so far"));
}

/**
 * @param {AlertmanagerStatus} status
 * @returns {Content}
 */
function renderAlertmanager(status) {
  return h("li", { key: status.url }, h("div", h("strong", name(status.url)), h("p.failure", status.lastError)), renderHealth(status));
}

/**
 * @param {QueryStatus} query
 * @returns {Content}
 */
function renderQuery(query) {
  return h("li", { key: query.name },
    h("div",
      h("strong", h("a", { href: link("/search", { q: query.name }) }, name(query.name))),
      h("p", h("code", query.expr)),
      h("small", `${plural(query.seriesCount, "series", "series")}, every ${duration(query.intervalMs)}`, query.backfill && `. Backfill: ${query.backfill}`),
      h("p.failure", query.lastError),
      query.backfillError && h("p.failure", `Backfill: ${query.backfillError}`),
      query.lastWarning && h("p.warning", query.lastWarning)),
    renderHealth(query));
}
