// The latest edge changes.

import { ago, h, number } from "../dom.js";
import { datasetLabel, engineBadge, jobLink, lineageLink } from "../labels.js";
import { hint, section, table, tag } from "./parts.js";
import { latest } from "./polling.js";

const OPS = { add: ["good", "added"], update: ["blue", "changed"], remove: ["bad", "removed"] };

export async function changesSection() {
  return section("Recent changes", await latest("changes", { limit: 20 }), ({ changes }) => {
    if (!changes.length) {
      return hint(
        "No edge has changed within limits.history. A job that says something new appears here.",
      );
    }
    const headings = ["When", "Edge", "From", "To", "#Column links", "Job"];
    return h("div.changes", {}, table("changes", headings, changes.map(row)));
  });
}

function row({
  time,
  op,
  version,
  source,
  target,
  links_added: added,
  links_removed: removed,
  jobs,
}) {
  const key = JSON.stringify([source, target, version]);
  const dataset = (each, end) =>
    h("a.row", { href: lineageLink(each), "data-key": end + key }, datasetLabel(each));
  return [
    ago(time),
    tag(...OPS[op]),
    dataset(source, "from"),
    dataset(target, "to"),
    [added && `+${number(added)}`, removed && `−${number(removed)}`].filter(Boolean).join(" "),
    jobs.map((job) => h("div.job", {}, engineBadge(job.engine), " ", jobLink(job))),
  ];
}
