// The search box in the header.

import { get } from "./api.js";
import { drawAnswer, drawList, listed } from "./coverage.js";
import { h } from "./dom.js";
import { datasetLabel, jobHref, jobLabel, lineageLink } from "./labels.js";

const SHOWN = 12;

export function startSearch(input, list) {
  let searching = new AbortController();
  let found = Promise.resolve();
  let active = 0;
  const options = () => [...list.querySelectorAll("[role=option]")];

  function open(children) {
    list.replaceChildren(...children);
    list.hidden = !children.length;
    input.ariaExpanded = String(!list.hidden);
    choose(0);
  }

  function choose(index) {
    const every = options();
    active = (index + every.length) % every.length;
    for (const [at, option] of every.entries()) option.ariaSelected = String(at === active);
    every[active]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", every[active]?.id ?? "");
  }

  function close() {
    searching.abort();
    open([]);
  }

  async function search() {
    searching.abort();
    searching = new AbortController();
    const { signal } = searching;
    const text = input.value.trim();
    try {
      open(text ? rows(text, await get("search", { q: text, limit: SHOWN }, signal)) : []);
    } catch (error) {
      if (!signal.aborted) open([h("p", {}, `Search is unavailable: ${error.message}.`)]);
    }
  }

  input.oninput = input.onfocus = () => {
    found = search();
  };
  input.onblur = close;
  addEventListener("hashchange", () => {
    if (!list.hidden) found = search(); // the scope may be another
  });
  input.onkeydown = async (event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      choose(active + step);
    } else if (event.key === "Escape") close();
    else if (event.key === "Enter") {
      await found;
      options()[active]?.click();
    }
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

function rows(text, answer) {
  const total = Object.values(answer.totals).reduce((sum, count) => sum + count, 0);
  const list = listed(answer.matches, { ...answer, total, truncated: answer.cut.length > 0 });
  const none = `No dataset, column or job matches "${text}".`;
  const draw = () => drawList(list, "matches", (all) => all.map(option), none);
  return [drawAnswer("The search", { ...answer, total }, draw)].flat(Infinity).filter(Boolean);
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
