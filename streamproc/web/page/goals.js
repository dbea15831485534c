// The Goals view: a calendar for one goal, and the chain that blocks the chosen witness.

import { get } from "./api.js";
import { ago, command, empty, h, notice, number, shellQuoted } from "./dom.js";
import { link, linkWith } from "./route.js";

export const live = true;

const LOOKS = {
  ready: ["good", "✓"],
  stale: ["warn", "↻"],
  "not ready": ["bad", "✕"],
  open: ["grey", "…"],
};

export async function render(params, signal) {
  const { goals } = await get("goals", {}, signal);
  if (!goals.length) {
    return empty(
      "There are no goals",
      h(
        "p",
        {},
        "Put tracks in a folder, and name it as tracks under [goals] in the configuration.",
      ),
    );
  }
  const chosen =
    goals.find((each) => each.track === params.get("track") && each.goal === params.get("goal")) ??
    goals[0];
  const { track, goal } = chosen;
  const tabs = goals.map((each) => {
    const href = link("goals", { track: each.track, goal: each.goal });
    return h(
      "a.button",
      { href, "aria-current": each === chosen && "true", "data-key": href },
      `${each.track} / ${each.goal}`,
    );
  });
  const choices = Object.entries(chosen.choices).map(([name, values]) => [
    name,
    params.get(`is.${name}`) ?? values[0],
  ]);
  const fixed = choices.map((pair) => pair.join("=")).join(",");
  const witness = params.get("witness");
  const ask = (path, more, draw) => get(path, { track, goal, ...more }, signal).then(draw, refused);
  const [calendar, chain] = await Promise.all([
    choices.every(([, value]) => value)
      ? ask("goal-calendar", { witness: fixed, until: params.get("until") }, (found) =>
          grid(found, params),
        )
      : notice("warn", "Give each variable a value."),
    witness !== null && ask("goal-status", { witness }, detail),
  ]);
  const about = [chosen.dataset, `version ${chosen.version}`, chosen.zone]
    .filter(Boolean)
    .join(" · ");
  return h(
    "div.sheet.goals",
    {},
    h("div.bar", {}, h("h1", {}, "Goals"), tabs),
    h(
      "section.box",
      {},
      h(
        "div.bar",
        {},
        h("h2", {}, goal),
        h("span.muted", {}, about),
        choices.map((pair) => chooser(chosen, ...pair)),
      ),
      calendar,
    ),
    chain && h("section.box", { "aria-label": "Blocking chain" }, chain),
  );
}

function refused(error) {
  if (![400, 503].includes(error.status)) throw error;
  return notice("bad", `${error.message}.`);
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

function detail(answer) {
  const words = [
    "streamproc",
    "goals",
    "status",
    answer.goal,
    answer.witness,
    "--track",
    answer.track,
  ];
  return [
    h("ul.chain", {}, step(answer, answer.track)),
    command([...words, "--url", new URL(".", location).href].map(shellQuoted).join(" ")),
  ];
}

function step(each, track) {
  const more = each.blocked_by_count - each.blocked_by.length;
  const href = link("goals", {
    track,
    goal: each.goal,
    witness: each.witness || " ",
    until: each.window?.[0].slice(0, 10),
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
      each.blocked_by.map((below) => step(below, track)),
      more > 0 && h("li.muted", {}, `and ${number(more)} more`),
    ),
  );
}
