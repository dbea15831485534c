// The Watermarks view: for one source, view partitions against upstream RT partitions.

import { amountOf } from "./coverage.js";
import { counted, h, notice, number } from "./dom.js";
import { cellDetail } from "./operations/cell_detail.js";
import { chunksSection } from "./operations/chunks.js";
import { cellLink, gridOf, METRICS, selectedIn } from "./operations/grid.js";
import { heatMap } from "./operations/heat_map.js";
import {
  contents,
  count,
  hint,
  missingLanes,
  section,
  sum,
  table,
  tag,
  tile,
} from "./operations/parts.js";
import { latest } from "./operations/polling.js";
import { link, linkWith } from "./route.js";

export const live = true;

const LINKED_ALARMS = 12;
let revealed = null;

export async function render(params) {
  const [lanes, chunks] = await Promise.all([latest("lanes"), chunksSection(params)]);
  const sources = Map.groupBy(lanes.value?.lanes ?? [], (lane) => lane.source);
  const missing = Map.groupBy(missingLanes(lanes.value?.unavailable), (lane) => lane.source);
  for (const name of missing.keys()) sources.set(name, sources.get(name) ?? []);
  const source = params.get("source") ?? mostTelling(sources);
  const parts = sources.has(source)
    ? await sourceParts(
        source,
        sources.get(source),
        !missing.has(source),
        lanes.value.runtime,
        params,
      )
    : [section("Heat map", lanes, ({ complete }) => complete && noSource(source))];
  const header = h("header", {}, h("h1", {}, "Watermarks"), sourceTabs(sources, source, params));
  return h("div.sheet.operations", {}, header, parts, chunks);
}

/** Brings a newly selected cell into sight. A refresh leaves the scrolling alone. */
export function shown(node) {
  if (revealed === location.hash) return;
  revealed = location.hash;
  const cursor = node.querySelector(".cursor");
  if (!cursor) return;
  cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
  const cover = node.querySelector(".cell-detail").getBoundingClientRect().top;
  node.parentElement.scrollBy(0, Math.max(0, cursor.getBoundingClientRect().bottom + 8 - cover));
}

function mostTelling(sources) {
  const most = (of) => (one, other) => sum(sources.get(other), of) - sum(sources.get(one), of);
  return [...sources.keys()].sort(most((lane) => lane.marks)).sort(most((lane) => lane.alarms))[0];
}

function sourceTabs(sources, chosen, params) {
  const tabs = [...sources].map(([source, lanes]) => {
    const href = link("watermarks", { source, metric: params.get("metric") });
    const alarms = sum(lanes, (lane) => lane.alarms);
    return tab(
      href,
      `source ${source}`,
      source === chosen,
      source,
      alarms > 0 && tag("bad", counted(alarms, "alarm")),
    );
  });
  return h("div.tabs", { role: "group", "aria-label": "Source" }, tabs);
}

function tab(href, key, isChosen, ...text) {
  return h("a", { href, "data-key": key, "aria-current": isChosen && "true" }, text);
}

function noSource(source) {
  if (source)
    return hint(`Nothing has been read from a source named "${source}". Choose one above.`);
  return hint(
    "Nothing has been read yet. Add a [[sources]] table for a view topic, and its marks appear here.",
  );
}

async function sourceParts(source, lanes, isWhole, runtime, params) {
  const isLarge = sum(lanes, (lane) => lane.marks) > 2000;
  const part = await latest("watermark-grid", { source }, isLarge ? 10 : 2);
  const grid = part.value && gridOf(source, part.value, lanes);
  const selected = grid && selectedIn(grid, params);
  const metric = METRICS.has(params.get("metric")) ? params.get("metric") : "replays";
  const tabs = [...METRICS].map(([name, { title }]) =>
    tab(linkWith({ metric: name }), `metric ${name}`, name === metric, title),
  );
  const draw = () => [
    alarmLinks(grid),
    heatMap(grid, METRICS.get(metric), selected),
    !selected &&
      hint("Click a cell, or use the arrow keys, for its detail and its rewind command."),
  ];
  const choice =
    grid?.marks.length > 0 && h("div.tabs", { role: "group", "aria-label": "Shade by" }, tabs);
  const map = h(
    "section.box.part",
    { "aria-label": "Heat map" },
    h("header", {}, h("h2", {}, source), choice),
    contents(part, ({ complete, unavailable }) => [
      params.has("rt") && !selected && noCell(params.get("partition"), unavailable),
      grid.marks.length ? draw() : complete && noMarks(lanes),
    ]),
  );
  return [
    tiles(lanes, isWhole),
    h("div.stack", {}, map, selected && cellDetail(grid, selected, runtime)),
  ];
}

function noCell(partition, unavailable) {
  return missingLanes(unavailable).some((lane) => lane.partition === partition)
    ? notice("warn", `The cell in this link is unavailable: partition ${partition} was not read.`)
    : notice("warn", "The cell in this link is gone. Its mark may have been reset.");
}

function tiles(lanes, isWhole) {
  const [marks, unfiltered, alarms] = ["marks", "unfiltered", "alarms"].map((name) =>
    sum(lanes, (lane) => lane[name]),
  );
  const total = (label, value, tone) =>
    tile(label, amountOf(value, isWhole), tone || (!isWhole && "warn"));
  return h(
    "div.tiles",
    {},
    total("View partitions", lanes.length),
    total("Marks", marks),
    total(
      "Replays dropped",
      sum(lanes, (lane) => lane.outcomes.replay),
    ),
    total("Unfiltered: no position", unfiltered, marks > 0 && unfiltered > 0 && "warn"),
    total("Alarms", alarms, alarms > 0 && "bad"),
  );
}

function alarmLinks(grid) {
  const alarms = grid.marks.filter((mark) => mark.alarm);
  if (!alarms.length) return null;
  const links = alarms.slice(0, LINKED_ALARMS).map((mark) => {
    const href = cellLink(grid, mark);
    const name = `view ${grid.rows[mark.y].partition} / RT ${grid.upstreams[mark.x].partition}`;
    return [h("a.alarm-link", { href, "data-key": `alarm ${mark.x} ${mark.y}` }, name), " "];
  });
  const more = alarms.length > LINKED_ALARMS && `and ${number(alarms.length - LINKED_ALARMS)} more`;
  return notice("bad", "An upstream seems to have been recreated: ", links, more);
}

function noMarks(lanes) {
  const rows = lanes.map((lane) => [lane.partition, count(lane.unfiltered)]);
  return [
    hint(
      "This source has no marks, so none of its records is dropped as a replay. A mark appears with the ",
      "first record that has the headers sp-upstream-partition and sp-upstream-offset, or a Venice position.",
    ),
    table("partitions", ["View partition", "#Unfiltered"], rows),
  ];
}
