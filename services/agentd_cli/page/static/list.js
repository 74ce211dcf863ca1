// A list of any length. Only the rows near the scroll position are asked for and drawn.

import { h } from "./dom.js";
import { connect, linkWith, state } from "./state.js";

const ROW_HEIGHT = 32; // as in lists.css
const PAGE = 40;

/** A column's heading. The first click sorts figures with the largest first, and text from A. */
export function sortable(name, label, { isFigure = false } = {}) {
  const [first, second] = isFigure ? [`-${name}`, name] : [name, `-${name}`];
  const sort = state.view.sort;
  const next = sort === first ? second : sort === second ? "" : first;
  const arrow = { [name]: " ↑", [`-${name}`]: " ↓" }[sort];
  const properties = { class: `${name} ${isFigure ? "figure" : ""}`, href: linkWith({ sort: next }) };
  return h("a.sort", properties, label, arrow);
}

/** `drawRow` gives a row's link and cells, as {href, cells, properties}. */
export function list(kind, headings, drawRow, whenEmpty) {
  const { rows, first, total } = state.frame;
  const drawn = rows.map((row, index) => {
    const { href, cells, properties } = drawRow(row);
    const style = `top: ${(first + index) * ROW_HEIGHT}px`;
    return h("a.row", { key: row.id, href, style, ...properties }, cells);
  });
  return h(
    "div.list",
    { class: kind, key: kind, onscroll: followScrolling, onkeydown: moveFocus },
    h("div.headings", null, headings),
    total ? h("div.rows", { style: `height: ${total * ROW_HEIGHT}px` }, drawn) : whenEmpty,
  );
}

function followScrolling(event) {
  const first = Math.max(Math.floor(event.target.scrollTop / ROW_HEIGHT / PAGE) - 1, 0) * PAGE;
  if (first !== state.first) {
    state.first = first;
    connect();
  }
}

function moveFocus(event) {
  const row = event.target.closest(".row");
  const [down, up] = [row?.nextElementSibling, row?.previousElementSibling];
  const next = { ArrowDown: down, j: down, ArrowUp: up, k: up }[event.key];
  if (next) {
    event.preventDefault();
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest" });
  }
}
