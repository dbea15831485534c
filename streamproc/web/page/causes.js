// Why a dataset is in trouble, as the dataset's panel and the Incidents view show it.

import { drawList, statusTag } from "./coverage.js";
import { ago, counted, definitions, h } from "./dom.js";
import { engineBadge, jobLink, lineageLink } from "./labels.js";

const KINDS = {
  failed: () => statusTag("failed"),
  late: () => statusTag("late"),
  test: () => statusTag("failed", "test failed"),
  warning: () => h("span.tag.warn", {}, "warning"),
};

/** The first is shown, and the rest on a click. `key` keeps them open through a redraw. */
export function causeList(key, list) {
  const draw = ([first, ...rest]) => {
    const summary = h("summary", {}, counted(rest.length, "more cause"));
    const others = h(
      "details.more-causes",
      { "data-key": `causes ${key}` },
      summary,
      rest.map(causeBox),
    );
    return [causeBox(first), rest.length > 0 && others];
  };
  return drawList(list, "causes", draw, null);
}

function causeBox({ kind, dataset, job, run, time, error, owner, path, root }) {
  const steps = path.map((step, at) => [at > 0 && " → ", datasetLink(step)]);
  const facts = {
    Job: [engineBadge(job.engine), " ", jobLink(job), kind === "late" ? ", due " : ", ", ago(time)],
    [kind === "late" ? "Last run" : "Run"]: run && h("code", {}, run),
    Owner: owner ?? h("span.muted", {}, "none is known"),
    Path: path.length > 1 && steps,
  };
  const rank =
    kind !== "warning" && h("span.muted", {}, root ? "root cause" : "follows from another");
  return h(
    "div.cause",
    {},
    h("p", {}, KINDS[kind](), h("b", {}, datasetLink(dataset)), rank),
    error && h("code.error", {}, error),
    definitions(facts),
  );
}

export function datasetLink(dataset) {
  return h("a", { href: lineageLink(dataset), title: dataset.namespace }, dataset.name);
}
