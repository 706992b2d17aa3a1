// The picture of a run: cards joined by lines or, for a big run, a cell for each step.

import { fill, h } from "./dom.js";
import { dollars, duration, nameOf, withoutVendor, words } from "./format.js";
import { columnsOf, lineBetweenCards, lineBetweenCells } from "./layout.js";
import { toneOf } from "./statuses.js";

const MOST_CARDS = 60;
// More lines than this hide the steps. The chosen step's neighbours are still marked.
const MOST_LINES = 200;
const SVG = "http://www.w3.org/2000/svg";
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Graph {
  #choose;
  #areCards = true;
  #nodes = new Map();
  #columns = [];
  #edges = [];
  #selected = null;
  #marked = [];
  #lines = document.createElementNS(SVG, "svg");
  #paths = ["all", "chosen"].map((kind) => {
    const path = this.#lines.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(kind);
    return path;
  });
  #canvas = h("div", {
    role: "listbox",
    "aria-label": "Steps by phase",
    onclick: (event) => this.#clicked(event),
    onkeydown: (event) => this.#pressed(event),
  });
  element = h("div", { class: "graph" }, this.#canvas);

  constructor(choose) {
    this.#choose = choose;
    this.#lines.ariaHidden = "true";
    new ResizeObserver(() => this.#drawLines()).observe(this.#canvas);
  }

  draw(steps) {
    if (steps.length !== this.#nodes.size || !steps.every(({ id }) => this.#nodes.has(id))) {
      this.#arrange(steps);
    }
    for (const step of steps) this.#nodes.get(step.id).show(step);
  }

  select(stepId) {
    for (const element of this.#marked) {
      element.classList.remove("neighbour");
      Object.assign(element, { ariaSelected: "false", tabIndex: -1 });
    }
    this.#selected = stepId;
    this.#marked = [stepId, ...this.#chosenEdges().flat()].map((id) => this.#elementOf(id));
    for (const element of this.#marked) element.classList.add("neighbour");
    Object.assign(this.#elementOf(stepId), { ariaSelected: "true", tabIndex: 0 });
    this.#drawLines();
  }

  get selected() {
    return this.#selected;
  }

  reveal() {
    this.#elementOf(this.#selected).scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  focus() {
    this.#elementOf(this.#selected).focus();
  }

  /** Fade every step but these. */
  highlight(stepIds) {
    for (const [id, { element }] of this.#nodes)
      element.classList.toggle("faded", !stepIds.has(id));
  }

  #arrange(steps) {
    this.#areCards = steps.length <= MOST_CARDS;
    this.#nodes = new Map(steps.map(({ id }) => [id, stepNode(id, this.#areCards)]));
    this.#columns = columnsOf(steps).map((column) => column.map(({ id }) => id));
    this.#edges = steps.flatMap(({ id, needs }) =>
      needs.filter((needed) => this.#nodes.has(needed)).map((needed) => [needed, id]),
    );
    this.#canvas.className = this.#areCards ? "cards" : "cells";
    const phases = this.#columns.map((ids, index) => {
      const group = { class: "phase", role: "group", "aria-label": `Phase ${index + 1}` };
      const elements = ids.map((id) => this.#elementOf(id));
      return h("div", { ...group, "data-number": index + 1 }, elements);
    });
    this.#selected = null;
    fill(this.#canvas, this.#lines, phases);
  }

  #elementOf(stepId) {
    return this.#nodes.get(stepId).element;
  }

  #chosenEdges() {
    return this.#edges.filter((edge) => edge.includes(this.#selected));
  }

  #drawLines() {
    const line = this.#areCards ? lineBetweenCards : lineBetweenCells;
    [this.#areCards ? this.#edges : [], this.#chosenEdges()].forEach((edges, index) => {
      const lines = (edges.length <= MOST_LINES ? edges : []).map(([from, to]) =>
        line(this.#elementOf(from), this.#elementOf(to)),
      );
      this.#paths[index].setAttribute("d", lines.join(""));
    });
  }

  #clicked(event) {
    const element = event.target.closest("[role=option]");
    if (element) this.#choose(element.dataset.key);
  }

  /** A phase of cards is a column, and a phase of cells is a row. */
  #pressed(event) {
    if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [phases, places] = this.#areCards ? MOVES[event.key] : MOVES[event.key].toReversed();
    const phase = this.#columns.findIndex((ids) => ids.includes(this.#selected));
    const row = this.#columns[phase].indexOf(this.#selected) + places;
    const column = this.#columns[phase + phases] ?? this.#columns[phase];
    const stepId = column[Math.max(0, Math.min(row, column.length - 1))];
    this.#choose(stepId);
    this.focus();
  }
}

/** A step's element, which lasts from one refresh to the next so that it keeps the focus. */
function stepNode(id, isCard) {
  const element = h("div", { class: "step", role: "option", tabindex: -1, "data-key": id });

  function show(step) {
    const status = words(step.status) + (step.caveats.length ? ", with notes" : "");
    const { attempts, latency_ms, cost_usd } = step;
    const figures = attempts ? `${duration(latency_ms)} · ${dollars(cost_usd)}` : "";
    const label = [step.id, step.title, status, step.model, figures].filter(Boolean).join("\n");
    if (element.title === label) return;
    element.title = label;
    element.dataset.tone = toneOf(step.status);
    if (!isCard) return;
    const line = (kind, text) => h("span", { class: kind }, text);
    const lines = [line("name", nameOf(step)), line("status", status)];
    fill(element, lines, line("muted", withoutVendor(step.model)), line("muted", figures));
  }

  return { element, show };
}
