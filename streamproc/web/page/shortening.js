// A name that does not fit loses what it shares with the others on screen, and keeps what tells it
// apart. The rest stays in the document, so that it is still copied, found and read aloud.

import { h } from "./dom.js";

const WORD = /[^./_\-\s]{1,12}[./_\-\s]*|[./_\-\s]+/gu;
const ruler = document.createElement("canvas").getContext("2d");

/** In pixels, in the font of `.name`. */
export function widthOfName(text) {
  return ruler.measureText(text).width;
}

export function startShortening() {
  ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;
  const changes = new MutationObserver(shortenAll);
  changes.observe(document.body, { childList: true, subtree: true, attributeFilter: ["open"] });
  addEventListener("resize", shortenAll);

  function shortenAll() {
    const labels = [...document.querySelectorAll(".name:has(> bdi)")];
    const names = [...new Set(labels.map((label) => label.textContent))];
    // All are measured before any is changed, or each would lay the page out again.
    const long = labels
      .filter((label) => label.scrollWidth > label.clientWidth || label.querySelector(".elided"))
      .map((label) => [label.firstChild, runsOf(label.textContent, names, label.clientWidth)]);
    for (const [text, runs] of long) {
      const nodes = runs.map((run) => h("span", { class: run.isElided && "elided" }, run.text));
      // Replacing them would take away a selection.
      if (nodes.some((node, at) => !node.isEqualNode(text.childNodes[at])))
        text.replaceChildren(...nodes);
    }
    changes.takeRecords();
  }
}

/** The name as runs of text, with as few elided as let it fit. */
function runsOf(name, names, room) {
  const words = [...name.matchAll(WORD)].map(({ 0: text, index }) => ({ text, index }));
  const wordAt = (place) => words.findLast(({ index }) => index <= place);
  const others = names.filter((other) => other !== name);
  const firsts = new Set(others.map((other) => wordAt(firstDifference(name, other))));
  const lasts = new Set(others.map((other) => wordAt(lastDifference(name, other))));
  const spare = words.slice(0, -1).filter((word) => !lasts.has(word));
  spare.sort((one, other) => firsts.has(one) - firsts.has(other));
  for (const word of spare) {
    const shown = joined(words).map((run) => (run.isElided ? "…" : run.text));
    if (widthOfName(shown.join("")) < room - 2) break;
    word.isElided = true;
  }
  return joined(words);
}

function joined(words) {
  const runs = [];
  for (const { text, isElided = false } of words) {
    if (runs.at(-1)?.isElided === isElided) runs.at(-1).text += text;
    else runs.push({ text, isElided });
  }
  return runs;
}

function firstDifference(name, other) {
  let at = 0;
  while (at < name.length && name[at] === other[at]) at += 1;
  return at;
}

function lastDifference(name, other) {
  let at = name.length - 1;
  while (at >= 0 && name[at] === other[at + other.length - name.length]) at -= 1;
  return at;
}
