// The heat map. One path a shade keeps it light, with however many cells.

import { counted, h, number, svg } from "../dom.js";
import { current } from "../route.js";
import { cellLink, cellName, originOf, selectedIn } from "./grid.js";
import { short } from "./parts.js";

const LEFT = 44;
const TOP = 38;
const TOTALS = [
  ["Replays", (lane) => lane.outcomes.replay],
  ["Unfiltered", (lane) => lane.unfiltered],
];
const TOTAL_WIDTH = 68;
const SHADES = 5;
const MOVES = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  PageUp: [0, -10],
  PageDown: [0, 10],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};

export function heatMap(grid, metric, selected) {
  const size = sizeOf(grid);
  const limits = limitsOf(grid.marks.reduce((most, mark) => Math.max(most, metric.heat(mark)), 0));
  const shadeOf = (mark) => limits.findIndex((limit) => metric.heat(mark) <= limit);
  const tip = svg("title");
  const picture = svg(
    "svg",
    {
      width: size.x(grid.upstreams.length) + TOTALS.length * TOTAL_WIDTH + 4,
      height: size.y(grid.rows.length) + 6,
      "aria-hidden": "true",
      onclick: (event) => {
        const cell = cellUnder(event, grid, size);
        if (cell) location.hash = cellLink(grid, cell);
      },
      onpointermove: (event) => {
        const cell = cellUnder(event, grid, size);
        tip.textContent = cell ? describe(grid, cell) : "";
      },
    },
    tip,
    [...Map.groupBy(grid.marks, shadeOf)].map(([shade, marks]) =>
      svg(`path.cells.shade-${shade}`, { d: marks.map((mark) => box(size, mark)).join("") }),
    ),
    size.hasText && grid.marks.map((mark) => figure(size, mark, metric, shadeOf(mark))),
    columnLabels(grid, size),
    rowLabels(grid, size),
    selected && cursor(grid, size, selected),
    grid.marks.filter((mark) => mark.alarm).map((mark) => alarm(size, mark)),
  );
  const attributes = {
    tabindex: 0,
    role: "application",
    "aria-label": `Heat map. ${selected ? describe(grid, selected) : "Arrow keys choose a cell"}`,
    "data-key": "heat map",
    onkeydown: (event) => move(event, grid),
  };
  return [legend(metric, limits), h("div.heat-map", attributes, picture)];
}

function sizeOf({ rows, upstreams }) {
  const room = Math.min(innerWidth, 1400) - 96 - LEFT - TOTALS.length * TOTAL_WIDTH;
  const width = clamp(Math.floor(room / upstreams.length), 4, 96);
  const height = clamp(Math.floor(480 / rows.length), 11, 32);
  return {
    width,
    height,
    gap: width > 12 ? 2 : Number(width > 5),
    hasText: width >= 44 && height >= 18,
    x: (column) => LEFT + column * width,
    y: (row) => TOP + row * height,
  };
}

/** The greatest value of each shade. They grow geometrically, or one burst would hide the rest. */
function limitsOf(most) {
  const steps = Array.from({ length: SHADES }, (_, at) => most ** ((at + 1) / SHADES));
  const rounded = steps.map((step) => Math.min(most, Math.round(Number(step.toPrecision(2)))));
  return [...new Set([0, ...rounded.slice(0, -1), most])];
}

function box({ x, y, width, height, gap }, cell) {
  return `M${x(cell.x)} ${y(cell.y)}h${width - gap}v${height - (gap || 1)}h${gap - width}z`;
}

function figure(size, mark, metric, shade) {
  const value = (metric.text ?? metric.heat)(mark);
  const fits = number(value).length * 6.5 < size.width - (mark.alarm ? 24 : 10);
  const place = { x: size.x(mark.x + 1) - 7, y: size.y(mark.y + 0.5) - 1 };
  return svg(`text.end.on-${shade}`, place, fits ? number(value) : short(value));
}

function alarm(size, mark) {
  const x = size.hasText ? size.x(mark.x) + 10 : size.x(mark.x + 0.5) - size.gap / 2;
  return triangle(x, size.y(mark.y + 0.5) - 1);
}

function triangle(x, y) {
  return svg("path.alarm", { d: `M${x} ${y - 6}l7 12h-14z` });
}

/** Small cells get a band along their row and column, or the selected one would be hard to find. */
function cursor({ rows, upstreams }, { x, y, width, height, gap, hasText }, cell) {
  const across = `M${LEFT} ${y(cell.y)}H${x(upstreams.length)}v${height - 1}H${LEFT}z`;
  const down = `M${x(cell.x)} ${TOP}h${width}V${y(rows.length)}h${-width}z`;
  const place = {
    x: x(cell.x) - 1,
    y: y(cell.y) - 1,
    width: width - gap + 2,
    height: height - gap + 2,
  };
  return [!hasText && svg("path.bands", { d: across + down }), svg("rect.cursor", place)];
}

function columnLabels({ upstreams }, size) {
  const every = 2 ** Math.max(0, Math.ceil(Math.log2(28 / size.width)));
  const origins = Map.groupBy(upstreams.keys(), (x) => originOf(upstreams[x]));
  return [...origins].map(([origin, columns]) => {
    const [left, width] = [size.x(columns[0]), columns.length * size.width];
    const isLast = columns.at(-1) === upstreams.length - 1;
    const numbered = columns.filter(
      (_, at) => at % every === 0 && (!at || at + every / 2 <= columns.length),
    );
    return [
      // A nested picture clips a long name to its own columns.
      svg(
        "svg",
        { x: left, width: isLast ? "100%" : width - 2, height: 16 },
        svg("text", { y: 8 }, `RT partitions of ${origin}`),
      ),
      svg("path.rule", { d: `M${left} 18h${width - 2}` }),
      numbered.map((x) =>
        svg("text.middle", { x: size.x(x + 0.5), y: 29 }, upstreams[x].partition),
      ),
    ];
  });
}

function rowLabels({ rows, upstreams }, size) {
  const right = (at) => size.x(upstreams.length) + (at + 1) * TOTAL_WIDTH;
  const labels = rows.map(({ partition, lane }, row) => {
    const y = size.y(row + 0.5) - 1;
    const totals = TOTALS.map(([, of], at) => {
      const value = lane ? of(lane) : 0;
      return svg(
        "text.end",
        { x: right(at), y, class: value > 0 && `total-${at}` },
        lane ? short(value) : "?",
      );
    });
    return [svg("text.end", { x: LEFT - 10, y }, partition), totals];
  });
  return [
    svg("text.end", { x: LEFT - 10, y: 29 }, "View"),
    TOTALS.map(([title], at) => svg("text.end", { x: right(at), y: 29 }, title)),
    svg("g", { class: size.height < 14 && "tight" }, labels),
  ];
}

function legend(metric, limits) {
  const key = (shape, text) => h("span", {}, svg("svg", { width: 16, height: 14 }, shape), text);
  const swatch = (kind) => svg(`rect.${kind}`, { x: 1, y: 1, width: 14, height: 12 });
  const shades = limits.map((limit, shade) => {
    const least = shade ? limits[shade - 1] + 1 : 0;
    return key(
      swatch(`shade-${shade}`),
      least === limit ? short(limit) : `${short(least)}–${short(limit)}`,
    );
  });
  const others = [key(swatch("rule"), "No mark"), key(triangle(8, 7), "Alarm")];
  return h("div.legend", {}, h("span", {}, `${metric.legend}:`), shades, others);
}

function describe(grid, cell) {
  const mark = grid.rows[cell.y].marks[cell.x];
  if (!mark) return `${cellName(grid, cell)}: no mark`;
  const facts = `mark ${number(mark.offset)}, ${counted(mark.replays, "replay")} dropped`;
  return `${cellName(grid, cell)}: ${facts}${mark.kept ? ", alarm" : ""}`;
}

function cellUnder(event, { rows, upstreams }, size) {
  const { left, top } = event.currentTarget.getBoundingClientRect();
  const x = Math.floor((event.clientX - left - LEFT) / size.width);
  const y = Math.floor((event.clientY - top - TOP) / size.height);
  return upstreams[x] && rows[y] ? { x, y } : null;
}

function move(event, grid) {
  const step = MOVES[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  // The URL knows of key presses that are not drawn yet.
  const from = selectedIn(grid, current().params);
  const by = event.shiftKey ? 10 : 1;
  const x = from ? clamp(from.x + by * step[0], 0, grid.upstreams.length - 1) : 0;
  const y = from ? clamp(from.y + by * step[1], 0, grid.rows.length - 1) : 0;
  location.replace(cellLink(grid, { x, y }));
}

function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}
