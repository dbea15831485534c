// The side panel for a dataset: its health, description, columns and neighbours, and what depends on it.

import { answerOrFailure } from "../coverage.js";
import { ago, h, notice, number } from "../dom.js";
import {
  changeTag,
  datasetLabel,
  engineBadge,
  lineageLink,
  markTags,
  storeBadge,
} from "../labels.js";
import { linkWith } from "../route.js";
import { aboutIn, ask } from "./answers.js";
import { aboutTab, summaryOf, tagsOf } from "./description_panel.js";
import { healthBox } from "./health_panel.js";
import { impactOf } from "./impact_panel.js";
import { filtered } from "./lists.js";
import { asked, columnLink, edgeLink, keyOf, pinLink, selectLink } from "./place.js";

const TITLES = {
  columns: "Columns",
  upstream: "Upstream",
  downstream: "Downstream",
  impact: "Impact",
  about: "About",
};

const NATURALLY = new Intl.Collator("en", { numeric: true }).compare;

export async function datasetPanel(place, scene) {
  const key = place.selected;
  const dataset = await aboutIn(place, key);
  const absence = place.at ? "was not in the graph then" : "is no longer in the graph";
  if (!dataset) return notice("warn", `This dataset ${absence}.`);
  const description = await answerOrFailure(ask("describe", { ...asked(key), now: place.at }));
  const column = key === place.traced ? place.column : null;
  const list = Object.hasOwn(TITLES, place.list) ? place.list : column ? "impact" : "columns";
  const listed = {
    ...dataset,
    columns: columnsOf(dataset, description),
    ...scene.cards.get(key)?.traced,
  };
  const tabs = Object.entries(TITLES).map(([name, title]) => {
    const present = listed[name]?.filter((each) => each.change !== "remove");
    const count = present && h("span.muted", {}, ` ${number(present.length)}`);
    const attributes = { "aria-current": name === list && "true", "data-key": `tab ${name}` };
    return h("a", { ...attributes, href: linkWith({ list: name }) }, title, count);
  });
  const bodies = {
    columns: () => columns(place, listed, description),
    about: () => aboutTab(description),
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
      key !== place.root && h("a", { href: lineageLink(dataset, null, place) }, "Start from here"),
    ),
    // What depends on a traced column needs the room.
    !column && healthBox(description.health ?? description),
    // The graph's banner says what the scope leaves out around the root.
    (!column || list === "about") &&
      summaryOf(key === place.root ? { ...description, scope: null } : description),
    h("div.tabs", {}, tabs),
    dataset.truncated && notice("warn", "It has more neighbours than limits.traversal_nodes."),
    await bodies[list](),
  ];
}

/** Those of its schema, and any others that lineage names. */
function columnsOf(dataset, { columns = [], has_schema }) {
  const described = new Set(columns.map(({ name }) => name.toLowerCase()));
  const others = dataset.columns.filter((name) => !described.has(name.toLowerCase()));
  const all = [...columns, ...others.map((name) => ({ name, tags: [], isOutside: has_schema }))];
  return has_schema ? all : all.sort((one, other) => NATURALLY(one.name, other.name));
}

function columns(place, dataset, { has_schema }) {
  if (!dataset.columns.length) {
    return h(
      "p.muted",
      {},
      "No event names its columns. Its engines report table-level lineage only.",
    );
  }
  const key = keyOf(dataset);
  const row = ({ name: column, type, tags, description, isOutside }) => {
    const isTraced = key === place.traced && column === place.column;
    const attributes = { "aria-selected": isTraced && "true", "data-key": `column ${column}` };
    return h(
      "a.row",
      { ...attributes, href: columnLink(place, key, column) },
      h("span.names", {}, h("code", {}, column), description && h("span.below", {}, description)),
      tagsOf(tags),
      h("span.muted.type", {}, isOutside ? "not in its schema" : type),
    );
  };
  const textOf = ({ name, tags }) => [name, ...tags].join(" ");
  return [
    h("p.muted", {}, "Choose a column to trace it, and to see what would break without it."),
    filtered(`columns ${key}`, "columns", dataset.columns, textOf, row),
    has_schema === false && h("p.muted", {}, "No schema is known, so it may have more columns."),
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
        each.change && changeTag(each.change),
        !isDrawn && h("span.muted", {}, "Show"),
      ),
      !each.inferred_edge &&
        h("a", { href: why, "aria-label": `Why the edge with ${each.name} exists` }, badge),
    );
  };
  const textOf = ({ namespace, name }) => `${namespace} ${name}`;
  return filtered(`${direction} ${own}`, "datasets", dataset[direction], textOf, row);
}
