// Which datasets and edges are drawn. However large the graph, few are: the rest of a dataset's
// neighbours fold into one card.

import { listed } from "../coverage.js";
import { aboutIn, wholeTrace } from "./answers.js";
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
  /** The responses that it was drawn from. */
  answers = [];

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

  /** Adds as many of a list of neighbours as stay readable, and gives their cards. */
  unfold(key, direction, { items: neighbours, state }, detailsOf) {
    const isWanted = (each) => this.cards.has(keyOf(each)) || this.place.pinned.has(keyOf(each));
    const others = neighbours.filter((each) => !isWanted(each));
    others.sort((one, other) => Boolean(one.dropped) - Boolean(other.dropped));
    others.sort((one, other) => Boolean(other.change) - Boolean(one.change));
    const fitting = others.length <= NEIGHBOURS_SHOWN + 1 ? others.length : NEIGHBOURS_SHOWN;
    const room = Math.max(0, Math.min(fitting, this.room - this.cards.size));
    const foldKey = `${direction} ${key}`;
    this.cards.delete(foldKey);
    this.edges.delete(direction === "upstream" ? foldKey + key : key + foldKey);
    if (others.length > room || state === "cut") {
      this.cards.set(foldKey, {
        key: foldKey,
        of: key,
        direction,
        folds: others.slice(room).map(keyOf),
        isExact: state === "whole",
        lacksRoom: room < fitting,
      });
      this.connect(key, foldKey, direction, { jobs: [], folded: true });
    }
    return [...neighbours.filter(isWanted), ...others.slice(0, room)].map((each) => {
      this.connect(key, keyOf(each), direction, detailsOf(each));
      return this.add(each, direction);
    });
  }
}

/** One side of a dataset, as a list of `coverage.js`. */
export function neighboursOf(dataset, direction) {
  const truncated = dataset.cut.includes(direction);
  return listed(dataset[direction], { truncated, doubtful: dataset.lost_until });
}

export async function tableScene(place, root) {
  const scene = new Scene(place, MOST_CARDS);
  const seen = new Set([place.root]);
  let level = [scene.add(root)];
  const answered = new Map([[place.root, root]]);
  while (level.length) {
    const opened = level.filter(({ key }) => DIRECTIONS.some((way) => isOpen(place, key, way)));
    const answers = await Promise.all(opened.map(({ key }) => aboutIn(place, key)));
    level = [];
    for (const [at, { key }] of opened.entries()) {
      if (answers[at]) answered.set(key, answers[at]);
      for (const way of DIRECTIONS.filter((each) => answers[at] && isOpen(place, key, each))) {
        const details = ({ jobs, job_count, engines, inferred_edge, change }) => ({
          jobs,
          jobCount: job_count,
          engines,
          inferred: inferred_edge,
          change,
        });
        for (const card of scene.unfold(key, way, neighboursOf(answers[at], way), details)) {
          if (!seen.has(card.key)) level.push(card);
          seen.add(card.key);
        }
      }
    }
  }
  scene.answers = [...answered.values()];
  const earlier = scene.answers.flatMap((answer) => answer.before ?? []);
  scene.answers.push(...earlier.map(({ lost_until }) => ({ lost_until })));
  if (earlier.some((answer) => answer.truncated)) {
    scene.warnings.push(
      "The earlier graph is cut at limits.traversal_nodes, so changes are missing.",
    );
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
      const isExact = !dataset.cut.includes(way);
      if ((count || drawn.some((edge) => edge.change)) && isOpen(scene.place, key, way))
        sides[way] = { open: true };
      else if (hidden > 0 || !isExact) sides[way] = { hidden, isExact };
    }
  }
}

export async function columnScene(place) {
  const question = { ...asked(place.traced), column: place.column, at: place.at };
  const traces = await Promise.all(DIRECTIONS.map((way) => wholeTrace(way, question)));
  const scene = new Scene(place, 0);
  scene.add(traces[0].root);
  scene.answers = traces;
  for (const trace of traces) addTrace(scene, trace);
  for (const { direction } of traces.filter((trace) => trace.truncated)) {
    scene.warnings.push(
      `The ${direction} trace is too large to load whole, so datasets and columns are missing.`,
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
  const ends = new Set(trace.column_lineage_ends.map(({ table }) => keyOf(table)));
  const doubtful = trace.truncated || trace.lost_until;
  const reached = new Set();

  const unfold = (key) => {
    const edges = new Map((edgesFrom.get(key) ?? []).map((edge) => [keyOf(edge[far]), edge]));
    const items = [...edges].map(([end, edge]) => ({
      ...edge[far],
      ...nodes.get(end)?.[0],
      engines: enginesOf(edge.jobs),
      inferred: edge.inferred && direction === "downstream",
      inferred_edge: edge.inferred,
    }));
    const neighbours = listed(items, { doubtful });
    const card = scene.cards.get(key);
    const columns = (nodes.get(key) ?? []).map((node) => node.column ?? EVERY_ROW);
    card.columns = [...new Set([...card.columns, ...columns])];
    card.isExact = card.isExact !== false && !doubtful;
    card.lineageEnds =
      !card.columns.length && (ends.has(key) && !trace.truncated ? "ends" : "unknown");
    card.traced = { ...card.traced, [direction]: neighbours };
    return scene.unfold(key, direction, neighbours, (each) => {
      const { jobs, inferred, columns: links, masking_unknown } = edges.get(keyOf(each));
      return { jobs, engines: each.engines, inferred, links, maskingUnknown: masking_unknown };
    });
  };
  const drawFrom = (start, room) => {
    scene.room = scene.cards.size + room;
    const waiting = new Set([start]);
    for (const key of waiting) {
      reached.add(key);
      for (const card of unfold(key)) if (!reached.has(card.key)) waiting.add(card.key);
    }
  };
  drawFrom(keyOf(trace.root), MOST_TRACED_CARDS / 2);
  for (const key of scene.place.continued) {
    if (scene.cards.get(`${direction} ${key}`)?.lacksRoom) drawFrom(key, MOST_TRACED_CARDS);
  }
  const endsOf = (key) => (edgesFrom.get(key) ?? []).map((edge) => keyOf(edge[far]));
  countBeyondFolds(scene, direction, endsOf);
}

/** A card that folds neighbours also stands for all that the trace reaches through them. */
function countBeyondFolds(scene, direction, endsOf) {
  for (const card of scene.cards.values()) {
    if (!card.folds || card.direction !== direction) continue;
    const hidden = new Set(card.folds);
    for (const key of hidden) {
      for (const end of endsOf(key)) if (!scene.cards.has(end)) hidden.add(end);
    }
    card.beyond = hidden.size - card.folds.length;
  }
}

function enginesOf(jobs) {
  return [...new Set(jobs.map((job) => job.engine))].sort();
}
