// Each part of a live view is asked for at its own pace, so a slow or failing one holds up no other.

import { ApiError, get, urlOf } from "../api.js";

const FIRST_WAIT_MS = 2500;
const LATER_WAIT_MS = 300;
const FORGET_MS = 120_000;

const parts = new Map();

/** `{value, error, ageSeconds}` of the last answer, which is asked for again after `seconds`. */
export async function latest(path, parameters = {}, seconds = 2) {
  for (const [key, part] of parts) {
    if (!part.asking && Date.now() - part.at > FORGET_MS) parts.delete(key);
  }
  const key = urlOf(path, parameters);
  const part = parts.get(key) ?? { at: 0 };
  parts.set(key, part);
  if (!part.asking && Date.now() - part.at > seconds * 1000)
    part.asking = ask(part, path, parameters);
  if (part.asking) {
    const patience = new Promise((done) =>
      setTimeout(done, part.at ? LATER_WAIT_MS : FIRST_WAIT_MS),
    );
    await Promise.race([part.asking, patience]);
  }
  if (part.error && !concernsOnePart(part.error)) {
    parts.clear();
    throw part.error;
  }
  const ageSeconds = part.at && (Date.now() - part.at) / 1000;
  return { value: part.value, error: part.error, ageSeconds, isStale: ageSeconds > seconds + 8 };
}

/** It outlives the drawing that began it, or an answer slower than a refresh would never show. */
async function ask(part, path, parameters) {
  const answer = await get(path, parameters).then(
    (value) => ({ value, error: null }),
    (error) => ({ value: null, error }),
  );
  Object.assign(part, answer, { at: Date.now(), asking: null });
}

function concernsOnePart(error) {
  return error instanceof ApiError && ![0, 401, 403].includes(error.status);
}
