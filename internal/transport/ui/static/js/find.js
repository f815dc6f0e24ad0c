// Search. A resource whose whole name is one of the words is most likely what was meant, so its series come first.
import { get } from "./api.js";

const wordsLookedUp = 3;
const resourcesPerWord = 100;

// find returns {resources, series, nextPageToken}: one page of `limit` series, and on the first page those of
// the resources named in full. It passes what it has so far to showPart, marked as `searching`.
export async function find({ query = "", resource, state, limit, after }, signal, showPart) {
  const found = new Map();
  const list = (where) => get("series", { query, state, pageSize: limit, ...where }, signal);
  const take = (page) => page.series.forEach((series) => found.set(`${series.id} ${series.resource}`, series));
  const words = resource || after ? [] : query.split(/\s+/).filter(Boolean).slice(0, wordsLookedUp);
  const result = (rest) => ({ resources, series: [...found.values()], ...rest });

  // A word may be a whole name, which the index's first page could leave out.
  const [named, exact] = await Promise.all([resourcesNamed(words, signal), Promise.all(words.map((word) => list({ resource: word })))]);
  exact.forEach(take);
  const wholeNames = exact.flatMap((page) => page.series.slice(0, 1).map((series) => series.resource));
  const resources = [...new Set([...wholeNames, ...named])];

  let pageToken = after || undefined;
  for (let listedCount = 0; listedCount < limit && pageToken !== ""; ) {
    if (words.length > 0 || pageToken) showPart(result({ searching: true }));
    const page = await list({ resource, pageToken, pageSize: limit - listedCount });
    take(page);
    listedCount += page.series.length;
    pageToken = page.nextPageToken;
  }
  return result({ nextPageToken: pageToken });
}

// resourcesNamed returns names that contain a word: those with the most words first, then the shortest.
async function resourcesNamed(words, signal) {
  const pages = await Promise.all(words.map((query) => get("resources", { query, pageSize: resourcesPerWord }, signal)));
  const hits = (name) => words.filter((word) => name.toLowerCase().includes(word.toLowerCase())).length;
  return pages.flatMap((page) => page.resources).sort((a, b) => hits(b) - hits(a) || a.length - b.length);
}
