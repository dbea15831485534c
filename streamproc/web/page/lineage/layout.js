// Where cards stand, left to right, and the curves between them.

import { widthOfName } from "../shortening.js";
import { Graph, layout } from "../vendor/dagre.js";
import { isShownWhole } from "./place.js";
import { EVERY_ROW, ROWS_SHOWN } from "./scene.js";
import { wrap } from "./wrapping.js";

const [NARROWEST, WIDEST, BESIDE_NAME] = [204, 320, 86];
const HEAD = 48;
const ROW = 24;
const PILL = { width: 52, height: 18, labelpos: "c" };
const CHANGED_PILL = { width: 84, height: 36 };
const ROOM_FOR_COUNTS = 72;
const LOOP = 26;
const BUTTON = 13;
const LEAN = 12;

/** Gives each card a `box`, and each edge its `curves` and `pill`. Returns the whole size. */
export function arrange(scene) {
  const cards = [...scene.cards.values()];
  place(scene, () => NARROWEST); // this tells which cards share a column, and so a width
  const columns = Map.groupBy(cards, (card) => card.box.x);
  const widths = new Map(cards.map((card) => [card, widthFor(columns.get(card.box.x))]));
  const placed = place(scene, (card) => widths.get(card));
  const size = scene.place && isShownWhole(scene.place) ? wrap(scene, placed) : placed;
  for (const edge of scene.edges.values()) {
    route(edge, scene.cards.get(edge.source), scene.cards.get(edge.target));
  }
  return size;
}

function widthFor(cards) {
  const longest = Math.max(...cards.map((card) => widthOfName(card.dataset?.name ?? "")));
  return Math.round(Math.min(WIDEST, Math.max(NARROWEST, BESIDE_NAME + longest)));
}

function place(scene, widthOf) {
  const graph = new Graph();
  graph.setGraph({
    rankdir: "LR",
    nodesep: 20,
    edgesep: 12,
    ranksep: 40,
    marginx: 28,
    marginy: 56,
  });
  // The library takes names as properties, so it gets numbers.
  const ids = new Map([...scene.cards.keys()].map((key, at) => [key, `n${at}`]));
  for (const card of scene.cards.values()) {
    card.box = { width: widthOf(card), height: HEAD + ROW * rowCount(card) };
    graph.setNode(ids.get(card.key), card.box);
  }
  // It stacks neighbours in the reverse of the order that it is given them.
  for (const edge of [...scene.edges.values()].reverse()) {
    edge.pill = { ...PILL, ...(edge.change && CHANGED_PILL) };
    if (meetsLongCount(scene, edge)) edge.pill.width += ROOM_FOR_COUNTS;
    if (edge.source === edge.target) continue;
    graph.setEdge(ids.get(edge.source), ids.get(edge.target), edge.pill);
  }
  layout(graph);
  return graph.graph();
}

function rowCount(card) {
  return card.lineageEnds ? 1 : Math.min(card.columns?.length ?? 0, ROWS_SHOWN + 1);
}

/** A button such as "+499" reaches into the gap, where the edge's label would cover it. */
function meetsLongCount({ cards }, { source, target }) {
  const sides = [cards.get(source).sides?.downstream, cards.get(target).sides?.upstream];
  return sides.some((side) => side?.hidden > 9);
}

function route(edge, source, target) {
  if (source === target) return loop(edge, source.box);
  const side = edge.turn || source.box.x < target.box.x ? 1 : -1; // an edge of a cycle runs backwards
  const points = edge.pill.points.slice(1, -1);
  // Through one point, nobody could tell which column leads to which.
  const between = edge.links && points.length === 1 ? [] : points;
  const isUpstream = source.direction === "upstream";
  if (!between.length) edge.pill.x += isUpstream ? -LEAN : LEAN;
  edge.backwards = side < 0;
  const curves = new Map();
  for (const link of edge.links?.length ? edge.links : [null]) {
    const start = anchor(source, side, link?.source);
    const end = anchor(target, -side, link && (link.target ?? EVERY_ROW));
    if (target.sides?.[side > 0 ? "upstream" : "downstream"]) end.x -= side * BUTTON;
    // A label stands level with the card that the trace came to, so that those of a fan stay apart.
    if (!between.length && !curves.size) edge.pill.y = (isUpstream ? start : end).y;
    const indirect = link?.kind === "indirect";
    const path = edge.turn
      ? toNextLine(start, end, edge.turn, source.box)
      : through([start, ...between, end]);
    // A direct link is drawn over an indirect one between the same columns.
    if (!curves.has(path) || !indirect) curves.set(path, { path, indirect });
  }
  edge.curves = [...curves.values()];
  if (edge.turn) Object.assign(edge.pill, { x: source.box.x, y: edge.turn });
}

/** Right, down to the height `turn`, back and down again. Each column keeps a lane of its own. */
function toNextLine(start, end, turn, source) {
  const lane = (source.y - start.y) / 8;
  return `M${start.x},${start.y} h${LOOP + lane} V${turn + lane} H${end.x - LOOP + lane} V${end.y} H${end.x}`;
}

function loop(edge, { x, y, width, height, line }) {
  const top = y - height / 2;
  const right = x + width / 2 - 20;
  const path = `M${right},${top} c0,${-LOOP} -70,${-LOOP} -70,0`;
  edge.curves = [{ path }];
  edge.pill = { x: right - 35, y: top - 14, line };
}

function anchor({ box, columns }, side, column) {
  const folded = column?.toLowerCase();
  const row = columns?.findIndex((each) => each.toLowerCase() === folded) ?? -1;
  const down = row < 0 ? HEAD / 2 : HEAD + ROW * (Math.min(row, ROWS_SHOWN) + 0.5);
  return { x: box.x + (side * box.width) / 2, y: box.y - box.height / 2 + down };
}

function through([first, ...rest]) {
  const steps = rest.map((to, at) => {
    const from = rest[at - 1] ?? first;
    const middle = (from.x + to.x) / 2;
    return `C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`;
  });
  return `M${first.x},${first.y} ${steps.join(" ")}`;
}
