// The panel with one actor's conversation.

import { h } from "./dom.js";
import { badge, cancelButton, diff, empty, number } from "./parts.js";
import { linkWith, load } from "./state.js";

export function actorPanel(run, actor) {
  const conversation = load("conversation", { run: run.id, actor: actor.id }, actor.seq);
  const facts = [
    actor.cost ? `${actor.own_cost}, and ${actor.cost} with its descendants` : actor.own_cost,
    `${number(actor.calls)} ${actor.calls === 1 ? "call" : "calls"}`,
    actor.time,
  ];
  const header = h(
    "header",
    null,
    h(
      "div.title",
      null,
      h("h2", null, actor.name),
      badge(actor.state),
      h("span.id.reason", null, actor.id),
      !actor.has_ended && actor.parent && cancelButton("Cancel actor", run.id, actor.id),
      h("a.close", { href: linkWith({ actor: "" }), "aria-label": "Close", title: "Close (Esc)" }, "✕"),
    ),
    actor.item && h("p", null, actor.item),
    h(
      "p.dim",
      null,
      facts.join(" · "),
      actor.parent && [" · child of ", h("a", { href: linkWith({ actor: actor.parent }) }, actor.parent)],
    ),
  );
  const note = conversation ? (conversation.error ?? conversation.note) : "Reading the conversation…";
  return h(
    "aside.panel",
    { key: actor.id, "aria-label": "Conversation" },
    header,
    h("div.scroll.padded", { tabindex: 0 }, conversation?.entries?.map(entry), note && empty(note)),
    actor.state !== "completed" && present(actor),
  );
}

function entry({ direction, heading, body, is_code, is_diff, is_error }) {
  const content = is_diff ? diff(body) : h(is_code ? "pre" : "p.prose", null, body);
  const properties = { class: `${direction} ${is_error ? "error" : ""}`, open: heading !== "thinks" };
  return h("details.entry", properties, h("summary", null, heading), body && content);
}

/** What it is doing at this moment. */
function present(actor) {
  return h(
    "footer",
    null,
    h("p.doing", { class: actor.state }, actor.busy_for && h("span.busy", null, actor.busy_for), h("span", null, actor.doing)),
    actor.writing && h("div.tail", null, h("pre", null, actor.writing)),
  );
}
