// The Lineage view before a dataset is chosen, and when the chosen one cannot be found.

import { get } from "../api.js";
import { command, empty, h } from "../dom.js";
import { datasetLabel, lineageLink } from "../labels.js";

export async function startView(signal) {
  const { datasets, next } = await get("datasets", { limit: 60 }, signal);
  if (!datasets.length) {
    const intake = new URL("api/v1/lineage", location).href;
    return empty(
      "There is no lineage yet",
      h(
        "p",
        {},
        "Point a producer at this server or at its topics, or send one event, then reload:",
      ),
      command(`curl --data-binary @event.json ${intake}`),
      h(
        "p",
        {},
        "If events are arriving, the Fleet view says what became of them. To look around first:",
      ),
      command("streamproc demo --serve --port 6067"),
    );
  }
  const advice = next
    ? "These are the first by name. Press / to search them all."
    : "Or press / to search.";
  return h(
    "div.sheet",
    {},
    h("div", {}, h("h1", {}, "Choose a dataset"), h("div.muted", {}, advice)),
    choices(datasets),
  );
}

export function missView({ message, body }) {
  const offered = body.choices ?? body.near;
  const advice = offered.length ? "Did you mean one of these?" : "Press / to search.";
  const title = body.choices ? "Which dataset?" : "No such dataset";
  return empty(title, h("p", {}, `${message}. ${advice}`), offered.length > 0 && choices(offered));
}

function choices(datasets) {
  const row = (each) => h("a.row", { href: lineageLink(each) }, datasetLabel(each));
  return h("div.box.choices", {}, datasets.map(row));
}
