// Answers are kept for a moment, so that a click redraws the graph without asking it all again.

import { get } from "../api.js";
import { asked } from "./place.js";

const FRESH_MS = 15000;
const kept = new Map();

export function ask(path, parameters) {
  for (const [key, { at }] of kept) if (Date.now() - at > FRESH_MS) kept.delete(key);
  const key = JSON.stringify([path, parameters]);
  if (!kept.has(key)) {
    const answer = get(path, parameters);
    answer.catch(() => kept.delete(key));
    kept.set(key, { answer, at: Date.now() });
  }
  return kept.get(key).answer;
}

/** Null for a dataset that has left the graph since its link was made. */
export async function about(key) {
  try {
    return await ask("dataset", asked(key));
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}
