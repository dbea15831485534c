// One cell of the heat map, and the commands that reset its mark or recover its records.

import { RUNTIMES } from "../commands.js";
import { command, counted, h, notice, number, shellQuoted } from "../dom.js";
import { linkWith } from "../route.js";
import { cellName, NO_CELL, originOf } from "./grid.js";
import { hint } from "./parts.js";

export function cellDetail(grid, cell, runtime) {
  const [row, upstream] = [grid.rows[cell.y], grid.upstreams[cell.x]];
  const mark = row.marks[cell.x];
  const close = h("a.button", { href: linkWith(NO_CELL), "data-key": "close cell" }, "Close");
  return h(
    "section.box.part.cell-detail",
    { "aria-label": "Selected cell" },
    h(
      "header",
      {},
      h("h2", {}, cellName(grid, cell)),
      h("span.muted", {}, originOf(upstream)),
      close,
    ),
    mark?.kept > 0 && alarm(mark),
    mark?.dropped > 0 && recovery(grid.source, row, mark, RUNTIMES[runtime]),
    mark
      ? h("div.halves", {}, facts(mark), rewind(grid.source, row, upstream, RUNTIMES[runtime]))
      : hint("It has no mark: the next record of this RT partition passes, whatever its offset."),
  );
}

function alarm({ kept }) {
  return notice(
    "bad",
    h("strong", {}, "Alarm: the upstream seems to have been recreated. "),
    `Kept ${counted(kept, "record")} at or below the mark that cannot be a replay. Replays pass too, `,
    "until the producer sets a new sp-upstream-epoch or you reset the mark.",
  );
}

function recovery(source, { partition }, { dropped }, { start, setUp, stop }) {
  return [
    notice(
      "bad",
      h("strong", {}, "Alarm: new records may have been dropped. "),
      `Dropped ${counted(dropped, "record")} in a row, and no replay explains it. If the upstream `,
      "has restarted its offsets, this brings them back:",
    ),
    command(
      `${start("rewind")} --source ${shellQuoted(source)} --partition ${partition} --recover --yes`,
    ),
    hint(`${setUp} First ${stop}. Without --yes, this only prints a plan.`),
  ];
}

function facts(mark) {
  const rows = [
    ["Mark", number(mark.offset)],
    ["Below the highest", counted(mark.behind, "offset")],
    ["Set by record", h("code", {}, mark.setBy)],
    ["Replays dropped", number(mark.replays)],
    ["Open positions", number(mark.open)],
  ];
  return h(
    "dl",
    {},
    rows.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

function rewind(source, { partition }, upstream, { start, setUp, stop }) {
  const options = {
    source,
    partition,
    watermark: `${upstream.partition}=reset`,
    "upstream-topic": upstream.topic,
    "upstream-cluster": upstream.cluster,
    "upstream-epoch": upstream.epoch,
  };
  const words = Object.entries(options).map(
    ([name, value]) => `--${name} ${shellQuoted(String(value))}`,
  );
  return h(
    "div",
    {},
    h("h3", {}, "Reset this mark, so that its next record passes"),
    command([start("rewind"), ...words].join(" ")),
    hint(`${setUp} This prints a plan; to carry it out, ${stop} and add --yes.`),
  );
}
