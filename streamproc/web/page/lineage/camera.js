// Panning and zooming. The canvas really scrolls, so the keyboard and the scroll bars work too.

import { h } from "../dom.js";

const [LEAST, READABLE, MOST] = [0.25, 0.8, 1.5];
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
  const added = cards.filter((card) => !before.has(card.dataset.card));
  const grewAndFits = added.length && wholeZoom(canvas) >= READABLE;
  if (subject !== last || !old || grewAndFits) fit(canvas, READABLE);
  else {
    const now = held.getBoundingClientRect();
    canvas.scrollBy(now.x - old.x, now.y - old.y);
    for (const card of added.length ? [...added, held] : []) {
      card.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  }
  last = subject;
}

function wholeZoom(canvas) {
  const { style } = canvas.querySelector(".scene");
  const [width, height] = [style.width, style.height].map(Number.parseFloat);
  return Math.min(1, canvas.clientWidth / width, canvas.clientHeight / height);
}

/** Where it cannot all be seen, the centre card is, with as little empty canvas as may be. */
function fit(canvas, least) {
  zoomTo(canvas, Math.max(wholeZoom(canvas), least));
  const [scene, centre] = [".scene", ".centre"].map((s) =>
    canvas.querySelector(s).getBoundingClientRect(),
  );
  const frame = canvas.getBoundingClientRect();
  const shift = (start, size, room) => {
    const spare = scene[size] - room;
    const wanted = centre[start] + centre[size] / 2 - room / 2 - scene[start];
    return (
      scene[start] - frame[start] + (spare < 0 ? spare / 2 : Math.min(spare, Math.max(0, wanted)))
    );
  };
  canvas.scrollBy(
    shift("x", "width", canvas.clientWidth),
    shift("y", "height", canvas.clientHeight),
  );
}

/** The stage has half a canvas of margin all round, so the scroll position is the scene's middle. */
function zoomTo(canvas, wanted) {
  const [left, top, old] = [canvas.scrollLeft, canvas.scrollTop, zoom];
  zoom = Math.min(MOST, Math.max(LEAST, wanted));
  canvas.querySelector(".scene").style.zoom = zoom;
  canvas.scrollTo((left * zoom) / old, (top * zoom) / old);
}
