// What the sections of the Watermarks and Fleet views are made of.

import { missingParts, outsideScope } from "../coverage.js";
import { duration, h, notice, number } from "../dom.js";
import { linkWith } from "../route.js";

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** A box for an answer of `latest`. `draw` is called only with a value. */
export function section(title, part, draw) {
  return h("section.box.part", { "aria-label": title }, h("h2", {}, title), contents(part, draw));
}

export function contents({ value, error, ageSeconds, isStale }, draw) {
  if (error) return notice("bad", `Could not be read: ${error.message}. Trying again.`);
  if (!value) return hint("Waiting for an answer…");
  const stale =
    isStale && notice("warn", `This is ${duration(ageSeconds)} old. Waiting for a newer answer.`);
  return [stale, missingParts(value.unavailable), outsideScope(value.scope), draw(value)];
}

/** Links to a list's following page and to its first. The link's `parameter` holds the cursor. */
export function pager(parameter, params, next, [onward, back]) {
  const to = (cursor, text) =>
    h("a.button", { href: linkWith({ [parameter]: cursor }), "data-key": text }, text);
  const links = [params.has(parameter) && to(null, back), next && to(next, onward)];
  return links.some(Boolean) && h("p.pager", {}, links);
}

/** The source and partition of each ingest lane that a response names as unavailable. */
export function missingLanes(unavailable = {}) {
  const names = Object.keys(unavailable).map((name) => name.match(/^ingest\/(.*)\/(\d+)$/s));
  return names.filter(Boolean).map(([, source, partition]) => ({ source, partition }));
}

export function hint(...text) {
  return h("p.muted", {}, text);
}

export function tag(tone, ...text) {
  return h("span.tag", { class: tone }, text);
}

export function tile(label, value, tone = null) {
  return h("div.tile", { class: tone }, h("span.muted", {}, label), h("strong", {}, value));
}

/** A heading that starts with "#" is of a column of numbers. `key` keeps its scrolling. */
export function table(key, headings, rows) {
  const kind = (at) => ({ class: headings[at].startsWith("#") && "count" });
  const head = headings.map((text, at) =>
    h("th", { scope: "col", ...kind(at) }, text.replace("#", "")),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, at) => h("td", kind(at), cell)),
    ),
  );
  const attributes = { "data-key": key, tabindex: 0, role: "group", "aria-label": key };
  return h(
    "div.scrolling",
    attributes,
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

/** Zeros recede, so that the rest stands out. */
export function count(value) {
  return value ? number(value) : h("span.muted", {}, "0");
}

export function short(value) {
  return SHORT.format(value);
}

export function sum(items, of) {
  return items.reduce((total, item) => total + of(item), 0);
}
