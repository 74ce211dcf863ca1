// Draws the page whenever a frame comes or the address changes.

import { h, patch } from "./dom.js";
import { empty } from "./parts.js";
import { runScreen } from "./run.js";
import { runsScreen } from "./runs.js";
import { connect, linkTo, linkWith, readLink, state } from "./state.js";

const LOST =
  "The connection is lost. Trying again… If agentd ui was restarted, open the address that it printed.";

function draw() {
  const { frame, view } = state;
  const needs = frame?.inbox?.total;
  document.title = `${needs ? `(${needs}) ` : ""}${frame?.run ? `${frame.run.name} · ` : ""}agentd`;
  const top = h(
    "header.top",
    null,
    h("a.brand", { href: linkTo({}) }, h("img", { src: "static/icon.svg", alt: "" }), "agentd"),
    view.run && [h("a", { href: linkTo({}) }, "Runs"), h("span.dim", null, "/"), h("span.id", null, view.run)],
    h("button.quiet.theme", { onclick: switchTheme }, isDark() ? "Light theme" : "Dark theme"),
  );
  const dismiss = () => Object.assign(state, { problem: "" }).redraw();
  const page = h(
    "body",
    null,
    top,
    !state.isConnected && h("p.banner", { key: "lost", role: "status" }, LOST),
    state.problem &&
      h("p.banner.problem", { role: "alert" }, state.problem, h("button.quiet", { onclick: dismiss }, "Dismiss")),
    h("div.screen", null, screen(frame)),
  );
  // A conversation that is read at its end goes on showing its end.
  const talk = document.querySelector(".panel .scroll");
  const isAtEnd = talk?.scrollTop > 0 && talk.scrollHeight - talk.scrollTop - talk.clientHeight < 2;
  patch(document.body, page.children);
  if (isAtEnd) talk.scrollTop = talk.scrollHeight;
}

function screen(frame) {
  if (!frame) return empty("Loading…");
  if (frame.error) return empty(frame.error);
  return frame.run ? runScreen(frame) : runsScreen(frame);
}

function isDark() {
  const chosen = localStorage.getItem("theme");
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function switchTheme() {
  localStorage.setItem("theme", isDark() ? "light" : "dark");
  applyTheme();
  draw();
}

function followLink() {
  if (readLink()) document.querySelector(".list")?.scrollTo(0, 0);
  connect();
  draw();
}

function useShortcut(event) {
  const isTyping = event.target.matches("input, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape" && state.view.actor) location.assign(linkWith({ actor: "" }));
  if (event.key === "j" && !event.target.closest(".row")) document.querySelector(".row")?.focus();
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector(".search")?.focus();
  }
}

state.redraw = draw;
addEventListener("hashchange", followLink);
addEventListener("keydown", useShortcut);
document.addEventListener("visibilitychange", connect);
applyTheme();
followLink();
