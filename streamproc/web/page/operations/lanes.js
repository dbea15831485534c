// Every lane with its owner and standbys, those in trouble first.

import { amountOf } from "../coverage.js";
import { counted, h, number } from "../dom.js";
import { difference } from "../integers.js";
import { linkWith } from "../route.js";
import { count, hint, section, table, tag } from "./parts.js";
import { byName, isHeldUp, lag, laneReports, SLOW_SECONDS, withoutGaps } from "./workers.js";

const HEALTHY_LANES_SHOWN = 12;

export function lanesSection(part, { params }) {
  const reports = part.value ? laneReports(part.value) : [];
  const byLane = Map.groupBy(reports, (report) => report.lane);
  for (const name of part.value?.lanes_without_owner ?? []) {
    if (!byLane.has(name)) byLane.set(name, []);
  }
  if (!byLane.size) return null;
  const lanes = [...byLane].map(([name, copies]) => ({
    name,
    owner: copies.find((copy) => copy.role === "owner"),
    standbys: copies.filter((copy) => copy.role === "standby"),
    lacksStandby: part.value.lanes_without_standby.includes(name),
  }));
  lanes.sort((one, other) => trouble(other) - trouble(one) || byName(one.name, other.name));
  const showsAll = params.get("lanes") === "all";
  const few = Math.max(HEALTHY_LANES_SHOWN, lanes.filter(trouble).length);
  const toggle = { href: linkWith({ lanes: showsAll ? null : "all" }), "data-key": "all lanes" };
  const headings = ["Lane", "Owner", "State", "#Lag", "#Offsets behind", "#Position", "Standbys"];
  return section("Lanes", withoutGaps(part), () => [
    table("lanes", headings, (showsAll ? lanes : lanes.slice(0, few)).map(laneRow)),
    lanes.length > few &&
      hint(
        !showsAll && "The rest are running, with little lag. ",
        h("a", toggle, showsAll ? "Show fewer" : `Show all ${counted(lanes.length, "lane")}`),
      ),
  ]);
}

function trouble({ owner }) {
  if (!owner || owner.stalled) return 3;
  if (isHeldUp(owner)) return 2;
  return Number(owner.lag_seconds >= SLOW_SECONDS);
}

function laneRow({ name, owner, standbys, lacksStandby }) {
  const shadows = standbys.map((each) =>
    h("div", {}, host(each), " ", each.phase !== "running" && laneState(each)),
  );
  if (!shadows.length)
    shadows.push(lacksStandby ? tag("warn", "none") : h("span.muted", {}, "none"));
  if (!owner) return [h("code", {}, name), "", tag("bad", "no owner answers"), "", "", "", shadows];
  const { position, end, lag_seconds: seconds } = owner;
  return [
    h("code", {}, name),
    host(owner),
    laneState(owner),
    seconds >= SLOW_SECONDS ? tag("warn", lag(seconds)) : lag(seconds),
    position === null || end === null ? "" : offsetsBehind(owner),
    position === null ? "" : number(position),
    shadows,
  ];
}

/** A lane that is held up may not see where its input ends. */
function offsetsBehind(owner) {
  const behind = Math.max(0, difference(owner.end, owner.position));
  return isHeldUp(owner) ? amountOf(behind, false) : count(behind);
}

function laneState({
  stalled,
  phase,
  waiting_for: cause,
  restore_done: value,
  restore_total: max,
}) {
  if (stalled) return tag("bad", "stalled");
  if (phase === "running" && cause) return [tag("warn", "waiting"), ` ${cause}`];
  const bar = h("progress", { value, max, "aria-label": "Restored" });
  return [
    tag(phase === "running" ? "good" : "warn", phase),
    phase === "restoring" &&
      max > 0 && [" ", bar, ` ${Math.floor((100 * value) / max)}% of ${number(max)}`],
    cause && ` ${cause}`,
  ];
}

function host({ url }) {
  return url.replace(/^https?:\/\//, "");
}
