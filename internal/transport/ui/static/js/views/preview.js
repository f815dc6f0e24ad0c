// The form that previews other settings on a series' chart. Its values are in the address.
/** @import {ChartPoint, Content, Params, Rule, Series, ViewContext} from "../types.js" */
import { h } from "../dom.js";
import { count, dateTime, duration, plural } from "../format.js";
import { applyTuning, formatRule, isBandAtFloor, listChangedSettings, maxSensitivity, minSensitivity, parseNumber, parseTuning } from "../preview.js";
import { card } from "./parts.js";
import { renderCopyButton } from "./widgets.js";

/** @type {Params} */
const closedPreview = { tune: undefined, sensitivity: undefined, direction: undefined, minRelative: undefined, minAbsolute: undefined };

/**
 * @param {Params} params
 * @param {{series: Series, rule: Rule, points: ChartPoint[]}} chart The points in view, under the present rule.
 * @param {ViewContext["setParams"]} setParams
 * @returns {Content}
 */
export function renderPreviewCard(params, { series, rule, points }, setParams) {
  const tuning = parseTuning(params, rule);
  const settings = listChangedSettings(rule, tuning);
  const yaml = formatRule(series, settings);
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => setParams({ [target.name]: target.value });
  /** @type {(label: string, name: string, current: number, limits: {min: number, max: number, step: number | "any"}) => Content} */
  const renderNumberField = (label, name, current, { min, max, step }) => {
    const isInvalid = Boolean(params[name]) && parseNumber(params[name], min, max) === undefined;
    return h("label.field", label,
      h("input", { name, type: "number", min: 0, step, value: params[name] ?? current, "aria-invalid": isInvalid && "true", oninput }),
      isInvalid && h("small.failure", max < Number.MAX_VALUE ? `Expected ${min} to ${max}` : `Expected ${min} or more`));
  };
  const currentCount = points.filter((point) => point.anomaly).length;
  const previewCount = points.filter((point) => applyTuning(point, rule, tuning).anomaly).length;
  return card("Preview a rule", h("button", { onclick: () => setParams(closedPreview) }, "Close"), h("div.preview",
    h("div.preview-fields",
      renderNumberField("Sensitivity", "sensitivity", rule.sensitivity, { min: minSensitivity, max: maxSensitivity, step: 0.1 }),
      h("label.field", "Direction", h("select", { name: "direction", oninput },
        [["both", "Rises and falls"], ["up", "Rises only"], ["down", "Falls only"]].map(([value, text]) =>
          h("option", { value, selected: value === tuning.direction }, text)))),
      renderNumberField("Min. deviation, %", "minRelative", Number((100 * rule.minRelativeDeviation).toPrecision(12)), { min: 0, max: 100, step: 1 }),
      renderNumberField("Min. deviation, absolute", "minAbsolute", rule.minAbsoluteDeviation, { min: 0, max: Number.MAX_VALUE, step: "any" }),
      h("p.preview-result", { role: "status" },
        h("strong", `${plural(previewCount, "anomalous point")} in view`), `, against ${count(currentCount)} under the present rule.`),
      h("ul.preview-limits", listLimitations(points, series, rule).map((text) => h("li", text)))),
    h("div.preview-rule", settings.length === 0 ? h("p.note", "Change a setting to redraw the band and get its rule.") : [
      h("div.preview-rule-header", h("span.note", "Add this after your other rules. Nothing is saved here."), renderCopyButton("Copy", yaml)),
      h("pre", { tabindex: 0 }, yaml),
    ])));
}

/**
 * Says where the preview is not exact.
 * @param {ChartPoint[]} points
 * @param {Series} series
 * @param {Rule} rule
 * @returns {string[]}
 */
function listLimitations(points, series, rule) {
  const coarsePoints = points.filter(({ widthMs = 0 }) => widthMs >= 1.5 * series.stepMs);
  const lastCoarse = coarsePoints.at(-1);
  const maxWidthMs = Math.max(...coarsePoints.map(({ widthMs = 0 }) => widthMs));
  return [
    lastCoarse && `The stored chart is too coarse to be exact before ${dateTime(lastCoarse.toMs)}: a point there aggregates up to ${duration(maxWidthMs)}.`,
    points.some((point) => isBandAtFloor(point, rule)) && "Where a minimum deviation sets the present band, the learned band is narrower than the preview assumes.",
    "The stored band is rounded, and alerts are not recomputed. For exact alerts, replay the data with anomalyd detect --compare-config.",
  ].filter((text) => typeof text === "string");
}
