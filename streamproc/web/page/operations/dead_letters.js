// The rejected records, by cause.

import { replaySteps } from "../commands.js";
import { drawList, listed } from "../coverage.js";
import { ago, duration, h, number } from "../dom.js";
import { linkWith } from "../route.js";
import { hint, section, table } from "./parts.js";
import { latest } from "./polling.js";

const EVERY_SECONDS = 30; // a fleet reads its dead-letter topic for each request
const LISTED = 50;
const HEADINGS = ["Id", "Rejected", "Record", "Why"];

export async function deadLettersSection({ params }) {
  const cause = params.get("cause");
  const [lanes, all, chosen] = await Promise.all([
    latest("lanes"),
    latest("dead-letters", { limit: 1 }, EVERY_SECONDS),
    cause && latest("dead-letters", { cause, limit: LISTED }, EVERY_SECONDS),
  ]);
  return [
    section("Dead letters", all, ({ causes, complete }) => [
      Object.keys(causes).length
        ? byCause(causes, cause)
        : hint(complete ? "No record has been rejected." : "None among those that were read."),
      hint(`Read ${duration(all.ageSeconds)} ago, and every ${EVERY_SECONDS} s.`),
    ]),
    chosen &&
      section(`Dead letters: ${cause}`, chosen, (page) =>
        letterList(page, cause, lanes.value?.runtime),
      ),
  ];
}

function byCause(causes, chosen) {
  const sorted = Object.entries(causes).sort((one, other) => other[1] - one[1]);
  const rows = sorted.map(([cause, total]) => {
    const isChosen = cause === chosen;
    const href = linkWith({ cause: isChosen ? null : cause });
    return [
      h("a", { href, "data-key": `cause ${cause}`, "aria-expanded": String(isChosen) }, cause),
      number(total),
      h("div.bar", { style: { width: `${(100 * total) / sorted[0][1]}%` } }),
    ];
  });
  return h("div.causes", {}, table("causes", ["Cause", "#Records", ""], rows));
}

function letterList({ letters, next }, cause, runtime) {
  if (!letters.length) return hint("None has this cause now.");
  const rows = letters.map((letter) => [
    h("code.whole", {}, letter.id),
    ago(letter.time),
    h("code", {}, letter.record),
    [
      letter.message,
      !letter.replayable && h("div.muted", {}, `Not replayable: ${letter.why_not_replayable}`),
    ],
  ]);
  const list = listed(rows, { next });
  return [
    drawList(list, "dead letters", (all) => table("dead letters", HEADINGS, all)),
    runtime && letters.some((letter) => letter.replayable) && replaySteps(cause, runtime),
  ];
}
