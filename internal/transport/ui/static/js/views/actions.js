// The buttons of a series. Each asks first.
import { post, remove } from "../api.js";
import { h } from "../dom.js";
import { ask } from "./dialog.js";
import { askForWindow } from "./maintenance.js";
import { readOnlyReason, renderEditButton } from "./widgets.js";

// getAcceptBlockReason gives the reason why accepting the level would not end the series' alert.
function getAcceptBlockReason({ alerts, last }, rule) {
  if (alerts.some(({ reason }) => reason === "silent")) return "New normal does not end a silence alert: only a new point does.";
  if (alerts.some(({ reason }) => reason === "hard limit") || last.observed > rule.hardLimitAbove || last.observed < rule.hardLimitBelow) {
    return "New normal does not end a hard-limit alert: change the limit in its rule.";
  }
}

export function actions(series, rule, { fleet, reload: done }) {
  const key = { resource: series.resource, id: series.id };
  const accept = () => ask({
    title: "Accept this level as the new normal?",
    content: h("p", "Any alert of this series ends, and its present level is expected from now on."),
    confirm: "Accept", act: () => post("series/accept", key), done,
  });
  const reset = () => ask({
    title: "Reset this series?",
    content: h("p", "Its history and all that was learned are deleted for good. If more points arrive, it starts learning again."),
    confirm: "Reset", danger: true, act: () => remove("series", key), done,
  });
  const blockReason = getAcceptBlockReason(series, rule);
  const disabledReason = series.last.status === "learning" ? "This series has no band yet." : undefined;
  return h("div.actions",
    h("div.buttons",
      renderEditButton(fleet, "Maintenance", { id: "maintain", onclick: () => askForWindow(series, done) }),
      !blockReason && renderEditButton(fleet, "New normal", { id: "accept", onclick: accept, disabledReason }),
      renderEditButton(fleet, "Reset", { id: "reset", onclick: reset })),
    h("small", fleet.readOnly ? readOnlyReason : blockReason));
}
