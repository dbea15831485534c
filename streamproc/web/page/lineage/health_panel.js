// What `streamproc health` says of a dataset.

import { causeList } from "../causes.js";
import { drawAnswer, listed, statusTag } from "../coverage.js";
import { h, utc } from "../dom.js";

export function healthBox(answer) {
  return h(
    "section.soundness",
    { "aria-label": "Health" },
    h("p", {}, statusTag(answer.status), " ", answer.reason),
    drawAnswer("Health", answer, details),
  );
}

function details({ dataset, causes, total_causes, unavailable, rhythm, next_due }) {
  const list = listed(causes, { total: total_causes, unavailable });
  return [
    rhythm && h("p.muted", {}, `Rhythm: ${rhythm}.`, next_due && ` Due ${utc(next_due)}.`),
    causeList(dataset.name, list),
  ];
}
