// The Goals view: a calendar for one goal, and the chain that blocks the chosen witness.

import { serverCommand } from "./commands.js";
import { ago, empty, h, notice, number } from "./dom.js";
import { contents } from "./operations/parts.js";
import { latest } from "./operations/polling.js";
import { link, linkWith } from "./route.js";

export const live = true;

const LOOKS = {
  ready: ["good", "✓"],
  stale: ["warn", "↻"],
  "not ready": ["bad", "✕"],
  open: ["grey", "…"],
};

let revealed = null;

export async function render(params, signal) {
  const listing = await latest("goals");
  signal.throwIfAborted();
  const goals = listing.value?.goals ?? [];
  const chosen = goals.find((each) =>
    ["track", "goal"].every((key) => !params.has(key) || params.get(key) === each[key]),
  );
  const boxes = chosen ? await goalBoxes(chosen, goals, params) : noGoal(listing.value, params);
  const tabs = goals.map((each) => {
    const href = link("goals", { track: each.track, goal: each.goal });
    return h(
      "a.button",
      { href, "aria-current": each === chosen && "true", "data-key": href },
      `${each.track} / ${each.goal}`,
    );
  });
  return h(
    "div.sheet.goals",
    {},
    h("div.bar", {}, h("h1", {}, "Goals"), tabs),
    contents(listing, () => boxes),
  );
}

/** Keeps a newly chosen window clear of its chain. A refresh leaves the scrolling alone. */
export function shown(node) {
  const cell = node.querySelector(".window[aria-current]");
  if (revealed !== location.hash) cell?.scrollIntoView({ block: "nearest", inline: "nearest" });
  revealed = cell && location.hash;
}

function noGoal(answer, params) {
  const named = ["track", "goal"].flatMap((key) => params.get(key) ?? []).join(" / ");
  if (named) return notice("warn", `No track that could be read has the goal ${named}.`);
  const advice =
    "Put tracks in a folder, and name it as tracks under [goals] in the configuration.";
  return answer?.complete && empty("There are no goals", h("p", {}, advice));
}

async function goalBoxes(chosen, goals, params) {
  const { track, goal, version } = chosen;
  const witness = params.get("witness");
  const choices = choicesOf(chosen, params);
  // A default changes with the tracks, so a link that is copied must name what is shown.
  const named = Object.fromEntries(choices.map(([name, value]) => [`is.${name}`, value]));
  const whole = linkWith({ track, goal, ...named });
  if (whole !== location.hash) history.replaceState(null, "", whole);

  const ask = async (path, more, draw) => {
    const part = await latest(path, { track: `${track}@${version}`, goal, ...more });
    if (part.error?.status === 400) return notice("bad", `${part.error.message}.`);
    return contents(part, draw);
  };
  const fixed = choices.map((pair) => pair.join("=")).join(",");
  const ofTrack = goals.filter((each) => each.track === track);
  const [calendar, chain] = await Promise.all([
    choices.every(([, value]) => value)
      ? ask("goal-calendar", { witness: fixed, until: params.get("until") }, (found) =>
          grid(found, params),
        )
      : notice("warn", "Give each variable a value."),
    witness !== null && ask("goal-status", { witness }, (found) => detail(found, ofTrack)),
  ]);
  const about = [chosen.dataset, `version ${version}`, chosen.zone].filter(Boolean).join(" · ");
  const choosers = choices.map((pair) => chooser(chosen, ...pair));
  return [
    h(
      "section.box",
      {},
      h("div.bar", {}, h("h2", {}, goal), h("span.muted", {}, about), choosers),
      calendar,
    ),
    chain &&
      h("section.box.blocking", { "aria-label": "Blocking chain", "data-key": "chain" }, chain),
  ];
}

/** Each variable that is not a time, with its value. The calendar is that of the witness. */
function choicesOf({ choices }, params) {
  const pairs = (params.get("witness") ?? "").matchAll(/([^,=]+)=([^,]*)/g);
  const given = new Map([...pairs].map(([, name, value]) => [name.trim(), value.trim()]));
  return Object.entries(choices).map(([name, values]) => [
    name,
    given.get(name) ?? params.get(`is.${name}`) ?? values[0],
  ]);
}

function chooser({ choices }, name, value) {
  const to = (each) => linkWith({ [`is.${name}`]: each, witness: null });
  if (choices[name].length) {
    return choices[name].map((each) =>
      h("a.button", { href: to(each), "aria-current": each === value && "true" }, each),
    );
  }
  const onclick = () => location.assign(to(prompt(name, value) ?? value));
  return h("button", { type: "button", onclick }, `${name}: ${value ?? "choose"}`);
}

function grid({ rows, earlier }, params) {
  const cell = ({ witness, label, status, open, cause }) => {
    const [tone, sign] = LOOKS[open ? "open" : status];
    const attributes = {
      class: tone,
      href: linkWith({ witness: witness || " " }),
      title: cause,
      "aria-label": `${witness} is ${status}`,
      "aria-current": witness === params.get("witness") && "true",
      "data-key": `cell ${witness}`,
    };
    return h("a.window", attributes, label, h("small", {}, sign));
  };
  const legend = Object.entries(LOOKS).map(([word, [tone, sign]]) =>
    h("span.tag", { class: tone }, `${sign} ${word}`),
  );
  const paging = [
    earlier && h("a", { href: linkWith({ until: earlier }) }, "Earlier"),
    params.get("until") && h("a", { href: linkWith({ until: null }) }, "Latest"),
  ];
  return [
    h("p.bar", {}, legend, paging, h("span.muted", {}, "Choose a window to see what blocks it.")),
    h(
      "div.calendar",
      { "data-key": "calendar" },
      rows
        .toReversed()
        .map((row) => [h("span.muted", {}, row.label), h("div", {}, row.cells.map(cell))]),
    ),
  ];
}

/** `goals` are those of the answer's track. */
function detail(answer, goals) {
  const options = { track: `${answer.track}@${answer.version}`, scope: null };
  return [
    h("ul.chain", {}, step(answer, goals)),
    serverCommand("goals status", options, answer.goal, answer.witness.trim()),
  ];
}

/** As YYYY-MM-DD, which is how Swedish writes it. */
function dayIn(timeZone, time) {
  return new Date(time).toLocaleDateString("sv", { timeZone });
}

function step(each, goals) {
  const { track, zone } = goals.find(({ goal }) => goal === each.goal);
  const more = each.blocked_by_count - each.blocked_by.length;
  const href = link("goals", {
    track,
    goal: each.goal,
    witness: each.witness || " ",
    until: each.window && dayIn(zone, each.window[0]),
  });
  const written = each.written && h("span.muted", {}, "written ", ago(each.written));
  return h(
    "li",
    {},
    h(
      "div.bar",
      {},
      h("span.tag", { class: LOOKS[each.status][0] }, each.status),
      h("a", { href }, `${each.goal} ${each.witness}`),
      h("span", {}, each.cause),
      written,
    ),
    h(
      "ul",
      {},
      each.blocked_by.map((below) => step(below, goals)),
      more > 0 && h("li.muted", {}, `and ${number(more)} more`),
    ),
  );
}
