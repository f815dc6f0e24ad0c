// The JSON API. Addresses are relative, so the page also works behind a proxy's path prefix.
import { describeFailure } from "./errors.js";

const tokenKey = "anomalyd-token";
const patienceMs = 20_000;

export const maxPageSize = 1000;

export const session = {
  get token() {
    return sessionStorage.getItem(tokenKey);
  },
  signIn: (token) => sessionStorage.setItem(tokenKey, token),
  signOut: () => sessionStorage.removeItem(tokenKey),
};

// ApiError has the HTTP status, or 0 if there was no answer.
export class ApiError extends Error {
  constructor(call, status, serverMessage) {
    const { message, advice, detail } = describeFailure(call, status, serverMessage);
    super(message);
    this.status = status;
    this.advice = advice;
    this.detail = detail;
  }
}

export const get = (path, query, signal) => call("GET", path, { query, signal });
export const post = (path, body) => call("POST", path, { body });
export const remove = (path, query) => call("DELETE", path, { query });

// queryString leaves out what is empty.
export function queryString(query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

async function call(method, path, { query, body, signal }) {
  const headers = {};
  if (session.token) headers.Authorization = `Bearer ${session.token}`;
  if (body) headers["Content-Type"] = "application/json";
  let response, answer;
  try {
    response = await fetch(`v1/${path}${queryString(query)}`, {
      method, headers, body: JSON.stringify(body), cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(patienceMs), signal].filter(Boolean)),
    });
    answer = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(`${method} ${path}`, 0);
  }
  // A proxy in between may answer in HTML.
  const isJSON = response.headers.get("Content-Type")?.includes("json");
  const parsed = isJSON ? JSON.parse(answer, widenNumbers) : {};
  if (!response.ok || !isJSON) throw new ApiError(`${method} ${path}`, response.status, parsed.message);
  return parsed;
}

// JSON has 64-bit integers as strings. Labels are users' text, whatever they are called.
function widenNumbers(name, value) {
  if (name === "labels" || value?.constructor !== Object) return value;
  for (const [field, text] of Object.entries(value)) {
    if (typeof text === "string" && /Ms$|^(points|resources|series|learning|heldBack)$/.test(field)) value[field] = Number(text);
  }
  return value;
}
