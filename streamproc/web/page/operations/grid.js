// A source's marks as rows and columns, what can be shown of them, and which one is selected.

import { difference } from "../integers.js";
import { linkWith } from "../route.js";

export const METRICS = new Map([
  ["replays", { title: "Replays dropped", legend: "Replays dropped", heat: (m) => m.replays }],
  [
    "marks",
    {
      title: "Marks",
      legend: "Offsets below the column's highest mark",
      heat: (m) => m.behind,
      text: (m) => m.offset,
    },
  ],
  [
    "open",
    { title: "Open positions", legend: "Records begun and not yet whole", heat: (m) => m.open },
  ],
]);

/** `answer` is of `watermark-grid`, and `lanes` are the source's, of `lanes`. */
export function gridOf(source, answer, lanes) {
  const { upstreams } = answer;
  const highest = upstreams.map(() => 0);
  const marks = [];
  const rows = answer.rows.map(({ partition, cells }, y) => {
    const row = { partition, lane: lanes.find((lane) => lane.partition === partition), marks: [] };
    for (const [x, offset, replays, open, kept, setBy, dropped] of cells) {
      row.marks[x] = { x, y, offset, replays, open, kept, setBy, dropped };
      row.marks[x].alarm = kept > 0 || dropped > 0;
      marks.push(row.marks[x]);
      if (difference(offset, highest[x]) > 0) highest[x] = offset;
    }
    return row;
  });
  for (const mark of marks) mark.behind = difference(highest[mark.x], mark.offset);
  return { source, upstreams, rows, marks };
}

const NAMES = ["topic", "cluster", "epoch"];
export const NO_CELL = { partition: null, rt: null, topic: null, cluster: null, epoch: null };

/** The link names the cell and not its place, which moves when a new upstream appears. */
export function cellLink({ source, rows, upstreams }, { x, y }) {
  const { partition: rt, ...names } = upstreams[x];
  return linkWith({ source, partition: rows[y].partition, rt, ...names });
}

export function selectedIn({ rows, upstreams }, params) {
  const y = rows.findIndex((row) => String(row.partition) === params.get("partition"));
  const x = upstreams.findIndex(
    (upstream) =>
      String(upstream.partition) === params.get("rt") &&
      NAMES.every((name) => upstream[name] === (params.get(name) ?? "")),
  );
  return x < 0 || y < 0 ? null : { x, y };
}

export function cellName({ rows, upstreams }, { x, y }) {
  return `View partition ${rows[y].partition}, RT partition ${upstreams[x].partition}`;
}

export function originOf({ topic, cluster, epoch }) {
  return `${topic ? `${topic}, ` : ""}cluster ${cluster}, epoch ${epoch}`;
}
