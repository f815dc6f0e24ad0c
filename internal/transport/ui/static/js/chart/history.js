// Combines the stored chart with what is known exactly: points from Prometheus, and the times of recorded alerts.
/** @import {Alert, AlertSpan, ChartPoint, History, Series, SeriesKey, TimeRange} from "../types.js" */
import { get } from "../api.js";
import { hour } from "../format.js";
import { alertSinceMs, alertStretches, pastPoints } from "./points.js";

/** The longest range for which the API gives exact points. */
export const maxExactRangeMs = 6 * hour;

/**
 * Loads a series' slots and, if the range is short enough, its exact points.
 * @param {SeriesKey} key
 * @param {TimeRange} range
 * @param {AbortSignal} signal
 * @returns {Promise<History>}
 */
export function loadHistory(key, { fromMs, toMs }, signal) {
  const exactRange = toMs - fromMs <= maxExactRangeMs && { exactStartMs: Math.max(Math.ceil(fromMs), 0), exactEndMs: Math.floor(toMs) };
  return get("series/history", { ...key, ...exactRange }, signal);
}

/**
 * Returns the points to draw from fromMs on. Exact points replace the slots that contain them, and take their band.
 * @param {History} history
 * @param {Series} series
 * @param {number} fromMs
 * @returns {ChartPoint[]}
 */
export function buildChartPoints({ slots, exactPoints }, series, fromMs) {
  /** @type {ChartPoint[]} */
  const storedPoints = pastPoints(slots, series.last, fromMs, series.stepMs);
  return storedPoints.flatMap((stored) => {
    const contained = exactPoints.filter(({ timestampMs }) => timestampMs >= stored.fromMs && timestampMs < stored.toMs);
    if (contained.length === 0) return stored;
    return contained.map(({ timestampMs: timeMs, value }, index) => ({
      ...stored, timeMs, fromMs: timeMs, toMs: timeMs, widthMs: 0, value, min: value, max: value, exact: true,
      anomaly: stored.anomaly && (value > (stored.upper ?? Infinity) || value < (stored.lower ?? -Infinity)),
      afterGap: stored.afterGap && index === 0,
    }));
  });
}

/**
 * Returns a series' alerts, oldest first. Those older than the alert history are read from the slots.
 * @param {Series} series
 * @param {ChartPoint[]} points
 * @param {Alert[]} recordedAlerts
 * @returns {AlertSpan[]}
 */
export function buildAlertSpans(series, points, recordedAlerts) {
  const alertsByStart = new Map([...series.alerts, ...recordedAlerts].map((alert) => [`${alert.sinceMs} ${alert.reason}`, alert]));
  const recorded = [...alertsByStart.values()].map(({ sinceMs, endMs, reason, peak }) => {
    const toMs = Math.max(endMs || series.last.timestampMs, sinceMs);
    return { fromMs: sinceMs, toMs, firing: !endMs, reason, peak, points: points.filter((point) => point.toMs >= sinceMs && point.fromMs <= toMs) };
  });
  /** @type {AlertSpan[]} */
  const stored = alertStretches(points, alertSinceMs(series));
  const unrecorded = stored.filter((span) => !recorded.some((other) => other.fromMs <= span.toMs && other.toMs >= span.fromMs));
  return [...unrecorded, ...recorded].sort((a, b) => a.fromMs - b.fromMs);
}
