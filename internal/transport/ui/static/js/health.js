// Detects a failure of the store or of the service, however slowly the present view refreshes.
/** @import {Overview} from "./types.js" */
import { ApiError, get } from "./api.js";
import { keepFresh } from "./live.js";

/** With the 5 seconds between probes, a failure is reported within 10. */
const probeTimeoutMs = 4500;

/**
 * Returns the overview, or throws an ApiError if the store does not answer.
 * @param {AbortSignal} signal
 * @returns {Promise<Overview>}
 */
export async function loadOverview(signal) {
  /** @type {Overview} */
  const overview = await get("overview", {}, signal);
  if (overview.storeError) throw new ApiError("GET overview", 503, overview.storeError);
  return overview;
}

/**
 * Probes the service for as long as the page is open.
 * @param {() => boolean} isSignedOut No probe is sent while it is true.
 * @param {(error: ApiError | undefined) => void} onProbe
 * @returns {Promise<void>}
 */
export function monitorHealth(isSignedOut, onProbe) {
  return keepFresh(async () => {
    try {
      if (!isSignedOut()) await loadOverview(AbortSignal.timeout(probeTimeoutMs));
      onProbe(undefined);
    } catch (error) {
      const failure = error instanceof ApiError ? error : new ApiError("GET overview", 0);
      onProbe(failure.status === 0 || failure.status >= 500 ? failure : undefined); // the view handles credentials
    }
    return false; // so that keepFresh never lengthens the interval
  }, new AbortController().signal);
}
