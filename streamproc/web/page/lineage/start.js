// The Lineage view before a dataset is chosen, and when the chosen one cannot be found.

import { get } from "../api.js";
import { demoCommand, exampleEventCommand } from "../commands.js";
import { drawAnswer, drawList, listed } from "../coverage.js";
import { empty, h } from "../dom.js";
import { datasetLabel, lineageLink } from "../labels.js";

export async function startView(signal) {
  const answer = await get("datasets", { limit: 60 }, signal);
  const { datasets, next, scope } = answer;
  if (!(datasets.length || next || scope?.datasets_left_out)) {
    return empty(
      "There is no lineage yet",
      h(
        "p",
        {},
        "Point a producer at this server or at its topics, or send one event, then reload:",
      ),
      exampleEventCommand(),
      h(
        "p",
        {},
        "If events are arriving, the Fleet view says what became of them. To look around first:",
      ),
      demoCommand(),
    );
  }
  const list = listed(datasets, answer);
  return h(
    "div.sheet",
    {},
    h("div", {}, h("h1", {}, "Choose a dataset"), h("div.muted", {}, "Or press / to search.")),
    drawAnswer("The datasets", answer, () => drawList(list, "datasets", choices)),
  );
}

export function missView({ message, body }) {
  const offered = body.choices ?? body.near ?? [];
  const advice = offered.length ? "Did you mean one of these?" : "Press / to search.";
  const title = body.choices ? "Which dataset?" : "No such dataset";
  return empty(title, h("p", {}, `${message}. ${advice}`), offered.length > 0 && choices(offered));
}

function choices(datasets) {
  const row = (each) => h("a.row", { href: lineageLink(each) }, datasetLabel(each));
  return h("div.box.choices", {}, datasets.map(row));
}
