// The Lineage view before a dataset is chosen, and when the chosen one cannot be found.

import { get } from "../api.js";
import { drawAnswer, drawList, listed } from "../coverage.js";
import { command, empty, h, shellQuoted } from "../dom.js";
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
      command(exampleRequest()),
      h("p", {}, "If intake needs a token, set STREAMPROC_TOKEN to it first."),
      h(
        "p",
        {},
        "If events are arriving, the Fleet view says what became of them. To look around first:",
      ),
      command("streamproc demo --serve --port 6067"),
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

function exampleRequest() {
  const event = {
    eventType: "COMPLETE",
    eventTime: new Date().toISOString(),
    producer: "curl",
    run: { runId: "0190a0a0-0000-7000-8000-000000000001" },
    job: { namespace: "example", name: "sum_orders" },
    inputs: [{ namespace: "example", name: "orders" }],
    outputs: [{ namespace: "example", name: "revenue" }],
  };
  const intake = shellQuoted(new URL("api/v1/lineage", location).href);
  const token = `-H "Authorization: Bearer \${STREAMPROC_TOKEN:-}"`;
  return `curl ${token} --data-binary ${shellQuoted(JSON.stringify(event))} ${intake}`;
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
