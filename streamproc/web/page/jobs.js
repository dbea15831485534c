// The Jobs view: every job, or what one of them reads, writes and feeds.

import { adminCommand } from "./commands.js";
import { countOf, drawAnswer, drawList, listed } from "./coverage.js";
import { ago, counted, definitions, empty, h, notice } from "./dom.js";
import { datasetLabel, engineBadge, jobLink, lineageLink } from "./labels.js";
import { ask } from "./lineage/answers.js";
import { runRow, runTag } from "./lineage/description_panel.js";
import { filtered } from "./lineage/lists.js";
import { askPages, heading, moreLink, questionForm } from "./listing.js";
import { table } from "./operations/parts.js";
import { link } from "./route.js";

const MOST_ROWS = 1000;

export async function render(params) {
  if (!params.get("name")) return everyJob(params);
  const question = { name: params.get("name"), namespace: params.get("ns"), limit: MOST_ROWS };
  try {
    const answer = await ask("job", question);
    document.title = `${answer.job.name} · streamproc`;
    return oneJob(answer);
  } catch (error) {
    if (error.status === 404 || error.status === 409) return missView(error);
    throw error;
  }
}

async function everyJob(params) {
  const text = params.get("text");
  const answer = await askPages("jobs", { text }, "jobs", params);
  const none = text ? `No job matches "${text}".` : "No job is known.";
  const body = ({ jobs }) => [
    drawList(listed(jobs, answer), "jobs", jobTable, none),
    moreLink(answer, params),
  ];
  return h(
    "div.sheet.listing",
    {},
    heading("Jobs", "Choose one to see what it touches. A parent sums up its tasks."),
    questionForm("jobs", params, { text: ["Name contains", "orders"] }, "Find"),
    h("div.box", {}, drawAnswer("The jobs", answer, body)),
  );
}

function jobTable(jobs) {
  const row = (job) => [
    [jobLink(job), " ", retiredTag(job)],
    engineBadge(job.engine),
    job.namespace,
    parentsOf(job),
    job.owners.join(", "),
    lastRunOf(job),
  ];
  return table(
    "jobs",
    ["Job", "Engine", "Namespace", "Part of", "Owners", "Last run"],
    jobs.map(row),
  );
}

function retiredTag({ retired }) {
  return retired && h("span.tag.mark", { title: retired.reason }, "retired");
}

function parentsOf({ parents }) {
  if (!parents) return h("span.muted", {}, "not known");
  return parents.length > 0 && parents.map((parent, at) => [at > 0 && ", ", jobLink(parent)]);
}

function lastRunOf({ last_run: run }) {
  if (!run) return h("span.muted", {}, "none is known");
  return [runTag(run), " ", ago(run.time), run.in_any_scope ? " (in any scope)" : ""];
}

function oneJob(answer) {
  const { job, totals } = answer;
  const { retired } = job;
  // The server also names each list that was cut, which says so itself here.
  const missing = Object.entries(answer.unavailable);
  const unavailable = Object.fromEntries(
    missing.filter(([part]) => !(totals[part] > answer[part]?.length)),
  );
  const section = (name, title, noun, rowOf) => {
    const list = listed(answer[name], { total: totals[name], unavailable });
    const textOf = (each) => each.name ?? `${each.job.name} ${each.status}`;
    const draw = (all) => filtered(`${name} ${job.name}`, noun, all, textOf, rowOf);
    return h(
      "section.box",
      { "aria-label": title },
      h("h2", {}, title, " ", h("span.muted", {}, countOf(list))),
      drawList(list, noun, draw, "None is known."),
    );
  };
  const touched = (each) =>
    datasetRow(each, totals.children > 0 && h("span", { title: each.jobs.join("\n") }, by(each)));
  const body = () => [
    h(
      "div.sides",
      {},
      section("reads", "Reads", "inputs", touched),
      section("writes", "Writes", "outputs", touched),
      totals.drops > 0 && section("drops", "Drops", "drops", touched),
      section("downstream", "Downstream", "datasets", (each) =>
        datasetRow(each, counted(each.depth, "step")),
      ),
    ),
    h(
      "div.sides",
      {},
      section("children", "Children", "children", childRow),
      section("readers", "Downstream readers", "readers", readerRow),
      section("runs", "Recent runs", "runs", runRow),
    ),
  ];
  return h(
    "div.sheet.listing",
    {},
    h(
      "div",
      {},
      h("a", { href: link("jobs") }, "All jobs"),
      h("h1", {}, job.name, " ", engineBadge(job.engine)),
      definitions({
        Namespace: job.namespace,
        "Part of": parentsOf(job),
        Owners: job.owners.join(", "),
        "Last run": lastRunOf(job),
      }),
      job.last_run?.error && h("code.error", {}, job.last_run.error),
      retired && notice("warn", "Retired ", ago(retired.time), `: ${retired.reason}`),
    ),
    drawAnswer("The job", { scope: answer.scope, unavailable }, body),
    !retired && retirement(job),
  );
}

function by({ total_jobs }) {
  return `by ${counted(total_jobs, "job")}`;
}

function datasetRow(dataset, remark) {
  const href = lineageLink(dataset);
  return h("a.row", { href }, datasetLabel(dataset), remark && h("span.muted.remark", {}, remark));
}

function childRow(job) {
  return h(
    "div.item",
    {},
    h("p.facts", {}, jobLink(job), retiredTag(job), h("span", {}, lastRunOf(job))),
  );
}

function readerRow(job) {
  return h("div.item", {}, h("p.facts", {}, engineBadge(job.engine), jobLink(job)));
}

function retirement({ namespace, name }) {
  return h(
    "section.box",
    { "aria-label": "Retire" },
    h("h2", {}, "Retire"),
    h(
      "p.muted",
      {},
      "If it has stopped for good, this ends it in every scope. It asks first, and a later run brings it back.",
    ),
    adminCommand("jobs retire", { namespace, reason: "no longer runs" }, name),
  );
}

function missView({ message, body }) {
  const offered = body.choices ?? body.near ?? [];
  const row = (job) => h("p", {}, jobLink(job), " ", job.namespace);
  return empty(
    body.choices ? "Which job?" : "No such job",
    h("p", {}, `${message}.`),
    offered.map(row),
    h("a", { href: link("jobs") }, "All jobs"),
  );
}
