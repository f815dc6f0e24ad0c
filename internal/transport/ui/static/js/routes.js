// Everything that a view shows is in the fragment, so that any address can be shared.
import { queryString } from "./api.js";

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?([^?]*)(.*)$/s);
  return { path: path || "/", params: Object.fromEntries(new URLSearchParams(query)) };
}

export const link = (path, params) => `#${path}${queryString(params)}`;
export const seriesLink = ({ resource, id }) => link("/series", { resource, id });
export const resourceLink = (resource) => link("/resource", { resource });

// linkWith is the present address with some parameters changed.
export function linkWith(changes) {
  const { path, params } = currentRoute();
  return link(path, { ...params, ...changes });
}
