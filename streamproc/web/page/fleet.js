// The Fleet view: who runs what, how far behind it is, what was rejected and what changed.

import { clockTime, h } from "./dom.js";
import { changesSection } from "./operations/changes.js";
import { deadLettersSection } from "./operations/dead_letters.js";
import { lanesSection } from "./operations/lanes.js";
import { latest } from "./operations/polling.js";
import { refusedSection } from "./operations/refused.js";
import { sinksSection } from "./operations/sinks.js";
import { sourcesSection } from "./operations/sources.js";
import { lagTiles, workersSection } from "./operations/workers.js";
import { current } from "./route.js";

export const live = true;

let revealed = null;

export async function render(params) {
  // The sections that speak of the same counts are drawn from the same answer.
  const counted = latest("lanes");
  const [workers, lanes, sinks, ...rest] = await Promise.all([
    latest("workers"),
    counted,
    latest("sinks"),
    counted.then((part) => deadLettersSection(part, params)),
    refusedSection(),
    changesSection(),
  ]);
  const context = { params, runtime: lanes.value?.runtime };
  const updated = workers.value && h("span.muted", {}, `As of ${clockTime(workers.at)}`);
  return h(
    "div.sheet.operations",
    {},
    h("header", {}, h("h1", {}, "Fleet"), updated),
    lagTiles(workers),
    workersSection(workers, context),
    lanesSection(workers, context),
    sourcesSection(lanes),
    sinksSection(sinks),
    rest,
  );
}

/** Brings the letters of a newly chosen cause into sight. A refresh leaves the scrolling alone. */
export function shown(node) {
  const letters = node.querySelector('[data-key="dead letters"]')?.closest("section");
  const chosen = letters && current().params.get("cause");
  if (chosen && chosen !== revealed) letters.scrollIntoView({ block: "nearest" });
  revealed = chosen;
}
