// The Lineage view's part of the URL. A dataset is known by its key, the JSON of both its names.

import { link, linkWith } from "../route.js";

export function keyOf({ namespace, name }) {
  return JSON.stringify([namespace, name]);
}

export function datasetOf(key) {
  const [namespace, name] = JSON.parse(key);
  return { namespace, name };
}

/** As the API takes it. */
export function asked(key) {
  const { namespace, name } = datasetOf(key);
  return { namespace, dataset: name };
}

export function readPlace(params, root, { since, at }) {
  const keys = (name) => params.getAll(name).filter(isKey);
  const [source, target] = keys("edge");
  return {
    root,
    toggled: { upstream: new Set(keys("up")), downstream: new Set(keys("down")) },
    pinned: new Set(keys("pin")),
    continued: new Set(keys("past")),
    selected: keys("on")[0] ?? root,
    edge: target ? { source, target } : null,
    column: params.get("column"),
    traced: keys("of")[0] ?? root,
    list: params.get("list"),
    since,
    at,
    whole: params.has("whole"),
  };
}

/** The link's `since` and `at`, and a warning for each that cannot be used. */
export function readTimes(params) {
  const warnings = [];
  const read = (name, outcome) => {
    const text = params.get(name);
    if (text && !timeOf(text)) warnings.push(`${outcome}: "${text}" is not a time.`);
    return timeOf(text);
  };
  const at = read("at", "The graph is drawn as it is now");
  const since = read("since", "Changes are not marked");
  // Compared backwards, every added edge would be marked as removed.
  const isBackwards = since && at && since > at;
  if (isBackwards) warnings.push("Changes are not marked: they start after the time of the graph.");
  return { since: isBackwards ? null : since, at, warnings };
}

/** A time without a zone is in UTC, as it is for the commands. One that was cut short is null. */
function timeOf(text) {
  if (!/^\d{4}-\d\d-\d\d/.test(text)) return null;
  return new Date(/T[\d:.]+$/.test(text) ? `${text}Z` : text).toJSON();
}

/** A link may have been cut short on its way. */
function isKey(text) {
  try {
    const dataset = datasetOf(text);
    return keyOf(dataset) === text && Object.values(dataset).every((v) => typeof v === "string");
  } catch {
    return false;
  }
}

/** A trace or an incident is of interest to its very ends, so all of it goes on screen. */
export function isShownWhole(place) {
  return Boolean(place.column) || place.whole;
}

/** The root begins open, and every other dataset closed. */
export function isOpen(place, key, direction) {
  return (key === place.root) !== place.toggled[direction].has(key);
}

const PARAMETERS = { upstream: "up", downstream: "down" };

export function toggleLink(place, key, direction) {
  return linkWith({ [PARAMETERS[direction]]: flipped(place.toggled[direction], key) });
}

/** A click on a dataset also opens it, on the side that faces away from the root. */
export function selectLink(place, key, { direction, list } = {}) {
  const opens = direction && !place.column && !isOpen(place, key, direction);
  const opened = opens ? { [PARAMETERS[direction]]: flipped(place.toggled[direction], key) } : {};
  return linkWith({ ...opened, on: key === place.root ? null : key, edge: null, list });
}

/**
 * Brings a neighbour of the selected dataset into the graph. Where this graph has no place for it,
 * as in a trace that does not reach it, the graph starts anew from the selected dataset.
 */
export function pinLink(place, key, direction, hasPlace) {
  if (!hasPlace) {
    const { namespace, name } = datasetOf(place.selected);
    const { since, at } = place;
    return link("lineage", { ns: namespace, name, pin: key, list: direction, since, at });
  }
  const pin = [...new Set(place.pinned).add(key)];
  if (place.column || isOpen(place, place.selected, direction)) return linkWith({ pin });
  const opened = flipped(place.toggled[direction], place.selected);
  return linkWith({ pin, [PARAMETERS[direction]]: opened });
}

/** Draws a trace on from a dataset at which it ran out of room. */
export function continueLink(place, key) {
  return linkWith({ past: [...place.continued, key] });
}

export function edgeLink(source, target) {
  return linkWith({ edge: [source, target] });
}

export function columnLink(place, key, column) {
  const dataset = key === place.root ? null : key;
  const cleared = { edge: null, list: null, past: null };
  return linkWith({ column, of: column ? dataset : null, on: dataset, ...cleared });
}

function flipped(keys, key) {
  return keys.has(key) ? [...keys].filter((each) => each !== key) : [...keys, key];
}
