// Which datasets and edges are drawn. However large the graph, few are: the rest of a dataset's
// neighbours fold into one card.

import { aboutIn, ask } from "./answers.js";
import { asked, isOpen, keyOf } from "./place.js";

export const DIRECTIONS = ["upstream", "downstream"];
export const ROWS_SHOWN = 6;
export const EVERY_ROW = "";

const NEIGHBOURS_SHOWN = 8;
const MOST_CARDS = 120;
const MOST_TRACED_CARDS = 40;

class Scene {
  cards = new Map();
  edges = new Map();
  warnings = [];

  constructor(place, room) {
    this.place = place;
    this.room = room;
  }

  add(dataset, direction) {
    const key = keyOf(dataset);
    if (!this.cards.has(key)) {
      this.cards.set(key, { key, dataset, direction, columns: [], sides: {} });
    }
    return this.cards.get(key);
  }

  connect(near, far, direction, details) {
    const [source, target] = direction === "upstream" ? [far, near] : [near, far];
    this.edges.set(source + target, { source, target, ...details });
  }

  /** Adds as many neighbours as stay readable, and gives their cards. */
  unfold(key, direction, neighbours, detailsOf) {
    const isWanted = (each) => this.cards.has(keyOf(each)) || this.place.pinned.has(keyOf(each));
    const others = neighbours.filter((each) => !isWanted(each));
    others.sort((one, other) => Boolean(one.dropped) - Boolean(other.dropped));
    others.sort((one, other) => Boolean(other.change) - Boolean(one.change));
    const fitting = others.length <= NEIGHBOURS_SHOWN + 1 ? others.length : NEIGHBOURS_SHOWN;
    const room = Math.max(0, Math.min(fitting, this.room - this.cards.size));
    if (others.length > room) {
      const folded = {
        key: `${direction} ${key}`,
        of: key,
        direction,
        folds: others.length - room,
      };
      this.cards.set(folded.key, folded);
      this.connect(key, folded.key, direction, { jobs: [], folded: true });
    }
    return [...neighbours.filter(isWanted), ...others.slice(0, room)].map((each) => {
      this.connect(key, keyOf(each), direction, detailsOf(each));
      return this.add(each, direction);
    });
  }
}

export async function tableScene(place, root) {
  const scene = new Scene(place, MOST_CARDS);
  const seen = new Set([place.root]);
  let level = [scene.add(root)];
  while (level.length) {
    const opened = level.filter(({ key }) => DIRECTIONS.some((way) => isOpen(place, key, way)));
    const answers = await Promise.all(opened.map(({ key }) => aboutIn(place, key)));
    level = [];
    for (const [at, { key }] of opened.entries()) {
      for (const way of DIRECTIONS.filter((each) => answers[at] && isOpen(place, key, each))) {
        const details = ({ jobs, inferred_edge, change }) => ({
          jobs,
          inferred: inferred_edge,
          change,
        });
        for (const card of scene.unfold(key, way, answers[at][way], details)) {
          if (!seen.has(card.key)) level.push(card);
          seen.add(card.key);
        }
      }
    }
  }
  markSides(scene);
  return scene;
}

/** A side gets a button where it is open, or has neighbours that are not drawn. */
function markSides(scene) {
  const edges = [...scene.edges.values()];
  for (const { key, dataset, sides } of scene.cards.values()) {
    for (const way of dataset ? DIRECTIONS : []) {
      const drawn = edges.filter((edge) => edge[way === "upstream" ? "target" : "source"] === key);
      const count = dataset[`${way}_count`];
      // The counts of a neighbour that was lost are from the earlier time.
      const uncounted = dataset.change === "remove" ? "add" : "remove";
      const hidden = count - drawn.filter((edge) => edge.change !== uncounted).length;
      if ((count || drawn.some((edge) => edge.change)) && isOpen(scene.place, key, way))
        sides[way] = { open: true };
      else if (hidden > 0) sides[way] = { hidden };
    }
  }
}

export async function columnScene(place) {
  const question = { ...asked(place.traced), column: place.column, at: place.at, limit: 1000 };
  const traces = await Promise.all(DIRECTIONS.map((way) => ask(way, question)));
  const scene = new Scene(place, 0);
  scene.add(traces[0].root);
  for (const trace of traces) {
    scene.room = scene.cards.size + MOST_TRACED_CARDS / 2;
    addTrace(scene, trace);
  }
  if (traces.some((trace) => trace.next || trace.truncated)) {
    scene.warnings.push(
      "This trace is too large to show whole. The downstream command gives more.",
    );
  }
  if (place.since) scene.warnings.push("Changes are marked between tables, and not in a trace.");
  return scene;
}

function addTrace(scene, trace) {
  const { direction } = trace;
  const [near, far] = direction === "upstream" ? ["target", "source"] : ["source", "target"];
  const nodes = Map.groupBy([trace.root, ...trace.nodes], keyOf);
  const edgesFrom = Map.groupBy(trace.edges, (edge) => keyOf(edge[near]));
  const reached = new Set([keyOf(trace.root)]);
  for (const key of reached) {
    const edges = new Map((edgesFrom.get(key) ?? []).map((edge) => [keyOf(edge[far]), edge]));
    const neighbours = [...edges].map(([end, edge]) => {
      return {
        ...edge[far],
        ...nodes.get(end)?.[0],
        inferred: edge.inferred && direction === "downstream",
        inferred_edge: edge.inferred,
      };
    });
    const details = (each) => {
      const { jobs, inferred, columns, masking_unknown } = edges.get(keyOf(each));
      return { jobs, inferred, links: columns, maskingUnknown: masking_unknown };
    };
    for (const card of scene.unfold(key, direction, neighbours, details)) reached.add(card.key);
    const card = scene.cards.get(key);
    const columns = (nodes.get(key) ?? []).map((node) => node.column ?? EVERY_ROW);
    card.columns = [...new Set([...card.columns, ...columns])];
    card.lineageEnds = !card.columns.length;
    card.traced = { ...card.traced, [direction]: neighbours };
  }
}
