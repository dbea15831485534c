// The Check SQL view: a box for changed SQL, and what it would break, as a list and on the graph.

import { ApiError, post } from "./api.js";
import { breaksOutside, countOf, drawList, listed, outsideScope } from "./coverage.js";
import { ago, counted, empty, h, notice } from "./dom.js";
import { datasetLabel, engineBadge, jobLink, lineageLink } from "./labels.js";
import { aim, canvasOf } from "./lineage/camera.js";
import { drawScene, frameOf } from "./lineage/drawing.js";
import { filtered } from "./lineage/lists.js";
import { keyOf } from "./lineage/place.js";
import { ROWS_SHOWN } from "./lineage/scene.js";
import { chosenScope } from "./route.js";

const MOST_CARDS = 60;
const SETTINGS = ["dialect", "namespace", "database", "schema"];
const TONES = { "will fail": "bad", "values will change": "warn", unknown: "grey" };
const VERDICTS = {
  safe: ["good", "Safe: nothing is known to break."],
  breaks: ["bad", "Breaks: these would fail or get other values."],
  unknown: ["warn", "Unknown: it cannot be called safe."],
};

// SQL may hold secrets, so it stays out of the URL. The view is kept while others are shown.
let view = null;
let judgedScope = null;

export function render() {
  view ??= build();
  // A verdict is of one scope, as it is of one text.
  if (judgedScope !== chosenScope()) view.querySelector("form").oninput();
  judgedScope = chosenScope();
  return view;
}

export function shown(node) {
  const canvas = node.querySelector(".canvas");
  if (canvas) aim(canvas, null, new Map());
}

function build() {
  const graph = h("div.graph", {});
  const result = h("div", { role: "status" });
  const text = h("textarea", {
    name: "text",
    "aria-label": "Changed SQL",
    placeholder: "ALTER TABLE sales.orders DROP COLUMN amount;",
    spellcheck: "false",
    required: true,
  });
  const settings = SETTINGS.map((name) => h("label", {}, name, h("input", { name })));
  const submit = h("button.primary", { type: "submit" }, "Check");
  const form = h("form", {}, text, h("div.settings", {}, settings), submit);
  let asked = null;

  // A verdict is of the text that was sent, so it goes when that changes.
  const clear = () => {
    asked = null;
    result.replaceChildren();
    graph.replaceChildren(
      empty("Paste changed SQL", h("p", {}, "What it would break is drawn here. Nothing is run.")),
    );
  };
  form.oninput = clear;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = SETTINGS.map((name) => [name, form.elements[name].value.trim() || null]);
    const files = [{ path: "pasted.sql", text: text.value }];
    const question = post("check-change", { files, ...Object.fromEntries(given) });
    asked = question;
    result.replaceChildren(h("p.muted", {}, "Checking…"));
    try {
      const answer = await question;
      if (asked !== question) return;
      result.replaceChildren(h("div", {}, listOf(answer)));
      graph.replaceChildren(...drawingOf(answer));
      shown(graph);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (asked === question) result.replaceChildren(notice("bad", `${error.message}.`));
    }
  };
  clear();
  return h("div.lineage.change", {}, graph, h("aside", { "aria-label": "Change" }, form, result));
}

function listOf(answer) {
  const { verdict, reasons, consequences, tests, truncated, watching_since } = answer;
  const textOf = (each) => `${each.dataset?.name} ${each.job?.name} ${each.reason}`;
  const section = (title, noun, items) => {
    // Any doubt, such as a lane that did not answer, may hide one more.
    const list = listed(items, { truncated, doubtful: !truncated && reasons.length > 0 });
    return h(
      "section",
      { "aria-label": title },
      h("h3", {}, title, " ", h("span.muted", {}, countOf(list))),
      drawList(list, noun, (all) => filtered(noun, noun, all, textOf, row)),
    );
  };
  return [
    notice(...VERDICTS[verdict]),
    breaksOutside(answer.outside_scope) || outsideScope(answer.scope),
    reasons.map((reason) => notice("warn", reason)),
    verdict !== "safe" && section("Consequences", "consequences", consequences),
    tests.length > 0 && section("Own tests, to change with it", "tests", tests),
    watching_since && h("p.muted", {}, `By the runs seen since ${watching_since}.`),
  ];
}

function row({ outcome, change, line, reason, dataset, column, job, last_run }) {
  const name = dataset && [dataset.name, column].filter(Boolean).join(".");
  return h(
    "div.item",
    {},
    h(
      "p.facts",
      {},
      h("span.tag", { class: TONES[outcome] }, outcome),
      dataset && h("a", { href: lineageLink(dataset, column) }, h("bdi", {}, name)),
    ),
    h("p.facts", {}, `Line ${line}, ${change}: ${reason}`),
    job && h("p.facts", {}, engineBadge(job.engine), jobLink(job), ago(last_run)),
  );
}

function drawingOf({ consequences, reasons }) {
  const scene = { place: {}, cards: new Map(), edges: new Map() };
  const cardOf = (dataset, column) => {
    const key = keyOf(dataset);
    if (!scene.cards.has(key)) scene.cards.set(key, { key, dataset, columns: [] });
    const card = scene.cards.get(key);
    if (column && !card.columns.includes(column)) card.columns.push(column);
    return card;
  };
  let leftOut = 0;
  for (const each of consequences) {
    const path = each.path.length ? each.path : [each.changed, each.dataset].filter(Boolean);
    const added = path.filter((step) => !scene.cards.has(keyOf(step))).length;
    if (added && scene.cards.size + added > MOST_CARDS) {
      leftOut += 1;
      continue;
    }
    const keys = path.map((step) => cardOf(step).key);
    for (const [at, target] of keys.slice(1).entries()) {
      const source = keys[at];
      if (source !== target) scene.edges.set(source + target, { source, target, plain: true });
    }
    if (each.changed) cardOf(each.changed, each.changed_column).isChanged = true;
    if (each.dataset) cardOf(each.dataset, each.column).outcome ??= each.outcome; // the worst is first
  }
  if (!scene.cards.size) return [empty("No dataset is known to be affected")];
  const cards = [...scene.cards.values()];
  (cards.find((card) => card.isChanged) ?? cards[0]).isCentre = true;
  const cut =
    leftOut > 0 && notice("warn", `Not drawn, but listed: ${counted(leftOut, "consequence")}.`);
  const doubt = reasons.length > 0 && notice("warn", "More may be affected than is drawn.");
  return [h("div.banners", {}, cut, doubt), ...canvasOf(drawScene(scene, drawCard))];
}

function drawCard(_, { key, dataset, columns, box, outcome, isChanged, isCentre }) {
  const rows = columns.length > ROWS_SHOWN + 1 ? columns.slice(0, ROWS_SHOWN) : columns;
  const more = columns.length - rows.length;
  const tone = isChanged ? "blue" : TONES[outcome];
  return h(
    "div.card",
    { style: frameOf(box), class: [isCentre && "centre", tone], "data-card": key },
    h("a.row", { href: lineageLink(dataset) }, datasetLabel(dataset)),
    rows.map((column) => h("a.column", { href: lineageLink(dataset, column) }, column)),
    more > 0 && h("span.column.muted", {}, counted(more, "more column")),
    tone && h("span.tag.outcome", { class: tone }, isChanged ? "changed" : outcome),
  );
}
