// One run: its figures, what it needs, and its tabs.

import { actorPanel } from "./actor.js";
import { h } from "./dom.js";
import { inbox } from "./inbox.js";
import { badge, cancelButton, diff, empty, moment, number } from "./parts.js";
import { itemsTab, treeTab } from "./tree.js";
import { linkTo, load, state } from "./state.js";

const TABS = {
  tree: ["Tree", treeTab],
  items: ["Items", itemsTab],
  changes: ["Changes", changesTab],
  result: ["Result", resultTab],
};
const STATES = ["completed", "failed", "cancelled", "blocked", "running", "sleeping", "queued"];

export function runScreen(frame) {
  const { run } = frame;
  const current = frame.view.tab ?? "tree";
  const tabs = Object.entries(TABS)
    .filter(([name]) => name !== "items" || frame.steps.length)
    .map(([name, [label]]) => {
      const href = linkTo({ run: run.id, tab: name === "tree" ? "" : name, actor: state.view.actor });
      return h("a", { href, "aria-current": name === current && "page" }, label);
    });
  const title = h(
    "header.title",
    null,
    h("h1", null, run.name),
    badge(run.state),
    h("span.dim.reason", { title: run.reason }, run.reason),
    !run.is_finished && cancelButton("Cancel run", run.id),
  );
  return [
    h(
      "main.run",
      { key: run.id },
      title,
      figures(run),
      inbox(frame.inbox),
      h("nav.tabs", { "aria-label": "Views" }, tabs),
      h("section.box", { key: current }, TABS[current][1](frame)),
    ),
    frame.actor && actorPanel(run, frame.actor),
  ];
}

function figures(run) {
  const tile = (label, value, note, below) =>
    h("div.tile", null, h("h2", null, label), h("p", null, h("b", null, value), " ", note), below);
  const states = STATES.filter((name) => run.states[name]).map((name) =>
    h("i", { class: name, style: `flex-grow: ${run.states[name]}`, title: `${number(run.states[name])} ${name}` }),
  );
  const level = run.share_used > 0.9 ? "failed" : run.share_used > 0.7 ? "blocked" : "running";
  const used = h("i", { class: level, style: `width: ${run.share_used * 100}%` });
  const unconfirmed = run.unconfirmed && ` · ${run.unconfirmed} unconfirmed`;
  const aboutCalls = run.is_scripted ? "scripted model" : run.cache_saved && `cache saved ${run.cache_saved}`;
  return h(
    "section.tiles",
    { key: "tiles" },
    tile("Actors", number(run.ended), `of ${number(run.actors)} done`, h("div.bar", null, states)),
    tile("Spent", run.cost, `of ${run.limit}${unconfirmed}`, h("div.bar", null, used)),
    tile("Model calls", number(run.calls), "", h("p.note", null, aboutCalls)),
    tile("Time", run.time, "", h("p.note", null, `from ${moment(run.started)}`)),
  );
}

function changesTab({ run }) {
  // To see a running run's changes, its files have to be saved, so that is done only now and then.
  const changes = load("changes", { run: run.id }, run.stopped_at ?? Math.floor(Date.now() / 15000));
  if (!changes) return empty("Reading the changes…");
  if (changes.error) return empty(changes.error);
  if (!changes.files.length && !changes.notes.length) return empty("This run has changed no files.");
  const files = changes.files.map((file) => {
    const summary = h(
      "summary",
      null,
      h("code", null, file.path),
      h("span.dim", null, file.note),
      h("span.plus", null, `+${file.added}`),
      h("span.minus", null, `−${file.removed}`),
    );
    return h("details.file", { key: file.path, open: true }, summary, file.diff && diff(file.diff));
  });
  return h("div.scroll", { tabindex: 0 }, files, changes.notes.map((note) => empty(note)));
}

function resultTab({ results }) {
  if (!results.length) return empty("The run has not finished.");
  const sections = results.map(([title, text]) => [h("h3", null, title), h("p.prose", null, text)]);
  return h("div.scroll.padded", { tabindex: 0 }, sections);
}
