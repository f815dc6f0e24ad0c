// The list of incidents, as a view and as a card of the overview.
/** @import {Content, Incident, Params, Result} from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { dateTime, day, plural, roughly, since } from "../format.js";
import { captureFailure } from "../result.js";
import { link } from "../routes.js";
import { card, empty, getPageNumber, name, pill } from "./parts.js";
import { renderFailure, renderPagination } from "./widgets.js";

/** @typedef {{incidents: Incident[], nextPageToken: string}} IncidentPage */

const recentPeriodMs = 7 * day;
const recentCount = 5;

/** As `sinceMs`, selects every incident that is still stored. */
export const allTimeMs = 1;

/**
 * @param {Incident} incident
 * @returns {Content}
 */
export const renderIncidentState = ({ startMs, endMs }) =>
  (endMs ? [pill("normal", "Ended"), h("small", `after ${roughly(endMs - startMs)}`)] : [pill("firing", "Open"), h("small", `for ${since(startMs)}`)]);

/**
 * @param {Incident} incident
 * @returns {string}
 */
export const describeSize = ({ alertCount, resourceCount }) => `${plural(alertCount, "alert")} on ${plural(resourceCount, "resource")}`;

/**
 * @param {Incident[]} incidents
 * @returns {Content}
 */
export function renderIncidentTable(incidents) {
  return h("table.rows.incidents",
    h("thead", h("tr", h("th", "Likeliest origin"), h("th.trend", "Size"), h("th.reading", "Start"), h("th.state", "State"))),
    h("tbody", incidents.map((incident) => {
      const suspect = incident.suspects.at(0);
      return h("tr", { key: incident.id },
        h("td.subject", h("a.row-link", { href: link("/incident", { id: incident.id }) },
          h("span.metric", name(suspect?.resource ?? "Unknown")), suspect && h("span.where", name(suspect.metric)))),
        h("td.trend", describeSize(incident)),
        h("td.reading", dateTime(incident.startMs)),
        h("td.state", renderIncidentState(incident)));
    })));
}

/**
 * Loads the open incidents, and then the few that ended most recently.
 * @param {AbortSignal} signal
 * @returns {Promise<Result<Incident[]>>}
 */
export function loadRecentIncidents(signal) {
  /** @type {Promise<[IncidentPage, IncidentPage]>} */
  const pages = Promise.all([get("incidents", {}, signal), get("incidents", { sinceMs: Date.now() - recentPeriodMs, pageSize: 4 * recentCount }, signal)]);
  return captureFailure(pages.then(([open, recent]) =>
    [...open.incidents, ...recent.incidents.filter(({ id, endMs }) => endMs && !open.incidents.some((other) => other.id === id)).slice(0, recentCount)]));
}

/**
 * @param {Result<Incident[]>} result
 * @returns {Content}
 */
export function renderIncidentsCard({ value: incidents, error }) {
  const title = ["Incidents", incidents?.length === 0 && h("span.note", "None open, and none in the last 7 days")];
  return card(title, h("a", { href: link("/incidents") }, "All incidents"), error ? renderFailure(error) : incidents.length > 0 && renderIncidentTable(incidents));
}

export const title = () => "Incidents";

/**
 * @param {Params} params
 * @param {AbortSignal} signal
 * @returns {Promise<IncidentPage>}
 */
export const load = (params, signal) => get("incidents", { sinceMs: allTimeMs, pageToken: params.after }, signal);

/**
 * @param {Params} params
 * @param {IncidentPage} page
 * @returns {Content}
 */
export function render(params, { incidents, nextPageToken }) {
  return [
    h("h1", "Incidents"),
    card("Newest first", null,
      incidents.length > 0 ? renderIncidentTable(incidents) : empty("No incidents", "Alerts and anomalies that belong together are listed here."),
      renderPagination(getPageNumber(params), nextPageToken)),
  ];
}
