// What `streamproc check` says of a table or a column.

import { serverCommand } from "../commands.js";
import { amountOf, breaksOutside, drawList, listed } from "../coverage.js";
import { ago, h, notice } from "../dom.js";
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
    section("dependants", null, dependant, { doubtful: finding.truncated }),
    section("readers", "Readers", reader, { doubtful: finding.truncated }),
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
  const part = (noun, all, keyOf) => {
    const count = (items) => new Set(items.map(keyOf)).size;
    const sure = count(all.filter((each) => each.certain));
    const possible = count(all) - sure;
    const known = `${amountOf(sure, !truncated)} ${noun}${sure === 1 ? "" : "s"}`;
    if (!sure && truncated) return possible && `maybe ${amountOf(possible, false)} ${noun}s`;
    return possible ? `${known} and ${amountOf(possible, !truncated)} more maybe` : known;
  };
  const people = part("reader", readers, (each) => JSON.stringify(each.reader));
  return [part("dataset", dependants, (each) => each), people].filter(Boolean).join(", ");
}

function textOf({ name, reader, dataset }) {
  return name ?? `${reader.name} ${dataset.name}`;
}

function droppedRow(each) {
  return h("a.row", { href: lineageLink(each) }, datasetLabel({ ...each, dropped: true }));
}

function dependant(each) {
  const lastRun = (job) => Date.parse(job.last_run) || 0;
  const jobs = each.jobs.toSorted((one, other) => lastRun(other) - lastRun(one));
  const rest = jobs.slice(NAMED);
  const engines = [...new Set(rest.map((job) => job.engine))];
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
      ownedBy(each.owners),
    ),
    jobs
      .slice(0, NAMED)
      .map((job) => h("p.facts", {}, engineBadge(job.engine), jobLink(job), ago(job.last_run))),
    rest.length > 0 && h("p.facts", {}, engines.map(engineBadge), `and ${rest.length} more`),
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
