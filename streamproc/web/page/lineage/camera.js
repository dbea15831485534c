// Panning and zooming. The canvas really scrolls, so the keyboard and the scroll bars work too.

import { h } from "../dom.js";

const [LEAST, LEGIBLE, READABLE, MOST] = [0.25, 0.55, 0.8, 1.5];
const MARGIN = 28;
let zoom = 1;
let last = null;
let lastMain = null;

export function canvasOf(scene) {
  const canvas = h(
    "div.canvas",
    { tabindex: 0, role: "group", "aria-label": "Lineage graph", "data-key": "canvas" },
    h("div.stage", {}, scene),
  );
  canvas.onpointerdown = (event) => {
    const isOnBackground = event.target !== canvas && !event.target.closest("a, g");
    if (isOnBackground && event.pointerType === "mouse") canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (canvas.hasPointerCapture(event.pointerId))
      canvas.scrollBy(-event.movementX, -event.movementY);
  };
  canvas.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomTo(canvas, zoom * 0.998 ** event.deltaY);
  };
  const button = (text, label, onclick) =>
    h("button", { type: "button", "aria-label": label, "data-key": label, onclick }, text);
  const controls = h(
    "div.zoom",
    {},
    button("+", "Zoom in", () => zoomTo(canvas, zoom * 1.2)),
    button("−", "Zoom out", () => zoomTo(canvas, zoom / 1.2)),
    button("Fit", "Fit the graph", () => fit(canvas, cardsOf(canvas))),
  );
  scene.style.zoom = zoom;
  return [canvas, controls];
}

/** Call it while the old drawing is still shown. */
export function rememberCards() {
  const cards = [...document.querySelectorAll("[data-card]")];
  return new Map(cards.map((card) => [card.dataset.card, card.getBoundingClientRect()]));
}

/**
 * A new subject is shown whole if it `mustFit`, or if it stays legible. Within a subject, the
 * card that was clicked stays where it was, unless the cards that it adds need the room. A card
 * that is newly selected is brought into view, large enough to read.
 */
export function aim(canvas, subject, before, mustFit) {
  const cards = cardsOf(canvas);
  const main = canvas.querySelector(".selected") ?? canvas.querySelector(".centre");
  const held = document.activeElement.closest("[data-card]") ?? main;
  const old = before.get(held.dataset.card);
  const added = cards.filter((card) => !before.has(card.dataset.card));
  const whole = zoomFor(canvas, cards);
  if (subject !== last || !old) {
    if (whole >= LEGIBLE || mustFit) fit(canvas, cards);
    else fit(canvas, [main], READABLE);
  } else if (added.length && whole >= READABLE) fit(canvas, cards);
  else {
    const now = held.getBoundingClientRect();
    canvas.scrollBy(now.x - old.x, now.y - old.y);
    const both = [...added, held];
    if (added.length) reveal(canvas, zoomFor(canvas, both) < LEGIBLE ? added : both);
    else if (main.dataset.card !== lastMain && main.matches(".selected")) {
      if (zoom < LEGIBLE) fit(canvas, [main], READABLE);
      else reveal(canvas, [main]);
    }
  }
  lastMain = main.dataset.card;
  last = subject;
}

function cardsOf(canvas) {
  return [...canvas.querySelectorAll(".card")];
}

function boxAround(cards) {
  const boxes = cards.map((card) => card.getBoundingClientRect());
  const [x, y] = ["x", "y"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const [right, bottom] = ["right", "bottom"].map((side) =>
    Math.max(...boxes.map((box) => box[side])),
  );
  return new DOMRect(x, y, right - x, bottom - y);
}

/** The part of the canvas that the banners and the zoom buttons leave free. */
function frameOf(canvas) {
  const { x, y, height } = canvas.getBoundingClientRect();
  const [banners, buttons] = [".banners", ".zoom"].map((s) =>
    canvas.parentNode.querySelector(s).getBoundingClientRect(),
  );
  const top = Math.min(banners.bottom, y + height / 2) + MARGIN;
  return new DOMRect(x + MARGIN, top, canvas.clientWidth - 2 * MARGIN, buttons.top - 4 - top);
}

function zoomFor(canvas, cards) {
  const [box, frame] = [boxAround(cards), frameOf(canvas)];
  return zoom * Math.min(frame.width / box.width, frame.height / box.height);
}

function fit(canvas, cards, most = 1) {
  zoomTo(canvas, Math.min(most, zoomFor(canvas, cards)));
  const [box, frame] = [boxAround(cards), frameOf(canvas)];
  canvas.scrollBy(
    box.x - frame.x + (box.width - frame.width) / 2,
    box.y - frame.y + (box.height - frame.height) / 2,
  );
}

/** Zooms out and moves no more than it takes to show the cards. */
function reveal(canvas, cards) {
  zoomTo(canvas, Math.min(zoom, zoomFor(canvas, cards)));
  const [box, frame] = [boxAround(cards), frameOf(canvas)];
  const beyond = (start, end) =>
    Math.min(0, box[start] - frame[start]) + Math.max(0, box[end] - frame[end]);
  canvas.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

/** The stage has half a canvas of margin all round, so the scroll position is the scene's middle. */
function zoomTo(canvas, wanted) {
  const [left, top, old] = [canvas.scrollLeft, canvas.scrollTop, zoom];
  const least = Math.min(LEAST, zoomFor(canvas, cardsOf(canvas)));
  zoom = Math.min(MOST, Math.max(least, wanted));
  canvas.querySelector(".scene").style.zoom = zoom;
  canvas.scrollTo((left * zoom) / old, (top * zoom) / old);
}
