// What `streamproc check` says of a table or a column.

import { serverCommand } from "../commands.js";
import { breaksOutside, drawList, listed } from "../coverage.js";
import { ago, counted, h, notice, number } from "../dom.js";
import { datasetLabel, engineBadge, jobLink, lineageLink, ownedBy } from "../labels.js";
import { ask } from "./answers.js";
import { filtered } from "./lists.js";
import { asked } from "./place.js";

const NAMED = 3;
const VERDICTS = {
  safe: ["good", "Safe: nothing is known to read it."],
  breaks: ["bad", "Breaks: these depend on it."],
  unknown: ["warn", "Unknown: it cannot be called safe."],
};

export async function impactOf(key, column) {
  const { dataset, namespace } = asked(key);
  const answer = await ask("check", { dataset, namespace, column });
  const [finding] = answer.findings;
  const section = (noun, title, rowOf, told) => {
    const list = listed(finding[noun], told);
    const draw = (all) => filtered(`${noun} ${key} ${column}`, noun, all, textOf, rowOf);
    return (
      list.items.length > 0 &&
      h("section", { "aria-label": title }, title && h("h3", {}, title), drawList(list, noun, draw))
    );
  };
  return [
    h("h3", {}, "Without ", column ? h("code", {}, column) : "this dataset"),
    notice(...VERDICTS[finding.verdict]),
    finding.dependants.length + finding.readers.length > 0 && h("p.muted", {}, size(finding)),
    finding.reasons.map((reason) => notice("warn", reason)),
    breaksOutside(finding.outside_scope),
    section("dependants", null, dependant, { truncated: finding.truncated }),
    section("readers", "Readers", reader, { truncated: finding.truncated }),
    section("tests", "Its own tests, which go with it", reader),
    section("dropped", "Dropped, and not counted", droppedRow),
    section("writers", "Writers to change first", writer, {
      total: finding.writers.length + finding.more_writers,
    }),
    answer.watching_since && h("p.muted", {}, `By the runs seen since ${answer.watching_since}.`),
    serverCommand("check", { namespace, column }, dataset),
  ];
}

function size({ dependants, readers, truncated }) {
  const sure = dependants.filter((each) => each.certain).length;
  const possible =
    sure < dependants.length ? ` and ${number(dependants.length - sure)} more maybe` : "";
  const people = new Set(readers.map((each) => JSON.stringify(each.reader))).size;
  return `${truncated ? "At least " : ""}${counted(sure, "dataset")}${possible}, ${counted(people, "reader")}`;
}

function textOf({ name, reader, dataset }) {
  return name ?? `${reader.name} ${dataset.name}`;
}

function droppedRow(each) {
  return h("a.row", { href: lineageLink(each) }, datasetLabel({ ...each, dropped: true }));
}

function dependant(each) {
  const [job] = each.jobs;
  const what = [...(each.whole ? ["every row"] : []), ...each.columns];
  return h(
    "div.item",
    {},
    h("a.row", { href: lineageLink(each) }, datasetLabel(each), maybe(each)),
    h(
      "p.facts",
      {},
      some(what),
      each.depth > 1 && h("span", {}, `${each.depth} steps away`),
      engineBadge(job.engine),
      each.jobs.slice(0, NAMED).map(jobLink),
      each.jobs.length > NAMED && h("span", {}, `and ${each.jobs.length - NAMED} more`),
      ago(
        each.jobs
          .map(({ last_run }) => last_run ?? "")
          .sort()
          .at(-1),
      ),
      ownedBy(each.owners),
    ),
  );
}

function reader(each) {
  const who = [engineBadge(each.reader.engine), jobLink(each.reader)];
  const what = [h("span.job", {}, `read ${each.dataset.name}`), some(each.columns)];
  return h(
    "div.item",
    {},
    h("p.facts", {}, who, what, ago(each.last_read), ownedBy(each.owners), maybe(each)),
  );
}

function writer(each) {
  const who = [engineBadge(each.engine), jobLink(each)];
  return h("div.item", {}, h("p.facts", {}, who, ago(each.last_run), maybe(each)));
}

function maybe({ certain }) {
  return !certain && h("span.tag.warn", {}, "maybe");
}

function some(names) {
  const more = names.length > NAMED ? ` and ${names.length - NAMED} more` : "";
  return (
    names.length > 0 &&
    h("code", { title: names.slice(0, 20).join("\n") }, names.slice(0, NAMED).join(", ") + more)
  );
}
