// The side panel for a dataset: its health, description, columns and neighbours, and what depends on it.

import { answerOrFailure, briefly, countOf, drawList, listed } from "../coverage.js";
import { ago, h, notice } from "../dom.js";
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
import { asked, columnLink, datasetOf, edgeLink, keyOf, pinLink, selectLink } from "./place.js";
import { DIRECTIONS, neighboursOf } from "./scene.js";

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
  const traced = scene.cards.get(key)?.traced ?? {};
  const lists = {
    columns: listed(columnsOf(dataset, description), { doubtful: !description.has_schema }),
    upstream: neighboursOf(dataset, "upstream"),
    downstream: neighboursOf(dataset, "downstream"),
    ...traced,
  };
  const tabs = Object.entries(TITLES).map(([name, title]) => {
    const count = lists[name] && h("span.muted", {}, " ", briefly(countPresent(lists[name])));
    const attributes = { "aria-current": name === list && "true", "data-key": `tab ${name}` };
    return h("a", { ...attributes, href: linkWith({ list: name }) }, title, count);
  });
  const side = () => [
    place.column && sideHeading(place, dataset, list, list in traced),
    neighbours(place, scene, key, lists[list], list),
  ];
  const bodies = {
    columns: () => columns(place, key, lists.columns, description),
    about: () => aboutTab(description),
    impact: () => impactOf(key, column),
    upstream: side,
    downstream: side,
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
    tracedTabs(place, traced),
    h("div.tabs", {}, tabs),
    lists[list]?.state === "cut" && notice("warn", "The list is cut at limits.traversal_nodes."),
    await bodies[list](),
  ];
}

function countPresent(list) {
  return countOf({ ...list, items: list.items.filter((each) => each.change !== "remove") });
}

function tracedName(place) {
  return h("code", {}, `${datasetOf(place.traced).name}.${place.column}`);
}

/** The tabs stand under the table's name, so a count that is of the column has to say so. */
function tracedTabs(place, traced) {
  const titles = DIRECTIONS.filter((way) => way in traced).map((way) => TITLES[way]);
  const subject = `${titles.join(" and ")} ${titles.length > 1 ? "follow" : "follows"} only `;
  return titles.length > 0 && h("p.muted", {}, subject, tracedName(place), ".");
}

function sideHeading(place, dataset, direction, isTraced) {
  if (!isTraced) return h("h3", {}, `${TITLES[direction]} of the whole table`);
  const href = linkWith({ column: null, of: null, past: null, list: direction });
  const count = countPresent(neighboursOf(dataset, direction));
  const isOwn = keyOf(dataset) === place.traced;
  return [
    h("h3", {}, TITLES[direction], isOwn ? " of " : ", from ", h("code", {}, place.column)),
    h("p", {}, h("a", { href }, `The whole table's: ${count}`)),
  ];
}

/** Those of its schema, and any others that lineage names. */
function columnsOf(dataset, { columns = [], has_schema }) {
  const described = new Set(columns.map(({ name }) => name.toLowerCase()));
  const others = dataset.columns.filter((name) => !described.has(name.toLowerCase()));
  const all = [...columns, ...others.map((name) => ({ name, tags: [], isOutside: has_schema }))];
  return has_schema ? all : all.sort((one, other) => NATURALLY(one.name, other.name));
}

function columns(place, key, list, { has_schema }) {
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
  const draw = (all) => [
    h("p.muted", {}, "Choose a column to trace it, and to see what would break without it."),
    filtered(`columns ${key}`, "columns", all, textOf, row),
  ];
  const cause = list.items.length ? "No schema is known." : "No event names them.";
  return [drawList(list, "columns", draw), has_schema === false && h("p.muted", {}, cause)];
}

function neighbours(place, scene, own, list, direction) {
  const card = scene.cards.get(own);
  const hasPlace = place.column ? card?.traced?.[direction] : card;
  const row = (each) => {
    const key = keyOf(each);
    const isDrawn = scene.cards.has(key);
    const href = isDrawn ? selectLink(place, key) : pinLink(place, key, direction, hasPlace);
    const why = direction === "upstream" ? edgeLink(key, own) : edgeLink(own, key);
    const badge = each.engines.map(engineBadge);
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
  const draw = (all) =>
    filtered(`${direction} ${own} ${place.column}`, "datasets", all, textOf, row);
  return drawList(list, "datasets", draw);
}
