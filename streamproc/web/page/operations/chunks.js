// The records that still wait for pieces.

import { drawList, listed } from "../coverage.js";
import { duration, h, number } from "../dom.js";
import { hint, pager, section, table } from "./parts.js";
import { latest } from "./polling.js";

const LISTED = 200;
const HEADINGS = ["Age", "Source", "#Partition", "First piece", "#Pieces", "#Bytes"];

export async function chunksSection(params) {
  const part = await latest("chunks", { limit: LISTED, cursor: params.get("chunks") }, 5);
  const draw = (chunks) => [
    hint(
      "Oldest first. One that is still unfinished after limits.chunk_age becomes a dead letter.",
    ),
    table("chunks", HEADINGS, chunks.map(row)),
  ];
  return section("Unfinished chunks", part, (answer) => [
    drawList(
      listed(answer.chunks, answer),
      "unfinished records",
      draw,
      "No record is waiting for pieces.",
    ),
    pager("chunks", params, answer.next, ["Newer", "Back to the oldest"]),
  ]);
}

function row(chunk) {
  return [
    duration(chunk.age_seconds),
    chunk.source,
    chunk.partition,
    h("code", {}, chunk.record),
    `${number(chunk.pieces)} of ${chunk.of === null ? "?" : number(chunk.of)}`,
    number(chunk.bytes),
  ];
}
