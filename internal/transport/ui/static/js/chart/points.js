// What is drawn: one list of points in order of time, from history, the last verdict and the forecast.
// A point has timeMs, and fromMs and toMs for the stretch that it sums up.
import { minute } from "../format.js";

// pastPoints returns the history from fromMs on, with one point before that to draw a line from.
export function pastPoints(slots, last, fromMs, stepMs = 0) {
  const lastMs = last?.timestampMs ?? Infinity;
  const points = slots.filter((slot) => slot.startMs <= lastMs && slot.mean != null).map((slot, i, all) => {
    const toMs = Math.min(slot.startMs + slot.widthMs, lastMs);
    const afterGap = i > 0 && slot.startMs > all[i - 1].startMs + all[i - 1].widthMs;
    const peak = slot.anomaly && slot.widthMs <= minute; // the line passes through a short spike's peak
    return { ...slot, fromMs: slot.startMs, toMs, timeMs: (slot.startMs + toMs) / 2, value: peak ? furthest(slot) : slot.mean, peak, afterGap };
  });
  if (last?.observed != null) {
    if (points.at(-1)?.timeMs === lastMs || (points.at(-1)?.toMs === lastMs && points.at(-1).widthMs < 1.5 * stepMs)) points.pop(); // its only point is the last
    const { observed: value } = last;
    points.push({ ...last, fromMs: lastMs, toMs: lastMs, timeMs: lastMs, value, min: value, max: value, latest: true });
  }
  return points.slice(Math.max(points.findIndex((point) => point.timeMs >= fromMs) - 1, 0));
}

export function futurePoints(bands) {
  return bands.map((band) => ({ ...band, timeMs: band.timestampMs, fromMs: band.timestampMs, toMs: band.timestampMs, forecast: true }));
}

// runs splits points into unbroken stretches of those that pass the test.
export function runs(points, test) {
  const found = [];
  points.forEach((point, i) => {
    if (!test(point)) return;
    if (i === 0 || point.afterGap || !test(points[i - 1])) found.push([]);
    found.at(-1).push(point);
  });
  return found;
}

// alertSinceMs is when the alert about the series' values opened, if one is firing.
export const alertSinceMs = (series) => series.alerts.find(({ reason }) => reason !== "silent")?.sinceMs;

// alertStretches gives {fromMs, toMs, points} for each alert. The one that is firing has its exact start.
export function alertStretches(points, firingSinceMs) {
  return runs(points, (point) => point.alert).map((run) => {
    const firing = firingSinceMs != null && run.at(-1) === points.at(-1);
    const fromMs = firing && firingSinceMs < run[0].toMs ? firingSinceMs : run[0].fromMs;
    return { fromMs, toMs: run.at(-1).toMs, points: run, firing };
  });
}

// furthest is the value of an anomalous point that lies furthest outside its band.
export const furthest = (point) => (point.max - point.upper >= point.lower - point.min ? point.max : point.min);
