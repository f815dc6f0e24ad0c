// A series' past alerts, and the feedback that adjusts its sensitivity.
/** @import {AlertSpan, ChartPoint, Content, FeedbackList, Result, Series, ViewContext} from "../types.js" */
import { post, remove } from "../api.js";
import { furthest } from "../chart/points.js";
import { h } from "../dom.js";
import { bandFormat, dateTime, minute, roughly } from "../format.js";
import { capitalized } from "../reasons.js";
import { ask } from "./dialog.js";
import { card, empty, pill } from "./parts.js";
import { renderEditButton, renderFailure } from "./widgets.js";

/** Alerts with these reasons do not depend on the sensitivity. */
const fixedReasons = new Set(["silent", "hard limit"]);

/**
 * @param {Series} series
 * @param {"false_alarm" | "missed"} verdict
 * @param {number} timestampMs
 * @returns {Promise<unknown>}
 */
const sendFeedback = ({ resource, id }, verdict, timestampMs) => post("series/feedback", { resource, id, verdict, timestampMs: Math.round(timestampMs) });

/**
 * @param {ChartPoint[]} points
 * @returns {ChartPoint | undefined} The point that is furthest from its expected value.
 */
function findPeak(points) {
  const getDeviation = (/** @type {ChartPoint} */ { min, max, expected }) => (expected === undefined ? 0 : Math.max(max - expected, expected - min));
  return points.toSorted((a, b) => getDeviation(b) - getDeviation(a))[0];
}

/**
 * @param {Series} series
 * @param {AlertSpan[]} alerts Oldest first.
 * @param {Result<FeedbackList>} feedback
 * @param {ViewContext} context
 * @returns {Content}
 */
export function renderPastAlertsCard(series, alerts, feedback, { fleet, reload }) {
  /** @param {AlertSpan} alert */
  function renderAlert(alert) {
    const storedPeak = findPeak(alert.points.filter((point) => point.anomaly));
    const peak = alert.peak?.observed === undefined ? storedPeak && { ...storedPeak, observed: furthest(storedPeak) } : alert.peak;
    const isMarked = feedback.value?.feedback.some(({ verdict, timestampMs }) =>
      verdict === "false_alarm" && timestampMs >= alert.fromMs && timestampMs <= alert.toMs);
    const onclick = () => ask({
      title: "Mark this alert as a false alarm?",
      content: h("p", "This series becomes less sensitive, within bounds. A hard limit or a collapse to zero still alerts. You can undo it."),
      confirm: "False alarm", act: () => sendFeedback(series, "false_alarm", alert.fromMs), done: reload,
    });
    const length = `${alert.reason ? "for" : "for at most"} ${roughly(alert.toMs - alert.fromMs)}`;
    const summary = [alert.reason, peak && alert.reason !== "silent" && `reached ${bandFormat(series, peak)(peak.observed)}`, !alert.firing && length].filter(Boolean).join(", ");
    return h("li", { key: `${alert.fromMs} ${alert.reason}` },
      h("div", h("p", dateTime(alert.fromMs), " ", alert.firing && pill("firing", "Firing")), h("small", capitalized(summary))),
      isMarked ? pill("normal", "False alarm") : !fixedReasons.has(alert.reason ?? "") && renderEditButton(fleet, "False alarm", { class: "false-alarm", onclick }));
  }
  return card("Past alerts", null, alerts.length === 0 ? empty("None in its history") : h("ul.items.past-alerts", { tabindex: 0 }, alerts.toReversed().map(renderAlert)));
}

/**
 * @param {Series} series
 * @param {ChartPoint[]} points The selected points, or else those in view.
 * @param {ViewContext} context
 * @returns {Content}
 */
export function renderMissedButton(series, points, { fleet, reload }) {
  /** @type {(timeMs: number) => string} The value of a datetime-local input. */
  const formatInput = (timeMs) => new Date(timeMs - new Date(timeMs).getTimezoneOffset() * minute).toISOString().slice(0, "2000-01-01T00:00".length);
  function onclick() {
    const suggestedMs = findPeak(points.filter((point) => !point.alert))?.timeMs ?? series.last.timestampMs;
    ask({
      title: "Report a missed anomaly",
      content: [
        h("p", "This series becomes more sensitive, within bounds. You can undo it."),
        h("label.field", "Time", h("input", {
          name: "time", type: "datetime-local", required: true, value: formatInput(suggestedMs), max: formatInput(series.last.timestampMs),
        }), h("small", "The largest deviation without an alert in the selected range, or else in view.")),
      ],
      confirm: "Missed", done: reload,
      act: (/** @type {FormData} */ form) => sendFeedback(series, "missed", new Date(String(form.get("time"))).getTime()),
    });
  }
  return renderEditButton(fleet, "Missed", { id: "missed", onclick, disabledReason: series.last.status === "learning" ? "This series has no band yet." : undefined });
}

/**
 * Renders nothing for a series with no feedback.
 * @param {Series} series
 * @param {Result<FeedbackList>} result
 * @param {ViewContext} context
 * @returns {Content}
 */
export function renderFeedbackCard({ resource, id }, { value, error }, { fleet, reload }) {
  if (error) return card("Feedback", null, renderFailure(error));
  const factor = h("span.note", `Sensitivity × ${Number(value.sensitivityFactor.toPrecision(3))}`);
  return value.feedback.length > 0 && card("Feedback", factor, h("ul.items.feedback", value.feedback.toReversed().map(({ timestampMs, verdict }) => {
    const onclick = () => ask({
      title: "Undo this feedback?", content: h("p", "It no longer affects the sensitivity of this series."),
      confirm: "Undo", act: () => remove("series/feedback", { resource, id, timestampMs }), done: reload,
    });
    return h("li", { key: timestampMs },
      h("div", h("p", verdict === "missed" ? "Missed" : "False alarm"), h("small", dateTime(timestampMs))),
      renderEditButton(fleet, "Undo", { onclick }));
  })));
}
