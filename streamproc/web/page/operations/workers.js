// The workers, the lanes that they own or shadow, and how far behind they are.

import { ago, counted, duration, h, notice } from "../dom.js";
import { hint, section, tag, tile } from "./parts.js";

export const SLOW_SECONDS = 60;

export function lagTiles({ value }) {
  if (!value) return null;
  const { workers, unavailable, lag_seconds: lags } = value;
  const all = workers.length + silentWorkers(unavailable).length;
  const owned = laneReports(workers).filter((lane) => lane.role === "owner");
  const ownerless = value.lanes_without_owner.length;
  const expected = owned.length + ownerless;
  const running = owned.filter((lane) => !lane.stalled && !isHeldUp(lane)).length;
  const tone = ownerless ? "bad" : running < expected && "warn";
  const stages = Object.entries(lags).map(([stage, seconds]) =>
    seconds === null
      ? tile(`Lag of ${stage}`, "unknown", "bad")
      : tile(`Lag of ${stage}`, lag(seconds), seconds >= SLOW_SECONDS && "warn"),
  );
  return h(
    "div.tiles",
    {},
    tile("Workers answering", `${workers.length} of ${all}`, workers.length < all && "bad"),
    expected > 0 && tile("Lanes running", `${running} of ${expected}`, tone),
    stages,
  );
}

/** A group that goes on without a worker gives its lanes to others, whatever that one reports. */
export function laneReports(workers) {
  const members = workers.filter((worker) => !isOutOfGroup(worker));
  return (members.length ? members : workers).flatMap(({ url, lanes }) =>
    lanes.map((lane) => ({ ...lane, url })),
  );
}

function isOutOfGroup({ membership }) {
  return membership?.in_group === false;
}

export function isHeldUp(lane) {
  return lane.phase !== "running" || Boolean(lane.waiting_for);
}

export function workersSection(part, { runtime }) {
  return section(
    runtime === "embedded" ? "Process" : "Workers",
    withoutGaps(part),
    ({ workers }) => {
      const { unavailable, left, lanes_without_standby: bare } = part.value;
      const silent = silentWorkers(unavailable).map((url) => {
        const advice = hint("Look at its log. Its lanes move once the group drops it.");
        return [
          url,
          tag("bad", "no answer"),
          [notice("bad", `Unavailable: ${unavailable[url]}.`), advice],
        ];
      });
      const heard = workers.map((worker) => [
        worker.url,
        workerState(worker),
        holdings(worker, runtime),
      ]);
      const gone = left
        .filter(({ url }) => !(url in unavailable) && !workers.some((each) => each.url === url))
        .map(({ url, left_ms: ms }) => [
          url,
          tag("warn", "left"),
          hint(
            "It left the group ",
            ago(new Date(ms).toISOString()),
            ", and is shown for an hour.",
          ),
        ]);
      const cards = [...heard, ...silent, ...gone].sort(([one], [other]) => byName(one, other));
      const noStandby = `No standby for ${counted(bare.length, "lane")}: a takeover must restore first.`;
      return [bare.length > 0 && notice("warn", noStandby), h("div.workers", {}, cards.map(card))];
    },
  );
}

/** Here what is missing has a card or a row of its own, and needs no notice. */
export function withoutGaps(part) {
  return { ...part, value: part.value && { ...part.value, unavailable: {} } };
}

function silentWorkers(unavailable) {
  return Object.keys(unavailable).filter(isUrl);
}

/** What is unavailable is a worker, by its URL, or else a lane. */
function isUrl(name) {
  return name.includes("://");
}

function card([url, state, body]) {
  return h("article.worker", {}, h("header", {}, h("h3", {}, url), state), body);
}

function workerState(worker) {
  const { stalled, ready, waits, lanes } = worker;
  if (stalled) return tag("bad", "stalled");
  if (isOutOfGroup(worker)) return tag("bad", "out of its group");
  const owned = lanes.filter((lane) => lane.role === "owner");
  const busy = owned.find((lane) => lane.phase !== "running");
  if (owned.some(isHeldUp) || waits.length) return tag("warn", busy?.phase ?? "waiting");
  return ready ? tag("good", "ready") : tag("warn", "not ready");
}

function holdings({ lanes, waits, stalled, reload }, runtime) {
  const held = (role, title) => {
    const names = lanes.filter((lane) => lane.role === role).map((lane) => lane.lane);
    return [h("dt", {}, title), h("dd", {}, names.length ? grouped(names) : "none")];
  };
  return [
    stalled &&
      notice("bad", "It has work and makes no progress. Look at its log, then restart it."),
    waits.map((wait) => notice("warn", `Waiting: ${wait}`)),
    reload?.error && notice("bad", `A reload failed, so the old rules stay: ${reload.error}`),
    reload?.needs_restart.length > 0 &&
      notice("warn", `These changes need a restart: ${reload.needs_restart.join(", ")}.`),
    runtime === "embedded"
      ? hint(
          "This one process runs every stage. To spread the work, run streamproc worker on Kafka.",
        )
      : h("dl", {}, held("owner", "Owns"), held("standby", "Standby")),
  ];
}

function grouped(names) {
  const groups = Map.groupBy(names.toSorted(byName), (name) => name.replace(/\/\d+$/, ""));
  return [...groups].map(([group, members]) => {
    const partitions = members.map((name) => name.slice(group.length + 1)).join(", ");
    return h("div", {}, `${group} `, h("span.muted", {}, partitions));
  });
}

export function lag(seconds) {
  return seconds > 0 && seconds < 10 ? `${seconds.toFixed(1)} s` : duration(seconds);
}

export function byName(one, other) {
  return one.localeCompare(other, "en", { numeric: true });
}
