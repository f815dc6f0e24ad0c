// A time range selected on a chart, and what else was anomalous in it. The address has the range as `from` and `to`.
/** @import {Content, Member, Params, Result, SeriesKey, Suspect, TimeRange} from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { clockTime, count, dateTime, day } from "../format.js";
import { captureFailure } from "../result.js";
import { linkWith } from "../routes.js";
import { card, empty } from "./parts.js";
import { seriesTable } from "./rows.js";
import { renderFailure } from "./widgets.js";

/** @typedef {{range: TimeRange, result: Result<{suspects: Suspect[], members: Member[], memberCount: number}>}} Selection */

const maxRowCount = 100;

/** @param {TimeRange | null} range null clears the selection. */
export function selectRange(range) {
  location.replace(linkWith({ from: range && Math.floor(range.fromMs), to: range && Math.ceil(range.toMs) }));
  if (!range) return;
  // The list may appear below the viewport.
  const observer = new MutationObserver(() => {
    const firstRow = document.querySelector(".selection-card :is(tbody tr, .empty, .failure)");
    if (!firstRow) return;
    observer.disconnect();
    firstRow.scrollIntoView({ block: "nearest" });
  });
  observer.observe(document.body, { childList: true, subtree: true });
}

/**
 * @param {Params} params
 * @param {AbortSignal} signal
 * @returns {Promise<Selection | undefined>} Unset if the address has no valid range.
 */
export async function loadSelection(params, signal) {
  const range = { fromMs: Number(params.from), toMs: Number(params.to) };
  if (!(range.fromMs > 0 && range.toMs >= range.fromMs && Number.isFinite(new Date(range.toMs).getTime()))) return undefined;
  return { range, result: await captureFailure(get("suspects", { startMs: range.fromMs, endMs: range.toMs }, signal)) };
}

/**
 * @param {Selection | undefined} selection
 * @param {SeriesKey} [excluded] The series whose chart has the selection.
 * @returns {Content}
 */
export function renderSelectionCard(selection, excluded) {
  if (!selection) return null;
  const { range: { fromMs, toMs }, result: { value, error } } = selection;
  const title = `Also anomalous from ${dateTime(fromMs)} to ${toMs - fromMs < day ? clockTime(toMs) : dateTime(toMs)}`;
  // The suspects come first, in order of rank, and then their other series.
  const membersByKey = Map.groupBy([...(value?.suspects ?? []), ...(value?.members ?? [])], (member) => `${member.seriesId} ${member.resource}`);
  membersByKey.delete(`${excluded?.id} ${excluded?.resource}`);
  const rows = [...membersByKey.values()].map(([member]) => ({
    series: { ...member, id: member.seriesId }, verdict: member.peak ?? {}, state: h("span", { title: dateTime(member.onsetMs) }, clockTime(member.onsetMs)),
  }));
  return h("div.selection-card", card(title, h("button", { onclick: () => selectRange(null) }, "Clear"),
    error ? renderFailure(error) : rows.length > 0 ? seriesTable("Onset", rows.slice(0, maxRowCount), "Peak") : empty("No other series was anomalous in this range"),
    value && rows.length > maxRowCount && h("p.more", `The first ${maxRowCount} of ${count(value.memberCount)} anomalies. Select a shorter range to see others.`)));
}
