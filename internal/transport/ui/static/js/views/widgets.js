// Controls and messages that several views share.
/** @import {Content, Overview, VirtualNode} from "../types.js" */
import { h } from "../dom.js";
import { linkWith } from "../routes.js";

export const readOnlyReason = "You are signed in with a read token. Changes need an admin token.";

/**
 * Renders a button that changes something. It is disabled for a caller who may only read.
 * @param {Overview} fleet
 * @param {string} text
 * @param {{onclick: () => void, id?: string, class?: string, disabledReason?: string}} options
 * @returns {VirtualNode}
 */
export function renderEditButton(fleet, text, { disabledReason, ...attributes }) {
  const reason = fleet.readOnly ? readOnlyReason : disabledReason;
  return h("button", { ...attributes, disabled: Boolean(reason), title: reason }, text);
}

/**
 * Renders nothing on plain HTTP to another machine, where browsers withhold the clipboard.
 * @param {string} label
 * @param {string} text
 * @returns {Content}
 */
export function renderCopyButton(label, text) {
  /** @param {{target: HTMLButtonElement}} event */
  async function copyText({ target: button }) {
    await navigator.clipboard.writeText(text);
    button.classList.add("copied");
    button.onblur = () => button.classList.remove("copied");
  }
  return Boolean(navigator.clipboard) && h("button", { onclick: copyText }, label);
}

/**
 * @param {{message: string, advice?: string, detail?: string}} error
 * @param {Content} [suffix]
 * @returns {Content}
 */
export function renderFailure({ message, advice, detail }, suffix) {
  return h("div.failure", h("p", h("strong", message), " ", advice, suffix), detail && h("details", h("summary", "Details"), h("code", detail)));
}

/**
 * Renders the links between the pages of a list. The address has the page's token as `after`, and its number as `page`.
 * @param {number} pageNumber From 1.
 * @param {string | undefined} nextPageToken
 * @param {Content} [showMoreLink]
 * @returns {Content}
 */
export function renderPagination(pageNumber, nextPageToken, showMoreLink) {
  return (pageNumber > 1 || Boolean(nextPageToken)) && h("nav.more", { "aria-label": "Pages" },
    nextPageToken ? showMoreLink : null,
    pageNumber > 1 && [h("a", { href: linkWith({ after: null, page: null }) }, "First page"), h("span", `Page ${pageNumber}`)],
    nextPageToken ? h("a", { rel: "next", href: linkWith({ after: nextPageToken, page: pageNumber + 1 }) }, "Next page") : null);
}
