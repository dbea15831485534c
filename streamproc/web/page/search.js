// The search box in the header.

import { get } from "./api.js";
import { h } from "./dom.js";
import { datasetLabel, lineageLink } from "./labels.js";

const SHOWN = 12;
const ASKED = 200;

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
      open(text ? rows(text, await datasetsOrColumns(text, signal)) : []);
    } catch (error) {
      if (!signal.aborted) open([h("p", {}, `Search is unavailable: ${error.message}.`)]);
    }
  }

  input.oninput = input.onfocus = () => {
    found = search();
  };
  input.onblur = close;
  input.onkeydown = async (event) => {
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
    if (!event.target.closest("a")) return;
    input.value = "";
    document.querySelector("main").focus();
  };
  addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input")) {
      event.preventDefault();
      input.focus();
    }
  });
}

/** Where no dataset matches `shop.orders.amount`, its last part is taken for a column. */
async function datasetsOrColumns(text, signal) {
  const found = await matches(text, signal);
  const [, table, column] = text.match(/^(.+\..+)\.([^.]+)$/) ?? [];
  if (found.length || !column) return found;
  return (await matches(table, signal)).map((dataset) => ({ ...dataset, column }));
}

/** The server lists by name. Those that the text fits best come first here. */
async function matches(q, signal) {
  const ask = (path, more) => get(path, { q, ...more }, signal);
  let page = await ask("datasets", { limit: ASKED });
  const found = page.datasets;
  while (page.next && found.length < SHOWN) {
    page = await ask("datasets", { limit: ASKED, cursor: page.next });
    found.push(...page.datasets);
  }
  const typed = q.toLowerCase();
  const rank = ({ name }) => {
    const folded = name.toLowerCase();
    return [folded === typed, folded.endsWith(typed), folded.includes(typed), true].indexOf(true);
  };
  return found.sort((one, other) => rank(one) - rank(other));
}

function rows(text, found) {
  if (!found.length) return [h("p", {}, `No dataset with lineage matches "${text}".`)];
  const option = (dataset, at) => {
    const attributes = { id: `match-${at}`, role: "option", tabindex: -1 };
    return h(
      "a.row",
      { ...attributes, href: lineageLink(dataset, dataset.column) },
      datasetLabel(dataset),
      dataset.column && h("code", {}, dataset.column),
    );
  };
  const more =
    found.length > SHOWN ? [h("p", {}, "There are more. Add a word to narrow them.")] : [];
  return [...found.slice(0, SHOWN).map(option), ...more];
}
