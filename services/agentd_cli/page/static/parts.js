// Small pieces that several screens use.

import { h } from "./dom.js";
import { act, linkWith, state } from "./state.js";

const GLYPHS = {
  queued: "○",
  running: "●",
  sleeping: "◌",
  blocked: "◆",
  paused: "◆",
  interrupted: "◆",
  completed: "✓",
  failed: "✕",
  cancelled: "⊘",
};
const FILTERS = { all: "All", running: "Running", needs_you: "Needs you", failed: "Failed" };

export const number = (value) => value.toLocaleString("en-US");

export function moment(timestamp) {
  const parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return new Date(timestamp).toLocaleString(undefined, parts);
}

export function glyph(name) {
  return h("span.glyph", { class: name, role: "img", "aria-label": name }, GLYPHS[name]);
}

export function badge(name) {
  return h("span.badge", { class: name }, name);
}

export function empty(...text) {
  return h("p.empty", null, text);
}

export function filters(counts) {
  const chips = Object.entries(FILTERS).map(([name, label]) =>
    h(
      "a.chip",
      {
        href: linkWith({ show: name === "all" ? "" : name }),
        class: counts[name] ? name : "",
        "aria-current": name === (state.view.show ?? "all") && "true",
      },
      label,
      " ",
      h("b", null, number(counts[name])),
    ),
  );
  const search = h("input.search", {
    type: "search",
    placeholder: "Search  /",
    "aria-label": "Search",
    key: `${state.view.run} ${state.view.tab}`,
    value: state.view.search,
    oninput: (event) => location.replace(linkWith({ search: event.target.value })),
  });
  return [h("nav.chips", { "aria-label": "Filter" }, chips), search];
}

export function diff(text) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  const lines = text.split("\n").map((line) => h("span", { class: kinds[line[0]] }, line || " "));
  return h("pre.diff", null, lines);
}

/** Cancels the run, or with `actor` that one and its descendants. */
export function cancelButton(label, run, actor) {
  const cancel = (event) => {
    if (confirm(`Cancel ${actor ?? run}? It cannot be resumed.`)) {
      act(event.target, { action: "cancel", run, actor });
    }
  };
  return h("button.quiet", { type: "button", onclick: cancel }, label);
}
