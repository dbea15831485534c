// The Fleet view: who runs what, how far behind it is, what was rejected and what changed.

import { h } from "./dom.js";
import { changesSection } from "./operations/changes.js";
import { deadLettersSection } from "./operations/dead_letters.js";
import { lanesSection } from "./operations/lanes.js";
import { latest } from "./operations/polling.js";
import { refusedSection } from "./operations/refused.js";
import { sinksSection } from "./operations/sinks.js";
import { sourcesSection } from "./operations/sources.js";
import { lagTiles, workersSection } from "./operations/workers.js";

export const live = true;

// In the page's order. Each takes `{params}` and gives nodes; `latest` shares requests among them.
const SECTIONS = [
  async ({ params }) => {
    const [workers, lanes] = await Promise.all([latest("workers"), latest("lanes")]);
    const context = { params, runtime: lanes.value?.runtime };
    return [lagTiles(workers), workersSection(workers, context), lanesSection(workers, context)];
  },
  async () => sourcesSection(await latest("lanes")),
  async () => sinksSection(await latest("sinks")),
  deadLettersSection,
  refusedSection,
  changesSection,
];

export async function render(params) {
  const sections = await Promise.all(SECTIONS.map((section) => section({ params })));
  const updated = h("span.muted", {}, `As of ${new Date().toLocaleTimeString("en-GB")}`);
  return h("div.sheet.operations", {}, h("header", {}, h("h1", {}, "Fleet"), updated), sections);
}
