// Shows the view that the URL names. A view is a module with `render(params, signal)`, which gives
// a node. It may also have `live`, to be drawn again and again, and `shown(node)`.

import { ApiError } from "./api.js";
import * as audit from "./audit.js";
import * as change from "./change.js";
import { clockTime, copy, empty, h } from "./dom.js";
import * as fleet from "./fleet.js";
import * as goals from "./goals.js";
import * as incidents from "./incidents.js";
import * as jobs from "./jobs.js";
import * as lineage from "./lineage/view.js";
import { SILENT_MS, silence } from "./operations/polling.js";
import { current, link, rescoped } from "./route.js";
import { drawScopes } from "./scope.js";
import { startSearch } from "./search.js";
import { startShortening } from "./shortening.js";
import { startTheme } from "./theme.js";
import * as unused from "./unused.js";
import * as watermarks from "./watermarks.js";

const VIEWS = new Map([
  ["lineage", ["Lineage", lineage]],
  ["jobs", ["Jobs", jobs]],
  ["incidents", ["Incidents", incidents]],
  ["audit", ["Audit", audit]],
  ["unused", ["Unused", unused]],
  ["change", ["Check SQL", change]],
  ["goals", ["Goals", goals]],
  ["watermarks", ["Watermarks", watermarks]],
  ["fleet", ["Fleet", fleet]],
]);
const REFRESH_MS = 3000;

const main = document.querySelector("main");
const problem = document.getElementById("problem");
const held = document.getElementById("held");
const lastLinks = new Map();
let drawing = new AbortController();
let timer;
let shownView = null;
let shownAt;

async function draw(isRefresh = false) {
  drawing.abort();
  clearTimeout(timer);
  drawing = new AbortController();
  const { signal } = drawing;
  const { view, params } = current();
  if (!VIEWS.has(view)) return location.replace(link("lineage"));
  if (!isRefresh) begin(view);
  let again = false;
  try {
    const module = VIEWS.get(view)[1];
    again = module.live;
    // Until the answer comes, what is on screen is older, or answers another question.
    if (shownView) timer = setTimeout(() => report(silence(), view, true, false), SILENT_MS);
    const node = await module.render(params, signal);
    if (signal.aborted) return;
    held.hidden = !(isRefresh && isReading());
    if (held.hidden) {
      shownAt = Date.now();
      replace(node, shownView === view);
      module.shown?.(node);
    } else {
      held.textContent = `This is from ${clockTime(shownAt)}, and stays while text is selected.`;
    }
    shownView = view;
    problem.hidden = true;
  } catch (error) {
    if (signal.aborted) return;
    again = error instanceof ApiError && (error.status === 0 || error.status >= 500);
    report(error, view, again && shownView === view, again);
  }
  clearTimeout(timer);
  main.removeAttribute("aria-busy");
  if (again) timer = setTimeout(refresh, REFRESH_MS);
}

function refresh() {
  if (document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  else draw(true);
}

function begin(view) {
  lastLinks.set(view, current());
  drawScopes(document.getElementById("scope"));
  document.querySelector(".brand").href = link("lineage");
  document.title = `${VIEWS.get(view)[0]} · streamproc`;
  main.setAttribute("aria-busy", "true");
  for (const tab of document.querySelectorAll("nav a")) {
    const last = lastLinks.get(tab.dataset.view);
    tab.href = last ? rescoped(last) : link(tab.dataset.view);
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
}

/** A refresh would take away the text that someone has selected. */
function isReading() {
  const selection = getSelection();
  return !selection.isCollapsed && main.contains(selection.anchorNode);
}

/** Within one view, focus, scrolling and unfolding carry over to the same `data-key`. */
function replace(node, isSameView) {
  const keyed = () => [...main.querySelectorAll("[data-key]")];
  const hadFocus = main.contains(document.activeElement);
  const focused = document.activeElement?.dataset.key;
  const scrolls = new Map(keyed().map((e) => [e.dataset.key, [e.scrollLeft, e.scrollTop]]));
  const unfolded = new Set(keyed().flatMap((each) => (each.open ? each.dataset.key : [])));
  const top = isSameView ? main.scrollTop : 0;
  main.replaceChildren(node);
  main.scrollTop = top;
  for (const element of isSameView ? keyed() : []) {
    if (unfolded.has(element.dataset.key)) element.open = true;
    const [x, y] = scrolls.get(element.dataset.key) ?? [];
    if (x || y) element.scrollTo(x, y);
  }
  if (hadFocus) {
    (keyed().find((each) => each.dataset.key === focused) ?? main).focus({ preventScroll: true });
  }
}

function report(error, view, keepsView, willRetry) {
  if (!(error instanceof ApiError)) console.error(error);
  const message = `${error.message}.${willRetry ? " Trying again." : ""}`;
  held.hidden = true;
  problem.hidden = !keepsView;
  if (keepsView) return problem.replaceChildren(`${message} What you see may be out of date.`);
  shownView = null;
  const retry = h("button", { type: "button", onclick: () => draw() }, "Try again");
  main.replaceChildren(empty(`${VIEWS.get(view)[0]} is unavailable`, h("p", {}, message), retry));
}

const tabs = [...VIEWS].map(([view, [title]]) => h("a", { "data-view": view }, title));
document.querySelector("nav").append(...tabs);
document.getElementById("share").onclick = (event) => copy(location.href, event.currentTarget);
addEventListener("hashchange", () => draw());
startShortening();
startTheme(document.getElementById("theme"));
startSearch(document.getElementById("search"), document.getElementById("matches"));
draw();
