// What the series view says in words.
import { h } from "../dom.js";
import { bandFormat, count, dateTime, duration, percent, seasonName, since, valueFormat } from "../format.js";
import { capitalized, whyOpened } from "../reasons.js";
import { renderDelivery } from "./delivery.js";
import { bar, card, facts, isOverdue, name } from "./parts.js";

export function explanation(series, windows) {
  const alert = series.alerts.at(-1);
  const [kind, headline, text] = alert ? describeAlert(series, alert) : describe(series);
  return h(`p.explanation.${kind}`, h("strong", headline), " ", text, windows.map(describeWindow));
}

function describeWindow(window) {
  const paused = [!window.alert && "alerts", !window.learn && "learning"].filter(Boolean).join(" and ");
  return paused && [" The maintenance window ", window.name ? [h("strong", name(window.name)), ", from the configuration file, "] : window.comment && [h("strong", name(window.comment)), " "],
    `pauses ${paused} until ${dateTime(window.endMs)}.`];
}

function describeAlert(series, { sinceMs, reason, opening }) {
  const format = opening?.expected != null && reason !== "silent" && bandFormat(series, opening);
  const reading = format ? `, at ${format(opening.observed)} with ${format(opening.expected)} expected` : "";
  return ["firing", `Firing for ${since(sinceMs)}: ${reason}.`, `${whyOpened.get(reason) ?? ""} The alert opened on ${dateTime(sinceMs)}${reading}.`];
}

function describe(series) {
  const { heldBack, last, progress } = series;
  if (isOverdue(series)) return ["held", `No point for ${since(series.arrivedMs)}.`, "What is shown is as of the last one."];
  if (last.status === "learning") return ["learning", `Learning: ${percent(progress)}.`, "It gets a band once it has enough points."];
  if (heldBack) return ["held", last.reason ? `Held back: ${last.reason}.` : "Held back.", "The value is unusual, but no alert has opened."];
  return ["normal", "Normal.", last.reason ? `${capitalized(last.reason)}.` : "No alert is firing, and nothing is held back."];
}

export function modelCard(series) {
  const share = (part, text) => h("span.share", bar(part), text);
  const { seasons, last } = series;
  return card("What it has learned", null, facts([
    series.progress < 1 && ["Progress", share(series.progress, percent(series.progress))],
    ...seasons.map((season) => [seasonName(season.periodSeconds), share(season.strength, `strength ${percent(season.strength)}`)]),
    seasons.length === 0 && ["Seasons", "None found so far"],
    ["Kind", { counter: "Counter, as a rate", mean: "Mean of a sum and a count" }[series.kind] ?? "Gauge"],
    ["Points", `${count(series.points)}${series.stepMs > 0 ? `, one every ${duration(series.stepMs)}` : ""}`],
    ["Last point", dateTime(last.timestampMs)],
    last.priority != null && ["Its priority", `${last.priority.toFixed(2)} of 1`],
  ]));
}

export function ruleCard(series, rule, alertmanagers) {
  const format = (value) => valueFormat(series, Math.abs(value) / 1e9)(value);
  const bounds = (term, [lowWord, low], [highWord, high]) => (low != null || high != null) &&
    [term, capitalized([low != null && `${lowWord} ${format(low)}`, high != null && `${highWord} ${format(high)}`].filter(Boolean).join(", "))];
  return card("Rule", null, facts([
    ["Name", name(rule.name)],
    ["Watches", { up: "Rises only", down: "Falls only" }[rule.direction] ?? "Rises and falls"],
    ["Sensitivity", String(rule.sensitivity)],
    bounds("Possible values", ["from", rule.min], ["up to", rule.max]),
    rule.minRelativeDeviation > 0 && ["Least relative deviation", `${Number((100 * rule.minRelativeDeviation).toPrecision(6))}%`],
    rule.minAbsoluteDeviation > 0 && ["Least deviation", format(rule.minAbsoluteDeviation)],
    bounds("Threshold", ["below", rule.thresholdBelow], ["above", rule.thresholdAbove]),
    bounds("Hard limit", ["below", rule.hardLimitBelow], ["above", rule.hardLimitAbove]),
    rule.fireAfterMs > 0 && ["Fires after", duration(rule.fireAfterMs)],
    rule.clearAfterMs > 0 && ["Clears after", duration(rule.clearAfterMs)],
    rule.silenceAfterMs > 0 && ["Silent after", duration(rule.silenceAfterMs)],
    ["Time zone", rule.timezone],
    ["Alertmanager", renderDelivery(series, rule, alertmanagers)],
  ]));
}
