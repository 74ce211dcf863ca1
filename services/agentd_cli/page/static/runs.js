// The first screen: the inbox, and the runs.

import { h } from "./dom.js";
import { inbox } from "./inbox.js";
import { list, sortable } from "./list.js";
import { badge, empty, filters, moment, number } from "./parts.js";
import { linkTo } from "./state.js";

const FIGURE = { isFigure: true };

export function runsScreen(frame) {
  const headings = [
    sortable("status", "Status"),
    sortable("name", "Run"),
    sortable("started", "Started", FIGURE),
    h("span.time.figure", null, "Time"),
    sortable("actors", "Actors", FIGURE),
    sortable("calls", "Calls", FIGURE),
    sortable("cost", "Cost", FIGURE),
  ];
  const none = frame.counts.all
    ? empty("No run matches.")
    : empty("There are no runs yet. Start one with ", h("code", null, "agentd run FILE"), ".");
  return h(
    "main.runs",
    { key: "runs" },
    inbox(frame.inbox),
    h("h2", null, "Runs ", h("span.dim", null, `${frame.spent} in all`)),
    h("section.box", null, h("div.toolbar", null, filters(frame.counts)), list("of-runs", headings, row, none)),
  );
}

function row(run) {
  const cells = [
    h("span", null, badge(run.state)),
    h("span", null, h("b", null, run.name), " ", h("span.id", null, run.id)),
    h("span.started.figure.dim", null, moment(run.started)),
    h("span.time.figure.dim", null, run.time),
    h("span.actors.figure", null, number(run.actors)),
    h("span.calls.figure", null, number(run.calls)),
    h("span.figure", null, run.cost),
  ];
  return { href: linkTo({ run: run.id }), cells };
}
