// The Unused view: the tables that are written, and that nothing is known to read.

import { serverCommand } from "./commands.js";
import { drawAnswer, drawList, listed } from "./coverage.js";
import { ago, h, notice } from "./dom.js";
import { datasetLabel } from "./labels.js";
import { askPages, heading, moreLink, questionForm } from "./listing.js";
import { table } from "./operations/parts.js";
import { link } from "./route.js";

export async function render(params) {
  const since = params.get("since");
  const answer = await askPages("unused", { since }, "datasets", params);
  const headings = ["Dataset", "Last written", "Last read"];
  const draw = (all) => table("unused datasets", headings, all.map(row));
  const body = ({ datasets, reasons, watching_since }) => [
    reasons.map((reason) => notice("warn", `Not certain: ${reason}.`)),
    drawList(
      listed(datasets, answer),
      "unused datasets",
      draw,
      "No dataset is known to be unused.",
    ),
    moreLink(answer, params),
    watching_since && h("p.muted", {}, `By the runs seen since ${watching_since}.`),
    serverCommand("unused", { since }),
  ];
  return h(
    "div.sheet.listing",
    {},
    heading("Unused", "Tables that are written, and that no job or query is known to read."),
    questionForm("unused", params, { since: ["Not read since", "30d, or a date"] }, "List"),
    h("div.box", {}, drawAnswer("The unused datasets", answer, body)),
  );
}

function row(dataset) {
  const href = link("lineage", { ns: dataset.namespace, name: dataset.name, list: "impact" });
  return [
    h("a.row", { href }, datasetLabel(dataset)),
    ago(dataset.last_written),
    dataset.last_read ? ago(dataset.last_read) : h("span.muted", {}, "no read is known"),
  ];
}
