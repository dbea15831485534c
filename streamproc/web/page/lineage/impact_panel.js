// What `streamproc check` says of a table or a column.

import { ago, command, counted, h, notice, number, shellQuoted } from "../dom.js";
import { datasetLabel, engineBadge, lineageLink, ownedBy } from "../labels.js";
import { ask } from "./answers.js";
import { filtered } from "./lists.js";
import { asked } from "./place.js";

const VERDICTS = {
  safe: ["good", "Safe: nothing is known to read it."],
  breaks: ["bad", "Breaks: these depend on it."],
  unknown: ["warn", "Unknown: it cannot be called safe."],
};

export async function impactOf(key, column) {
  const { dataset, namespace } = asked(key);
  const answer = await ask("check", { dataset, namespace, column });
  const [finding] = answer.findings;
  const words = ["streamproc", "check", dataset, "--namespace", namespace];
  words.push(...(column ? ["--column", column] : []), "--url", new URL(".", location).href);
  return [
    h("h3", {}, "Without ", column ? h("code", {}, column) : "this dataset"),
    notice(...VERDICTS[finding.verdict]),
    finding.dependants.length + finding.readers.length > 0 && h("p.muted", {}, size(finding)),
    finding.reasons.map((reason) => notice("warn", reason)),
    section(`dependants ${key}`, "dependants", finding.dependants, (each) => each.name, dependant),
    finding.readers.length > 0 && h("h3", {}, "Readers"),
    section(
      `readers ${key}`,
      "readers",
      finding.readers,
      (each) => `${each.reader.name} ${each.dataset.name}`,
      reader,
    ),
    finding.writers.length > 0 && h("h3", {}, "Writers to change first"),
    finding.writers.map(writer),
    finding.more_writers > 0 && h("p.muted", {}, `and ${number(finding.more_writers)} more`),
    answer.watching_since && h("p.muted", {}, `By the runs seen since ${answer.watching_since}.`),
    command(words.map(shellQuoted).join(" ")),
  ];
}

function size({ dependants, readers }) {
  const direct = dependants.filter((each) => each.depth === 1).length;
  const people = new Set(readers.map((each) => JSON.stringify(each.reader))).size;
  return `${counted(dependants.length, "dataset")} (${number(direct)} directly), ${counted(people, "reader")}`;
}

function section(key, noun, items, textOf, rowOf) {
  return items.length > 0 && filtered(key, noun, items, textOf, rowOf);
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
      some(
        each.jobs.map(({ name }) => name),
        "span.job",
      ),
      ago(job.last_run),
      ownedBy(each.owners),
    ),
  );
}

function reader(each) {
  const who = [engineBadge(each.reader.engine), h("b", {}, each.reader.name)];
  const what = [h("span.job", {}, `read ${each.dataset.name}`), some(each.columns)];
  return h(
    "div.item",
    {},
    h("p.facts", {}, who, what, ago(each.last_read), ownedBy(each.owners), maybe(each)),
  );
}

function writer(each) {
  const who = [engineBadge(each.engine), h("b", {}, each.name)];
  return h("div.item", {}, h("p.facts", {}, who, ago(each.last_run), maybe(each)));
}

function maybe({ certain }) {
  return !certain && h("span.tag.warn", {}, "maybe");
}

function some(names, tag = "code") {
  const more = names.length > 3 ? ` and ${names.length - 3} more` : "";
  return (
    names.length > 0 &&
    h(tag, { title: names.slice(0, 20).join("\n") }, names.slice(0, 3).join(", ") + more)
  );
}
