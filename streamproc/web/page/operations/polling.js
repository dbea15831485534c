// Each part of a live view is asked for at its own pace, so a slow or failing one holds up no other.

import { ApiError, get, urlOf } from "../api.js";

const FIRST_WAIT_MS = 2500;
const LATER_WAIT_MS = 300;
const FORGET_MS = 120_000;

/** Longer than a worker waits for a frozen peer's report. */
export const SILENT_MS = 8000;

const parts = new Map();
let heardAt = 0;

/**
 * `{value, error, at}` of the last answer, which is asked for again after `seconds`. So it is once
 * `version` has changed, and until the new answer comes the last one `isOutdated`.
 */
export async function latest(path, parameters = {}, seconds = 2, version = null) {
  for (const [key, part] of parts) {
    if (!part.asking && Date.now() - part.at > FORGET_MS) parts.delete(key);
  }
  const key = urlOf(path, parameters);
  const part = parts.get(key) ?? { at: 0, tookMs: 0 };
  parts.set(key, part);
  // A version that keeps changing must not keep the server busy with a costly answer.
  const restMs = Math.min(seconds * 1000, part.version === version ? Infinity : 4 * part.tookMs);
  if (!part.asking && Date.now() - part.at > restMs)
    part.asking = ask(part, path, parameters, version);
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
  const { value, error, at, asking, askedAt } = part;
  if (at && asking && Date.now() - Math.max(askedAt, heardAt) > SILENT_MS) throw silence();
  const ageSeconds = at && (Date.now() - at) / 1000;
  const isStale = ageSeconds > seconds + SILENT_MS / 1000;
  return { value, error, at, ageSeconds, isStale, isOutdated: part.version !== version };
}

/** A server that is frozen leaves its requests open, so none of them fails. */
export function silence() {
  const error = `streamproc at ${location.host} has not answered for over ${SILENT_MS / 1000} s`;
  return new ApiError(0, { error });
}

/** It outlives the drawing that began it, or an answer slower than a refresh would never show. */
async function ask(part, path, parameters, version) {
  part.askedAt = Date.now();
  const answer = await get(path, parameters).then(
    (value) => ({ value, error: null }),
    (error) => ({ value: null, error }),
  );
  heardAt = Date.now();
  Object.assign(part, answer, { at: heardAt, tookMs: heardAt - part.askedAt, version });
  part.asking = null;
}

function concernsOnePart(error) {
  return error instanceof ApiError && ![0, 401, 403].includes(error.status);
}
