// The Audit view: every column that holds some data, who reads it, and where the trace goes blind.

import { ApiError, download } from "./api.js";
import { datasetLink } from "./causes.js";
import { serverCommand } from "./commands.js";
import { answerOrFailure, countOf, drawAnswer, drawList, listed } from "./coverage.js";
import { h, notice, number } from "./dom.js";
import { datasetLabel, jobLink, lineageLink } from "./labels.js";
import { ask } from "./lineage/answers.js";
import { filtered } from "./lineage/lists.js";
import { heading, questionForm } from "./listing.js";
import { table, tag } from "./operations/parts.js";

const FIELDS = { column: ["Column name", "*email*"], tag: ["Tag", "pii"] };
const HEADINGS = ["Dataset", "Column", "Came from", "Hashed", "Read by"];
const MASKINGS = { all: ["good", "hashed"], some: ["warn", "maybe"], none: ["grey", "no"] };
const MOST_ROWS = 500;
const NAMED_READERS = 3;

export async function render(params) {
  const question = { column: params.get("column"), tag: params.get("tag") };
  const answer =
    (question.column || question.tag) && (await answerOrFailure(ask("audit", question)));
  return h(
    "div.sheet.listing",
    {},
    heading("Audit", "Finds columns by name or tag, and follows them through renames and hashes."),
    questionForm("audit", params, FIELDS, "Audit"),
    answer ? findings(answer, question) : null,
  );
}

function findings(answer, question) {
  // The reasons and the gaps say why it is not complete.
  const explained = { ...answer, complete: undefined };
  const columnsBox = ({ columns, truncated, reasons, gaps, unavailable }) => {
    const all = listed(columns, { truncated: !answer.complete });
    const total = truncated ? null : columns.length;
    const shown = listed(columns.slice(0, MOST_ROWS), { total, truncated, unavailable });
    const draw = (rows) => table("columns", HEADINGS, rows.map(row));
    return [
      h("header", {}, h("h2", {}, "Columns ", h("span.muted", {}, countOf(all))), csv(question)),
      reasons.map((reason) => notice("warn", `Not complete: ${reason}.`)),
      gaps.length > 0 && notice("warn", "Not complete: the trace goes blind, as listed below."),
      drawList(shown, "columns", draw, "No column is known to hold it."),
      serverCommand("audit", question),
    ];
  };
  return [
    h("section.box", { "aria-label": "Columns" }, drawAnswer("The audit", explained, columnsBox)),
    !answer.failure && h("div.sides", {}, doubts(answer)),
  ];
}

function row({ dataset, column, dropped, masking, blind, ...rest }) {
  return [
    h("a.row", { href: lineageLink(dataset) }, datasetLabel({ ...dataset, dropped })),
    [
      column
        ? h("a", { href: lineageLink(dataset, column) }, h("code.whole", {}, column))
        : h("span.muted", {}, "not known"),
      blind.length > 0 && h("div", { title: blind.join("\n") }, tag("warn", "trace goes blind")),
    ],
    originOf(rest),
    tag(...MASKINGS[masking]),
    readersOf(rest),
  ];
}

function originOf({ origin, sources, depth, found_by }) {
  const named = ({ dataset, column }) =>
    h("a", { href: lineageLink(dataset, column) }, `${dataset.name}.${column ?? "*"}`);
  if (!depth) return h("span.muted", {}, `starts here, found by ${found_by}`);
  const via = sources.map((source, at) => [at ? ", " : "through ", named(source)]);
  return [named(origin), depth > 1 && h("div.remark.muted", {}, via)];
}

function readersOf({ readers, more_readers }) {
  const line = (job) => h("div", {}, jobLink(job), !job.certain && [" ", tag("warn", "maybe")]);
  const draw = (all) => {
    const rest = all.slice(NAMED_READERS);
    const summary = h("summary.remark", {}, `${number(rest.length)} more`);
    return [
      all.slice(0, NAMED_READERS).map(line),
      rest.length > 0 && h("details", {}, summary, rest.map(line)),
    ];
  };
  const list = listed(readers, { total: readers.length + more_readers });
  return drawList(list, "readers", draw, "none is known");
}

/** The places where the data may be as well. */
function doubts(answer) {
  const section = (name, title, noun, textOf, rowOf) => {
    const list = listed(answer[name], { truncated: answer.truncated });
    const draw = (all) => filtered(`audit ${name}`, noun, all, textOf, rowOf);
    const count = h("span.muted", {}, countOf(list));
    return (
      list.items.length > 0 &&
      h(
        "section.box",
        { "aria-label": title },
        h("h2", {}, title, " ", count),
        drawList(list, noun, draw),
      )
    );
  };
  const nameOf = ({ name }) => name;
  const datasetRow = (each) => h("a.row", { href: lineageLink(each) }, datasetLabel(each));
  const endsOf = ({ source, target }) => `${source.name} ${target.name}`;
  return [
    section("gaps", "Where the trace goes blind", "edges", endsOf, gapRow),
    section("beyond_gaps", "May hold it, past those", "datasets", nameOf, datasetRow),
    section("without_schema", "No schema is known", "datasets", nameOf, datasetRow),
  ];
}

function gapRow({ source, target, reason, columns, jobs }) {
  return h(
    "div.item",
    {},
    h("p.facts", {}, datasetLink(source), "→", datasetLink(target)),
    h("p.facts", {}, tag("warn", reason), columns.join(", "), jobs.map(jobLink)),
  );
}

function csv(question) {
  const outcome = h("span", { role: "status" });
  const onclick = async () => {
    outcome.replaceChildren();
    try {
      const file = await download("audit", { ...question, format: "csv" });
      const href = URL.createObjectURL(file);
      h("a", { href, download: "audit.csv" }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      outcome.replaceChildren(notice("bad", `Not downloaded: ${error.message}.`));
    }
  };
  return [outcome, h("button", { type: "button", onclick, "data-key": "csv" }, "Download CSV")];
}
