// Panning and zooming. The canvas really scrolls, so the keyboard and the scroll bars work too.

import { h } from "../dom.js";

const [LEAST, READABLE, MOST] = [0.25, 0.75, 1.5];
let zoom = 1;
let last = null;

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
    button("Fit", "Fit the graph", () => fit(canvas, LEAST)),
  );
  scene.style.zoom = zoom;
  return [canvas, controls];
}

/** Call it while the old drawing is still shown. */
export function rememberCards() {
  const cards = [...document.querySelectorAll("[data-card]")];
  return new Map(cards.map((card) => [card.dataset.card, card.getBoundingClientRect()]));
}

/** A new subject is fitted. Within one, the card that was clicked stays where it was. */
export function aim(canvas, subject, before) {
  const cards = [...canvas.querySelectorAll("[data-card]")];
  const held =
    document.activeElement.closest("[data-card]") ?? canvas.querySelector(".selected, .centre");
  const old = before.get(held?.dataset.card);
  if (subject !== last || !old) fit(canvas, READABLE);
  else {
    const now = held.getBoundingClientRect();
    canvas.scrollBy(now.x - old.x, now.y - old.y);
    const added = cards.filter((card) => !before.has(card.dataset.card));
    for (const card of added.length ? [...added, held] : []) {
      card.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  }
  last = subject;
}

function fit(canvas, least) {
  const scene = canvas.querySelector(".scene");
  const [width, height] = [scene.style.width, scene.style.height].map(Number.parseFloat);
  const whole = Math.min(1, canvas.clientWidth / width, canvas.clientHeight / height);
  zoomTo(canvas, Math.max(whole, least));
  const middle = whole < least ? scene.querySelector(".centre") : scene;
  const [box, frame] = [middle, canvas].map((each) => each.getBoundingClientRect());
  canvas.scrollBy(
    box.x + box.width / 2 - frame.x - canvas.clientWidth / 2,
    box.y + box.height / 2 - frame.y - canvas.clientHeight / 2,
  );
}

/** The stage has half a canvas of margin all round, so the scroll position is the scene's middle. */
function zoomTo(canvas, wanted) {
  const [left, top, old] = [canvas.scrollLeft, canvas.scrollTop, zoom];
  zoom = Math.min(MOST, Math.max(LEAST, wanted));
  canvas.querySelector(".scene").style.zoom = zoom;
  canvas.scrollTo((left * zoom) / old, (top * zoom) / old);
}
