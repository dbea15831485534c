// What `streamproc describe` says of a dataset: a summary, and the About tab.

import { countOf, drawAnswer, drawList, listed } from "../coverage.js";
import { ago, counted, definitions, duration, h, utc } from "../dom.js";
import { engineBadge, jobLink, ownedBy } from "../labels.js";
import { filtered } from "./lists.js";

const OUTCOMES = {
  succeeded: ["good", "✓"],
  failed: ["bad", "✕"],
  aborted: ["bad", "✕"],
  skipped: ["grey", "–"],
  running: ["blue", "▸"],
};
const [LOWEST_BAR, HIGHEST_BAR] = [16, 36];

export function summaryOf(answer) {
  return drawAnswer("The description", answer, ({ description, owners, tags }) => [
    description && h("p.description", {}, description),
    definitions({
      Owners: owners.join(", ") || h("span.muted", {}, "none is known"),
      Tags: tags.length > 0 && tagsOf(tags),
      Runs: runStrip(listOf(answer, "runs")),
    }),
  ]);
}

export function tagsOf(tags) {
  return tags.map((tag) => [h("span.tag.violet", {}, tag), " "]);
}

export function aboutTab(answer) {
  const section = (name, title, noun, draw) => {
    const list = listOf(answer, name);
    return h(
      "section",
      { "aria-label": title },
      h("h3", {}, title, " ", h("span.muted", {}, countOf(list))),
      drawList(list, noun, draw, "None is known."),
    );
  };
  const jobs = (noun) => (all) =>
    filtered(`${noun} ${answer.dataset.name}`, noun, all, (job) => job.name, jobRow);
  return [
    section("writers", "Writers", "writers", jobs("writers")),
    section("readers", "Readers", "readers", jobs("readers")),
    section("schema_history", "Schema history", "schemas", (all) => all.map(schemaRow)),
    section("runs", "Recent runs", "runs", (all) => all.map(runRow)),
  ];
}

/** Only the runs come from other lanes than the graph's. */
function listOf(answer, name) {
  const unavailable = name === "runs" ? answer.unavailable : {};
  return listed(answer[name], { truncated: answer.truncated?.includes(name), unavailable });
}

/** The newest is on the right, and a longer run is higher. */
function runStrip(list) {
  const longest = Math.max(1, ...list.items.map((run) => run.duration_seconds ?? 0));
  const bar = (run) => {
    const [hue, sign] = OUTCOMES[run.status];
    const height = LOWEST_BAR + ((HIGHEST_BAR - LOWEST_BAR) * run.duration_seconds) / longest;
    const label = [run.status, utc(run.time), ...measuresOf(run)].join(", ");
    const style = { height: `${height}px` };
    return h("li", { class: hue, style, title: label, "aria-label": label }, sign);
  };
  const draw = (runs) =>
    h("ol.run-strip", { "aria-label": "Runs, oldest first" }, runs.toReversed().map(bar));
  return drawList(list, "runs", draw, "none is known");
}

function measuresOf({ duration_seconds, outputs }) {
  const counts = outputs.map((output) => output.rows).filter((rows) => rows !== null);
  return [
    duration_seconds !== null && duration(duration_seconds),
    counts.length > 0 && counted(Math.max(...counts), "row"),
  ].filter(Boolean);
}

export function runTag({ run, status }) {
  return h("span.tag", { class: OUTCOMES[status][0], title: `Run ${run}` }, status);
}

export function runRow(run) {
  const unmet = run.assertions.filter((each) => each.result !== "passed");
  return h(
    "div.item",
    {},
    h(
      "p.facts",
      {},
      runTag(run),
      jobLink(run.job),
      ago(run.time),
      measuresOf(run).map((text) => h("span", {}, text)),
    ),
    run.error && h("code.error", {}, run.error),
    unmet.map(({ name, column, result }) =>
      h("p.facts", {}, `Test ${name}${column ? ` of ${column}` : ""} ${result}`),
    ),
  );
}

function jobRow(job) {
  return h(
    "div.item",
    {},
    h("p.facts", {}, engineBadge(job.engine), jobLink(job), ago(job.last_run), ownedBy(job.owners)),
  );
}

function schemaRow({ time, added, removed, retyped }) {
  const typed = ({ name, type }) => (type ? `${name} ${type}` : name);
  const line = (verb, names) =>
    names.length > 0 && h("span", {}, `${verb} `, h("code", {}, names.join(", ")));
  return h(
    "div.item",
    {},
    h(
      "p.facts",
      {},
      ago(time),
      line("added", added.map(typed)),
      line("removed", removed.map(typed)),
      line(
        "retyped",
        retyped.map(({ name, before, after }) => `${name} ${before} → ${after}`),
      ),
    ),
  );
}
