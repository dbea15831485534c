// What `streamproc health` says of a dataset.

import { causeBox } from "../causes.js";
import { drawAnswer, drawList, listed, statusTag } from "../coverage.js";
import { counted, h, utc } from "../dom.js";

export function healthBox(answer) {
  return h(
    "section.soundness",
    { "aria-label": "Health" },
    h("p", {}, statusTag(answer.status), " ", answer.reason),
    drawAnswer("Health", answer, details),
  );
}

function details({ causes, total_causes, unavailable, rhythm, next_due }) {
  const list = listed(causes, { total: total_causes, unavailable });
  const draw = ([first, ...rest]) => [
    causeBox(first),
    rest.length > 0 &&
      h("details", {}, h("summary", {}, counted(rest.length, "more cause")), rest.map(causeBox)),
  ];
  return [
    rhythm && h("p.muted", {}, `Rhythm: ${rhythm}.`, next_due && ` Due ${utc(next_due)}.`),
    drawList(list, "causes", draw, null),
  ];
}
