// What the Jobs, Audit and Unused views are made of: a question in the link, and its pages.

import { answerOrFailure } from "./coverage.js";
import { h } from "./dom.js";
import { ask } from "./lineage/answers.js";
import { link, linkWith } from "./route.js";

export function heading(title, purpose) {
  return h("div", {}, h("h1", {}, title), h("div.muted", {}, purpose));
}

/** `fields` gives the label and an example of each parameter of the view. */
export function questionForm(view, params, fields, verb) {
  const onsubmit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].map(([name, text]) => [name, text.trim()]);
    location.assign(link(view, Object.fromEntries(given)));
  };
  const field = ([name, [label, placeholder]]) => {
    const attributes = { name, placeholder, value: params.get(name), spellcheck: "false" };
    return h("label", {}, label, h("input", { ...attributes, "data-key": `field ${name}` }));
  };
  const submit = h("button.primary", { type: "submit", "data-key": "ask" }, verb);
  return h("form.question", { onsubmit }, Object.entries(fields).map(field), submit);
}

/** As many pages as the link asks for, as one answer with all their `rows`, or `{failure}`. */
export async function askPages(path, parameters, rows, params) {
  let whole = await answerOrFailure(ask(path, parameters));
  for (let count = 1; whole.next && count < pagesOf(params); count += 1) {
    const page = await answerOrFailure(ask(path, { ...parameters, cursor: whole.next }));
    if (page.failure) return page;
    const unavailable = { ...whole.unavailable, ...page.unavailable };
    const reasons = [...new Set([whole, page].flatMap((each) => each.reasons ?? []))];
    // The server calls no page of several complete, and together they are.
    const complete = !page.next;
    whole = { ...page, [rows]: [...whole[rows], ...page[rows]], unavailable, reasons, complete };
  }
  return whole;
}

export function moreLink({ next }, params) {
  const href = linkWith({ pages: pagesOf(params) + 1 });
  return next && h("a.button", { href, "data-key": "more" }, "Show more");
}

export function pagesOf(params) {
  return Number.parseInt(params.get("pages"), 10) || 1;
}
