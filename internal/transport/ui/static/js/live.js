const refreshMs = 5000;
// A refresh rests this many times as long as it took, so that an open tab stays cheap for a large fleet.
const restFactor = 20;
const maxRestMs = 60_000;

// keepFresh runs refresh now and then again and again, while the tab is visible, until the signal aborts.
export async function keepFresh(refresh, signal) {
  while (!signal.aborted) {
    const began = performance.now();
    const succeeded = await refresh();
    const tookMs = succeeded ? performance.now() - began : 0;
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(refreshMs, restFactor * tookMs), maxRestMs)));
    while (document.hidden && !signal.aborted) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}
