// Why a dataset is in trouble, as the dataset's panel and the Incidents view show it.

import { statusTag } from "./coverage.js";
import { ago, definitions, h } from "./dom.js";
import { engineBadge, lineageLink } from "./labels.js";

const KINDS = {
  failed: () => statusTag("failed"),
  late: () => statusTag("late"),
  test: () => statusTag("failed", "test failed"),
  warning: () => h("span.tag.warn", {}, "warning"),
};

export function causeBox({ kind, dataset, job, run, time, error, owner, path, root }) {
  const steps = path.map((step, at) => [at > 0 && " → ", datasetLink(step)]);
  const facts = {
    Job: [engineBadge(job.engine), " ", job.name, kind === "late" ? ", due " : ", ", ago(time)],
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
