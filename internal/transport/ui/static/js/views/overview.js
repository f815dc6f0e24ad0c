import { get } from "../api.js";
import { h } from "../dom.js";
import { count, dateTime, minute, plural, since } from "../format.js";
import { capitalized } from "../reasons.js";
import { link, resourceLink } from "../routes.js";
import { loadRecentIncidents, renderIncidentsCard } from "./incidents.js";
import { maintenanceCard, notEnded } from "./maintenance.js";
import { bar, card, choice, empty, name, pill, rowLimit, showMore } from "./parts.js";
import { seriesTable } from "./rows.js";
import { welcome } from "./welcome.js";

const usualAlerts = 15;
const rankings = [["anomalies", "Anomalies"], ["alerts", "Alerts"], ["points", "Points"]];
const windows = [["5m", "5 min"], ["1h", "Hour"], ["1d", "Day"]];

const chosen = (options, value, usual) => (options.some(([option]) => option === value) ? value : usual);

export const title = (_, { firing }) => (firing.total > 0 ? `${count(firing.total)} firing` : "Overview");

export async function load(params, signal) {
  const ranking = { by: chosen(rankings, params.by, "anomalies"), window: chosen(windows, params.window, "1h") };
  const limit = rowLimit(params, usualAlerts);
  const [firing, top, { windows: all }, some, incidents] = await Promise.all([
    get("alerts", { pageSize: limit, pageToken: params.after }, signal),
    get("top-resources", ranking, signal),
    get("maintenance-windows", {}, signal),
    get("resources", { pageSize: 1 }, signal), // the census may be minutes old
    loadRecentIncidents(signal),
  ]);
  return { incidents, firing, limit, ranking, top: top.resources, maintenance: notEnded(all), isEmpty: some.resources.length === 0 && !some.nextPageToken };
}

export function render(params, data, context) {
  const { fleet } = context;
  if (data.isEmpty) return fleet.demo ? empty("Generating the demo's fleet", "This takes a few seconds.") : welcome();
  return [
    h("h1.unseen", "Overview"),
    renderIncidentsCard(data.incidents),
    tiles(fleet, data.firing.total),
    h("div.columns",
      alertsCard(params, data, fleet),
      h("div.stack", rankingCard(data), data.maintenance.length > 0 && maintenanceCard(data.maintenance, context))),
  ];
}

function tiles(fleet, firing) {
  const counted = (number) => (fleet.countedMs ? count(number) : "–");
  const stale = fleet.countedMs > 0 && Date.now() - fleet.countedMs > 2 * minute;
  const tile = (selector, href, term, number, note) => h(selector, { href }, h("span.term", term), h("strong", number), h("small", note));
  return h("div.tiles",
    tile(firing > 0 ? "a.tile.urgent" : "a.tile", link("/search", { state: "firing" }), "Firing", count(firing), firing === 1 ? "alert open now" : "alerts open now"),
    tile("a.tile", link("/search", { state: "held_back" }), "Held back", counted(fleet.heldBack), "anomalous, but not news"),
    tile("a.tile", link("/search", { state: "learning" }), "Learning", counted(fleet.learning), "no band yet"),
    tile("a.tile", link("/search"), "Series", counted(fleet.series),
      fleet.countedMs ? `on ${plural(fleet.resources, "resource")}${stale ? `, ${since(fleet.countedMs)} ago` : ""}` : "being counted"));
}

function alertsCard(params, { firing, limit }, fleet) {
  const rows = firing.alerts.map((alert) => ({
    series: { ...alert, id: alert.seriesId },
    verdict: alert.last,
    state: [pill("firing", capitalized(alert.reason)), h("small", { title: `Since ${dateTime(alert.sinceMs)}` }, `for ${since(alert.sinceMs)}`)],
  }));
  const allLearning = fleet.learning === fleet.series;
  return card("Firing alerts", firing.total > rows.length && h("span.note", `${params.after ? "next" : "newest"} ${count(rows.length)} of ${count(firing.total)}`),
    rows.length > 0 ? seriesTable("Reason", rows) : empty("Nothing is firing",
      allLearning && "Series are still learning. ", h("a", { href: link("/search") }, "Browse the series")),
    showMore(params, limit, firing.nextPageToken));
}

function rankingCard({ ranking, top }) {
  return card("Noisiest resources", choice("Time counted", "window", windows, ranking.window),
    h("div.toolbar", choice("What is counted", "by", rankings, ranking.by)),
    top.length === 0 ? empty(`No ${ranking.by} in this time`) : h("ol.ranking", top.map((entry) =>
      h("li", { key: entry.resource }, h("a", { href: resourceLink(entry.resource) },
        name(entry.resource), bar(entry.count / top[0].count), h("span.number", count(entry.count)))))));
}
