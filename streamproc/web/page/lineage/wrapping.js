// A long chain continues on further lines, as text does, so that both its ends can be read at once.

const WIDEST_UNWRAPPED = 1400;
const SHAPE = 4 / 3; // of the canvas
const MARGIN = 72;
const BETWEEN_LINES = 64;

/** Moves what is placed, and marks each edge between lines with a `turn`. Returns the new size. */
export function wrap(scene, size) {
  if (size.width <= WIDEST_UNWRAPPED) return size;
  const parts = partsOf(scene);
  const choices = parts.map(({ right }) => linesOf(parts, right - parts[0].left));
  const cost = ({ width, height }) => Math.max(width, height * SHAPE);
  const { lines, ...wrapped } = choices.reduce((one, other) =>
    cost(other) < cost(one) ? other : one,
  );
  let top = MARGIN;
  for (const [at, line] of lines.entries()) {
    for (const item of line.items) {
      Object.assign(item, { x: item.x - line.left + MARGIN, y: item.y - line.top + top, line: at });
    }
    top += line.bottom - line.top + BETWEEN_LINES;
    if (line.exit) line.exit.turn = top - BETWEEN_LINES / 2 - 4;
  }
  return wrapped;
}

/** The scene, split wherever a single edge joins its left to its right. */
function partsOf(scene) {
  const boxes = [...scene.cards.values()].map((card) => card.box);
  const edges = [...scene.edges.values()].filter((edge) => edge.source !== edge.target);
  const endsOf = (edge) => [edge.source, edge.target].map((key) => scene.cards.get(key).box.x);
  const parts = [];
  let items = [];
  for (const [x, column] of [...Map.groupBy(boxes, (box) => box.x)].sort(([a], [b]) => a - b)) {
    const crossing = edges.filter((edge) => new Set(endsOf(edge).map((end) => end <= x)).size > 1);
    const leaving = crossing.filter((edge) => Math.min(...endsOf(edge)) === x);
    items.push(...column, ...leaving.flatMap(({ pill }) => [pill, ...pill.points]));
    const [exit] = crossing;
    const isJoint = crossing.length === 1 && endsOf(exit)[0] === x && exit.pill.points.length <= 3;
    if (exit && !isJoint) continue;
    parts.push(spanOf(items, exit));
    items = [];
  }
  return parts;
}

function spanOf(items, exit) {
  const bounds = (middle, size) => {
    const halves = (item) => [-0.5, 0.5].map((half) => item[middle] + half * (item[size] ?? 0));
    const all = items.flatMap(halves);
    return [Math.min(...all), Math.max(...all)];
  };
  const [[left, right], [top, bottom]] = [bounds("x", "width"), bounds("y", "height")];
  return { items, exit, left, right, top, bottom };
}

function linesOf(parts, widest) {
  const lines = [];
  for (const part of parts) {
    const fits = lines.length && part.right - lines.at(-1).left <= widest;
    lines.push(fits ? spanOf([...lines.pop().items, ...part.items], part.exit) : part);
  }
  const width = Math.max(...lines.map(({ left, right }) => right - left));
  const height = lines.reduce((sum, { top, bottom }) => sum + bottom - top + BETWEEN_LINES, 0);
  return { lines, width: width + 2 * MARGIN, height: height - BETWEEN_LINES + 2 * MARGIN };
}
