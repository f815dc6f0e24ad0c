// One incident: its suspects on one time axis, its members by onset, and earlier incidents with the same origin.
/** @import {Content, History, Incident, Member, Params, Result, Rule, Series, Suspect, TimeRange} from "../types.js" */
/** @import {Selection} from "./selection.js" */
import { ApiError, get } from "../api.js";
import { chart } from "../chart/chart.js";
import { buildAlertSpans, buildChartPoints, loadHistory } from "../chart/history.js";
import { h } from "../dom.js";
import { bandFormat, clockTime, count, dateTime, duration, minute, roughly, since, zoneName } from "../format.js";
import { captureFailure } from "../result.js";
import { link, linkWith, seriesLink } from "../routes.js";
import { allTimeMs, describeSize, renderIncidentTable } from "./incidents.js";
import { card, empty, labelChips, name } from "./parts.js";
import { loadSelection, renderSelectionCard, selectRange } from "./selection.js";
import { renderCopyButton, renderFailure } from "./widgets.js";

/**
 * @typedef {{suspect: Suspect, result: Result<[{series: Series, rule: Rule}, History]>}} SuspectChart
 * @typedef {object} IncidentData
 * @property {Incident} incident
 * @property {Member[]} members
 * @property {TimeRange} range The time axis of the charts.
 * @property {SuspectChart[]} charts
 * @property {Result<{incidents: Incident[]}>} others
 * @property {Selection | undefined} selection
 */

const maxChartCount = 5;
const defaultMemberCount = 50;
const maxEarlierCount = 5;
/** The charts show at least this long before the incident. */
const minLeadMs = 30 * minute;

/**
 * @param {Params} _params
 * @param {IncidentData | null} data
 * @returns {string}
 */
export const title = (_params, data) => (data ? ["Incident", data.incident.suspects.at(0)?.resource].filter(Boolean).join(" · ") : "No such incident");

/**
 * @param {Params} params
 * @param {AbortSignal} signal
 * @returns {Promise<IncidentData | null>} null if there is no such incident.
 */
export async function load(params, signal) {
  /** @type {{incident: Incident, members: Member[]}} */
  let response;
  if (!params.id) return null;
  try {
    response = await get(`incidents/${encodeURIComponent(params.id)}`, {}, signal);
  } catch (error) {
    if (error instanceof ApiError && (error.status === 404 || error.status === 400)) return null;
    throw error;
  }
  const { startMs, endMs, suspects } = response.incident;
  const lastMs = Math.max(endMs || Date.now(), startMs);
  const leadMs = Math.max((lastMs - startMs) / 2, minLeadMs);
  const range = { fromMs: startMs - leadMs, toMs: Math.max(Math.min(lastMs + leadMs / 2, Date.now()), lastMs) };
  const [charts, others, selection] = await Promise.all([
    Promise.all(suspects.slice(0, maxChartCount).map(async (suspect) => {
      const key = { resource: suspect.resource, id: suspect.seriesId };
      return { suspect, result: await captureFailure(Promise.all([get("series/state", key, signal), loadHistory(key, range, signal)])) };
    })),
    captureFailure(get("incidents", { sinceMs: allTimeMs }, signal)),
    loadSelection(params, signal),
  ]);
  return { ...response, range, charts, others, selection };
}

/**
 * @param {Params} params
 * @param {IncidentData | null} data
 * @returns {Content}
 */
export function render(params, data) {
  if (!data) return empty("There is no such incident", "It has expired, or the address is incomplete. ", h("a", { href: link("/incidents") }, "See the other incidents"));
  const { incident } = data;
  const { startMs, openedMs, endMs } = incident;
  const origin = incident.suspects.at(0)?.resource;
  const address = new URL(link("/incident", { id: incident.id }), location.href).href;
  return [
    h("div.heading",
      h("div", h("p.crumb", h("a", { href: link("/incidents") }, "Incidents")), h("h1", origin ? ["Likeliest origin: ", name(origin)] : "Incident")),
      h("div.share-link", h("input", { readonly: true, value: address, "aria-label": "Link to this incident" }), renderCopyButton("Copy link", address))),
    h(endMs ? "p.explanation.normal" : "p.explanation.firing",
      h("strong", endMs ? `Ended after ${roughly(endMs - startMs)}.` : `Open for ${since(startMs)}.`),
      ` ${describeSize(incident)}. It began on ${dateTime(startMs)}, and was opened at ${clockTime(openedMs)}.`),
    card("Suspects", h("span.note", `Drag on a chart to see what else was anomalous. Times in ${zoneName}`),
      data.charts.length > 0 ? h("ol.suspects", data.charts.map((suspectChart, index) => renderSuspect(suspectChart, index + 1, data))) : empty("No suspects")),
    renderSelectionCard(data.selection),
    renderTimeline(data, Number(params.limit) || defaultMemberCount),
    renderEarlierIncidents(data),
  ];
}

/**
 * @param {Member} member
 * @returns {Content}
 */
function renderSeriesLink({ resource, metric, labels, seriesId }) {
  return h("a.row-link", { href: seriesLink({ resource, id: seriesId }) },
    h("span.metric", name(resource)), h("span.where", name(metric), labelChips(labels)));
}

/**
 * @param {SuspectChart} suspectChart
 * @param {number} rank From 1.
 * @param {IncidentData} data
 * @returns {Content}
 */
function renderSuspect({ suspect, result: { value, error } }, rank, { range, selection }) {
  const { peak } = suspect;
  const format = peak && bandFormat(suspect, peak);
  /** @type {(loaded: [{series: Series, rule: Rule}, History]) => Content} */
  const renderChart = ([{ series, rule }, history]) => {
    const past = buildChartPoints(history, series, range.fromMs).filter((point) => point.fromMs <= range.toMs);
    const alerts = buildAlertSpans(series, past, []);
    return chart({ series, rule, past, future: [], alerts, ...range, compact: true, selection: selection?.range, onSelect: selectRange });
  };
  return h("li", { key: suspect.resource },
    h("div.suspect", h("span.rank", count(rank)), h("div",
      renderSeriesLink(suspect),
      h("small", `From ${clockTime(suspect.onsetMs)}`, format && `: ${format(peak.observed)}, with ${format(peak.expected)} expected`))),
    value ? renderChart(value) : error.status === 404 ? h("p.note", "This series was reset, or has expired.") : renderFailure(error));
}

/**
 * @param {IncidentData} data
 * @param {number} limit The number of members to show.
 * @returns {Content}
 */
function renderTimeline({ incident, members }, limit) {
  const fromMs = incident.startMs, toMs = Math.max(incident.endMs || Date.now(), fromMs + minute);
  const toPercent = (/** @type {number} */ timeMs) => 100 * Math.min(Math.max((timeMs - fromMs) / (toMs - fromMs), 0), 1);
  /** @param {Member} member */
  function renderMember(member) {
    const left = Math.min(toPercent(member.onsetMs), 99), width = Math.max(toPercent(member.endMs || toMs) - left, 1);
    const state = `${member.alert ? "Alert" : "Anomaly"}, ${member.endMs ? `until ${clockTime(member.endMs)}` : "ongoing"}`;
    return h("tr", { key: `${member.seriesId} ${member.onsetMs} ${member.resource}` },
      h("td.subject", renderSeriesLink(member)),
      h("td.trend", h("svg.span", { "aria-hidden": "true" }, h("rect", { x: `${left}%`, width: `${width}%`, height: "100%", rx: 3, class: member.alert && "with-alert" }))),
      h("td.state", h("strong", member.onsetMs > fromMs ? `+${duration(member.onsetMs - fromMs)}` : "First"), h("small", state)));
  }
  return card("Timeline", h("span.note", `${incident.memberCount > members.length ? `The first ${count(members.length)} of ` : ""}${count(incident.memberCount)}, by onset`),
    h("table.rows.timeline",
      h("thead", h("tr", h("th", "Series"), h("th.trend", h("div", h("span", clockTime(fromMs)), h("span", clockTime(toMs)))), h("th.state", "Onset"))),
      h("tbody", members.slice(0, limit).map(renderMember))),
    members.length > limit && h("p.more", h("a", { href: linkWith({ limit: 4 * limit }) }, "Show more")));
}

/**
 * @param {IncidentData} data
 * @returns {Content}
 */
function renderEarlierIncidents({ incident, others: { value, error } }) {
  const origin = incident.suspects.at(0)?.resource;
  const earlier = (value?.incidents ?? []).filter((other) => other.startMs < incident.startMs && other.suspects.at(0)?.resource === origin);
  return card(["Earlier incidents with this origin", value && earlier.length === 0 && h("span.note", "None among the recent incidents")], null,
    error ? renderFailure(error) : earlier.length > 0 && renderIncidentTable(earlier.slice(0, maxEarlierCount)));
}
