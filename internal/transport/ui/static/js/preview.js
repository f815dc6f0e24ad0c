// Recomputes a stored band under other settings, and writes those settings as a rule.
/** @import {ChartPoint, Params, Rule, Series, Tuning} from "./types.js" */

/** The limits of the rule key `sensitivity`. */
export const minSensitivity = 0.01, maxSensitivity = 100;

/**
 * @param {string | undefined} text
 * @param {number} min
 * @param {number} max
 * @returns {number | undefined} Unset unless text is a number from min to max.
 */
export function parseNumber(text, min, max) {
  const value = text?.trim() ? Number(text) : NaN;
  return value >= min && value <= max ? value : undefined;
}

/**
 * Returns the rule's settings, overridden by the valid ones in the address.
 * @param {Params} params
 * @param {Rule} rule
 * @returns {Tuning}
 */
export function parseTuning(params, rule) {
  const relativePercent = parseNumber(params.minRelative, 0, 100);
  return {
    sensitivity: parseNumber(params.sensitivity, minSensitivity, maxSensitivity) ?? rule.sensitivity,
    direction: ["up", "down", "both"].find((direction) => direction === params.direction) ?? rule.direction,
    minRelativeDeviation: relativePercent === undefined ? rule.minRelativeDeviation : relativePercent / 100,
    minAbsoluteDeviation: parseNumber(params.minAbsolute, 0, Number.MAX_VALUE) ?? rule.minAbsoluteDeviation,
  };
}

/**
 * @param {Tuning} tuning
 * @param {number} expected
 * @returns {number} The minimum distance from expected to each bound.
 */
const getFloor = (tuning, expected) => Math.max(tuning.minAbsoluteDeviation, tuning.minRelativeDeviation * Math.abs(expected));

/**
 * Returns the point with the band, and the anomaly flag, that tuning gives instead of rule.
 * @param {ChartPoint} point
 * @param {Rule} rule
 * @param {Tuning} tuning
 * @returns {ChartPoint}
 */
export function applyTuning(point, rule, tuning) {
  const { expected, lower, upper } = point;
  if (expected === undefined || lower === undefined || upper === undefined) return point;
  const scaleWidth = (/** @type {number} */ width) => Math.max((width * rule.sensitivity) / tuning.sensitivity, getFloor(tuning, expected));
  const lowerLimit = rule.min ?? (lower >= 0 ? 0 : -Infinity); // the band of a series with no negative value ends at 0
  const newLower = Math.max(expected - scaleWidth(expected - lower), Math.min(lowerLimit, lower));
  const newUpper = Math.min(expected + scaleWidth(upper - expected), Math.max(rule.max ?? Infinity, upper));
  // A stored anomaly may lie on its bound after rounding, and an exact point just outside it without being one.
  const isAbove = newUpper === upper && rule.direction !== "down" ? point.anomaly && point.max >= upper : point.max > newUpper;
  const isBelow = newLower === lower && rule.direction !== "up" ? point.anomaly && point.min <= lower : point.min < newLower;
  const anomaly = Boolean((tuning.direction !== "down" && isAbove) || (tuning.direction !== "up" && isBelow));
  return { ...point, lower: newLower, upper: newUpper, currentLower: lower, currentUpper: upper, anomaly };
}

/**
 * Reports whether a floor of the present rule sets the point's band, which hides the learned width.
 * @param {ChartPoint} point
 * @param {Rule} rule
 * @returns {boolean}
 */
export function isBandAtFloor({ expected, upper }, rule) {
  const roundingMargin = 1.1;
  return expected !== undefined && upper !== undefined && upper - expected < roundingMargin * getFloor(rule, expected);
}

/**
 * @param {string} name
 * @returns {string} A YAML string with the pattern that matches only name.
 */
function quotePattern(name) {
  // The configuration refuses a backslash before "d" as a regular expression, even an escaped one.
  return JSON.stringify(name.replace(/[*?[\]{}\\|^$+]/g, "\\$&").replaceAll("\\d", "\\[d]"));
}

/**
 * @param {Rule} rule
 * @param {Tuning} tuning
 * @returns {string[]} A line of YAML for each setting in which tuning differs from rule.
 */
export function listChangedSettings(rule, tuning) {
  const formatPercent = (/** @type {number} */ share) => `${Number((100 * share).toPrecision(12))}%`;
  /** @type {(settings: Tuning) => string[]} */
  const listSettings = (settings) => [
    `sensitivity: ${settings.sensitivity}`,
    `direction: ${settings.direction}`,
    `min-relative-deviation: ${formatPercent(settings.minRelativeDeviation)}`,
    `min-absolute-deviation: ${settings.minAbsoluteDeviation}`,
  ];
  return listSettings(tuning).filter((line) => !listSettings(rule).includes(line));
}

/**
 * @param {Series} series
 * @param {string[]} settings
 * @returns {string} A configuration file with one rule, which matches the series.
 */
export function formatRule({ resource, metric, labels }, settings) {
  const labelLines = Object.entries(labels).map(([label, value]) => `        ${JSON.stringify(label)}: ${quotePattern(value)}`);
  return [
    "rules:",
    "  - match:",
    `      resource: ${quotePattern(resource)}`,
    `      metric: ${quotePattern(metric)}`,
    ...(labelLines.length > 0 ? ["      labels:", ...labelLines] : []),
    ...settings.map((line) => `    ${line}`),
    "",
  ].join("\n");
}
