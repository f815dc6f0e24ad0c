// The shell: picks the view for the address, keeps it fresh, and shows what went wrong.
import { session } from "./api.js";
import { h, patch } from "./dom.js";
import { clockTime } from "./format.js";
import { loadOverview, monitorHealth } from "./health.js";
import { keepFresh } from "./live.js";
import { currentRoute, link, linkWith } from "./routes.js";
import { restorePosition, savePosition } from "./scroll.js";
import * as incident from "./views/incident.js";
import * as incidents from "./views/incidents.js";
import * as overview from "./views/overview.js";
import { empty } from "./views/parts.js";
import * as search from "./views/search.js";
import * as series from "./views/series.js";
import { signInForm } from "./views/signin.js";
import * as status from "./views/status.js";
import { renderFailure } from "./views/widgets.js";

// A view has title(params, data), load(params, signal, showPart, overview) and render(params, data, context).
const views = new Map([
  ["/", overview], ["/incidents", incidents], ["/incident", incident], ["/search", search], ["/resource", search], ["/series", series], ["/status", status],
]);
const typingPauseMs = 150;

const element = (id) => document.getElementById(id);
const queryBox = element("query");

let visit = new AbortController();
let shownPlace; // the view and its subject, without options such as the chart's range
let fleet;
let shownAt; // when the data on screen was loaded
let viewError, healthError;

// open shows the present address, and cancels whatever the last one was still loading.
function open() {
  visit.abort();
  savePosition();
  const { signal } = (visit = new AbortController());
  const { path, params } = currentRoute();
  const view = views.get(path);
  const place = JSON.stringify([path, params.resource, params.id, params.after]);
  const isNewView = place !== shownPlace;
  let loaded;

  const show = (title, content) => {
    if (signal.aborted) return;
    element("view").ariaBusy = null;
    document.title = `${title} · anomalyd`;
    patch(element("view"), h("div", { key: place }, content));
    if (place !== shownPlace && shownPlace) {
      scrollTo(0, 0);
      if (document.activeElement !== queryBox) element("view").focus({ preventScroll: true });
    }
    shownPlace = place;
  };
  const showData = (data) => show(view.title(params, data), view.render(params, data, { fleet, reload: open, setParams }));

  function setParams(changes) {
    Object.assign(params, changes);
    history.replaceState(history.state, "", linkWith(changes));
    if (signal.aborted) open();
    else showData(loaded.data);
  }

  async function refresh() {
    try {
      const showPart = (part) => loaded || showData(part); // only at first: later, a list would shrink and regrow
      const counts = loadOverview(signal);
      const [current, data] = await Promise.all([counts, view.load(params, signal, showPart, counts)]);
      signal.throwIfAborted();
      fleet = current;
      showData(data);
      if (!loaded) restorePosition(isNewView);
      [loaded, shownAt, viewError, healthError] = [{ data }, Date.now()];
      showShell();
      return true;
    } catch (error) {
      if (signal.aborted) return false;
      if (error.status === 401) return askForToken();
      if (place !== shownPlace) {
        show("Error", empty("This view could not be loaded"));
        shownAt = undefined;
      }
      element("view").ariaBusy = null;
      viewError = error;
      showShell();
      return false;
    }
  }

  function askForToken() {
    const refused = Boolean(session.token);
    session.signOut();
    show("Sign in", signInForm(refused, open));
    shownPlace = "sign in";
    visit.abort();
    shownAt = viewError = undefined;
    showShell();
    element("token").focus();
  }

  element("view").ariaBusy = "true";
  if (view) return keepFresh(refresh, signal);
  show("Not found", empty("There is no such page", h("a", { href: link("/") }, "Go to the overview")));
  shownAt = viewError = undefined;
  showShell();
}

function showShell() {
  const { path } = currentRoute(), error = healthError ?? viewError;
  element("view").classList.toggle("stale", Boolean(error && shownAt));
  const tab = (to, text) => h("a", { href: link(to), "aria-current": (to === path || to === `${path}s`) && "page" }, text);
  patch(element("nav"), tab("/", "Overview"), tab("/incidents", "Incidents"), tab("/search", "Series"), tab("/status", "Status"));
  patch(element("session"),
    fleet?.demo && h("span.pill.demo", { title: "This service was started with --demo. Its fleet is generated." }, "Demo: generated data"),
    session.token && h("button", { onclick: signOut }, "Sign out"));
  patch(element("warnings"), fleet?.warnings?.map((warning) => h("p", h("strong.warning", "Warning: "), warning)));
  patch(element("problem"), error && renderFailure(error,
    [error.status !== 403 && " Trying again.", shownAt && h("strong", ` What you see is from ${clockTime(shownAt)}.`)]));
}

function signOut() {
  session.signOut();
  location.reload();
}

// Typing makes one entry in the browser's history, not one for each letter.
function searchNow() {
  const { path, params } = currentRoute();
  const typing = path === "/search";
  history[typing ? "replaceState" : "pushState"](null, "", link("/search", { q: queryBox.value.trim(), state: params.state }));
  open();
}

let typingTimer;
queryBox.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(searchNow, typingPauseMs);
});
element("search").addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typingTimer);
  searchNow();
});

// "/" goes to the search box, and the arrows go on from there through the rows.
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const stops = [queryBox, ...document.querySelectorAll("a.row-link")];
  const at = stops.indexOf(event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && !event.target.closest("input, select, dialog")) queryBox.select();
  else if (step && at >= 0) stops[at + step]?.focus();
  else return;
  event.preventDefault();
});

function follow() {
  clearTimeout(typingTimer);
  const { path, params } = currentRoute();
  queryBox.value = (path === "/search" && params.q) || "";
  open();
}

addEventListener("hashchange", follow);
follow();
monitorHealth(() => shownPlace === "sign in", (error) => {
  healthError = error;
  showShell();
});
