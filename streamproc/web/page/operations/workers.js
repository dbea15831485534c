// The workers, the lanes that they own or shadow, and how far behind they are.

import { ago, counted, duration, h, notice } from "../dom.js";
import { hint, section, tag, tile } from "./parts.js";

export const SLOW_SECONDS = 60;

export function lagTiles({ value }) {
  if (!value) return null;
  const { workers, unavailable, lag_seconds: lags } = value;
  const silent = silentWorkers(unavailable).length;
  const all = workers.length + silent + departed(value).length;
  const owned = laneReports(value).filter((lane) => lane.role === "owner");
  const ownerless = value.lanes_without_owner.length;
  const expected = owned.length + ownerless;
  const running = owned.filter((lane) => !lane.stalled && !isHeldUp(lane)).length;
  const tone = ownerless ? "bad" : running < expected && "warn";
  const stages = Object.entries(lags).map(([stage, seconds]) => {
    const waits = owned.some((lane) => lane.lane.split("/")[0] === stage && isHeldUp(lane));
    const isSlow = seconds >= SLOW_SECONDS || waits;
    return tile(`Lag of ${stage}`, lag(seconds), seconds === null ? "bad" : isSlow && "warn");
  });
  return h(
    "div.tiles",
    {},
    tile(
      "Workers answering",
      `${workers.length} of ${all}`,
      silent ? "bad" : workers.length < all && "warn",
    ),
    expected > 0 && tile("Lanes running", `${running} of ${expected}`, tone),
    stages,
  );
}

/** A group that goes on without a worker gives its lanes to others, whatever that one reports. */
export function laneReports({ workers, kafka_is_away }) {
  const members = workers.filter((worker) => !isOutOfGroup(worker));
  const reports = (members.length ? members : workers).flatMap(({ url, lanes }) =>
    lanes.map((lane) => ({ ...lane, url })),
  );
  return kafka_is_away ? reports.map(cutOff) : reports;
}

/** An idle lane takes longer than its worker to notice that Kafka is away. */
function cutOff(lane) {
  const waiting_for = lane.waiting_for ?? "Kafka to answer";
  return { ...lane, waiting_for, lag_seconds: lane.lag_seconds || null };
}

/** Those that left the group, and have no card for another reason. */
function departed({ left, unavailable, workers }) {
  return left.filter(
    ({ url }) => !(url in unavailable || workers.some((each) => each.url === url)),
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
      const { unavailable, lanes_without_standby: bare } = part.value;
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
      const gone = departed(part.value).map(({ url, left_ms: ms }) => [
        url,
        tag("warn", "left"),
        hint("It left the group ", ago(new Date(ms).toISOString()), ", and is shown for an hour."),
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
  if (seconds === null) return "unknown";
  return seconds > 0 && seconds < 10 ? `${seconds.toFixed(1)} s` : duration(seconds);
}

export function byName(one, other) {
  return one.localeCompare(other, "en", { numeric: true });
}
