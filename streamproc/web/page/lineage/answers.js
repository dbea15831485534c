// Answers are kept for a moment, so that a click redraws the graph without asking it all again.

import { get, urlOf } from "../api.js";
import { asked, keyOf } from "./place.js";

const FRESH_MS = 15000;
const PER_PAGE = 1000;
const MOST_PAGES = 20;
const kept = new Map();

export function ask(path, parameters) {
  for (const [key, { at }] of kept) if (Date.now() - at > FRESH_MS) kept.delete(key);
  const key = urlOf(path, parameters);
  if (!kept.has(key)) {
    const answer = get(path, parameters);
    answer.catch(() => kept.delete(key));
    kept.set(key, { answer, at: Date.now() });
  }
  return kept.get(key).answer;
}

/** A trace with its pages joined. It is `truncated` if the server cut it, or pages remain. */
export async function wholeTrace(direction, question) {
  const pages = [];
  do {
    pages.push(await ask(direction, { ...question, limit: PER_PAGE, cursor: pages.at(-1)?.next }));
  } while (pages.at(-1).next && pages.length < MOST_PAGES);
  const joined = (name) => [name, pages.flatMap((page) => page[name])];
  const lists = Object.fromEntries(["nodes", "edges", "column_lineage_ends"].map(joined));
  const { truncated, next } = pages.at(-1);
  return { ...pages[0], ...lists, truncated: truncated || Boolean(next) };
}

/** Null for a dataset that has left the graph since its link was made. */
export async function about(key, at = null) {
  try {
    return await ask("dataset", { ...asked(key), at });
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/**
 * A dataset at the place's time. With an earlier time to compare with, it also has the neighbours
 * that it has lost since, and each that came or went has its `change`.
 */
export async function aboutIn({ since, at }, key) {
  const [after, before] = await Promise.all([about(key, at), since && about(key, since)]);
  if (!before) return after;
  const dataset = after ?? { ...before, upstream: [], downstream: [], cut: [], lost_until: null };
  const compared = (way) => {
    const [had, has] = [before, dataset].map((each) => new Set(each[way].map(keyOf)));
    // An edge that an answer leaves out may still have been there.
    const isWhole = ({ cut, lost_until }) => !(cut.includes(way) || lost_until);
    const isNew = (each) => !had.has(keyOf(each)) && isWhole(before);
    const isGone = (each) => !has.has(keyOf(each)) && isWhole(dataset);
    return [
      ...before[way].filter(isGone).map((each) => ({ ...each, change: "remove" })),
      ...dataset[way].map((each) => (isNew(each) ? { ...each, change: "add" } : each)),
    ];
  };
  const [upstream, downstream] = [compared("upstream"), compared("downstream")];
  const counts = { upstream_count: upstream.length, downstream_count: downstream.length };
  return { ...dataset, upstream, downstream, ...counts, before };
}
