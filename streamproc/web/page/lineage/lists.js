// A list that may be long: it shows the first rows, and a box to filter the rest.

import { h, number } from "../dom.js";

const SHOWN = 50;
const FILTER_FROM = 12;
const typed = new Map();

/** `key` names the list, so that its filter outlasts a redraw. */
export function filtered(key, noun, items, textOf, rowOf) {
  const list = h("div.list", {});
  const show = (text) => {
    const words = text.toLowerCase().split(/\s+/);
    const found = items.filter((item) =>
      words.every((w) => textOf(item).toLowerCase().includes(w)),
    );
    const rest =
      found.length > SHOWN && `${number(found.length - SHOWN)} more. Filter to find one.`;
    const remark = found.length ? rest : `No ${noun}${text ? " match" : ""}.`;
    list.replaceChildren(
      ...found.slice(0, SHOWN).map(rowOf),
      remark ? h("p.muted", {}, remark) : "",
    );
  };
  const oninput = ({ target }) => show(typed.set(key, target.value).get(key));
  const label = `Filter ${noun}`;
  const hasBox = items.length > FILTER_FROM;
  const value = (hasBox && typed.get(key)) || "";
  const box = { type: "search", placeholder: label, "aria-label": label, value, oninput };
  show(value);
  return [hasBox && h("input.filter", { ...box, "data-key": key }), list];
}
