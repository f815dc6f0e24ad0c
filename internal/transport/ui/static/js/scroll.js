// Restores the scroll position and the focused row of a history entry. The browser cannot,
// because a view's content arrives after the navigation.

history.scrollRestoration = "manual";

/** @type {Map<string, {top: number, rowAddress: string | null | undefined}>} */
const positionsByEntry = new Map();

/** @type {string | undefined} The history entry whose content is on screen. */
let displayedEntry;

/** @returns {string} The id of the present history entry, assigned at first use. */
function getEntryId() {
  if (!history.state?.entryId) history.replaceState({ entryId: `${Date.now()}-${Math.random()}` }, "");
  return history.state.entryId;
}

/** Call before the content of another address replaces the present one. */
export function savePosition() {
  if (!displayedEntry) return;
  positionsByEntry.set(displayedEntry, { top: scrollY, rowAddress: document.activeElement?.closest("a.row-link")?.getAttribute("href") });
  displayedEntry = undefined;
}

/**
 * Call once the content of the present address is complete.
 * @param {boolean} isNewView False if only an option of the view changed, which does not scroll.
 */
export function restorePosition(isNewView) {
  displayedEntry = getEntryId();
  const position = positionsByEntry.get(displayedEntry);
  if (!position || !isNewView) return;
  scrollTo(0, position.top);
  const row = [...document.links].find((link) => link.getAttribute("href") === position.rowAddress);
  row?.focus({ preventScroll: true });
}
