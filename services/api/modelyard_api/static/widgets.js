// The parts that pages share.

import { h } from "./dom.js";
import { words } from "./format.js";
import { toneOf } from "./statuses.js";

export function badge(status, label = words(status)) {
  return h("span", { class: "badge", "data-tone": toneOf(status) }, label);
}

export function notice(tone, text) {
  return text && h("p", { class: "notice", "data-tone": tone }, text);
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}

export function card(title, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), content);
}

export function heading(title, ...controls) {
  return h("div", { class: "heading" }, h("h1", {}, title), h("div", { class: "row" }, controls));
}

export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** A model's or a person's text, as it was written. It can scroll, so it takes focus. */
export function verbatim(label, text) {
  return h("pre", { role: "region", "aria-label": label, tabindex: 0, "data-key": label }, text);
}

export function facts(byName, attributes = { class: "facts" }) {
  const pair = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", attributes, Object.entries(byName).map(pair));
}

/** `choices` are pairs of a value and its label. */
export function select(label, choices, chosen, choose) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  const onchange = (event) => choose(event.target.value);
  return h("select", { "aria-label": label, onchange }, choices.map(option));
}

/** Each column is a heading, a function from a row to its cell, and perhaps a class. */
export function table(columns, rows) {
  const headings = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  const body = h(
    "tbody",
    {},
    rows.map((row) => h("tr", {}, cells(row))),
  );
  return h(
    "div",
    { class: "scrolls" },
    h("table", {}, h("thead", {}, h("tr", {}, headings)), body),
  );
}

export function field(label, control) {
  return h("label", { class: "field" }, label, control);
}

/** A form that stays, with the reason, if `submit` fails. `submit` gets the fields by name. */
export function form(content, buttons, submit) {
  const refusal = h("p", { class: "notice", "data-tone": "bad", role: "alert", hidden: true });
  let isSending = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      Object.assign(refusal, { hidden: false, textContent: error.message });
    }
    isSending = false;
  }
  return h("form", { onsubmit }, content, refusal, h("div", { class: "row" }, buttons));
}
