// The side panel for a dataset: its columns, neighbours and readers, and what depends on it.

import { ago, h, notice, number } from "../dom.js";
import { datasetLabel, engineBadge, lineageLink, markTags, storeBadge } from "../labels.js";
import { linkWith } from "../route.js";
import { about } from "./answers.js";
import { impactOf } from "./impact_panel.js";
import { filtered } from "./lists.js";
import { columnLink, edgeLink, keyOf, pinLink, selectLink } from "./place.js";

const TITLES = {
  columns: "Columns",
  upstream: "Upstream",
  downstream: "Downstream",
  impact: "Impact",
};

const NATURALLY = new Intl.Collator("en", { numeric: true }).compare;

export async function datasetPanel(place, scene) {
  const key = place.selected;
  const dataset = await about(key);
  if (!dataset) return notice("warn", "This dataset is no longer in the graph.");
  const column = key === place.traced ? place.column : null;
  const list = Object.hasOwn(TITLES, place.list) ? place.list : column ? "impact" : "columns";
  const listed = { ...dataset, ...scene.cards.get(key)?.traced };
  const tabs = Object.entries(TITLES).map(([name, title]) => {
    const count = listed[name] && h("span.muted", {}, ` ${number(listed[name].length)}`);
    const attributes = { "aria-current": name === list && "true", "data-key": `tab ${name}` };
    return h("a", { ...attributes, href: linkWith({ list: name }) }, title, count);
  });
  const bodies = {
    columns: () => columns(place, dataset),
    impact: () => impactOf(key, column),
    upstream: () => neighbours(place, scene, listed, list),
    downstream: () => neighbours(place, scene, listed, list),
  };
  return [
    h(
      "div.title",
      {},
      storeBadge(dataset),
      h("div", {}, h("h2", {}, dataset.name), h("div.muted", {}, dataset.namespace)),
    ),
    h(
      "p.facts",
      {},
      markTags(dataset),
      dataset.last_written && h("span", {}, "Written ", ago(dataset.last_written)),
      dataset.last_read && h("span", {}, "Queried ", ago(dataset.last_read)),
      key !== place.root && h("a", { href: lineageLink(dataset) }, "Start from here"),
    ),
    h("div.tabs", {}, tabs),
    dataset.truncated && notice("warn", "It has more neighbours than limits.traversal_nodes."),
    await bodies[list](),
  ];
}

function columns(place, dataset) {
  if (!dataset.columns.length) {
    return h(
      "p.muted",
      {},
      "No event names its columns. Its engines report table-level lineage only.",
    );
  }
  const key = keyOf(dataset);
  const row = (column) => {
    const isTraced = key === place.traced && column === place.column;
    const attributes = { "aria-selected": isTraced && "true", "data-key": `column ${column}` };
    return h(
      "a.row",
      { ...attributes, href: columnLink(place, key, column) },
      h("code", {}, column),
    );
  };
  return [
    h("p.muted", {}, "Choose a column to trace it, and to see what would break without it."),
    filtered(`columns ${key}`, "columns", dataset.columns.toSorted(NATURALLY), String, row),
  ];
}

function neighbours(place, scene, dataset, direction) {
  const own = keyOf(dataset);
  const row = (each) => {
    const key = keyOf(each);
    const isDrawn = scene.cards.has(key);
    const href = isDrawn ? selectLink(place, key) : pinLink(place, key, direction);
    const why = direction === "upstream" ? edgeLink(key, own) : edgeLink(own, key);
    const badge = engineBadge(each.jobs?.[0]?.engine ?? "why");
    return h(
      "div.pair",
      {},
      h(
        "a.row",
        { href, "data-key": `row ${key}` },
        datasetLabel(each),
        !isDrawn && h("span.muted", {}, "Show"),
      ),
      !each.inferred_edge &&
        h("a", { href: why, "aria-label": `Why the edge with ${each.name} exists` }, badge),
    );
  };
  const textOf = ({ namespace, name }) => `${namespace} ${name}`;
  return filtered(`${direction} ${own}`, "datasets", dataset[direction], textOf, row);
}
