// The marks that the chart and the sparklines share. x and y are scales.
import { h } from "../dom.js";
import { runs } from "./points.js";

// curve passes through the points. Between two it never leaves their range, so it invents no peak.
function curve(run, field, { x, y }) {
  const knots = run.map((point) => [x(point.timeMs), y(point[field])]);
  const slopes = knots.slice(1).map(([x1, y1], i) => (x1 === knots[i][0] ? 0 : (y1 - knots[i][1]) / (x1 - knots[i][0])));
  const tangent = (i, before = slopes[i - 1] ?? slopes[i], after = slopes[i] ?? before) =>
    (before * after > 0 ? (2 * before * after) / (before + after) : 0);
  return knots.map(([x1, y1], i) => {
    if (i === 0) return `${x1} ${y1}`;
    const [x0, y0] = knots[i - 1];
    const third = (x1 - x0) / 3;
    return `C${[x0 + third, y0 + third * tangent(i - 1), x1 - third, y1 - third * tangent(i), x1, y1].map((n) => n.toFixed(1)).join(" ")}`;
  }).join("");
}

const having = (points, field) => runs(points, (point) => point[field] != null);

// The closing "h0" gives a lone point a round dot.
export function line(kind, points, field, scales) {
  return h(`path.${kind}`, { d: having(points, field).map((run) => `M${curve(run, field, scales)}h0`).join("") });
}

export function area(kind, points, lowField, highField, scales) {
  const outline = (run) => `M${curve(run, highField, scales)}L${curve(run.toReversed(), lowField, scales)}Z`;
  return h(`path.${kind}`, { d: having(points, lowField).map(outline).join("") });
}

const minStretchPx = 3;

export function stretch(kind, { fromMs, toMs }, { x }, top, height) {
  const width = Math.max(x(toMs) - x(fromMs), minStretchPx);
  return h(`rect.${kind}`, { x: x(toMs) - width, width, y: top, height });
}
