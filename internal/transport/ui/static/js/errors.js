// Turns a failed call into a message that says what failed and what to do.

/** The operation of each call, by the longest prefix of "METHOD path". */
const operations = new Map([
  ["GET ", "load this view"],
  ["GET alerts", "load the alerts"],
  ["GET alertmanagers", "load the state of the Alertmanagers"],
  ["GET incidents", "load the incidents"],
  ["GET maintenance-windows", "load the maintenance windows"],
  ["GET overview", "refresh the page"],
  ["GET queries", "load the state of the queries"],
  ["GET series", "load the series"],
  ["GET series/feedback", "load the feedback"],
  ["GET suspects", "load the anomalies of this time range"],
  ["POST maintenance-windows", "start the maintenance window"],
  ["POST series/accept", "accept the level"],
  ["POST series/feedback", "save the feedback"],
  ["DELETE maintenance-windows", "end the maintenance window"],
  ["DELETE series", "reset the series"],
  ["DELETE series/feedback", "undo the feedback"],
]);

/**
 * @param {number} status The HTTP status, or 0 if there was no response.
 * @param {string | undefined} serverMessage Unset if the response was not anomalyd's.
 * @returns {[cause: string, advice: string]}
 */
function explainStatus(status, serverMessage) {
  if (status === 0) return ["anomalyd does not answer", "Check your connection, and that its pods are running."];
  if (!serverMessage) return [`the response (HTTP ${status}) is not from anomalyd`, "Check the proxy in front of it, or sign in to that proxy again."];
  const message = serverMessage.replace(/^rpc error: code = \w+ desc = /, "").replace(/^(invalid (request|argument)|refused): /, "");
  switch (status) {
    case 400: return [message, "Correct that and try again."];
    case 401: return ["the token is no longer accepted", "Reload the page and sign in again."];
    case 403: return [message, "Sign out, and sign in with such a token."];
    case 404: return ["it no longer exists", "Reload the page."];
    case 429: return ["anomalyd is overloaded", "Try again in a moment. If it persists, add pods or memory."];
    case 501: return ["this version of anomalyd does not support it", "Finish upgrading its pods, and reload the page."];
    case 503: return ["anomalyd cannot use its store", "Check that Redis is running, has free memory and is reachable from the pods."];
    case 504: return ["the call timed out", "Check the load on anomalyd and on its store."];
    default: return ["anomalyd had an internal error", "Its log has the cause."];
  }
}

/**
 * @param {string} call The method and path, such as "GET series/state".
 * @param {number} status
 * @param {string} [serverMessage]
 * @returns {{message: string, advice: string, detail: string | undefined}} detail is the server's own text, if message omits it.
 */
export function describeFailure(call, status, serverMessage) {
  const operation = [...operations].findLast(([prefix]) => call.startsWith(prefix))?.[1] ?? "complete the call";
  const [cause, advice] = explainStatus(status, serverMessage);
  return { message: `Could not ${operation}: ${cause}.`, advice, detail: status >= 429 ? serverMessage : undefined };
}
