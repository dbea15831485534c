// Chooses the time at which the graph is drawn, and an earlier one to compare it with.

import { answerOrFailure, countOf, drawAnswer, drawList, listed } from "../coverage.js";
import { h, utc } from "../dom.js";
import { changeTag, lineageLink } from "../labels.js";
import { linkWith } from "../route.js";
import { ask } from "./answers.js";

export async function timeControl(place) {
  const onsubmit = (event) => {
    event.preventDefault();
    const { since, at } = event.target.elements;
    const [from, to] = [since, at].map(({ value }) => value && `${value}Z`);
    if (from && to && from > to) {
      since.setCustomValidity("This must be before the time of the graph.");
      since.reportValidity();
    } else location.assign(linkWith({ since: from, at: to }));
  };
  const oninput = ({ currentTarget }) => currentTarget.elements.since.setCustomValidity("");
  return h(
    "form.times",
    { "aria-label": "Time", onsubmit, oninput },
    timeField("Changes since", "since", place.since),
    timeField("Graph at", "at", place.at),
    h("span.muted", {}, "UTC"),
    h("button", { type: "submit", "data-key": "apply times" }, "Apply"),
    (place.since || place.at) && h("a", { href: linkWith({ since: null, at: null }) }, "Now"),
    place.since && (await allChanges(place)),
  );
}

function timeField(label, name, time) {
  const value = time && new Date(time).toISOString().slice(0, 16);
  const attributes = { type: "datetime-local", name, value, max: "9999-12-31T23:59" };
  return h("label", {}, label, h("input", { ...attributes, "data-key": name }));
}

/** Of the whole graph, as most of it is not drawn. */
async function allChanges({ since, at }) {
  const answer = await answerOrFailure(ask("diff", { from: since, to: at }));
  const changes = listed(answer.changes, { ...answer, truncated: answer.lost_until });
  const row = ({ op, source, target, time }) =>
    h(
      "a.row",
      { href: lineageLink(target, null, { since, at }) },
      changeTag(op),
      h("span.names", {}, `${source.name} → ${target.name}`),
      h("span.muted", {}, time && utc(time)),
    );
  const span = `From ${utc(since)} to ${at ? utc(at) : "now"}, in the whole graph.`;
  return h(
    "details",
    {},
    h("summary", { "data-key": "changes" }, `Changed edges: ${countOf(changes)}`),
    h(
      "div.box",
      {},
      h("p.muted", {}, span),
      drawAnswer("The changes", answer, () => drawList(changes, "changes", (all) => all.map(row))),
    ),
  );
}
