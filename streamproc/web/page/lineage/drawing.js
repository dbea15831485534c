// A scene as elements. Cards are links over an SVG of curves, so the keyboard reaches them.

import { amountOf, briefly, statusTag } from "../coverage.js";
import { h, number, svg } from "../dom.js";
import { changeTag, datasetLabel, engineBadge, marksOf } from "../labels.js";
import { arrange } from "./layout.js";
import { columnLink, continueLink, datasetOf, edgeLink, selectLink, toggleLink } from "./place.js";
import { EVERY_ROW, ROWS_SHOWN } from "./scene.js";

const ENGINES_SHOWN = 3;

export function drawScene(scene, cardOf = drawCard) {
  const { width, height } = arrange(scene);
  const { place } = scene;
  const edges = [...scene.edges.values()];
  const head = svg("path", { d: "M0,0 L8,4 L0,8 z" });
  const size = { markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse" };
  const arrow = svg("marker", { id: "arrow", refX: 8, refY: 4, orient: "auto", ...size }, head);
  const curves = edges.map((edge) => drawCurves(place, edge));
  const items = [
    ...[...scene.cards.values()].map((card) => [card.box, cardOf(place, card)]),
    ...edges
      .filter((edge) => !(edge.folded || edge.plain))
      .map((edge) => [edge.pill, drawPill(place, edge)]),
  ];
  // The order of tabbing.
  items.sort(([one], [other]) => one.line - other.line || one.x - other.x || one.y - other.y);
  return h(
    "div.scene",
    { class: place.column && "traced", style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height, "aria-hidden": "true" }, arrow, curves),
    items.map(([, element]) => element),
  );
}

function isChosen(place, edge) {
  return place.edge?.source === edge.source && place.edge.target === edge.target;
}

function drawCurves(place, edge) {
  const lost = edge.links && !edge.links.length;
  const kinds = [
    edge.backwards && "backwards",
    edge.change,
    isChosen(place, edge) && "chosen",
    (edge.inferred || edge.folded || lost) && "faint",
  ];
  const lines = edge.curves.map(({ path, indirect }) =>
    svg("path.line", { d: path, class: indirect && "indirect", "marker-end": "url(#arrow)" }),
  );
  if (edge.folded || edge.inferred || edge.plain) return svg("g", { class: kinds }, lines);
  const onclick = () => location.assign(edgeLink(edge.source, edge.target));
  return svg("g", { class: kinds, onclick }, lines, svg("path.grip", { d: edge.curves[0].path }));
}

function drawPill(place, edge) {
  const style = { left: `${edge.pill.x}px`, top: `${edge.pill.y}px` };
  const change = edge.change && changeTag(edge.change);
  if (edge.inferred) return h("span.pill", { style }, h("span.tag.grey", {}, "inferred"), change);
  const { engines, jobs, jobCount = jobs.length } = edge;
  const unnamed = jobCount > jobs.length ? [`and ${number(jobCount - jobs.length)} more`] : [];
  const masked = edge.links?.length > 0 && edge.links.every((link) => link.masking);
  const [source, target] = [edge.source, edge.target].map((key) => datasetOf(key).name);
  const attributes = {
    href: edgeLink(edge.source, edge.target),
    title: [...jobs.map((job) => job.name), ...unnamed].join("\n"),
    "aria-label": `Why ${source} feeds ${target}`,
    "aria-description": change?.textContent,
    "aria-current": isChosen(place, edge) && "true",
    "data-key": `edge ${edge.source}${edge.target}`,
  };
  const masking = edge.maskingUnknown
    ? h("span.tag.grey", {}, "masking unknown")
    : h("span.tag.good", {}, "masked");
  const shown = engines.length > ENGINES_SHOWN ? engines.slice(0, ENGINES_SHOWN - 1) : engines;
  const rest = engines.slice(shown.length);
  const more = rest.length > 0 && h("span.tag.grey", { title: rest.join(", ") }, `+${rest.length}`);
  const tags = [shown.map(engineBadge), more, masked && masking, change];
  return h("a.pill", { ...attributes, style }, tags);
}

export function frameOf(box) {
  const frame = { left: box.x - box.width / 2, top: box.y - box.height / 2 };
  Object.assign(frame, { width: box.width, height: box.height });
  return Object.fromEntries(Object.entries(frame).map(([name, px]) => [name, `${px}px`]));
}

function drawCard(place, card) {
  const { key, dataset, direction, box } = card;
  const style = frameOf(box);
  if (card.folds) return drawFold(place, card, style);
  const isCentre = key === (place.column ? place.traced : place.root);
  const isSelected = key === place.selected && !place.edge;
  const opens = card.sides[direction] && direction;
  return h(
    "div.card",
    {
      style,
      class: [isCentre && "centre", isSelected && "selected", ...marksOf(dataset)],
      "data-card": key,
    },
    h(
      "a.row",
      { href: selectLink(place, key, { direction: opens }), "data-key": key },
      datasetLabel(dataset),
    ),
    h("span.health", { title: card.health?.reason }, statusTag(card.health?.status)),
    drawColumns(place, card),
    Object.entries(card.sides).map(([way, side]) => drawSide(place, card, way, side)),
  );
}

/** It lists the neighbours that it folds, or draws a trace on where that ran out of room. */
function drawFold(place, { key, of, direction, folds, beyond = 0, isExact, lacksRoom }, style) {
  const continues = place.column && lacksRoom;
  const href = continues ? continueLink(place, of) : selectLink(place, of, { list: direction });
  const count = folds.length + (continues ? beyond : 0);
  const further = !continues && beyond > 0 && `, and ${amountOf(beyond, isExact)} beyond`;
  const text = `${count ? `${amountOf(count, isExact)} ` : ""}more ${direction}`;
  return h("a.card.folded", { href, style, "data-key": key, "data-card": key }, text, further);
}

function drawColumns(place, { key, columns, isExact = true, lineageEnds }) {
  if (lineageEnds === "unknown") return h("span.column.ends", {}, "columns not loaded");
  if (lineageEnds) return h("span.column.ends", {}, "column lineage ends here");
  const shown = columns.length > ROWS_SHOWN + 1 ? columns.slice(0, ROWS_SHOWN) : columns;
  const rows = shown.map((column) => {
    if (column === EVERY_ROW) return h("span.column.muted", {}, "every row (filter or join)");
    const href = columnLink(place, key, column);
    return h("a.column", { href, title: column, "data-key": `${key} ${column}` }, column);
  });
  const more = columns.length - shown.length;
  return [rows, more > 0 && h("span.column.muted", {}, `${amountOf(more, isExact)} more columns`)];
}

function drawSide(place, { key, dataset }, direction, { open, hidden, isExact }) {
  const attributes = {
    class: direction,
    href: toggleLink(place, key, direction),
    "aria-label": `${open ? "Collapse" : "Expand"} ${direction} of ${dataset.name}`,
    "data-key": `${direction} of ${key}`,
  };
  return h("a.side", attributes, open ? "−" : briefly(amountOf(hidden, isExact), "+"));
}
