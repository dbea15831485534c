// The search box in the header. Columns take far longer to search than datasets and jobs, so those
// are shown first, and columns are asked for once typing pauses.

import { get } from "./api.js";
import { answerOrFailure, drawAnswer, drawList, listed } from "./coverage.js";
import { h } from "./dom.js";
import { datasetLabel, jobHref, jobLabel, lineageLink } from "./labels.js";

const SHOWN = 12;
const [QUICK, EVERY_KIND] = [["dataset", "job"], []];
const PAUSE_MS = 300;
const COMPOSING = 229; // Safari ends a composition before it reports the key that ended it

export function startSearch(input, list) {
  let latest = null;
  const running = new Map();
  let active = 0;
  const options = () => [...list.querySelectorAll("[role=option]")];

  function open(children) {
    list.replaceChildren(...children.flat(Infinity).filter(Boolean));
    list.hidden = !children.length;
    input.ariaExpanded = String(!list.hidden);
    const chosen = options().findIndex((each) => each.href === latest?.chosen);
    choose(Math.max(0, chosen));
  }

  function choose(index) {
    const every = options();
    active = (index + every.length) % every.length;
    for (const [at, option] of every.entries()) option.ariaSelected = String(at === active);
    every[active]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", every[active]?.id ?? "");
  }

  function close() {
    latest = null;
    open([]);
  }

  /** `isClear` says that no answer still to come can change what Enter picks. */
  function show(own, children, isClear) {
    Object.assign(own, { isClear, isShown: true });
    open(children);
    if (own.isEntered) enter();
  }

  function enter() {
    latest.isEntered = !(latest.isClear || latest.chosen);
    if (!latest.isEntered) options()[active]?.click();
  }

  /** The server finishes even a search that was given up, so each waits for the one before. */
  async function ask(own, kind) {
    await running.get(kind);
    if (own !== latest) return null;
    running.set(kind, answerOrFailure(get("search", { q: own.text, kind, limit: SHOWN })));
    const answer = await running.get(kind);
    return own === latest ? answer : null;
  }

  async function search() {
    const text = input.value.trim();
    if (!text) return close();
    const own = { text };
    latest = own;
    if (!options().length) open([h("p", {}, "Searching…")]);
    const pause = new Promise((done) => setTimeout(done, PAUSE_MS));

    const first = await ask(own, QUICK);
    if (!first) return;
    if (first.failure) return show(own, [drawMatches(first)], true);
    // Only a text with a dot can be a column's whole name.
    const [best] = first.matches;
    const isClear = best && (best.exact || !text.includes("."));
    show(own, [drawMatches(first), h("p", {}, "Searching columns…")], isClear);

    await pause;
    const all = await ask(own, EVERY_KIND);
    if (!all) return;
    const none = `No dataset, column or job matches "${text}".`;
    const failed = all.failure && [drawMatches(first), drawAnswer("Columns", all)];
    show(own, failed || [drawMatches(all, none)], true);
  }

  input.oninput = search;
  input.onfocus = () => list.hidden && search();
  // The token dialog gives the focus back, which must not ask for the token again.
  input.onblur = () => document.querySelector("dialog[open]") || close();
  const again = () => list.hidden || search();
  addEventListener("hashchange", again); // the scope may be another
  addEventListener("close", ({ target }) => target.returnValue && again(), { capture: true });
  input.onkeydown = (event) => {
    if (event.isComposing || event.keyCode === COMPOSING || !latest) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      choose(active + step);
      if (latest.isShown) latest.chosen = options()[active]?.href;
    } else if (event.key === "Escape") close();
    else if (event.key === "Enter") enter();
  };
  list.onmousedown = (event) => event.preventDefault(); // or the list would close before the click
  list.onclick = (event) => {
    if (!event.target.closest("[role=option]")) return;
    input.value = "";
    document.querySelector("main").focus();
  };
  addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, textarea")) {
      event.preventDefault();
      input.focus();
    }
  });
}

function drawMatches(answer, none = null) {
  const total = Object.values(answer.totals ?? {}).reduce((sum, count) => sum + count, 0);
  return drawAnswer("The matches", { ...answer, total }, ({ matches, cut }) => {
    const list = listed(matches, { ...answer, total, truncated: cut.length > 0 });
    return drawList(list, "matches", (all) => all.map(option), none);
  });
}

function option(match, at) {
  const { kind, column, path } = match;
  const href = kind === "job" ? jobHref(match) : lineageLink(match, column);
  return h(
    "a.row",
    { id: `match-${at}`, role: "option", tabindex: -1, href },
    kind === "job" ? jobLabel(match) : datasetLabel(match),
    column && h("code", {}, column),
    path && h("span.muted.remark", { title: path }, "by its path"),
  );
}
