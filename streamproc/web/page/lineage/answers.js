// Answers are kept for a moment, so that a click redraws the graph without asking it all again.

import { get, urlOf } from "../api.js";
import { asked, keyOf } from "./place.js";

const FRESH_MS = 15000;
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
  const dataset = after ?? { ...before, upstream: [], downstream: [], lost_until: null };
  const truncated = dataset.truncated || before.truncated;
  const compared = (way) => {
    const [had, has] = [before, dataset].map((each) => new Set(each[way].map(keyOf)));
    // An edge that an answer leaves out may still have been there.
    const isNew = (each) => !(had.has(keyOf(each)) || before.truncated || before.lost_until);
    const isGone = (each) => !(has.has(keyOf(each)) || dataset.truncated || dataset.lost_until);
    return [
      ...before[way].filter(isGone).map((each) => ({ ...each, change: "remove" })),
      ...dataset[way].map((each) => (isNew(each) ? { ...each, change: "add" } : each)),
    ];
  };
  const [upstream, downstream] = [compared("upstream"), compared("downstream")];
  const counts = { upstream_count: upstream.length, downstream_count: downstream.length };
  return { ...dataset, upstream, downstream, ...counts, truncated, lost_until: before.lost_until };
}
