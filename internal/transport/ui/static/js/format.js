// Numbers and times for people. Times are in the browser's zone.

export const second = 1000, minute = 60 * second, hour = 60 * minute, day = 24 * hour, week = 7 * day;

const digits = (value, most) => value.toLocaleString("en", { maximumSignificantDigits: most }).replace("-", "−");

export const count = (number) => number.toLocaleString("en");
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

// Each list has the sizes at which a suffix starts to apply, largest first.
const scales = {
  plain: [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]],
  bytes: [[1e15, " PB"], [1e12, " TB"], [1e9, " GB"], [1e6, " MB"], [1e3, " kB"], [1, " B"]],
  seconds: [[1, " s"], [1e-3, " ms"], [1e-6, " µs"], [1e-9, " ns"]],
  percent: [[1, "%"]],
};

// The unit comes from Prometheus's naming convention. Seconds per second have none.
function scaleOf({ metric, kind }) {
  const unit = metric.match(/[_.](bytes|seconds|percent)(_total|_sum)?$/)?.[1];
  return !unit || (kind === "counter" && unit !== "bytes") ? scales.plain : scales[unit];
}

// valueFormat returns a function that writes a series' values, with three digits or as many more
// as it takes to show a difference of `resolution`.
export function valueFormat(series, resolution) {
  const scale = scaleOf(series);
  const rate = series.kind === "counter" ? "/s" : "";
  return (value) => {
    if (value == null) return "–";
    const size = Math.abs(value);
    const needed = resolution > 0 && size > 0 ? Math.floor(Math.log10(size)) - Math.floor(Math.log10(resolution)) + 1 : 0;
    const most = Math.min(Math.max(needed, 3), 15);
    const [unit, suffix] = scale.find(([from]) => (Number(size.toPrecision(most)) || 1) >= from) ?? scale.at(-1);
    if (size === 0 || (size / unit >= 1e-4 && size / unit < 1e12)) return digits(value / unit, most) + suffix + rate;
    return value.toExponential(most - 1).replace(/\.?0+e/, "e") + scale.find(([from]) => from === 1)[1] + rate;
  };
}

// bandFormat is the valueFormat that tells values within a band apart.
export const bandFormat = (series, band) => valueFormat(series, (band.upper - band.lower) / 10);

// duration gives the two largest units: "3 h 20 min".
export function duration(ms) {
  const units = [[day, "d"], [hour, "h"], [minute, "min"], [second, "s"]];
  const first = units.findIndex(([size]) => ms >= size);
  if (first < 0) return `${Math.max(Math.round(ms), 0)} ms`;
  const [[large, largeName], [small, smallName] = []] = units.slice(first);
  const rest = Math.floor((ms % large) / small);
  return `${Math.floor(ms / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

// roughly is a duration that changes no more than once a minute, after the first.
export const roughly = (ms) => duration(ms < minute ? Math.max(ms, second) : ms - (ms % minute));
export const since = (timeMs) => roughly(Date.now() - timeMs);

const timeFormat = (options) => new Intl.DateTimeFormat("en-GB", options).format;
const clock = { hour: "2-digit", minute: "2-digit" };
export const clockTime = timeFormat(clock);
export const exactTime = timeFormat({ ...clock, second: "2-digit" });
export const weekday = timeFormat({ weekday: "short", day: "numeric" });
export const monthDay = timeFormat({ day: "numeric", month: "short" });
export const dateTime = (timeMs, time = clockTime) => {
  const year = new Date(timeMs).getFullYear();
  const date = timeFormat({ weekday: "short", day: "numeric", month: "short" })(timeMs).replace(",", "");
  return `${date}${year === new Date().getFullYear() ? "" : ` ${year}`}, ${time(timeMs)}`;
};
export const zoneName = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function seasonName(seconds) {
  return { [hour]: "Hourly season", [day]: "Daily season", [week]: "Weekly season" }[seconds * second] ?? `Season of ${duration(seconds * second)}`;
}
