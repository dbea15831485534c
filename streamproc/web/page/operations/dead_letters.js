// The rejected records, by cause.

import { replaySteps } from "../commands.js";
import { drawList, listed } from "../coverage.js";
import { ago, duration, h, number } from "../dom.js";
import { linkWith } from "../route.js";
import { hint, pager, section, sum, table } from "./parts.js";
import { latest } from "./polling.js";

const EVERY_SECONDS = 30; // a fleet reads its dead-letter topic for each request
const LISTED = 50;
const HEADINGS = ["Id", "Rejected", "Record", "Why"];

/** `lanes` is the answer that counts the rejected records. A new count has the letters read anew. */
export async function deadLettersSection(lanes, params) {
  const cause = params.get("cause");
  const rejected = sum(lanes.value?.lanes ?? [], (lane) => lane.outcomes["dead letter"]);
  const read = (parameters) => latest("dead-letters", parameters, EVERY_SECONDS, rejected);
  const [all, chosen] = await Promise.all([
    read({ limit: 1 }),
    cause && read({ cause, order: "newest", limit: LISTED, cursor: params.get("letters") }),
  ]);
  const none =
    lanes.value?.complete && !rejected
      ? "No record has been rejected."
      : "There is none now. A dead letter stays until it is replayed or purged, or expires.";
  const outdated = "The count of rejected records has changed since, so they are read again.";
  return [
    section("Dead letters", all, ({ causes, unavailable }) => [
      drawList(
        listed(Object.entries(causes), { unavailable }),
        "dead letters",
        (counts) => byCause(counts, cause),
        !all.isOutdated && none,
      ),
      hint(`Read ${duration(all.ageSeconds)} ago. `, all.isOutdated && outdated),
    ]),
    chosen &&
      section(`Dead letters: ${cause}`, chosen, (page) => {
        const total = (page.causes ?? all.value?.causes)?.[cause];
        return letterList({ ...page, total }, params, lanes.value);
      }),
  ];
}

function byCause(counts, chosen) {
  const sorted = counts.toSorted((one, other) => other[1] - one[1]);
  const rows = sorted.map(([cause, total]) => {
    const isChosen = cause === chosen;
    const href = linkWith({ cause: isChosen ? null : cause, letters: null });
    return [
      h("a", { href, "data-key": `cause ${cause}`, "aria-expanded": String(isChosen) }, cause),
      number(total),
      h("div.bar", { style: { width: `${(100 * total) / sorted[0][1]}%` } }),
    ];
  });
  return h("div.causes", {}, table("causes", ["Cause", "#Records", ""], rows));
}

function letterList(page, params, deployment) {
  const { letters } = page;
  const cause = params.get("cause");
  const rows = letters.map((letter) => [
    h("code.whole", {}, letter.id),
    ago(letter.time),
    h("code", {}, letter.record),
    [
      letter.message,
      !letter.replayable && h("div.muted", {}, `Not replayable: ${letter.why_not_replayable}`),
    ],
  ]);
  const draw = (all) => table("dead letters", HEADINGS, all);
  return [
    drawList(listed(rows, page), "dead letters", draw, "None has this cause now."),
    pager("letters", params, page.next, ["Older", "Back to the newest"]),
    deployment && letters.some((letter) => letter.replayable) && replaySteps(cause, deployment),
  ];
}
