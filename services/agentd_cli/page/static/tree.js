// A run's actors: as a tree with a timeline, and as the table of a step's items.

import { h } from "./dom.js";
import { list, sortable } from "./list.js";
import { badge, empty, filters, glyph, number } from "./parts.js";
import { connect, linkTo, linkWith, state } from "./state.js";

const FIGURE = { isFigure: true };
const WAITS = {
  model: "the model",
  tool: "a tool",
  actors: "other actors",
  queue: "its turn",
  money: "money",
  api: "the API",
  person: "a person",
};

export function treeTab(frame) {
  const headings = [
    h("span", null, "Actor"),
    h("span.doing", null, "Doing"),
    sortable("cost", "Cost", FIGURE),
    h("span.time.figure", null, "Time"),
    h("span.marks", null, frame.marks.map((mark) => h("span", null, mark))),
  ];
  const legend = Object.entries(WAITS).map(([kind, words]) => h("span", null, h("i", { class: kind }), words));
  return [
    h("div.toolbar", null, filters(frame.counts)),
    list("of-actors", headings, treeRow, empty("No actor matches.")),
    h("footer.legend", null, "Waiting for", legend),
  ];
}

function treeRow(row) {
  const fold = (event, shouldFold) => {
    event.preventDefault();
    state.folded[shouldFold ? "add" : "delete"](row.id);
    connect();
  };
  const hasChildren = row.open !== null;
  const toggle = h("span.toggle", hasChildren ? { onclick: (event) => fold(event, row.open) } : null);
  const onkeydown = (event) => {
    if (hasChildren && ["ArrowLeft", "ArrowRight"].includes(event.key)) fold(event, event.key === "ArrowLeft");
  };
  const stretches = row.timeline.map(([kind, start, end, took]) =>
    h("i", {
      class: kind,
      style: `left: ${start * 100}%; width: ${(end - start) * 100}%`,
      title: `${took} for ${WAITS[kind]}`,
    }),
  );
  const cells = [
    h(
      "span",
      { style: `padding-left: ${Math.min(row.depth, 8) * 14}px`, title: row.id },
      toggle,
      glyph(row.state),
      h("b", null, row.name),
      " ",
      h("span.dim", null, row.item),
    ),
    doing(row, row.doing),
    h("span.figure", null, row.cost),
    h("span.time.figure.dim", null, row.time),
    h("span.timeline", null, stretches),
  ];
  const href = row.is_step ? linkTo({ run: state.view.run, tab: "items", step: row.id }) : linkWith({ actor: row.id });
  const expanded = hasChildren && String(row.open);
  return { href, cells, properties: { onkeydown, "aria-expanded": expanded, ...selection(row) } };
}

function selection(row) {
  return { "aria-current": row.id === state.view.actor && "true" };
}

function doing(row, words) {
  return h(
    "span.doing",
    { class: row.state, title: words },
    row.busy_for && h("span.busy", null, row.busy_for),
    row.writing ? h("span.writing", null, h("bdi", null, row.writing)) : h("span", null, words),
  );
}

export function itemsTab(frame) {
  const options = frame.steps.map(([id, name, count]) =>
    h("option", { value: id, selected: id === frame.step }, `${name} (${number(count)})`),
  );
  const onchange = (event) => location.assign(linkWith({ step: event.target.value }));
  const headings = [
    sortable("number", "#"),
    sortable("item", "Item"),
    sortable("status", "Status"),
    sortable("result", "Result"),
    sortable("calls", "Calls", FIGURE),
    sortable("cost", "Cost", FIGURE),
    sortable("time", "Time", FIGURE),
  ];
  return [
    h("div.toolbar", null, h("select", { "aria-label": "Step", onchange }, options), filters(frame.counts)),
    list("of-items", headings, itemRow, empty("No item matches.")),
  ];
}

function itemRow(row) {
  const cells = [
    h("span.number.dim", null, number(row.number)),
    h("span", { title: row.item }, row.item),
    h("span", null, badge(row.state)),
    doing(row, row.doing),
    h("span.calls.figure", null, number(row.calls)),
    h("span.figure", null, row.cost),
    h("span.time.figure.dim", null, row.time),
  ];
  return { href: linkWith({ actor: row.id }), cells, properties: selection(row) };
}
