// The records that still wait for pieces.

import { duration, h, number } from "../dom.js";
import { hint, section, table } from "./parts.js";

export function chunksSection(part) {
  return section("Unfinished chunks", part, ({ chunks, next, complete }) => {
    if (!chunks.length)
      return hint(`No record is waiting for pieces${complete ? "" : " in the other lanes"}.`);
    const rows = chunks
      .toSorted((one, other) => one.arrived_ms - other.arrived_ms)
      .map((chunk) => [
        duration(chunk.age_seconds),
        chunk.source,
        chunk.partition,
        h("code", {}, chunk.record),
        `${number(chunk.pieces)} of ${chunk.of === null ? "?" : number(chunk.of)}`,
        number(chunk.bytes),
      ]);
    return [
      hint(
        "Oldest first. One that is still unfinished after limits.chunk_age becomes a dead letter.",
        next &&
          ` There are more than these ${number(chunks.length)}, maybe older; /api/v1/chunks lists them all.`,
      ),
      table("chunks", ["Age", "Source", "#Partition", "First piece", "#Pieces", "#Bytes"], rows),
    ];
  });
}
