// Maintenance windows: listing, starting and ending them.
import { remove } from "../api.js";
import { h } from "../dom.js";
import { dateTime, day, duration, hour, minute, week } from "../format.js";
import { ask } from "./dialog.js";
import { card, labelChips, name } from "./parts.js";
import { readOnlyReason, renderEditButton, renderFailure } from "./widgets.js";
import { WindowRequest } from "./window-request.js";

const lengthsMs = [30 * minute, hour, 4 * hour, 12 * hour, day, week];

export const notEnded = (windows) => windows.filter((window) => window.endMs > Date.now());

const describeWindow = (window) => `From ${dateTime(window.startMs)} until ${dateTime(window.endMs)}: ${
  [!window.alert && "no alerts", !window.learn && "no learning"].filter(Boolean).join(", ") || "no effect"}`;

export function maintenanceCard(windows, { fleet, reload: done }, configuredWindows = []) {
  const configured = configuredWindows.map((window) =>
    h("li", h("div", h("p", name(window.name)), h("small", describeWindow(window))), h("small", "In the configuration file")));
  return card("Maintenance", fleet.readOnly && h("span.note", readOnlyReason), h("ul.windows", configured, windows.map((window) => {
    const end = () => ask({
      title: "End this maintenance window?",
      content: h("p", "Its series alert and learn as usual from their next point."),
      confirm: "End it", act: () => remove(`maintenance-windows/${encodeURIComponent(window.id)}`), done,
    });
    return h("li", { key: window.id },
      h("div",
        h("p.where", h("span.resource", name(window.resource || "*")), name(window.metric || "all metrics"), labelChips(window.labels)),
        window.comment && h("p", name(window.comment)),
        h("small", describeWindow(window))),
      renderEditButton(fleet, "End", { onclick: end }));
  })));
}

export function askForWindow(series, done) {
  const select = (field, label, options) => h("label.field", label, h("select", { name: field },
    options.map(([value, text, selected]) => h("option", { value, selected }, text))));
  const request = new WindowRequest();
  const undo = () => request.deleteWindows().catch((error) => ask({
    title: "The cancelled window may exist", content: renderFailure(error), confirm: "Remove it", act: () => request.deleteWindows(), done,
  }));
  const act = (form) => request.submit({
    exact: true,
    resource: series.resource,
    ...(form.get("scope") === "series" && { metric: series.metric, labels: series.labels }),
    alert: form.get("effect") === "learning",
    learn: form.get("effect") === "alerts",
    comment: form.get("comment"),
  }, Number(form.get("length")));
  ask({
    title: "Start a maintenance window",
    content: [
      select("scope", "For", [["series", "This series"], ["resource", "Every series of this resource"]]),
      select("length", "From now, for", lengthsMs.map((ms) => [ms, duration(ms), ms === hour])),
      select("effect", "Pause", [["both", "Alerts and learning"], ["alerts", "Alerts only"], ["learning", "Learning only"]]),
      h("label.field", "Comment", h("input", { name: "comment", maxlength: 200, autocomplete: "off", placeholder: "Optional" })),
    ],
    confirm: "Start", act, undo, done,
  });
}
