// One series: its chart, why it is or is not alerting, and what can be done about it.
import { get } from "../api.js";
import { chart } from "../chart/chart.js";
import { buildAlertSpans, buildChartPoints, loadHistory, maxExactRangeMs } from "../chart/history.js";
import { alertSinceMs, futurePoints, pastPoints } from "../chart/points.js";
import { h } from "../dom.js";
import { bandFormat, day, hour, minute, week, zoneName } from "../format.js";
import { applyTuning, parseTuning } from "../preview.js";
import { captureFailure } from "../result.js";
import { link, resourceLink } from "../routes.js";
import { actions } from "./actions.js";
import { explanation, modelCard, ruleCard } from "./details.js";
import { renderFeedbackCard, renderMissedButton, renderPastAlertsCard } from "./feedback.js";
import { maintenanceCard, notEnded } from "./maintenance.js";
import { choice, empty, labelChips, name } from "./parts.js";
import { renderPreviewCard } from "./preview.js";
import { loadSelection, renderSelectionCard, selectRange } from "./selection.js";

const spansMs = new Map([["hour", hour], ["6h", 6 * hour], ["day", day], ["week", week], ["all", Infinity]]);
const ranges = [["hour", "Hour"], ["6h", "6 h"], ["day", "Day"], ["week", "Week"], ["all", "All"]];
const forecastShare = 1 / 4; // of the past that is shown
const forecastBands = 96;

export const title = (_, { series }) => (series ? `${series.metric} · ${series.resource}` : "No such series");

export async function load(params, signal, _, overview) {
  const key = { resource: params.resource, id: params.id };
  try {
    const [{ series, rule, maintenanceWindows, configuredWindows }, stored] = await Promise.all([get("series/state", key, signal), get("series/history", key, signal)]);
    const { slots } = stored;
    const knownMs = series.last.timestampMs - (slots[0]?.startMs ?? series.last.timestampMs);
    if (!spansMs.has(params.range)) params.range = usualRange(series, knownMs); // chosen once, so that a refresh never jumps
    const spanMs = Math.max(Math.min(spansMs.get(params.range), knownMs), minute);
    const horizonMs = Math.ceil(Math.min(spanMs * forecastShare, week));
    const toMs = series.last.timestampMs;
    const [{ bands }, history, recorded, feedback, alertmanagers, selection] = await Promise.all([
      get("series/forecast", { ...key, horizonMs, stepMs: Math.ceil(horizonMs / forecastBands) }, signal),
      overview.then(({ hasPrometheus }) => (hasPrometheus && spanMs <= maxExactRangeMs ? loadHistory(key, { fromMs: toMs - spanMs, toMs }, signal) : stored)),
      captureFailure(get("alerts", { resource: key.resource, seriesId: key.id, sinceMs: 1 }, signal)), // without it, the slots have the alerts
      captureFailure(get("series/feedback", key, signal)),
      (rule.notify || rule.notifyIncident) && captureFailure(get("alertmanagers", {}, signal)),
      loadSelection(params, signal),
    ]);
    const alerts = buildAlertSpans(series, pastPoints(history.slots, series.last, 0), recorded.value?.alerts ?? []);
    return {
      series, rule, history, bands, alerts, feedback, alertmanagers, selection, configuredWindows,
      range: params.range, spanMs, windows: notEnded(maintenanceWindows),
    };
  } catch (error) {
    if (error.status === 404 || error.status === 400) return {};
    throw error;
  }
}

// usualRange shows a day, unless the series is too slow for that, has too little to fill it, or has a young alert to look at.
function usualRange(series, knownMs) {
  if (series.stepMs > 6 * hour) return "all";
  if (series.stepMs >= hour) return "week";
  if (knownMs <= hour) return "hour";
  return series.last.timestampMs - alertSinceMs(series) < 3 * hour ? "6h" : "day";
}

export function render(params, data, context) {
  const { series, rule, windows, configuredWindows, feedback } = data;
  if (!series) {
    return empty("There is no such series", "It was reset, it has expired, or the address is cut short. If more points arrive, it starts learning again. ",
      h("a", { href: params.resource ? resourceLink(params.resource) : link("/search") }, "See the other series"));
  }
  const past = buildChartPoints(data.history, series, series.last.timestampMs - data.spanMs);
  return [
    h("div.heading",
      h("div",
        h("p.crumb", h("a", { href: resourceLink(series.resource) }, name(series.resource))),
        h("h1", name(series.metric)),
        h("p.labels", labelChips(series.labels))),
      actions(series, rule, context)),
    explanation(series, [...configuredWindows, ...windows.filter((window) => window.startMs <= Date.now())]),
    chartCard(params, data, past, context),
    params.tune && renderPreviewCard(params, { series, rule, points: past }, context.setParams),
    renderSelectionCard(data.selection, series),
    h("div.details",
      modelCard(series), ruleCard(series, rule, data.alertmanagers), renderPastAlertsCard(series, data.alerts, feedback, context), renderFeedbackCard(series, feedback, context),
      windows.length + configuredWindows.length > 0 && maintenanceCard(windows, context, configuredWindows)),
  ];
}

function chartCard(params, { series, rule, history, bands, alerts, range, spanMs, selection }, stored, context) {
  const { last } = series;
  const format = bandFormat(series, last);
  const fromMs = last.timestampMs - spanMs;
  const tuning = params.tune && parseTuning(params, rule);
  const [past, future] = [stored, futurePoints(bands)].map((points) => (tuning ? points.map((point) => applyTuning(point, rule, tuning)) : points));
  const selected = stored.filter((point) => !selection || (point.toMs >= selection.range.fromMs && point.fromMs <= selection.range.toMs));
  const source = history.exactPointsError ? "Stored chart: Prometheus did not answer. " : stored.some((point) => point.exact) ? "Exact points from Prometheus. " : "";
  const toMs = future.at(-1)?.timeMs ?? last.timestampMs + spanMs / 50;
  const figure = (term, text) => h("div", h("dt", term), h("dd", text));
  const key = (kind, text) => h("li", h(`span.key.${kind}`), text);
  return h("section.card.chart-card", { "aria-label": "Chart" },
    h("header",
      h("dl.figures",
        figure({ counter: "Rate", mean: "Mean" }[series.kind] ?? "Value", format(last.observed)),
        last.expected != null && [figure("Expected", format(last.expected)), figure("Band", `${format(last.lower)} to ${format(last.upper)}`)]),
      h("div.chart-controls",
        h("div.buttons",
          h("button", { id: "tune", "aria-expanded": String(Boolean(tuning)), onclick: () => context.setParams({ tune: tuning ? undefined : "1" }) }, "Preview a rule"),
          renderMissedButton(series, selected, context)),
        choice("Range", "range", ranges, range))),
    chart({ series, rule, past, future, alerts, fromMs, toMs, direction: tuning?.direction, selection: selection?.range, onSelect: selectRange }),
    h("ul.legend",
      key("of-value", "Value"), key("of-spread", "Least to most"), key("of-expected", "Expected"), key("of-band", tuning ? "Previewed band" : "Band"),
      tuning && key("of-current-band", "Present band"), key("of-forecast", "Forecast"),
      key("of-anomaly", "Anomaly"), key("of-held", "Held back"), key("of-alert", "Alert"),
      h("li.zone", { title: history.exactPointsError }, `${source}Drag to select a range. Times in ${zoneName}`)));
}
