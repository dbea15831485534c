// Elements are built from text nodes only, so a name from an event can never become markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.card.wide", {href, onclick}, "text", node, [more])`. Null and false are left out. */
export function h(selector, attributes, ...children) {
  return build((tag) => document.createElement(tag), selector, attributes, children);
}

export function svg(selector, attributes, ...children) {
  return build((tag) => document.createElementNS(SVG, tag), selector, attributes, children);
}

function build(create, selector, attributes, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (!isShown(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") classes.push(...[value].flat().filter(Boolean));
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const child of children.flat(Infinity).filter(isShown)) element.append(child);
  return element;
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}

export function number(count) {
  return count.toLocaleString("en");
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
];

export function duration(seconds) {
  const [size, unit] = UNITS.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${number(Math.floor(seconds / size))} ${unit}`;
}

const CLOCK_SKEW_SECONDS = 60;

/** An ISO time as its age, with the time itself on hover. */
export function ago(time) {
  if (!time) return "no time given";
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const isAhead = seconds < -CLOCK_SKEW_SECONDS;
  const text = isAhead ? `${duration(-seconds)} from now` : `${duration(Math.max(0, seconds))} ago`;
  return h("time", { datetime: time, title: time }, text);
}

export function clockTime(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

export function utc(time) {
  return `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

/** A list of names and values. Those without a value are left out. */
export function definitions(facts) {
  const given = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** An empty state: what is missing, and what to do next. */
export function empty(title, ...advice) {
  return h("div.empty", {}, h("h2", {}, title), advice);
}

/** `tone` is "warn" or "bad". */
export function notice(tone, ...text) {
  return h("p.notice", { class: tone }, text);
}

export async function copy(text, button) {
  const label = button.textContent;
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => button.replaceChildren(label), 1500);
  } catch {
    prompt("Copy this:", text); // browsers keep the clipboard from pages on plain HTTP
  }
}

/** A shell command with a button that copies it. */
export function command(text) {
  const onclick = (event) => copy(text, event.currentTarget);
  const button = h("button", { type: "button", onclick, "data-key": `copy ${text}` }, "Copy");
  return h("div.command", {}, h("code", {}, text), button);
}

export function shellQuoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
