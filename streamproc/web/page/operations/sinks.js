// How far each catalog is behind the graph.

import { adminCommand } from "../commands.js";
import { drawList, listed } from "../coverage.js";
import { ago, counted, h, notice } from "../dom.js";
import { count, hint, section, table, tag } from "./parts.js";

const TONES = { "up to date": "good", paused: "bad", retrying: "warn", braked: "warn" };
const HEADINGS = ["Sink", "State", "#Backlog", "#Items", "#Refused", "Last write", "Last error"];

export function sinksSection(part) {
  return section("Catalogs", part, ({ sinks }) => {
    if (!sinks.length)
      return hint("No catalog is fed. To feed one, add [[sinks]] to the configuration.");
    return [
      table("sinks", HEADINGS, sinks.map(row)),
      sinks.filter((sink) => sink.held_removals).map(brake),
      sinks.filter((sink) => sink.refused).map(refusals),
      sinks.flatMap(leftBehind),
    ];
  });
}

function row(sink) {
  return [
    sink.name,
    sink.refused && sink.state === "up to date"
      ? tag("warn", `${counted(sink.refused, "dataset")} refused`)
      : tag(TONES[sink.state] ?? "grey", sink.state),
    ...[sink.backlog, sink.items, sink.refused].map(count),
    sink.last_delivered ? ago(sink.last_delivered) : "none",
    sink.last_error
      ? h("div.sink-error", {}, ago(sink.last_error_time), `: ${sink.last_error}`)
      : "none",
  ];
}

function refusals({ name, refused, refusals }) {
  const line = ({ target, error }) =>
    h("div.sink-error", {}, h("code", {}, target.name), `: ${error}`);
  return h(
    "div.notice.warn",
    {},
    `${name} refused the lineage of ${counted(refused, "dataset")}, so it lacks them:`,
    drawList(listed(refusals, { total: refused }), "refusals", (all) => all.map(line)),
  );
}

function leftBehind({ name, left_behind }) {
  return Object.entries(left_behind).map(([catalog, items]) =>
    notice("warn", `${name} has left ${counted(items, "item")} in ${catalog}.`),
  );
}

function brake({ name, held_removals }) {
  return [
    notice(
      "warn",
      `${name} holds back the removal of ${counted(held_removals, "edge")}. If that is meant:`,
    ),
    adminCommand("sinks confirm", {}, name),
  ];
}
