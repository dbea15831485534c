// The Lineage view: a graph around one dataset, and a side panel.

import { ApiError } from "../api.js";
import { drawAnswer, together } from "../coverage.js";
import { h, notice } from "../dom.js";
import { linkWith } from "../route.js";
import { aboutIn, ask } from "./answers.js";
import { aim, canvasOf, rememberCards } from "./camera.js";
import { datasetPanel } from "./dataset_panel.js";
import { drawScene } from "./drawing.js";
import { edgePanel } from "./edge_panel.js";
import { columnLink, datasetOf, isShownWhole, keyOf, readPlace, readTimes } from "./place.js";
import { columnScene, tableScene } from "./scene.js";
import { missView, startView } from "./start.js";
import { addHealth } from "./statuses.js";
import { timeControl } from "./time_control.js";

let aimCamera = null;

export async function render(params, signal) {
  aimCamera = null;
  if (!params.get("name")) return startView(signal);
  const chosen = readTimes(params);
  let root;
  try {
    // The past also knows the datasets that have left the graph since.
    const at = chosen.at ?? chosen.since;
    root = await ask("dataset", { namespace: params.get("ns"), dataset: params.get("name"), at });
  } catch (error) {
    if (error.status === 404 || error.status === 409) return missView(error);
    throw error;
  }
  const place = readPlace(params, keyOf(root), chosen);
  root = (await aboutIn(place, place.root)) ?? root;
  const scene = await sceneOf(place, root);
  const [panel, times, healthGaps] = await Promise.all([
    panelOf(place, scene),
    timeControl(place),
    addHealth(scene),
  ]);
  signal.throwIfAborted();
  document.title = `${root.name} · streamproc`;

  const [canvas, controls] = canvasOf(drawScene(scene));
  const subject = place.column ? `${place.traced}${place.column}` : place.root;
  const before = rememberCards();
  aimCamera = () => aim(canvas, subject, before, isShownWhole(place));
  const banners = h(
    "div.banners",
    {},
    traceBanner(place),
    drawAnswer("The graph", together(scene.answers)),
    healthGaps,
    [...chosen.warnings, ...scene.warnings].map((w) => notice("warn", w)),
  );
  const shows = `panel ${JSON.stringify([place.edge ?? place.selected, place.list, place.column])}`;
  const close = { href: linkWith({ edge: null }), "aria-keyshortcuts": "Escape" };
  const aside = h(
    "aside",
    { "aria-label": "Details", "data-key": shows, tabindex: -1 },
    place.edge && h("a.close", close, "Close"),
    panel,
  );
  const skip = h(
    "button.skip",
    { type: "button", onclick: () => aside.focus() },
    "Skip to details",
  );
  const graph = h("div.graph", {}, skip, banners, canvas, controls);
  return h("div.lineage", {}, h("div.timed", {}, graph, times), aside);
}

export function shown() {
  aimCamera?.();
}

// On the window, as a click on a curve or a pasted link leaves the focus outside the view.
addEventListener("keydown", ({ key, target }) => {
  const isTaken = target.closest("dialog") || target.value; // there it closes or clears
  if (key === "Escape" && !isTaken) document.querySelector(".lineage .close")?.click();
});

async function sceneOf(place, root) {
  try {
    return await (place.column ? columnScene(place) : tableScene(place, root));
  } catch (error) {
    if (error.status !== 404) throw error;
    place.column = null;
    const scene = await tableScene(place, root);
    scene.warnings.push(`The column cannot be traced: ${error.message}.`);
    return scene;
  }
}

async function panelOf(place, scene) {
  try {
    const panel = await (place.edge ? edgePanel(place) : datasetPanel(place, scene));
    const past = place.edge ? "" : "Health and neighbours are of the chosen time. ";
    const present = `${past}${place.edge ? "This is the edge as it is" : "The rest is as it is"} now.`;
    return [place.at && notice("warn", present), panel];
  } catch (error) {
    if (!(error instanceof ApiError) || error.status === 0) throw error;
    return notice("bad", `The details are unavailable: ${error.message}.`);
  }
}

function traceBanner(place) {
  if (!place.column) return null;
  const traced = h("code", {}, `${datasetOf(place.traced).name}.${place.column}`);
  const back = h("a", { href: columnLink(place, place.traced, null) }, "Back to tables");
  return h(
    "p.tracing",
    {},
    h("span", {}, "Tracing ", traced),
    h("span.muted", {}, "Dashed: filter or join"),
    back,
  );
}
