import { h } from "../dom.js";
import { bandFormat, clockTime, dateTime, day, exactTime, minute } from "../format.js";
import { facts, pill } from "../views/parts.js";

// tooltip describes one of the chart's points.
export function tooltip(point, series) {
  const format = bandFormat(series, point);
  const span = (low, high) => `${format(low)} to ${format(high)}`;
  const varies = !point.forecast && format(point.min) !== format(point.max);
  return [
    h("p.when", when(point)),
    facts([
      !point.forecast && [varies ? (point.peak ? "Peak" : "Mean") : "Value", h("strong", format(point.value))],
      varies && ["Range", span(point.min, point.max)],
      point.expected != null && ["Expected", format(point.expected)],
      point.expected != null && ["Band", span(point.lower, point.upper)],
    ]),
    h("p.tags",
      point.forecast && pill("ahead", "Forecast"),
      point.alert && pill("firing", "Alert"),
      point.anomaly && pill(point.alert ? "firing" : "held", point.alert ? "Anomaly" : "Anomaly, held back"),
      point.expected == null && pill("learning", "Learning")),
  ];
}

function when({ fromMs, toMs, widthMs, latest }) {
  const time = latest || widthMs < minute ? exactTime : clockTime;
  if (time(fromMs) === time(toMs) && toMs - fromMs < minute) return dateTime(fromMs, time);
  return `${dateTime(fromMs, time)} to ${toMs - fromMs >= day ? dateTime(toMs) : time(toMs)}`;
}
