// Says whether a series' alerts reach Alertmanager.
/** @import {AlertmanagerStatus, Content, Result, Rule, Series} from "../types.js" */
import { h } from "../dom.js";
import { clockTime, count } from "../format.js";
import { link } from "../routes.js";

/**
 * @param {Series} series
 * @param {Rule} rule
 * @param {Result<{alertmanagers: AlertmanagerStatus[]}>} result
 * @returns {Content}
 */
export function renderDelivery(series, rule, { value }) {
  if (!rule.notify && !rule.notifyIncident) return "Not notified: its rule has no notify";
  const renderLink = (/** @type {string} */ text) => h("a", { href: link("/status") }, text);
  const renderProblem = (/** @type {string} */ text) => h("a.failure", { href: link("/status") }, text);
  if (!value) return renderProblem("Unknown: the state of delivery could not be loaded");
  const { alertmanagers } = value;
  if (alertmanagers.length === 0) return renderProblem("Not notified: no Alertmanager is configured");
  const failingCount = alertmanagers.filter(({ lastError }) => lastError).length;
  const suffix = failingCount > 0 ? `; ${count(failingCount)} of ${count(alertmanagers.length)} Alertmanagers failing` : "";
  const alert = series.alerts.at(-1);
  if (alert?.notification === "sent") return renderLink(`Notified${alert.notifiedMs ? ` at ${clockTime(alert.notifiedMs)}` : ""}${suffix}`);
  if (alert?.notification === "failed" || failingCount === alertmanagers.length) return renderProblem("Not notified: delivery is failing");
  if (rule.notifyIncident) return renderLink(`Gets its incidents${suffix}`);
  return renderLink(`${alert ? "Not notified yet" : "Gets its alerts"}${suffix}`);
}
