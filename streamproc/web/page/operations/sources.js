// What became of each source's records.

import { exampleEventCommand } from "../commands.js";
import { amountOf } from "../coverage.js";
import { counted, h } from "../dom.js";
import { link } from "../route.js";
import { count, hint, missingLanes, section, sum, table, tag } from "./parts.js";

export function sourcesSection(part) {
  return section("Records by source", part, ({ lanes, complete, unavailable }) => {
    if (!lanes.length) return complete && nothingRead();
    const outcomes = Object.keys(lanes[0].outcomes);
    const rows = [...Map.groupBy(lanes, (lane) => lane.source)].map(([source, own]) => {
      const alarms = sum(own, (lane) => lane.alarms);
      const isWhole = !missingLanes(unavailable).some((lane) => lane.source === source);
      const total = (value) => (isWhole ? count(value) : amountOf(value, isWhole));
      return [
        [
          h("a", { href: link("watermarks", { source }), "data-key": `source ${source}` }, source),
          alarms > 0 && [" ", tag("bad", counted(alarms, "watermark alarm"))],
        ],
        total(own.length),
        ...outcomes.map((outcome) => total(sum(own, (lane) => lane.outcomes[outcome]))),
      ];
    });
    const titles = outcomes.map((outcome) => `#${outcome[0].toUpperCase()}${outcome.slice(1)}`);
    return table("sources", ["Source", "#Partitions", ...titles], rows);
  });
}

function nothingRead() {
  return [
    hint(
      "Nothing has been read yet. Point an OpenLineage producer at this server, or post an event:",
    ),
    exampleEventCommand(),
  ];
}
