// The side panel for an edge: what `streamproc explain SOURCE TARGET` says.

import { drawAnswer, drawList, listed } from "../coverage.js";
import { ago, counted, definitions, h, notice } from "../dom.js";
import { datasetLabel, engineBadge, jobLink } from "../labels.js";
import { ask } from "./answers.js";
import { filtered } from "./lists.js";
import { columnLink, datasetOf, keyOf, selectLink } from "./place.js";

const ORIGINS = { event: "event", sql: "SQL", schema: "SQL and schema" };

export async function edgePanel(place) {
  const [source, target] = [place.edge.source, place.edge.target].map(datasetOf);
  const story = await ask("edge", {
    source: source.name,
    source_namespace: source.namespace,
    target: target.name,
    target_namespace: target.namespace,
  });
  const end = (each) => h("a.row", { href: selectLink(place, keyOf(each)) }, datasetLabel(each));
  const ends = [end(source), h("div.feeds.muted", {}, "↓ feeds"), end(target)];
  if (story.status !== "present") {
    const when = story.removed && [" It left the graph ", ago(story.removed), "."];
    return [
      h("h2", {}, "This edge does not exist"),
      ends,
      drawAnswer("The edge", story),
      notice("warn", `${story.status}: ${story.reason}.`, when),
    ];
  }
  const seen = [
    h("span", {}, "First reported ", ago(story.first_seen)),
    ...(story.last_seen ? [h("span", {}, "Last event received ", ago(story.last_seen))] : []),
  ];
  const draw = (jobs) =>
    filtered(
      `jobs ${keyOf(source)}${keyOf(target)}`,
      "jobs",
      jobs,
      (job) => job.name,
      (job) => jobBox(place, job),
    );
  return [
    h("h2", {}, "Why this edge exists"),
    ends,
    drawAnswer("The edge", story),
    h("p.facts", {}, h("span", {}, counted(story.job_count, "job")), seen),
    drawList(listed(story.jobs, { total: story.job_count }), "jobs", draw),
  ];
}

function jobBox(place, job) {
  const spelled = ({ namespace, name }) => h("div", {}, h("code", {}, `${namespace} ${name}`));
  const facts = {
    "Last run": [
      ago(job.last_run.time),
      job.streaming && ", streaming",
      h("div", {}, job.last_run.id && ["id ", h("code", {}, job.last_run.id)]),
    ],
    Event: h("code", {}, job.event),
    "Read as": job.spelled.sources.map(spelled),
    "Wrote as": spelled(job.spelled.target),
  };
  const withoutLinks =
    job.sql === "resolved" ? "Its SQL uses no column." : "It reports table-level lineage only.";
  const textOf = (link) => `${link.source} ${link.target ?? ""}`;
  const key = `links ${place.edge.source}${place.edge.target}${job.name}`;
  return h(
    "div.item",
    {},
    h(
      "h3",
      {},
      engineBadge(job.engine),
      " ",
      jobLink(job),
      " ",
      h("span.muted", {}, job.namespace),
    ),
    definitions(facts),
    job.sql === "unresolved" &&
      notice("warn", "Its SQL is not fully resolved, so it may use more columns."),
    job.columns.length
      ? filtered(key, "column links", job.columns, textOf, (link) => linkRow(place, link))
      : h("p.muted", {}, withoutLinks),
  );
}

function linkRow(place, link) {
  return h(
    "a.row",
    { href: columnLink(place, place.edge.source, link.source) },
    h("code", {}, `${link.source} → ${link.target ?? "every row"}`),
    link.kind === "indirect" && h("span.tag.grey", {}, "indirect"),
    link.masking && h("span.tag.good", {}, "masked"),
    (link.origins ?? []).map((origin) => h("span.tag.grey", {}, ORIGINS[origin])),
  );
}
