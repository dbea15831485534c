// The Incidents view: each root cause, and the datasets that it affects.

import { causeList, datasetLink } from "./causes.js";
import { drawAnswer, drawList, listed } from "./coverage.js";
import { counted, h, utc } from "./dom.js";
import { ask } from "./lineage/answers.js";
import { keyOf } from "./lineage/place.js";
import { moreLink, pagesOf } from "./listing.js";
import { link } from "./route.js";

export const live = true;

const AFFECTED_SHOWN = 12;
const PER_PAGE = 100;
const MOST_INCIDENTS = 1000;

export async function render(params) {
  const limit = Math.min(PER_PAGE * pagesOf(params), MOST_INCIDENTS);
  const answer = await ask("incidents", { limit });
  const box = (incident) => incidentBox(incident, "graph" in answer.unavailable);
  const incidents = listed(answer.incidents, answer);
  const none = "No failed or late dataset is known.";
  return h(
    "div.sheet.incidents",
    {},
    h(
      "div",
      {},
      h("h1", {}, "Incidents"),
      h("div.muted", {}, `By root cause, the widest first, as of ${utc(answer.now)}.`),
    ),
    drawAnswer("Incidents", answer, () =>
      drawList(incidents, "incidents", (all) => all.map(box), none),
    ),
    moreLink({ next: answer.total > limit && limit < MOST_INCIDENTS }, params),
  );
}

/** It is `doubtful` if the walk downstream was not whole. */
function incidentBox({ id, dataset, causes, reach, affected, truncated }, doubtful) {
  const own = keyOf(dataset);
  const nearest = affected.slice(0, AFFECTED_SHOWN);
  const opened = nearest.map(keyOf).filter((key) => key !== own);
  const { namespace: ns, name } = dataset;
  const href = link("lineage", { ns, name, down: opened, whole: 1 });
  const names = (all) => h("p.names-in-line", {}, all.map(datasetLink));
  // `truncated` is also set when only `affected` is cut.
  const mayLackCauses = truncated && affected.length >= reach;
  return h(
    "section.box.incident",
    { "aria-label": dataset.name },
    h("div", {}, causeList(id, listed(causes, { truncated: mayLackCauses }))),
    h(
      "div",
      {},
      h("h2", {}, `Affects ${doubtful ? "at least " : ""}${counted(reach, "dataset")}`),
      drawList(listed(nearest, { total: reach, doubtful }), "datasets", names),
      h("a.button", { href, "data-key": id }, "Show in the graph"),
    ),
  );
}
