// The cards of what waits for a person.

import { h } from "./dom.js";
import { cancelButton, number } from "./parts.js";
import { act, linkTo } from "./state.js";

export function inbox({ cards, total }) {
  if (!total) return null;
  const rest = total - cards.length;
  return h(
    "section.inbox",
    { key: "inbox", "aria-label": "Needs you" },
    h("h2", null, "Needs you ", h("span.count", null, number(total))),
    cards.map((card) => CARDS[card.kind](card)),
    rest > 0 && h("p.dim", null, `${number(rest)} more will follow as you answer these.`),
  );
}

/** `actionOf` is given the text of the card's field. */
function frame(card, title, body, controls, actionOf) {
  const submit = (event) => {
    event.preventDefault();
    const action = actionOf(event.target.elements.text?.value, event.submitter);
    act(event.target.querySelector("fieldset"), { run: card.run, actor: card.actor, ...action });
  };
  const where = h("a", { href: linkTo({ run: card.run, actor: card.actor }) }, card.run_name, " · ", card.run);
  return h(
    "form.card",
    { key: card.key, onsubmit: submit, onclick: ignoreSecondClick },
    h("header", null, h("h3", null, title, card.item && h("span.dim", null, ` · ${card.item}`)), where),
    body,
    h("fieldset", null, controls, cancelButton("Cancel run", card.run)),
  );
}

/** Once a card is answered, the next one moves under the pointer, and it has not been read. */
function ignoreSecondClick(event) {
  if (event.detail > 1 && event.target.matches("button")) event.preventDefault();
}

function approval(card) {
  const listed = card.arguments.map(([name, value]) => [
    h("dt", null, name),
    h("dd", null, h("pre", null, value)),
  ]);
  // Enter in the field presses the form's first button. That has to be Deny, so the style sheet
  // draws the others before it.
  const controls = [
    h("button", null, "Deny"),
    h("button.primary.first", { value: "approve" }, "Approve"),
    h("button.first", { value: "always", title: "For the rest of this run" }, `Always allow ${card.tool}`),
    h("input", { name: "text", placeholder: "Reason, if you deny", "aria-label": "Reason" }),
  ];
  const title = [card.actor, " asks to call ", h("code", null, card.tool)];
  return frame(card, title, h("dl", null, listed), controls, (reason, button) => ({
    action: "decide",
    call_id: card.call_id,
    approved: ["approve", "always"].includes(button?.value),
    always: button?.value === "always",
    reason,
  }));
}

function question(card) {
  const controls = [
    h("input", { name: "text", required: true, placeholder: "Your answer", "aria-label": "Your answer" }),
    h("button.primary", null, "Answer"),
  ];
  const body = h("p.prose", null, card.text);
  return frame(card, [card.actor, " asks"], body, controls, (text) => ({ action: "answer", text }));
}

function money(card) {
  const field = h("input.amount", { name: "text", required: true, value: card.limit, inputmode: "decimal" });
  const controls = [h("label", null, "New cost limit $", field), h("button.primary", null, "Add money")];
  const body = h("p.prose", null, card.text);
  return frame(card, "Out of money", body, controls, (limit) => ({ action: "resume", cost_limit: limit }));
}

function stopped(card) {
  const body = h("p.prose", null, card.text);
  return frame(card, "Stopped", body, h("button.primary", null, "Resume"), () => ({ action: "resume" }));
}

function program(card) {
  return frame(card, "Stopped", h("p.prose", null, card.text), null, null);
}

const CARDS = { approval, question, money, stopped, program };
