import { clockTime, day, exactTime, hour, minute, monthDay, second, week, weekday } from "../format.js";

// linear maps the domain onto the range. Halving keeps the largest numbers from overflowing.
export function linear([low, high], [start, end]) {
  return (value) => Math.round(10 * (start + (end - start) * ((value / 2 - low / 2) / (high / 2 - low / 2)))) / 10;
}

// valueDomain covers the values and their bands. History is rounded to a share of the band,
// so a closer look would show the rounding.
export function valueDomain(points) {
  const numbers = (...fields) => points.flatMap((point) => fields.map((field) => point[field])).filter(Number.isFinite);
  const values = numbers("min", "max", "expected");
  if (values.length === 0) return [0, 1];
  const [low, high] = [Math.min(...values, ...numbers("lower", "currentLower")), Math.max(...values, ...numbers("upper", "currentUpper"))];
  const margin = Math.max(high / 25 - low / 25, Math.abs(high) * 1e-12);
  const pad = low === high ? Math.abs(high) / 10 || 1 : margin;
  const floor = Math.min(...values) >= 0 ? 0 : -Number.MAX_VALUE;
  return [Math.max(low - pad, floor), Math.min(high + pad, Number.MAX_VALUE)];
}

// valueTicks returns at most about `most` round values, and the step between them.
export function valueTicks([low, high], most) {
  const least = high / most - low / most;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step);
  return { step, ticks: Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step || 0) };
}

const timeSteps = [
  ...[1, 5, 15, 30].map((n) => n * second), ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour), day, 2 * day, week, 4 * week, 13 * week, 52 * week,
];

// timeTicks returns at most `most` round times on the browser's wall clock, with their labels.
export function timeTicks([fromMs, toMs], most) {
  const step = timeSteps.find((size) => (toMs - fromMs) / size <= most) ?? toMs - fromMs;
  const offsetAt = (timeMs) => new Date(timeMs).getTimezoneOffset() * minute;
  const ticks = new Map(); // a change of clocks can give one time twice
  for (let wall = Math.ceil((fromMs - offsetAt(fromMs)) / step) * step; wall <= toMs - offsetAt(toMs); wall += step) {
    const timeMs = wall + offsetAt(wall + offsetAt(wall));
    const label = step >= week ? monthDay : wall % day === 0 ? weekday : step < minute ? exactTime : clockTime;
    ticks.set(timeMs, { timeMs, label: label(timeMs), midnight: step < day && wall % day === 0 });
  }
  return [...ticks.values()];
}
